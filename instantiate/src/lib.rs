//! Compiles the code that a binary lacks, with the program's own compiler.
