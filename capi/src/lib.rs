//! The C interface of offsight.
