//! Says what an address is.
