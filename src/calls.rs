//! Gives a stop its sandbox.

use offsight_eval::{Calls, Process};

use crate::Options;

/// The scratch process starts at the first call.
pub(crate) fn connect(process: &mut Process, options: &Options) {
    if !options.no_calls {
        process.calls = Calls::in_sandbox(offsight_sandbox::start);
    }
}
