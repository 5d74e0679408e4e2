//! Sequences that compilers are known to write.

mod induction;

pub(super) use induction::stored_step;

use iced_x86::{self as iced, Code, Mnemonic, OpKind, Register};

use super::MACHINE;
use super::decode::{LONGEST, access, decoder};
use crate::{Destination, Instruction, Kind, Memory, Registers};

/// Without prefixes, which are not needed to tell what it calls.
const LONGEST_CALL: usize = 7;

/// The size of `call` with a register or memory operand, which `code` starts with.
fn indirect_call_size(code: &[u8]) -> Option<usize> {
    let [0xff, mode, rest @ ..] = code else { return None };
    let (form, base) = (mode >> 6, mode & 7);
    let has_index = form != 3 && base == 4;
    let displacement = match form {
        0 if base == 5 || has_index && rest.first()? & 7 == 5 => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    (mode >> 3 & 7 == 2).then_some(2 + usize::from(has_index) + displacement)
}

/// This is done for every frame, so it needs no decoder.
pub(super) fn call_before(code: Memory<'_>, end: u64, is_near: &dyn Fn(u64) -> bool) -> Option<Destination> {
    let mut bytes = [0; LONGEST_CALL];
    // The code may start less than the longest call before.
    [LONGEST_CALL, 5, 2]
        .into_iter()
        .find_map(|size| code(end.checked_sub(size as u64)?, &mut bytes[LONGEST_CALL - size..]))?;
    let relative = end.wrapping_add_signed(i32::from_le_bytes(*bytes.last_chunk()?).into());
    let is_direct = bytes[LONGEST_CALL - 5] == 0xe8;
    let is_indirect = (2..=LONGEST_CALL).any(|size| indirect_call_size(&bytes[LONGEST_CALL - size..]) == Some(size));
    if bytes[1..3] == [0xff, 0x15] {
        Some(Destination::Through(relative))
    } else if is_direct && (!is_indirect || is_near(relative)) {
        Some(Destination::At(relative))
    } else {
        is_indirect.then_some(Destination::Computed)
    }
}

/// Looks for `lea` from rip.
pub(super) fn takes_address(code: &[u8], address: u64, wanted: u64) -> bool {
    code.array_windows().zip(6_u64..).any(|(&[opcode, mode, a, b, c, d], end)| {
        let distance = i32::from_le_bytes([a, b, c, d]).into();
        opcode == 0x8d && mode & 0xc7 == 5 && address.wrapping_add(end).wrapping_add_signed(distance) == wanted
    })
}

pub(super) fn jumps_to(code: &[u8], address: u64, wanted: u64) -> bool {
    code.windows(5).zip(0_u64..).any(|(window, offset)| {
        let leads = |size: u64, distance: i32| {
            address.wrapping_add(offset + size).wrapping_add_signed(distance.into()) == wanted
        };
        match *window {
            [0xe9 | 0x80..=0x8f, a, b, c, d] => leads(5, i32::from_le_bytes([a, b, c, d])),
            [0xeb | 0x70..=0x7f, distance, ..] => leads(2, distance.cast_signed().into()),
            _ => false,
        }
    })
}

fn again(code: Memory<'_>, instruction: &Instruction) -> Option<iced::Instruction> {
    let mut bytes = [0; LONGEST];
    code(instruction.address, bytes.get_mut(..instruction.end.checked_sub(instruction.address)? as usize)?)?;
    Some(decoder(&bytes, instruction.address).decode())
}

/// The constant that an instruction puts in the first `size` bytes of a register, as far as 16 bytes hold it.
fn loaded(read_only: Memory<'_>, before: &Instruction, register: Register, size: usize) -> Option<u128> {
    use Mnemonic::*;
    let load = again(read_only, before)?;
    let target = load.op0_register();
    if target.full_register() != register.full_register() || target.is_gpr8() && target != register {
        return None;
    }
    if matches!(load.mnemonic(), Xor | Pxor | Xorps | Xorpd | Vpxor | Vxorps | Vxorpd) {
        let is_cleared = (1..load.op_count()).all(|operand| load.op_register(operand) == target);
        return (is_cleared && target.size() >= size.min(4)).then_some(0);
    }
    let is_whole = matches!(load.mnemonic(), Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Movq)
        || matches!(load.mnemonic(), Vmovaps | Vmovapd | Vmovups | Vmovupd | Vmovdqa | Vmovdqu | Vmovq);
    let is_repeated = matches!(load.mnemonic(), Movddup | Vmovddup | Vbroadcastss | Vbroadcastsd);
    let (bits, width) = match load.try_immediate(1) {
        _ if before.kind != Kind::Move && !is_whole && !is_repeated => return None,
        Ok(bits) if target.is_gpr32() => (u128::from(bits as u32), 8),
        Ok(bits) => (bits.into(), target.size()),
        Err(_) if load.is_ip_rel_memory_operand() => {
            let (mut bytes, width) = ([0; 16], load.memory_size().size());
            read_only(load.ip_rel_memory_address(), &mut bytes[..width.min(16)])?;
            match is_repeated {
                true => (u128::from_le_bytes(std::array::from_fn(|at| bytes[at % width.max(1)])), target.size()),
                false => (u128::from_le_bytes(bytes), width),
            }
        }
        Err(_) => return None,
    };
    (width >= size).then_some(bits)
}

/// Unoptimised code stores an immediate, or a register that the instruction before has loaded.
pub(super) fn stored_constant(
    read_only: Memory<'_>,
    before: Option<&Instruction>,
    store: &Instruction,
) -> Option<u128> {
    let store = again(read_only, store)?;
    match store.try_immediate(1) {
        Ok(bits) => Some(bits.into()),
        Err(_) => loaded(read_only, before?, store.op1_register(), store.memory_size().size()),
    }
}

fn slot(instruction: &iced::Instruction, registers: &Registers) -> Option<u64> {
    MACHINE.frame_slot(&access(instruction)?, registers)
}

fn clears(instruction: &iced::Instruction) -> bool {
    instruction.code() == Code::Mov_rm64_imm32
        && instruction.op0_kind() == OpKind::Memory
        && instruction.immediate(1) == 0
}

/// The slot and the stride, if these are `mov rax, [slot]; add rax, stride; mov [slot], rax`, which end a turn.
fn advance([load, add, store]: &[iced::Instruction; 3], registers: &Registers) -> Option<(u64, u64)> {
    let is_shaped = load.code() == Code::Mov_r64_rm64
        && matches!(add.code(), Code::Add_RAX_imm32 | Code::Add_rm64_imm32 | Code::Add_rm64_imm8)
        && store.code() == Code::Mov_rm64_r64
        && [add.op0_register(), store.op1_register()] == [load.op0_register(); 2];
    let cursor = slot(load, registers).filter(|cursor| is_shaped && slot(store, registers) == Some(*cursor))?;
    Some((cursor, add.immediate(1))).filter(|(_, stride)| stride.cast_signed() > 0)
}

pub(super) fn work_item_cursor(code: &[u8], address: u64, registers: &Registers) -> Option<(u64, u64)> {
    let code: Vec<iced::Instruction> = decoder(code, address).into_iter().collect();
    // A loop of the program's own advances alike, but only the cursor is cleared together with the local id.
    let is_local_id = |instruction| clears(instruction) && slot(instruction, registers).is_none();
    let restarts = code.array_windows().filter(|[before, clear]| is_local_id(before) && clears(clear));
    let mut cleared: Vec<u64> = restarts.filter_map(|[_, clear]| slot(clear, registers)).collect();
    cleared.sort_unstable();
    let mut advances = code
        .array_windows()
        .filter_map(|three| advance(three, registers))
        .filter(|(cursor, _)| cleared.binary_search(cursor).is_ok());
    let first = advances.next()?;
    advances.all(|other| other == first).then_some(first)
}
