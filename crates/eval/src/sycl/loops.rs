//! Finds, in a function's machine code, the loops that take a group's work-items from barrier to barrier.
//!
//! Such a function keeps the offset of the current work-item's record in a stack slot, and adds the size of a record to it
//! at the end of each turn.

use std::ops::Range;

use offsight_machine::{Flow, Instruction, Machine, Purpose};
use offsight_resolver::Outcome;

use super::launch::is_optimised;
use super::unknown;
use crate::unwind::PhysicalFrame;
use crate::{Process, Registers, memory};

const MAX_FUNCTION_SIZE: u64 = 8 << 20;

pub(crate) struct WorkItemLoops {
    machine: &'static Machine,
    code: Vec<Instruction>,
    registers: Registers,
    /// The address of the slot that holds the current record's offset.
    pub(super) cursor: u64,
    /// The size of a record.
    pub(super) stride: u64,
}

impl Process {
    /// Whether debug info may locate a local of the function at this address in another work-item's record.
    pub fn may_misplace_locals(&self, address: u64) -> bool {
        !matches!(self.code_with_barrier(address), Ok(None))
    }

    /// Whether the address is in the entry of an optimised kernel, whose debug info loses most variables.
    pub fn is_in_optimised_kernel(&self, address: u64) -> bool {
        let frame = self.frames_at_address(address).last().filter(|frame| frame.call.is_sycl());
        frame.is_some_and(|frame| frame.call.scopes().next().is_some_and(|entry| is_optimised(&entry)))
    }

    /// The start and the code of the function at this address.
    pub(super) fn function_code(&self, address: u64) -> Outcome<(u64, Vec<u8>)> {
        let found = self.symbol_at(address).map(|(symbol, offset)| (address.wrapping_sub(offset), symbol.size));
        let (start, size) = found
            .filter(|(_, size)| *size <= MAX_FUNCTION_SIZE)
            .ok_or_else(|| unknown("the function's code cannot be searched for its work-items"))?;
        let mut bytes = vec![0; size as usize];
        memory::read(self.target(), start, &mut bytes)?;
        Ok((start, bytes))
    }

    /// The start and the code of the function at this address, if it has a barrier.
    fn code_with_barrier(&self, address: u64) -> Outcome<Option<(u64, Vec<u8>)>> {
        let module = self.module_at(address);
        let Some(save_area) = module.and_then(|(_, loaded)| Process::emulation_control(loaded, "__pSpecialBuf")) else {
            return Ok(None);
        };
        let (start, bytes) = self.function_code(address)?;
        let uses_save_area = bytes.array_windows().any(|word| *word == save_area.to_le_bytes());
        Ok(uses_save_area.then_some((start, bytes)))
    }
}

impl WorkItemLoops {
    /// `None` if the call's function has no barrier.
    pub(super) fn of<'a>(process: &Process, call: &'a PhysicalFrame) -> Outcome<Option<&'a WorkItemLoops>> {
        call.loops.get_or_init(|| WorkItemLoops::read(process, call)).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn read(process: &Process, call: &PhysicalFrame) -> Outcome<Option<WorkItemLoops>> {
        let Some(address) = call.address() else { return Ok(None) };
        let Some((start, bytes)) = process.code_with_barrier(address)? else { return Ok(None) };
        let loops = WorkItemLoops::find(process.machine, &bytes, start, &call.state.registers);
        loops.map(Some).ok_or_else(|| {
            unknown("the function has a barrier, and its code does not show which work-item's copy this is")
        })
    }

    fn find(machine: &'static Machine, bytes: &[u8], start: u64, registers: &Registers) -> Option<WorkItemLoops> {
        let (cursor, stride) = machine.decoder.work_item_cursor(bytes, start, registers)?;
        let code = machine.instructions(bytes, start);
        Some(WorkItemLoops { machine, code, registers: registers.clone(), cursor, stride })
    }

    /// Whether every path from the start of a work-item's turn to `address` sets these bytes of the frame.
    pub(super) fn is_set_in_this_turn(&self, bytes: Range<u64>, address: u64) -> bool {
        let stored_to = |instruction: &Instruction| {
            // An object is constructed through its address.
            let access = instruction.access.filter(|access| access.purpose != Purpose::Read)?;
            self.machine.frame_slot(&access, &self.registers)
        };
        let holding = |address: u64| self.code.partition_point(|instruction| instruction.end <= address);
        let mut pending: Vec<usize> =
            (0..self.code.len()).filter(|at| stored_to(&self.code[*at]) == Some(self.cursor)).collect();
        let (goal, mut is_reached) = (holding(address), vec![false; self.code.len()]);
        while let Some(at) = pending.pop() {
            let Some(instruction) = self.code.get(at) else { continue };
            if at == goal || matches!(instruction.flow, Flow::Jump(_)) && instruction.target().is_none() {
                return false;
            }
            if std::mem::replace(&mut is_reached[at], true)
                || stored_to(instruction).is_some_and(|slot| bytes.contains(&slot))
            {
                continue;
            }
            pending.extend(instruction.target().map(holding));
            if !instruction.ends_path() {
                pending.push(at + 1);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two stretches of a kernel with a barrier between them. Each sets one local.
    const KERNEL: [&[u8]; 9] = [
        &[0x48, 0xc7, 0x40, 0x10, 0, 0, 0, 0],       //  0: clear the local id
        &[0x48, 0xc7, 0x44, 0x24, 0x08, 0, 0, 0, 0], //  8: clear the slot at 8
        &[0x89, 0x4c, 0x24, 0x20],                   // 17: set the local at 32
        &[0x48, 0x8b, 0x44, 0x24, 0x08],             // 21: load the slot at 8
        &[0x48, 0x05, 0xe0, 0x02, 0, 0],             // 26: add 736
        &[0x48, 0x89, 0x44, 0x24, 0x08],             // 32: store it back
        &[0x72, 0xea],                               // 37: loop to 17
        &[0x89, 0x4c, 0x24, 0x28],                   // 39: set the local at 40
        &[0xc3],                                     // 43: return
    ];

    fn loops() -> WorkItemLoops {
        let mut registers = Registers::default();
        registers.set(Machine::DEFAULT.stack_pointer, Some(0x7000));
        WorkItemLoops::find(Machine::DEFAULT, &KERNEL.concat(), 0, &registers).unwrap()
    }

    #[test]
    fn the_stride_is_what_the_loop_adds() {
        assert_eq!((loops().cursor, loops().stride), (0x7008, 736));
    }

    #[test]
    fn a_local_that_was_set_before_the_barrier_is_another_work_items() {
        assert!(loops().is_set_in_this_turn(0x7020..0x7024, 21));
        assert!(!loops().is_set_in_this_turn(0x7020..0x7024, 43));
        assert!(loops().is_set_in_this_turn(0x7028..0x702c, 43));
    }
}
