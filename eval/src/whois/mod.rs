//! What an address is, and what a parallel runtime is doing: the parts that need frames and machine code.
