//! What the debuggers' plug-ins need.
