//! What a compiler must be given to compile an expression.
