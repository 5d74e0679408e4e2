//! What a frame's function declares.
