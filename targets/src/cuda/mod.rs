//! CUDA core dumps.
