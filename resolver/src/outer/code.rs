//! Reads a function's x86-64 code. Unoptimised, it shows the constants that the debug info leaves out.

use gimli::constants::*;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use offsight_image::{Bytes, Die, Image, Location, Op};

use super::own_entries;

const MAX_FUNCTION_SIZE: u64 = 1 << 20;
/// Above `rbp` are its own saved value and the return address.
const CFA_FROM_RBP: i64 = 16;

pub(crate) struct Unoptimised<'a> {
    image: &'a Image,
    function: Die<'a>,
    pub instructions: Vec<Instruction>,
}

fn read_only(image: &Image, address: u64, size: u64) -> Option<Bytes> {
    image.elf().loads().filter(|segment| !segment.writable).find_map(|segment| {
        let offset = address.checked_sub(segment.address)?;
        let start = segment.offset.checked_add(offset)?;
        (offset.checked_add(size)? <= segment.file_size).then(|| image.elf().bytes.part(start, size))?
    })
}

pub(crate) fn instructions_of(image: &Image, function: &Die<'_>) -> Option<Vec<Instruction>> {
    let [range] = &function.ranges()[..] else { return None };
    let size = range.end.checked_sub(range.start).filter(|size| *size <= MAX_FUNCTION_SIZE)?;
    // The linker moves a function that it drops to address 0.
    let code = read_only(image, range.start, size)
        .filter(|_| range.start != 0 && image.elf().machine != offsight_nvidia::MACHINE)?;
    let all: Vec<_> = Decoder::with_ip(64, &code, range.start, DecoderOptions::NONE).into_iter().collect();
    (!all.iter().any(Instruction::is_invalid)).then_some(all)
}

/// g++ records its flags, and clang marks the calls of optimised functions only.
fn shows_optimisation(image: &Image, function: &Die<'_>) -> bool {
    let root = image.debug_info().ok().and_then(|info| info.root(function.id().unit));
    let producer = root.and_then(|root| root.string(DW_AT_producer)).unwrap_or_default();
    let marks_calls = function.has(DW_AT_call_all_calls) || function.has(DW_AT_GNU_all_call_sites);
    let moves = |local: &Die<'_>| matches!(local.location(DW_AT_location), Some(Location::List(_)));
    producer.split(' ').rfind(|flag| flag.starts_with("-O")).is_some_and(|level| level != "-O0")
        || marks_calls && !producer.starts_with("GNU")
        || own_entries(function).iter().any(moves)
}

fn sets_frame_pointer(instructions: &[Instruction]) -> bool {
    let mut start = instructions.iter().skip_while(|first| first.mnemonic() == Mnemonic::Endbr64);
    let mut next = || start.next().map(|next| (next.mnemonic(), next.op0_register(), next.op1_register()));
    next() == Some((Mnemonic::Push, Register::RBP, Register::None))
        && next() == Some((Mnemonic::Mov, Register::RBP, Register::RSP))
}

fn is_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Mov | Movss | Movsd | Vmovss | Vmovsd) && instruction.op_count() == 2
}

pub(super) fn may_write_memory(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::Memory && !matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Push)
}

impl<'a> Unoptimised<'a> {
    /// `None` if the function may be optimised, or has no code that can be read.
    pub fn of(image: &'a Image, function: &Die<'a>) -> Option<Unoptimised<'a>> {
        let instructions = instructions_of(image, function).filter(|code| sets_frame_pointer(code))?;
        (!shows_optimisation(image, function)).then(|| Unoptimised { image, function: function.clone(), instructions })
    }

    pub fn slot(&self, variable: &Die<'_>) -> Option<(Register, i64)> {
        let only = |location| match location {
            Location::Everywhere(ops) if ops.len() == 1 => Some(ops[0].clone()),
            _ => None,
        };
        let (number, offset) =
            match (only(variable.location(DW_AT_location)?)?, only(self.function.location(DW_AT_frame_base)?)?) {
                (Op::FrameOffset(offset), Op::CallFrameCfa) => {
                    return Some((Register::RBP, offset.checked_add(CFA_FROM_RBP)?));
                }
                (Op::FrameOffset(offset), Op::Register(number)) | (Op::RegisterOffset(number, offset, _), _) => {
                    (number, offset)
                }
                _ => return None,
            };
        match gimli::Register(number.try_into().ok()?) {
            gimli::X86_64::RBP => Some((Register::RBP, offset)),
            gimli::X86_64::RSP => Some((Register::RSP, offset)),
            _ => None,
        }
    }

    /// The constant that an instruction puts in the first `size` bytes of a register.
    fn loaded(&self, load: &Instruction, register: Register, size: usize) -> Option<u128> {
        use Mnemonic::*;
        let target = load.op0_register();
        if target.full_register() != register.full_register() || target.is_gpr8() && target != register {
            return None;
        }
        if matches!(load.mnemonic(), Xor | Pxor | Xorps | Xorpd | Vpxor | Vxorps | Vxorpd) {
            let is_cleared = (1..load.op_count()).all(|operand| load.op_register(operand) == target);
            return (is_cleared && target.size() >= size.min(4)).then_some(0);
        }
        let (bits, width) = match load.try_immediate(1) {
            _ if !is_move(load) => return None,
            Ok(bits) if target.is_gpr32() => (u128::from(bits as u32), 8),
            Ok(bits) => (bits.into(), target.size()),
            Err(_) if load.is_ip_rel_memory_operand() => {
                let bytes = read_only(self.image, load.ip_rel_memory_address(), load.memory_size().size() as u64)?;
                (offsight_image::Constant::Bytes(bytes.to_vec()).bits(), bytes.len())
            }
            Err(_) => return None,
        };
        (width >= size).then_some(bits)
    }

    /// The constant that is stored in a local of `size` bytes, if nothing else ever is.
    pub fn only_value_of(&self, variable: &Die<'_>, size: usize) -> Option<u128> {
        let (base, offset) = self.slot(variable)?;
        let distance = |access: &Instruction| i128::from(access.memory_displacement64() as i64) - i128::from(offset);
        let overlaps = |access: &Instruction| {
            (access.memory_base(), access.memory_index()) == (base, Register::None)
                && (1 - access.memory_size().size() as i128..size as i128).contains(&distance(access))
        };
        let mut writes = self.instructions.iter().enumerate().filter(|(_, any)| may_write_memory(any) && overlaps(any));
        let (at, store) = writes.next().filter(|_| writes.next().is_none())?;
        if !is_move(store) || distance(store) != 0 || store.memory_size().size() != size {
            return None;
        }
        // The branches of `c ? 1 : 2` meet at the store.
        let is_joined = || self.instructions.iter().any(|jump| jump.near_branch_target() == store.ip());
        match store.try_immediate(1) {
            Ok(bits) => Some(bits.into()),
            Err(_) if is_joined() => None,
            Err(_) => self.loaded(&self.instructions[at.checked_sub(1)?], store.op1_register(), size),
        }
    }
}
