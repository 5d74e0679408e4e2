//! NVIDIA's device binaries, and what their compilers leave out of debug info.
