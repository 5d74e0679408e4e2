//! One binary: its ELF sections, symbols, lines, unwind tables and DWARF.
//!
//! Everything loads on first use and stays loaded, failures included. Addresses are the file's own,
//! before any load bias. Malformed input reads as absent, and never panics.

mod bytes;
mod cfi;
mod demangle;
mod die;
mod dwarf;
mod elf;
mod expression;
mod image;
mod index;
mod lines;
mod monitor;
mod relocate;
mod search;
mod statements;
mod symbols;
mod unit;

pub use bytes::Bytes;
pub use cfi::{CfaRule, RegisterRule, UnwindRow};
pub use demangle::{demangle, demangle_name, demangle_type, generic_signature};
pub use die::{Constant, Die, DieId, UnitId};
pub use dwarf::DebugInfo;
pub use elf::{Elf, ElfError, Note, Segment, notes};
pub use expression::{BaseType, Expression, Location, Op};
pub use image::{Image, is_runtime_library};
pub use index::{Indexed, NamespacePath, base_name};
pub use lines::SourceLine;
pub use monitor::{Monitor, Progress, Task};
pub use search::DebugSearch;
pub use statements::*;
pub use symbolic::common::CodeId as BuildId;
pub use symbols::{Symbol, SymbolKind};
