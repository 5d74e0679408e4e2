//! NVIDIA's device binaries, rewritten in memory as ordinary ones.
//!
//! A [`Cubin`] gives an [`Image`](offsight_image::Image) whose DWARF has namespaces, bases, member functions, inlined
//! calls and machine registers, so that nothing else needs to know what nvcc and ptxas leave out.

mod build;
mod built_in;
mod container;
mod cubin;
mod dwarf;
mod inlining;
mod instruction;
mod locations;
mod nvcc;
mod register;
mod register_map;
mod rewritten;
mod unwinding;

pub use build::Build;
pub use container::MACHINE;
pub use cubin::Cubin;
pub use instruction::Instruction;
pub use register::{Coordinate, Register, WINDOW_SIZE};
pub use unwinding::{Rule, Unwinding};
