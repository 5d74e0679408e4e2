//! The state that an expression is evaluated in.
//!
//! A [`Workspace`] opens [`Stop`]s, and lets them share what they have in common. A stop has [`Frame`]s, and a frame
//! gives [`Value`]s. All three are handles that never change, and any thread may hold them.
//!
//! The `offsight` crate exports those. [`Context`], and the functions here, are for the crates between.
#![warn(missing_docs)]

mod arguments;
mod assembly;
mod at_line;
mod bind;
mod contents;
mod context;
mod database;
mod declarations;
mod diagnostic;
mod elsewhere;
mod error;
mod evaluate;
mod frame;
mod gpu;
mod host_copy;
mod hosted;
pub mod live;
mod locals;
mod modules;
mod naming;
mod options;
mod planning;
mod prefix;
mod prepared;
mod project;
mod registers;
mod rest;
mod snapshot;
mod sources;
mod stack;
mod stamp;
mod stop;
mod types;
mod unloaded;
mod value;
mod variables;
mod wire;
mod workspace;

pub use arguments::Argument;
pub use assembly::AssemblyLine;
pub use at_line::LineScope;
pub use bind::{Bound, overwrite};
pub use contents::{Contents, Cursor, Entries, Number, only_base};
pub use context::Context;
pub use declarations::{Declaration, Declarations};
pub use diagnostic::{Diagnostic, Severity, adopt};
pub use error::Error;
pub use evaluate::{Answer, Completion, Suggested, Via};
pub use frame::Frame;
pub use gpu::{
    GpuFault, GpuStop, KernelArgument, KernelInfo, LaneGroup, LaneInfo, LaneRange, SmFault, has_faulted, lane_ranges,
};
pub use hosted::{Binary, Target};
pub use locals::{Local, Variable};
pub use modules::{ModuleInfo, lack_of_debug_info};
pub use offsight_eval::escape;
pub use offsight_image::Progress;
pub use offsight_target::ThreadGroup;
pub use options::{FrontEnd, Options, debug_search};
pub use planning::{Basis, CompilerSetup};
pub use prepared::Expression;
pub use registers::Registers;
pub use rest::{Rest, may_be_cut};
pub use snapshot::{Cleared, PackedFiles, SnapshotInfo, SnapshotOptions};
pub use stack::{FrameInfo, ThreadInfo};
pub use stamp::{Change, Stamp};
pub use stop::{Canceller, Stop, WeakStop};
pub use types::{Type, TypeMember};
pub use unloaded::skipped_warning;
pub use value::{Child, Children, Value, parts_of};
pub use variables::{Update, Variables};
pub use workspace::Workspace;
