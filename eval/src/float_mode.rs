//! The floating-point controls of a frame's thread.

use offsight_resolver::scalar::FloatMode;
use offsight_resolver::{Code, Diagnostic};

use crate::unwind::Call;
use crate::{MachineCall, Process, Registers};

fn of_registers(registers: &Registers) -> FloatMode {
    let (mxcsr, x87) = (registers.word(MachineCall::MXCSR), registers.word(MachineCall::X87_CONTROL));
    FloatMode::new(mxcsr.map(|bits| bits as u32), x87.map(|bits| bits as u16))
}

/// The controls belong to the thread, so outer frames have those of the innermost.
pub(crate) fn of(process: &Process, call: &Call) -> FloatMode {
    let Some((thread, depth)) = call.position else { return FloatMode::default() };
    // On a GPU these numbers name other registers.
    if process.target().gpu().is_some() {
        return FloatMode::default();
    }
    if depth == 0 && call.state.registers.word(MachineCall::MXCSR).is_some() {
        return of_registers(&call.state.registers);
    }
    process.target().registers(thread).map_or_else(FloatMode::default, |registers| of_registers(&registers))
}

pub(crate) fn refusal(mode: FloatMode, what: &str) -> Box<Diagnostic> {
    let message = format!("the thread {}, and offsight cannot tell how that changes {what}", mode.describe());
    crate::refusal(Code::Unsupported, message)
        .help("call a function of the program that computes it: a call runs in the thread's mode")
}
