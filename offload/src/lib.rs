//! Device code inside host binaries.
