//! All that is particular to NVIDIA: cubins, their machine code, and the driver's dumps.
//!
//! A cubin is rewritten in memory as an ordinary [`Image`](offsight_image::Image), whose DWARF has namespaces, bases,
//! member functions, inlined calls and machine registers. So nothing else needs to know what nvcc and ptxas leave out.
//! A dump is a [`Target`](offsight_target::Target) with a [`Gpu`](offsight_target::Gpu).

mod barrier;
mod build;
mod built_in;
mod container;
mod cubin;
mod dump;
mod dwarf;
mod inlining;
mod instruction;
mod locations;
mod nvcc;
mod parameters;
mod register;
mod register_map;
mod rewritten;
mod sass;
mod unwinding;

use cubin::Cubin;
pub use cubin::open_binary;
pub use dump::open_dump;
use instruction::Instruction;
use register::{ARCHITECTURE, Register};
use unwinding::{Rule, Unwinding};
