//! Instructions, from iced's terms to ours.

use iced_x86::{self as iced, DecoderOptions, FlowControl, MemorySize, Mnemonic, OpKind, Register};

use super::registers::number_of;
use super::{X86_64, getter, patterns};
use crate::{
    Access, Base, Decoder, Destination, Extension, Fetched, Flow, Format, Fusing, Instruction, Kind, Memory, Purpose,
    Registers, StackChange,
};

pub(super) const LONGEST: usize = 15;

pub(super) fn decoder(code: &[u8], address: u64) -> iced::Decoder<'_> {
    iced::Decoder::with_ip(64, code, address, DecoderOptions::NONE)
}

/// Whether its first operand is its result.
fn writes_first(instruction: &iced::Instruction) -> bool {
    use Mnemonic::*;
    !matches!(instruction.mnemonic(), Cmp | Test | Push | Call | Jmp | Nop)
}

fn writes(instruction: &iced::Instruction, register: Register) -> bool {
    instruction.op0_kind() == OpKind::Register && instruction.op0_register() == register && writes_first(instruction)
}

fn flow(instruction: &iced::Instruction) -> Flow {
    let destination = || match instruction.op0_kind() {
        OpKind::NearBranch64 => Destination::At(instruction.near_branch_target()),
        _ if instruction.is_ip_rel_memory_operand() => Destination::Through(instruction.ip_rel_memory_address()),
        _ => Destination::Computed,
    };
    match instruction.mnemonic() {
        Mnemonic::Call => Flow::Call(destination()),
        Mnemonic::Jmp => Flow::Jump(destination()),
        Mnemonic::Ud2 => Flow::Trap,
        Mnemonic::INVALID => Flow::Invalid,
        _ if instruction.op0_kind() == OpKind::NearBranch64 => Flow::Branch(instruction.near_branch_target()),
        _ if instruction.flow_control() == FlowControl::Return => Flow::Return,
        _ => Flow::Next,
    }
}

fn kind(instruction: &iced::Instruction) -> Kind {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Endbr64 | Nop => Kind::Padding,
        Mov | Movss | Movsd | Vmovss | Vmovsd if instruction.op_count() == 2 => Kind::Move,
        Fld | Fild | Fstp => Kind::MoveExtended,
        Cmp => Kind::Compare,
        Lfence => Kind::Fence,
        _ => Kind::Other,
    }
}

pub(super) fn access(instruction: &iced::Instruction) -> Option<Access> {
    let operand = (0..instruction.op_count()).find(|operand| instruction.op_kind(*operand) == OpKind::Memory)?;
    let purpose = match instruction.mnemonic() {
        Mnemonic::Nop => return None,
        Mnemonic::Lea => Purpose::Address,
        _ if operand == 0 && writes_first(instruction) => Purpose::Write,
        _ => Purpose::Read,
    };
    let base = match number_of(instruction.memory_base()) {
        Some(number) => Base::Register(number),
        None if instruction.is_ip_rel_memory_operand() => Base::Code,
        None => Base::None,
    };
    // A gather's indices are in a vector, which gets a number that no register has.
    let index = match instruction.memory_index() {
        Register::None => None,
        index => Some((number_of(index).unwrap_or(u32::MAX), instruction.memory_index_scale() as u8)),
    };
    Some(Access {
        base,
        index,
        extension: Extension::None,
        offset: instruction.memory_displacement64().cast_signed(),
        is_thread_local: instruction.segment_prefix() == Register::FS,
        size: instruction.memory_size().size(),
        purpose,
        format: match instruction.memory_size() {
            MemorySize::Packed128_Float32 => Format::Wide,
            _ => Format::Other,
        },
    })
}

fn stack_change(instruction: &iced::Instruction) -> StackChange {
    let amount = || instruction.try_immediate(1).ok().map(u64::cast_signed);
    let below = || instruction.memory_displacement64().cast_signed().checked_neg();
    let is_from = |base| (instruction.memory_base(), instruction.memory_index()) == (base, Register::None);
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    match instruction.mnemonic() {
        Mnemonic::Push if first == Register::RBP => StackChange::SaveFrame,
        Mnemonic::Push | Mnemonic::Pushfq => StackChange::Grow(Some(8)),
        Mnemonic::Pop if first == Register::RBP => StackChange::RestoreFrame,
        Mnemonic::Pop | Mnemonic::Popfq if first != Register::RSP => StackChange::Grow(Some(-8)),
        Mnemonic::Leave => StackChange::Leave,
        Mnemonic::Enter | Mnemonic::INVALID => StackChange::Unknown,
        Mnemonic::Mov if (first, second) == (Register::RBP, Register::RSP) => StackChange::SetFrame,
        _ if !writes(instruction, Register::RSP) => StackChange::None,
        Mnemonic::Sub => StackChange::Grow(amount()),
        Mnemonic::Add => StackChange::Grow(amount().and_then(i64::checked_neg)),
        Mnemonic::Lea if is_from(Register::RSP) => StackChange::Grow(below()),
        Mnemonic::Lea if is_from(Register::RBP) => StackChange::FromFrame(below()),
        Mnemonic::Mov if second == Register::RBP => StackChange::FromFrame(Some(0)),
        Mnemonic::Mov if second != Register::None => StackChange::Switch,
        _ => StackChange::Grow(None),
    }
}

fn sets(instruction: &iced::Instruction) -> Option<(u32, Option<u64>)> {
    if instruction.op0_kind() != OpKind::Register || !writes_first(instruction) {
        return None;
    }
    let value = match instruction.mnemonic() {
        _ if instruction.op0_register().size() < 4 => None,
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
        Mnemonic::Mov => instruction.try_immediate(1).ok(),
        _ => None,
    };
    Some((number_of(instruction.op0_register())?, value))
}

fn translate(instruction: &iced::Instruction) -> Instruction {
    Instruction {
        address: instruction.ip(),
        end: instruction.next_ip(),
        flow: flow(instruction),
        kind: kind(instruction),
        access: access(instruction),
        stack: stack_change(instruction),
        sets: sets(instruction),
    }
}

impl Decoder for X86_64 {
    fn assembly(&self, code: &[u8], address: u64) -> String {
        use iced::Formatter;
        let (mut formatter, mut text) = (iced::GasFormatter::new(), String::new());
        let options = formatter.options_mut();
        options.set_first_operand_char_index(7);
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        formatter.format(&decoder(code, address).decode(), &mut text);
        text
    }

    fn decode(&self, code: &[u8], address: u64, each: &mut dyn FnMut(Instruction)) {
        let (mut decoder, mut instruction) = (decoder(code, address), iced::Instruction::default());
        while decoder.can_decode() {
            decoder.decode_out(&mut instruction);
            each(translate(&instruction));
        }
    }

    fn call_before(&self, code: Memory<'_>, end: u64, is_near: &dyn Fn(u64) -> bool) -> Option<Destination> {
        patterns::call_before(code, end, is_near)
    }

    fn stub_slot(&self, code: Memory<'_>, address: u64) -> Option<u64> {
        let mut bytes = [0; 16];
        [16, 6].into_iter().find(|size| code(address, &mut bytes[..*size]).is_some())?;
        let first = decoder(&bytes, address).into_iter().find(|first| first.mnemonic() != Mnemonic::Endbr64)?;
        if let Flow::Jump(Destination::Through(slot)) = flow(&first) { Some(slot) } else { None }
    }

    fn takes_address(&self, code: &[u8], address: u64, wanted: u64) -> bool {
        patterns::takes_address(code, address, wanted)
    }

    fn jumps_to(&self, code: &[u8], address: u64, wanted: u64) -> bool {
        patterns::jumps_to(code, address, wanted)
    }

    fn fusing(&self, code: &[u8]) -> Option<Fusing> {
        let mut shown = None;
        for instruction in decoder(code, 0) {
            if !(0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_vector_register()) {
                continue;
            } else if instruction.encoding() == iced::EncodingKind::Legacy {
                // A compiler that may use AVX, on which FMA builds, uses its encoding throughout.
                return Some(Fusing::Impossible);
            } else if instruction.cpuid_features().contains(&iced::CpuidFeature::FMA) {
                shown = Some(Fusing::Done);
            }
            shown = shown.or(Some(Fusing::Possible));
        }
        shown
    }

    fn multiplies(&self, code: &[u8]) -> bool {
        use iced::Mnemonic::*;
        let products = [Mulss, Mulsd, Mulps, Mulpd, Vmulss, Vmulsd, Vmulps, Vmulpd, Vmulsh, Vmulph];
        decoder(code, 0).into_iter().any(|instruction| products.contains(&instruction.mnemonic()))
    }

    fn stored_constant(&self, read_only: Memory<'_>, before: &[Instruction], store: &Instruction) -> Option<u128> {
        patterns::stored_constant(read_only, before.last(), store)
    }

    fn follow_getter(
        &self,
        memory: Memory<'_>,
        entry: u64,
        thread: Option<u64>,
        called: Option<u64>,
    ) -> Option<Fetched> {
        getter::follow(memory, entry, thread, called)
    }

    fn work_item_cursor(&self, code: &[u8], address: u64, registers: &Registers) -> Option<(u64, u64)> {
        patterns::work_item_cursor(code, address, registers)
    }

    fn stored_step(&self, code: &[u8], address: u64, body: &[u64], head: u64, store: u64) -> Option<i64> {
        patterns::stored_step(code, address, body, head, store)
    }
}
