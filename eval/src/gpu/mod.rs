//! Lanes, frames and address spaces of a GPU.
