//! Evaluates C++ and SYCL expressions on a stopped program, also where the compiler left the code out.
//!
//! A [`Workspace`] opens a core, a GPU's dump, a live process, an executable or a debugger's own [`Target`] as a
//! [`Stop`]. Each [`Frame`] of it evaluates expressions, on any thread. Nothing ever runs inside the program.
//!
//! ```no_run
//! use offsight::{Options, Workspace};
//!
//! let stop = Workspace::new(&Options::default())?.open_core("core".as_ref(), None)?;
//! match stop.frame().in_function("main")?.evaluate("index + 5") {
//!     Ok(answer) => println!("{}", answer.value),
//!     Err(refusal) => eprintln!("{}", refusal.render("index + 5", false)),
//! }
//! # Ok::<(), offsight::Error>(())
//! ```
//!
//! A [`Session`] is a cursor over a stop's frames, with `$` variables and a history. It also scans, and says what an
//! address is. A [`Locator`] and a [`Symbolizer`] go between names, lines and addresses, in device code too.
//! A [`Job`] makes one target of many processes, such as the ranks of an MPI job.
#![warn(missing_docs)]

pub use offsight_analysis::{
    Absentees, ArrayElement, ArrayField, ArrayLayout, ArraySlice, Barrier, BarrierKind, Cause, CodeLine, Culprit,
    Explanation, Identity, IdentityKind, Launch, Mapping, Moment, Operand, Party, Scan, ScanAxis, ScanBin, ScanCell,
    ScanDomain, ScanError, ScanExports, ScanExtreme, ScanFailure, ScanKind, ScanPlace, ScanReport, ScanRun,
    ScanStatistics, ScanTally, StatementValues, StepWarning, TeamMember, Wait, WaitKind, array_layout, read_array,
};
pub use offsight_ranks::{
    Communicator, Direction, Evaluations, Fate, Gathered, Group, Job, JobCanceller, JobExplanation, JobStatistics,
    Located, Member, Members, Name, Operation, Peer, PendingGroup, Place, Problem, Processes, Scanned, StackGroup, Tag,
};
pub use offsight_session::{Explain, Session};
pub use offsight_symbols::{Instruction, Location, Locator, Resolution, Role, SourceFrame, Statement, Symbolizer};
pub use offsight_workspace::{
    Answer, Argument, Basis, Binary, Canceller, Child, Children, Cleared, CompilerSetup, Completion, Contents, Cursor,
    Declaration, Declarations, Diagnostic, Entries, Error, Expression, Frame, FrameInfo, FrontEnd, GpuFault, GpuStop,
    KernelArgument, KernelInfo, LaneGroup, LaneInfo, LaneRange, Local, ModuleInfo, Number, Options, PackedFiles,
    Progress, Registers, Rest, Severity, SmFault, SnapshotInfo, SnapshotOptions, Stop, Suggested, Target, ThreadGroup,
    ThreadInfo, Type, TypeMember, Value, Variable, Via, Workspace, escape,
};
