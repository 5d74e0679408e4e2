//! A lane's calls. The dump lists their pcs, and a register is unwound only when it is asked for.

use std::sync::Arc;

use offsight_nvidia::{Instruction, Register, Rule, Unwinding};
use offsight_resolver::{Code, Outcome};

use super::{FAILED_ASSERT, Focus, Gpu, Lane};
use crate::location::lost;
use crate::unwind::state;
use crate::{Process, RecordedFrame, Registers, memory, refusal};

pub(crate) struct LaneCall {
    pc: u64,
    is_after_call: bool,
    unwinding: Option<Arc<Unwinding>>,
    /// An offset in local memory.
    cfa: Option<u64>,
}

/// After an assert or a trap, the pc is at the next instruction, which may be on another line.
fn is_past_its_stop(gpu: &dyn Gpu, lane: &Lane) -> bool {
    let is_trap = |pc| gpu.cubin_at(pc).and_then(|cubin| cubin.instruction_at(pc)).is_some_and(Instruction::is_trap);
    let is_broken = gpu.warps().get(lane.warp).is_some_and(|warp| warp.is_broken);
    lane.exception == FAILED_ASSERT && lane.is_in_driver
        || lane.is_active && is_broken && is_trap(lane.pc.wrapping_sub(size_of::<Instruction>() as u64))
}

impl Process {
    /// The lane that is this process's thread.
    pub fn lane(&self) -> Option<(&dyn Gpu, &Lane)> {
        let gpu = self.target().gpu()?;
        if let Focus::Lane(lane) = gpu.focus() { Some((gpu, lane)) } else { None }
    }

    fn lane_calls(&self) -> &[LaneCall] {
        self.lane_calls.get_or_init(|| {
            let Some((gpu, lane)) = self.lane() else { return Vec::new() };
            let mut calls: Vec<LaneCall> = Vec::new();
            for pc in gpu.stack(lane.index) {
                let is_after_call = !calls.is_empty() || is_past_its_stop(gpu, lane);
                let address = pc.wrapping_sub(is_after_call.into());
                let unwinding = gpu.cubin_at(address).and_then(|cubin| cubin.unwinding(address));
                let cfa = unwinding
                    .as_ref()
                    .and_then(|unwinding| unwinding.cfa)
                    .and_then(|(base, offset)| self.unwound(&calls, base).ok()?.checked_add_signed(offset));
                calls.push(LaneCall { pc, is_after_call, unwinding, cfa });
            }
            calls
        })
    }

    pub(crate) fn lane_state(&self, depth: usize) -> Option<RecordedFrame> {
        let call = self.lane_calls().get(depth)?;
        let mut registers = Registers::default();
        registers.set(Registers::PC, Some(call.pc.into()));
        Some(state(registers, call.is_after_call))
    }

    /// As a generic address.
    pub(crate) fn lane_cfa(&self, depth: usize) -> Option<u64> {
        let (gpu, lane) = self.lane()?;
        gpu.register(lane, Register::LocalWindow)?.checked_add(self.lane_calls().get(depth)?.cfa?)
    }

    /// The content in the call that is `depth` calls out from where the lane stopped.
    pub(crate) fn lane_register(&self, depth: usize, register: Register) -> Outcome<u64> {
        let calls = self.lane_calls();
        match register {
            Register::Pc => calls.get(depth).map(|call| call.pc).ok_or_else(|| lost("the call has no pc")),
            Register::ErrorPc => self.unwound(&[], register).map_err(|_| {
                refusal(Code::Undefined, "this warp has no faulting instruction")
                    .help("`offsight threads` says what stopped the GPU")
            }),
            Register::General(_) | Register::Predicate(_) | Register::Uniform(_) | Register::UniformPredicate(_) => {
                self.unwound(&calls[..depth.min(calls.len())], register)
            }
            _ => self.unwound(&[], register),
        }
    }

    /// The content in the caller of the last of `callees`.
    fn unwound(&self, callees: &[LaneCall], wanted: Register) -> Outcome<u64> {
        let (gpu, lane) = self.lane().ok_or_else(|| memory::no_lane("a register"))?;
        let not_saved = || lost(format!("register {wanted} was not saved across the call"));
        let mut register = wanted;
        for callee in callees.iter().rev().filter(|_| wanted != Register::ZERO) {
            if register == Register::STACK_POINTER {
                return callee.cfa.ok_or_else(not_saved);
            }
            match callee.unwinding.as_ref().map_or(Rule::Lost, |unwinding| unwinding.rule(register)) {
                Rule::Lost => return Err(not_saved()),
                Rule::In(other) => register = other,
                Rule::At(offset) => {
                    let (window, cfa) =
                        gpu.register(lane, Register::LocalWindow).zip(callee.cfa).ok_or_else(not_saved)?;
                    return Ok(
                        memory::number(self.target(), window.wrapping_add(cfa).wrapping_add_signed(offset), 4)? as u64
                    );
                }
            }
        }
        gpu.register(lane, register).ok_or_else(|| match register {
            Register::General(_) | Register::Predicate(_) if lane.is_in_driver => {
                let routine = if lane.exception == FAILED_ASSERT { "`assert`" } else { "such as `printf`" };
                refusal(Code::Undefined, format!("the driver's routine {routine} has overwritten register {register}"))
                    .help("what is in local memory is intact, as are the registers that a callee saved there")
            }
            Register::Uniform(_) | Register::UniformPredicate(_) if !lane.is_active => {
                lost(format!("register {register} belongs to the warp, which has gone on without this lane"))
            }
            Register::Coordinate(..) => refusal(Code::Undefined, "the kernel was launched without clusters"),
            _ => refusal(Code::Unreadable, format!("the dump does not record `{register}`")),
        })
    }

    /// The faulting instruction, if the lane has run on past it in this call.
    pub(crate) fn overrun_fault(&self, depth: usize) -> Option<u64> {
        let (gpu, lane) = self.lane().filter(|(_, lane)| depth == 0 && lane.is_active)?;
        gpu.warps().get(lane.warp)?.error_pc.filter(|fault| *fault != lane.pc)
    }
}
