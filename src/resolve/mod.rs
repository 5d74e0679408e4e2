//! From names and lines to places in host and device code.
