//! Gives a stop its sandbox.

use offsight_eval::Process;

use crate::Options;
use crate::session::Opened;

pub(crate) fn connect(_process: &mut Process, _opened: &Opened, _options: &Options) {}
