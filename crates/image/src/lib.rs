//! One binary: its ELF sections, symbols, lines, unwind tables and DWARF.
//!
//! Everything loads on first use and stays loaded, failures included. Addresses are the file's own,
//! before any load bias. Malformed input reads as absent, and never panics.

mod accelerators;
mod bytes;
mod cache;
mod cfi;
mod code_map;
mod demangle;
mod die;
mod dwarf;
mod dynamic;
mod elf;
mod expression;
mod file;
mod image;
mod index;
mod inflate;
mod lines;
mod macros;
mod monitor;
mod name_table;
mod names;
mod parallel;
mod private;
mod ranges;
mod records;
mod relocate;
mod search;
mod shared;
mod sources;
mod statements;
mod stored;
mod symbolizer;
mod symbols;
mod unit;
mod walk;

pub use bytes::{Bytes, View};
pub use cfi::{CfaRule, RegisterRule, UnwindRow};
pub use demangle::{demangle, demangle_name, demangle_type, generic_signature};
pub use die::{Constant, Die, DieId, UnitId};
pub use dwarf::DebugInfo;
pub use dynamic::{Dynamic, Export, Slot};
pub use elf::{Elf, ElfError, Note, Segment, notes};
pub use expression::{BaseType, Expression, Location, Op};
pub use image::{Image, is_runtime_library};
pub use index::Indexed;
pub use lines::SourceLine;
pub use monitor::{Monitor, Progress, Task};
pub use names::NamespacePath;
pub use offsight_machine::SlotKind;
pub use offsight_text::{base_name, unqualified};
pub use private::{create_private_folder, private_temporary_folder};
pub use search::DebugSearch;
pub use shared::Images;
pub use sources::names_file;
pub use statements::{FunctionStart, Statement};
pub use symbolic::common::CodeId as BuildId;
pub use symbolizer::{SourceFrame, Symbolizer};
pub use symbols::{Symbol, SymbolKind};
