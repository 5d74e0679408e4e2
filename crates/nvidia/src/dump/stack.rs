//! A lane's calls. The dump lists their pcs, and a register is unwound only when it is asked for.

use std::sync::Arc;

use offsight_machine::LaneState;
use offsight_target::{Gpu, Lane, LaneCall, LaneStack, RegisterError, Target};

use super::view::View;
use crate::instruction::SIZE;
use crate::{Instruction, Register, Rule, Unwinding};

pub(super) struct Stack {
    view: View,
    lane: Lane,
    calls: Vec<LaneCall>,
    /// For each call, its rules and its CFA as an offset in local memory.
    rules: Vec<(Option<Arc<Unwinding>>, Option<u64>)>,
}

impl Stack {
    pub fn of(view: View, lane: Lane) -> Stack {
        let mut stack = Stack { view, lane, calls: Vec::new(), rules: Vec::new() };
        for (depth, pc) in stack.view.stack(lane.index).into_iter().enumerate() {
            let is_after_call = depth > 0 || stack.is_past_its_stop();
            let address = pc.wrapping_sub(is_after_call.into());
            let unwinding = stack.view.dump.cubins.at(address).and_then(|cubin| cubin.unwinding(address));
            let rule = unwinding.as_ref().and_then(|unwinding| unwinding.cfa);
            let offset = rule.and_then(|(base, offset)| stack.unwound(depth, base).ok()?.checked_add_signed(offset));
            let cfa = offset.and_then(|offset| stack.window()?.checked_add(offset));
            stack.calls.push(LaneCall { pc, is_after_call, cfa });
            stack.rules.push((unwinding, offset));
        }
        stack
    }

    fn window(&self) -> Option<u64> {
        self.view.state(&self.lane, LaneState::LocalWindow)
    }

    /// After an assert or a trap, the pc is at the next instruction, which may be on another line.
    fn is_past_its_stop(&self) -> bool {
        let lane = &self.lane;
        let follows_trap = self.view.instruction_at(lane.pc.wrapping_sub(SIZE)).is_some_and(Instruction::is_trap);
        let is_broken = self.view.warps().get(lane.warp).is_some_and(|warp| warp.is_broken);
        lane.has_failed_assert && lane.is_in_driver || lane.is_active && is_broken && follows_trap
    }

    fn unwound(&self, depth: usize, wanted: Register) -> Result<u64, RegisterError> {
        let not_saved = || RegisterError::Lost(format!("register {wanted} was not saved across the call"));
        let mut register = wanted;
        for (unwinding, cfa) in self.rules.iter().take(depth).rev().filter(|_| wanted != Register::ZERO) {
            if register == Register::STACK_POINTER {
                return cfa.ok_or_else(not_saved);
            }
            match unwinding.as_ref().map_or(Rule::Lost, |unwinding| unwinding.rule(register)) {
                Rule::Lost => return Err(not_saved()),
                Rule::In(other) => register = other,
                Rule::At(offset) => {
                    let ((window, cfa), mut word) = (self.window().zip(*cfa).ok_or_else(not_saved)?, [0; 4]);
                    let address = window.wrapping_add(cfa).wrapping_add_signed(offset).min(u64::MAX - 4);
                    self.view.read(address, &mut word).map_err(RegisterError::Unreadable)?;
                    return Ok(u32::from_le_bytes(word).into());
                }
            }
        }
        self.view.register(&self.lane, register).ok_or_else(|| match register {
            Register::General(_) | Register::Predicate(_) if self.lane.is_in_driver => {
                let routine = if self.lane.has_failed_assert { "`assert`" } else { "such as `printf`" };
                RegisterError::Overwritten(format!(
                    "the driver's routine {routine} has overwritten register {register}"
                ))
            }
            Register::Uniform(_) | Register::UniformPredicate(_) if !self.lane.is_active => RegisterError::Lost(
                format!("register {register} belongs to the warp, which has gone on without this lane"),
            ),
            _ => RegisterError::NotRecorded(format!("the dump does not record `{register}`")),
        })
    }
}

impl LaneStack for Stack {
    fn calls(&self) -> &[LaneCall] {
        &self.calls
    }

    fn register(&self, depth: usize, number: u32) -> Result<u64, RegisterError> {
        let unknown = || RegisterError::Lost(format!("the GPU has no register {number}"));
        self.unwound(depth, Register::numbered(number).ok_or_else(unknown)?)
    }
}
