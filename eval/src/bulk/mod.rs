//! Runs one plan at many places.
