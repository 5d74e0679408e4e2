//! The statements of a source line.
