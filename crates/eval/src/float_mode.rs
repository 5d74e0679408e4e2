//! The floating-point controls of a frame's thread.

use offsight_resolver::scalar::FloatMode;
use offsight_resolver::{Code, Diagnostic};

use crate::unwind::PhysicalFrame;
use crate::{Process, Registers};

/// A frame has the controls of the nearest interrupted frame further in, or else the thread's.
pub(crate) fn controls(process: &Process, call: &PhysicalFrame) -> Option<Registers> {
    let (thread, depth) = call.position?;
    // A GPU's code is run on the host's processor, which must then flush as it would.
    if process.target().gpu().is_some() {
        return of(process, call).flushes().then(process.machine.flushing_controls);
    }
    let numbers = process.machine.float_control_registers;
    let in_registers = |all: &Registers| all.get(*numbers.first()?).map(|_| all.among(numbers));
    let further_in = || (0..depth).rev().find_map(|depth| in_registers(&process.call(thread, depth)?.state.registers));
    in_registers(&call.state.registers)
        .or_else(further_in)
        .or_else(|| in_registers(&process.target().registers(thread)?))
}

pub(crate) fn of(process: &Process, call: &PhysicalFrame) -> FloatMode {
    if let Some(gpu) = process.target().gpu() {
        let build = call.address().and_then(|address| gpu.build_at(address));
        return build.map_or_else(FloatMode::default, |it| {
            FloatMode::of_gpu(it.flushes, it.approximates_quotients, it.approximates_roots)
        });
    }
    controls(process, call)
        .map_or_else(FloatMode::default, |own| FloatMode::new((process.machine.float_controls)(&own)))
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
