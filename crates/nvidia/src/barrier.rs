//! No field of a dump says who waits at a barrier, so the machine code around each lane does.

use offsight_target::BarrierWait;

use crate::Instruction;
use crate::instruction::SIZE;

const BAR: u16 = 0x11d;
const WARPSYNC: u16 = 0x148;
/// How many instructions may lie between a waiting lane and its `BAR`.
const MAX_DRIFT: u64 = 32;

impl Instruction {
    /// `BAR.ARV` only signals.
    fn is_barrier(self) -> bool {
        self.operation() == BAR && self.bits(77, 2) != 1
    }

    /// It has a count of threads, in a register or in itself.
    fn is_counted(self) -> bool {
        self.bits(9, 3) == 1 || self.bits(9, 3) == 4 || self.bits(42, 12) != 0
    }

    /// A warp runs on after `BAR.SYNC.DEFER_BLOCKING`, but not through a branch or a use of writable memory.
    fn stops_drift(self) -> bool {
        matches!(self.operation(), 0x140..=0x144 | 0x147..=0x15f | 0x180 | 0x181 | 0x183..=0x1af | BAR)
    }
}

pub(crate) fn wait_at(instruction_at: impl Fn(u64) -> Option<Instruction>, pc: u64) -> Option<BarrierWait> {
    let nearest = |direction: i64| {
        let addresses = (1..=MAX_DRIFT).map_while(|count| pc.checked_add_signed(direction * (count * SIZE) as i64));
        let mut around = addresses.map_while(|address| Some((address, instruction_at(address)?)));
        around.find(|(_, instruction)| instruction.stops_drift()).filter(|(_, instruction)| instruction.is_barrier())
    };
    let own = instruction_at(pc)?;
    let ahead = if own.operation() == WARPSYNC { nearest(1) } else { own.is_barrier().then_some((pc, own)) };
    let (barrier, instruction) = ahead.or_else(|| nearest(-1))?;
    Some(BarrierWait { barrier, is_past: barrier < pc, is_counted: instruction.is_counted() })
}
