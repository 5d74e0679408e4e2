//! Evaluates C++ and SYCL expressions on a stopped program, also where the compiler left the code out.
//!
//! A [`Session`] opens a core, a GPU's dump, a live process, an executable or a debugger's own [`Target`], and answers
//! at a place in it. A [`Locator`] and a [`Symbolizer`] go between names, lines and addresses, in device code too.
//! Nothing ever runs inside the program.
//!
//! ```no_run
//! use offsight::{Options, Session};
//!
//! let mut session = Session::open_core("core".as_ref(), None, &Options::default())?;
//! session.select_function("main")?;
//! match session.evaluate("index + 5") {
//!     Ok(answer) => println!("{}", answer.value),
//!     Err(refusal) => eprintln!("{}", refusal.render("index + 5", false)),
//! }
//! # Ok::<(), offsight::Error>(())
//! ```
#![warn(missing_docs)]

mod at_line;
mod bind;
mod concurrent;
mod declarations;
mod diagnostic;
mod error;
mod evaluate;
mod gpu;
mod hang;
mod instantiate;
mod modules;
mod options;
mod place;
#[doc(hidden)]
pub mod plugin;
mod prepared;
mod project;
mod registers;
mod request;
mod resolve;
mod scan;
mod session;
mod snapshot;
mod symbolize;
mod target;
mod value;
mod variables;
mod whois;

pub use concurrent::{Canceller, Reader};
pub use declarations::{Declaration, Declarations};
pub use diagnostic::{Diagnostic, Severity};
pub use error::Error;
pub use evaluate::{Answer, Completion, Suggested, Via};
pub use gpu::{GpuFault, GpuStop, KernelInfo, LaneGroup, LaneInfo, LaneRange, SmFault, ThreadGroup};
pub use hang::{Absentees, Barrier, BarrierKind, Party, StepWarning, TeamMember};
pub use instantiate::{Basis, CompilerSetup};
pub use modules::ModuleInfo;
pub use offsight_eval::escape;
pub use offsight_image::Progress;
pub use options::{FrontEnd, Options};
pub use place::{FrameInfo, Local, ThreadInfo};
pub use prepared::Expression;
pub use registers::Registers;
pub use resolve::{Instruction, Location, Locator, Resolution, Role, Statement};
pub use scan::{
    Scan, ScanAxis, ScanBin, ScanCell, ScanDomain, ScanError, ScanExports, ScanExtreme, ScanFailure, ScanKind,
    ScanPlace, ScanReport, ScanRun, ScanStatistics, ScanTally,
};
pub use session::{Place, Session};
pub use snapshot::{Cleared, SnapshotInfo};
pub use symbolize::{SourceFrame, Symbolizer};
pub use target::{Binary, Target};
pub use value::{Child, Children, Value};
pub use whois::{Identity, IdentityKind, Mapping};
