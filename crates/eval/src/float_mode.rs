//! The floating-point controls of a frame's thread.

use offsight_resolver::scalar::FloatMode;
use offsight_resolver::{Code, Diagnostic};

use crate::unwind::Call;
use crate::{MachineCall, Process, Registers};

/// MXCSR and the x87 control word.
type Controls = (Option<u32>, Option<u16>);

fn in_registers(registers: &Registers) -> Option<Controls> {
    let mxcsr = registers.word(MachineCall::MXCSR)? as u32;
    Some((Some(mxcsr), registers.word(MachineCall::X87_CONTROL).map(|bits| bits as u16)))
}

/// A frame has the controls of the nearest interrupted frame further in, or else the thread's.
pub(crate) fn controls(process: &Process, call: &Call) -> Option<Controls> {
    let (thread, depth) = call.position?;
    // On a GPU these numbers name other registers.
    if process.target().gpu().is_some() {
        return Some((of(process, call).flushing_mxcsr(), None));
    }
    let further_in = || (0..depth).rev().find_map(|depth| in_registers(&process.call(thread, depth)?.state.registers));
    in_registers(&call.state.registers)
        .or_else(further_in)
        .or_else(|| in_registers(&process.target().registers(thread)?))
}

pub(crate) fn of(process: &Process, call: &Call) -> FloatMode {
    if let Some(gpu) = process.target().gpu() {
        let Some(build) = call.address().and_then(|address| Some(gpu.cubin_at(address)?.build())) else {
            return FloatMode::default();
        };
        return FloatMode::of_gpu(build.flushes, build.approximates_quotients, build.approximates_roots);
    }
    controls(process, call).map_or_else(FloatMode::default, |(mxcsr, x87)| FloatMode::new(mxcsr, x87))
}

pub(crate) fn refusal(mode: FloatMode, what: &str) -> Box<Diagnostic> {
    let message = format!("the thread {}, and offsight cannot tell how that changes {what}", mode.describe());
    if mode.is_of_gpu {
        return crate::refusal(Code::NeedsGpu, message)
            .help("convert the operands to `double`, which fast maths leaves alone");
    }
    crate::refusal(Code::Unsupported, message)
        .help("call a function of the program that computes it: a call runs in the thread's mode")
}
