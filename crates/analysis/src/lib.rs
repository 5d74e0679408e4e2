//! Questions about a whole stop or binary: scans, addresses, hangs, and where a name or a line has code.
//!
//! Each function takes the [`Context`](offsight_workspace::Context) that it starts from. `Session` has a method for each,
//! and the documentation.

mod array;
mod explain;
mod hang;
mod locate;
mod scan;
mod symbolize;
mod whois;

pub use array::{ArrayElement, ArrayField, ArrayLayout, ArraySlice, array_layout, read_array};
pub use explain::signal_name;
pub use explain::{
    Cause, CodeLine, Culprit, Explanation, Launch, Moment, Operand, StatementValues, Wait, WaitKind, explain,
    statement_values,
};
pub use hang::{Absentees, Barrier, BarrierKind, Party, StepWarning, TeamMember, barrier_ahead, barriers};
pub use locate::{
    Arrival, Breakpoint, Breakpoints, Instruction, Location, Locator, Resolution, Role, Statement, breakpoints,
    frame_at_line, kernel_lines, locator,
};
pub use scan::shares::{MAX_PLACES, Naming, Share, ShareRequest, Total, scan_share};
pub use scan::{
    Scan, ScanAxis, ScanBin, ScanCell, ScanDomain, ScanError, ScanExports, ScanExtreme, ScanFailure, ScanKind,
    ScanPlace, ScanReport, ScanRun, ScanStatistics, ScanTally, scan_array, scan_matches, scan_numbers, scan_values,
};
pub use symbolize::{SourceFrame, Symbolizer};
pub use whois::{Identity, IdentityKind, Mapping, mappings, whois};
