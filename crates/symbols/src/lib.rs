//! Where a name or a line has code, and which source an address comes from.

mod locate;
mod symbolize;

pub use locate::{
    Arrival, Breakpoint, Breakpoints, Instruction, Location, Locator, Resolution, Role, Statement, breakpoints,
    frame_at_line, kernel_lines, locator,
};
pub use symbolize::{SourceFrame, Symbolizer};
