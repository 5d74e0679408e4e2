//! An instruction's effect, from iced's tables.

use iced_x86::{self as iced, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, UsedMemory};

use super::decode::{access, decoder};
use super::registers::number_of;
use crate::{Access, Base, Computation, Effect, Extension, Format, Operand, Purpose};

fn is_write(how: OpAccess) -> bool {
    matches!(how, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn used(memory: &UsedMemory) -> Access {
    // A gather's indices are in a vector, which gets a number that no register has.
    let index = (number_of(memory.index()).unwrap_or(u32::MAX), memory.scale() as u8);
    Access {
        base: number_of(memory.base()).map_or(Base::None, Base::Register),
        index: (memory.index() != Register::None).then_some(index),
        extension: Extension::None,
        offset: memory.displacement().cast_signed(),
        is_thread_local: memory.segment() == Register::FS,
        size: memory.memory_size().size().max(1),
        purpose: if is_write(memory.access()) { Purpose::Write } else { Purpose::Read },
        format: Format::Other,
    }
}

fn operand(instruction: &iced::Instruction, index: u32) -> Option<Operand> {
    match instruction.try_op_kind(index).ok()? {
        OpKind::Register => number_of(instruction.op_register(index)).map(Operand::Register),
        OpKind::Memory => access(instruction).map(Operand::Memory),
        _ => instruction.try_immediate(index).ok().map(Operand::Constant),
    }
}

fn result(instruction: &iced::Instruction) -> Option<(u32, Computation)> {
    use Mnemonic::*;
    let operand = |index| operand(instruction, index);
    if instruction.mnemonic() == Cdqe {
        return number_of(Register::RAX).map(|rax| (rax, Computation::Copy(Operand::Register(rax))));
    }
    let register = number_of(instruction.op0_register()).filter(|_| instruction.op0_register().size() >= 4)?;
    let computation = match (instruction.mnemonic(), instruction.op_count()) {
        (Mov | Movsx | Movsxd | Movzx, _) => Computation::Copy(operand(1)?),
        (Lea, _) => Computation::Address(access(instruction)?),
        (Add, _) => Computation::Sum(operand(0)?, operand(1)?),
        (Shl, _) if matches!(operand(1)?, Operand::Constant(_)) => Computation::Multiple(operand(0)?),
        (Imul, 3) => Computation::Multiple(operand(1)?),
        _ => return None,
    };
    Some((register, computation))
}

pub(super) fn of(code: &[u8], address: u64) -> Option<Effect> {
    let instruction = Some(decoder(code, address).decode()).filter(|instruction| !instruction.is_invalid())?;
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&instruction);
    let size = instruction.op0_register().size().max(instruction.memory_size().size());
    let divides = matches!(instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv);
    let written = info.used_registers().iter().filter(|register| is_write(register.access()));
    let accesses: Vec<Access> = info.used_memory().iter().map(used).collect();
    let is_read = |index: &u32| !matches!(info.op_access(*index), OpAccess::Write | OpAccess::None);
    let read = (0..instruction.op_count()).filter(is_read).map(|index| instruction.op_register(index));
    let terms = [instruction.memory_base(), instruction.memory_index()];
    let terms = terms.into_iter().filter(|_| instruction.mnemonic() == Mnemonic::Lea);
    Some(Effect {
        inputs: read.chain(terms).filter_map(number_of).collect(),
        changed: written.filter_map(|register| number_of(register.register())).collect(),
        result: result(&instruction),
        divisor: operand(&instruction, 0).filter(|_| divides).map(|divisor| (divisor, size)),
        target: match instruction.flow_control() {
            FlowControl::IndirectCall | FlowControl::IndirectBranch => operand(&instruction, 0),
            FlowControl::Return => accesses.first().copied().map(Operand::Memory),
            _ => None,
        },
        accesses,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_writes_below_the_stack_pointer_and_a_division_reads_its_divisor() {
        let push = of(&[0x55], 0).unwrap().accesses[0];
        assert_eq!((push.base, push.offset, push.purpose), (Base::Register(7), -8, Purpose::Write));
        // idivl (%rdi)
        let division = of(&[0xf7, 0x3f], 0).unwrap();
        assert!(matches!(division.divisor, Some((Operand::Memory(_), 4))));
        assert_eq!(division.accesses[0].purpose, Purpose::Read);
    }
}
