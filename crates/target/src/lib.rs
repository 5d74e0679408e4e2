//! What a stopped program or GPU provides. Whoever reads a core or a dump implements these traits, and needs no more
//! of offsight than that.

mod error;
mod gpu;
mod target;
mod untagged;

pub use error::OpenError;
pub use gpu::{
    BarrierWait, Block, Build, Device, ExceptionKind, FaultingAccess, Focus, Gpu, Grid, Lane, LaneCall, LaneStack,
    Launcher, ListedInstruction, RegisterError, SmException, Space, Suspect, Warp,
};
pub use target::{
    FileLack, LoadedModule, MemoryCause, MemoryError, RecordedFrame, Target, Text, TextKind, Thread, ThreadGroup,
};
pub use untagged::ignoring_tags;
