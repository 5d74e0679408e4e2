//! Finds, in a function's machine code, the loops that take a group's work-items from barrier to barrier.
//!
//! Such a function keeps the offset of the current work-item's record in a stack slot, and ends each turn with
//! `mov rax, [slot]; add rax, stride; mov [slot], rax`.

use std::ops::Range;

use iced_x86::{Code as Form, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use offsight_resolver::Outcome;

use super::unknown;
use crate::unwind::{Call, FRAME_POINTER};
use crate::{Process, Registers, memory};

const MAX_FUNCTION_SIZE: u64 = 8 << 20;

pub(crate) struct WorkItemLoops {
    code: Vec<Instruction>,
    registers: Registers,
    /// The address of the slot that holds the current record's offset.
    pub(super) cursor: u64,
    /// The size of a record.
    pub(super) stride: u64,
}

/// The address of an instruction's operand in the frame.
fn slot(instruction: &Instruction, operand: u32, registers: &Registers) -> Option<u64> {
    let base = match instruction.memory_base() {
        _ if instruction.op_kind(operand) != OpKind::Memory || instruction.memory_index() != Register::None => {
            return None;
        }
        Register::RSP => Registers::SP,
        Register::RBP => FRAME_POINTER,
        // A function with a variable-sized frame addresses its slots from rbx.
        Register::RBX => 3,
        _ => return None,
    };
    Some(registers.word(base)?.wrapping_add(instruction.memory_displacement64()))
}

fn clears(instruction: &Instruction) -> bool {
    instruction.code() == Form::Mov_rm64_imm32
        && instruction.op0_kind() == OpKind::Memory
        && instruction.immediate(1) == 0
}

/// The slot and the stride, if these instructions end a turn.
fn advance([load, add, store]: &[Instruction; 3], registers: &Registers) -> Option<(u64, u64)> {
    let is_shaped = load.code() == Form::Mov_r64_rm64
        && matches!(add.code(), Form::Add_RAX_imm32 | Form::Add_rm64_imm32 | Form::Add_rm64_imm8)
        && store.code() == Form::Mov_rm64_r64
        && [add.op0_register(), store.op1_register()] == [load.op0_register(); 2];
    let cursor = slot(load, 1, registers).filter(|cursor| is_shaped && slot(store, 0, registers) == Some(*cursor))?;
    Some((cursor, add.immediate(1))).filter(|(_, stride)| stride.cast_signed() > 0)
}

impl Process {
    /// Whether debug info may locate a local of the function at this address in another work-item's record.
    pub fn may_misplace_locals(&self, address: u64) -> bool {
        !matches!(self.code_with_barrier(address), Ok(None))
    }

    /// The start and the code of the function at this address, if it has a barrier.
    fn code_with_barrier(&self, address: u64) -> Outcome<Option<(u64, Vec<u8>)>> {
        let module = self.module_at(address);
        let Some(save_area) = module.and_then(|(_, loaded)| Process::emulation_control(loaded, "__pSpecialBuf")) else {
            return Ok(None);
        };
        let found = self.symbol_at(address).map(|(symbol, offset)| (address.wrapping_sub(offset), symbol.size));
        let (start, size) = found
            .filter(|(_, size)| *size <= MAX_FUNCTION_SIZE)
            .ok_or_else(|| unknown("the function's code cannot be searched for barriers"))?;
        let mut bytes = vec![0; size as usize];
        memory::read(self.target(), start, &mut bytes)?;
        let uses_save_area = bytes.array_windows().any(|word| *word == save_area.to_le_bytes());
        Ok(uses_save_area.then_some((start, bytes)))
    }
}

impl WorkItemLoops {
    /// `None` if the call's function has no barrier.
    pub(super) fn of<'a>(process: &Process, call: &'a Call) -> Outcome<Option<&'a WorkItemLoops>> {
        call.loops.get_or_init(|| WorkItemLoops::read(process, call)).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn read(process: &Process, call: &Call) -> Outcome<Option<WorkItemLoops>> {
        let Some(address) = call.address() else { return Ok(None) };
        let Some((start, bytes)) = process.code_with_barrier(address)? else { return Ok(None) };
        let loops = WorkItemLoops::find(&bytes, start, &call.state.registers);
        loops.map(Some).ok_or_else(|| {
            unknown("the function has a barrier, and its code does not show which work-item's copy this is")
        })
    }

    fn find(bytes: &[u8], start: u64, registers: &Registers) -> Option<WorkItemLoops> {
        let code: Vec<Instruction> = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE).into_iter().collect();
        // A loop of the program's own advances alike, but only the cursor is cleared together with the local id.
        let is_local_id = |instruction: &Instruction| clears(instruction) && slot(instruction, 0, registers).is_none();
        let restarts = code.array_windows().filter(|[before, clear]| is_local_id(before) && clears(clear));
        let mut cleared: Vec<u64> = restarts.filter_map(|[_, clear]| slot(clear, 0, registers)).collect();
        cleared.sort_unstable();
        let mut advances = code
            .array_windows()
            .filter_map(|three| advance(three, registers))
            .filter(|(cursor, _)| cleared.binary_search(cursor).is_ok());
        let (cursor, stride) = advances.next()?;
        advances.all(|other| other == (cursor, stride)).then(|| WorkItemLoops {
            code,
            registers: registers.clone(),
            cursor,
            stride,
        })
    }

    /// Whether every path from the start of a work-item's turn to `address` sets these bytes of the frame.
    pub(super) fn is_set_in_this_turn(&self, bytes: Range<u64>, address: u64) -> bool {
        let stored_to = |instruction: &Instruction| match instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Test => None,
            // An object is constructed through its address.
            Mnemonic::Lea => slot(instruction, 1, &self.registers),
            _ => slot(instruction, 0, &self.registers),
        };
        let holding = |address: u64| self.code.partition_point(|instruction| instruction.next_ip() <= address);
        let mut pending: Vec<usize> =
            (0..self.code.len()).filter(|at| stored_to(&self.code[*at]) == Some(self.cursor)).collect();
        let (goal, mut is_reached) = (holding(address), vec![false; self.code.len()]);
        while let Some(at) = pending.pop() {
            let Some(instruction) = self.code.get(at) else { continue };
            let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
            if at == goal || instruction.mnemonic() == Mnemonic::Jmp && !is_direct {
                return false;
            }
            if std::mem::replace(&mut is_reached[at], true)
                || stored_to(instruction).is_some_and(|slot| bytes.contains(&slot))
            {
                continue;
            }
            if is_direct && instruction.mnemonic() != Mnemonic::Call {
                pending.push(holding(instruction.near_branch64()));
            }
            if !matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Ud2) {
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
        &[0x48, 0xc7, 0x40, 0x10, 0, 0, 0, 0],       //  0: mov qword [rax+16], 0
        &[0x48, 0xc7, 0x44, 0x24, 0x08, 0, 0, 0, 0], //  8: mov qword [rsp+8], 0
        &[0x89, 0x4c, 0x24, 0x20],                   // 17: mov [rsp+32], ecx
        &[0x48, 0x8b, 0x44, 0x24, 0x08],             // 21: mov rax, [rsp+8]
        &[0x48, 0x05, 0xe0, 0x02, 0, 0],             // 26: add rax, 736
        &[0x48, 0x89, 0x44, 0x24, 0x08],             // 32: mov [rsp+8], rax
        &[0x72, 0xea],                               // 37: jb 17
        &[0x89, 0x4c, 0x24, 0x28],                   // 39: mov [rsp+40], ecx
        &[0xc3],                                     // 43: ret
    ];

    fn loops() -> WorkItemLoops {
        let mut registers = Registers::default();
        registers.set(Registers::SP, Some(0x7000));
        WorkItemLoops::find(&KERNEL.concat(), 0, &registers).unwrap()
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
