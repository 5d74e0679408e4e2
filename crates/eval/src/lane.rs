//! A GPU's lane as a thread: its calls and its registers.

use offsight_machine::LaneState;
use offsight_resolver::{Code, Outcome};
use offsight_target::{Focus, Gpu, Lane, LaneStack, RegisterError};

use crate::location::lost;
use crate::unwind::state;
use crate::{Process, RecordedFrame, Registers, memory, refusal};

impl Process {
    /// The lane that is this process's thread.
    pub fn lane(&self) -> Option<(&dyn Gpu, &Lane)> {
        let gpu = self.target().gpu()?;
        if let Focus::Lane(lane) = gpu.focus() { Some((gpu, lane)) } else { None }
    }

    fn lane_stack(&self) -> Option<&dyn LaneStack> {
        let (gpu, lane) = self.lane()?;
        Some(&**self.lane_stack.get_or_init(|| gpu.unwind(lane)))
    }

    pub(crate) fn lane_state(&self, depth: usize) -> Option<RecordedFrame> {
        let call = self.lane_stack()?.calls().get(depth)?;
        let mut registers = Registers::default();
        registers.set(self.machine.pc, Some(call.pc.into()));
        Some(state(registers, call.is_after_call))
    }

    /// As a generic address.
    pub(crate) fn lane_cfa(&self, depth: usize) -> Option<u64> {
        self.lane_stack()?.calls().get(depth)?.cfa
    }

    /// The content in the call that is `depth` calls out from where the lane stopped.
    pub(crate) fn lane_register(&self, depth: usize, number: u32) -> Outcome<u64> {
        let no_lane = || memory::no_lane("a register");
        let (gpu, lane) = self.lane().ok_or_else(no_lane)?;
        let Some(state) = LaneState::numbered(number) else {
            return self.lane_stack().ok_or_else(no_lane)?.register(depth, number).map_err(|error| match error {
                RegisterError::Lost(why) => lost(why),
                RegisterError::Overwritten(why) => refusal(Code::Undefined, why)
                    .help("what is in local memory is intact, as are the registers that a callee saved there"),
                RegisterError::NotRecorded(why) => refusal(Code::Unreadable, why),
                RegisterError::Unreadable(error) => memory::explain(error),
            });
        };
        if state == LaneState::Pc {
            let call = self.lane_stack().and_then(|stack| stack.calls().get(depth));
            return call.map(|call| call.pc).ok_or_else(|| lost("the call has no pc"));
        }
        gpu.state(lane, state).ok_or_else(|| match state {
            LaneState::ErrorPc => refusal(Code::Undefined, "this warp has no faulting instruction")
                .help("`offsight threads` says what stopped the GPU"),
            LaneState::Coordinate(..) => refusal(Code::Undefined, "the kernel was launched without clusters"),
            _ => refusal(Code::Unreadable, format!("the dump does not record `{state}`")),
        })
    }

    /// The faulting instruction, if the lane has run on past it in this call.
    pub(crate) fn overrun_fault(&self, depth: usize) -> Option<u64> {
        let (gpu, lane) = self.lane().filter(|(_, lane)| depth == 0 && lane.is_active)?;
        gpu.warps().get(lane.warp)?.error_pc.filter(|fault| *fault != lane.pc)
    }
}
