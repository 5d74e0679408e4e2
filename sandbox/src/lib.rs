//! Runs a program's functions in a scratch process, on a private copy of its memory.
