//! How a function's arguments and result are passed.
