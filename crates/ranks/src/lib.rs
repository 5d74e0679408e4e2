//! Many processes as one target: the ranks of an MPI job, or a folder of crashes.
//!
//! `find` lists the members and their ranks. A [`Job`] puts one `Question` to each member in turn, and folds equal
//! findings into a `Reply`. Other nodes do the same with their own ranks, and `nodes` merges their replies. `mpi` reads
//! a thread's pending call, and `explain` works out from all of those who waits for whom.
#![warn(missing_docs)]

mod evaluate;
mod explain;
mod find;
mod fold;
mod job;
mod members;
mod mpi;
#[doc(hidden)]
pub mod nodes;
mod question;
mod scan;
mod stacks;
mod visit;

pub use evaluate::{Evaluations, Located, Place};
pub use explain::{Fate, JobExplanation, PendingGroup, add_pending_calls};
pub use find::{Processes, rank_of};
pub use fold::Group;
pub use job::{Gathered, Job, JobCanceller, Member, Problem};
pub use members::{Members, Name};
pub use mpi::{Communicator, Direction, Operation, Peer, Tag};
pub use scan::{JobStatistics, Scanned};
pub use stacks::StackGroup;
