//! Questions about a whole stop: its cause, scans, addresses and hangs.
//!
//! Each function takes the [`Context`](offsight_workspace::Context) that it starts from. `Session` has a method for each,
//! and the documentation.

mod array;
mod explain;
mod hang;
mod scan;
mod whois;

pub use array::{ArrayElement, ArrayField, ArrayLayout, ArraySlice, array_layout, read_array};
pub use explain::signal_name;
pub use explain::{
    Cause, CodeLine, Culprit, Explanation, Launch, Moment, Operand, StatementValues, Wait, WaitKind, explain,
    statement_values,
};
pub use hang::{Absentees, Barrier, BarrierKind, Party, StepWarning, TeamMember, barrier_ahead, barriers};
pub use scan::shares::{MAX_PLACES, Naming, Share, ShareRequest, Total, scan_share};
pub use scan::{
    Scan, ScanAxis, ScanBin, ScanCell, ScanDomain, ScanError, ScanExports, ScanExtreme, ScanFailure, ScanKind,
    ScanPlace, ScanReport, ScanRun, ScanStatistics, ScanTally, scan_array, scan_matches, scan_numbers, scan_values,
};
pub use whois::{Identity, IdentityKind, Mapping, mappings, whois};
