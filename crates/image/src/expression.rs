//! DWARF expressions, decoded into operations that need no unit to run.

use std::ops::Range;
use std::sync::Arc;

use gimli::{Operation, Reader as _};

use crate::dwarf::Reader;
use crate::{Die, DieId};

pub type Expression = Arc<[Op]>;

/// The type of a value on the expression stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaseType {
    /// The untyped machine word.
    Generic,
    Signed(u8),
    Unsigned(u8),
    Float(u8),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// An address in the file, to which the load bias is added.
    Address(u64),
    Constant(u128, BaseType),
    /// Pushes a register's content plus an offset.
    RegisterOffset(u32, i64, BaseType),
    FrameOffset(i64),
    CallFrameCfa,
    ThreadLocal,
    Deref(u8, BaseType),
    Convert(BaseType),
    Reinterpret(BaseType),
    /// An operation on the stack alone, such as `DW_OP_plus` or `DW_OP_swap`.
    Stack(gimli::DwOp),
    PlusConstant(u64),
    Pick(u8),
    /// Goes on at the operation of this index; if conditional, only when the top is not zero.
    /// The index is out of range if no operation was decoded at the target.
    Jump {
        to: usize,
        conditional: bool,
    },
    EntryValue(Expression),
    /// The value that the caller passed for this parameter, which was then removed.
    ParameterRef(DieId),
    /// The object is in this register.
    Register(u32),
    StackValue,
    ImplicitValue(Vec<u8>),
    ImplicitPointer(DieId, i64),
    Piece {
        bits: u64,
        offset: u64,
    },
    /// Marks the value as not yet initialised.
    Uninitialised,
    Unsupported(gimli::DwOp),
}

/// Where a variable is, for each range of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Everywhere(Expression),
    List(Arc<[(Range<u64>, Expression)]>),
}

impl Location {
    pub fn at(&self, address: u64) -> Option<&Expression> {
        match self {
            Location::Everywhere(expression) => Some(expression),
            Location::List(list) => {
                list.iter().find(|(range, _)| range.contains(&address)).map(|(_, expression)| expression)
            }
        }
    }
}

/// Decodes up to the first operation that is malformed or unknown, which becomes [`Op::Unsupported`].
pub(crate) fn decode(bytes: Reader, encoding: gimli::Encoding, owner: Option<&Die<'_>>) -> Expression {
    decode_nested(bytes, encoding, owner, false)
}

fn decode_nested(bytes: Reader, encoding: gimli::Encoding, owner: Option<&Die<'_>>, nested: bool) -> Expression {
    // Each operation's offset, with its index.
    let (mut ops, mut offsets) = (Vec::new(), Vec::new());
    let mut rest = bytes;
    while let Some(&code) = rest.first() {
        offsets.push((bytes.len() - rest.len(), ops.len()));
        let code = gimli::DwOp(code);
        if code == gimli::DW_OP_nop {
            rest = rest.range_from(1..);
            continue;
        }
        let op = wide_register(code, &mut rest).or_else(|| {
            let operation = Operation::parse(&mut rest, encoding).ok()?;
            match operation {
                Operation::EntryValue { expression } if !nested => {
                    Some(Op::EntryValue(decode_nested(expression, encoding, owner, true)))
                }
                Operation::Skip { target } | Operation::Bra { target } => {
                    let to = (bytes.len() - rest.len()).checked_add_signed(target.into())?;
                    Some(Op::Jump { to, conditional: code == gimli::DW_OP_bra })
                }
                other => translate(code, other, owner),
            }
        });
        let stop = op.is_none();
        ops.push(op.unwrap_or(Op::Unsupported(code)));
        if stop {
            break;
        }
    }
    offsets.push((bytes.len(), ops.len()));
    for op in &mut ops {
        if let Op::Jump { to, .. } = op {
            *to = offsets.binary_search_by_key(to, |(offset, _)| *offset).map_or(usize::MAX, |at| offsets[at].1);
        }
    }
    ops.into()
}

/// gimli numbers registers with 16 bits, which is too few for GPUs.
fn wide_register(code: gimli::DwOp, rest: &mut Reader) -> Option<Op> {
    if code != gimli::DW_OP_regx && code != gimli::DW_OP_bregx {
        return None;
    }
    let mut operands = rest.range_from(1..);
    let register = u32::try_from(operands.read_uleb128().ok()?).ok()?;
    let op = match code {
        gimli::DW_OP_regx => Op::Register(register),
        _ => Op::RegisterOffset(register, operands.read_sleb128().ok()?, BaseType::Generic),
    };
    *rest = operands;
    Some(op)
}

fn translate(code: gimli::DwOp, operation: Operation<Reader>, owner: Option<&Die<'_>>) -> Option<Op> {
    use Operation::*;
    let base = |offset: gimli::UnitOffset| {
        if offset.0 == 0 {
            return Some(BaseType::Generic);
        }
        let ty = owner?.in_unit(offset)?;
        let size = u8::try_from(ty.unsigned(gimli::DW_AT_byte_size)?).ok().filter(|size| (1..=16).contains(size))?;
        Some(match ty.encoding()? {
            gimli::DW_ATE_float => BaseType::Float(size),
            gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => BaseType::Signed(size),
            _ => BaseType::Unsigned(size),
        })
    };
    Some(match operation {
        Address { address } => Op::Address(address),
        AddressIndex { index } => Op::Address(owner?.indexed_address(index)?),
        ConstantIndex { index } => Op::Constant(owner?.indexed_address(index)?.into(), BaseType::Generic),
        UnsignedConstant { value } => Op::Constant(value.into(), BaseType::Generic),
        SignedConstant { value } => Op::Constant((value as u64).into(), BaseType::Generic),
        TypedLiteral { base_type, value } => {
            let mut bits = [0; 16];
            bits.get_mut(..value.len())?.copy_from_slice(&value);
            Op::Constant(u128::from_le_bytes(bits), base(base_type)?)
        }
        Register { register } => Op::Register(register.0.into()),
        RegisterOffset { register, offset, base_type } => {
            Op::RegisterOffset(register.0.into(), offset, base(base_type)?)
        }
        FrameOffset { offset } => Op::FrameOffset(offset),
        CallFrameCFA => Op::CallFrameCfa,
        TLS => Op::ThreadLocal,
        Deref { base_type, size, space: false } => Op::Deref(size, base(base_type)?),
        Convert { base_type } => Op::Convert(base(base_type)?),
        Reinterpret { base_type } => Op::Reinterpret(base(base_type)?),
        PlusConstant { value } => Op::PlusConstant(value),
        Pick { index } => Op::Pick(index),
        Drop | Swap | Rot | Abs | And | Div | Minus | Mod | Mul | Neg | Not | Or | Plus | Shl | Shr | Shra | Xor
        | Eq | Ge | Gt | Le | Lt | Ne => Op::Stack(code),
        StackValue => Op::StackValue,
        ImplicitValue { data } => Op::ImplicitValue(data.to_vec()),
        ImplicitPointer { value, byte_offset } => Op::ImplicitPointer(owner?.in_section(value)?.id(), byte_offset),
        ParameterRef { offset } => Op::ParameterRef(owner?.in_unit(offset)?.id()),
        Piece { size_in_bits, bit_offset } => Op::Piece { bits: size_in_bits, offset: bit_offset.unwrap_or(0) },
        Uninitialized => Op::Uninitialised,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target_of_first(bytes: &'static [u8]) -> usize {
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 5 };
        let ops = decode(Reader::new(bytes, gimli::LittleEndian), encoding, None);
        let Op::Jump { to, .. } = ops[0] else { panic!("it starts with a jump") };
        to
    }

    #[test]
    fn a_jump_lands_on_its_operation_or_nowhere() {
        const SKIP: u8 = gimli::DW_OP_skip.0;
        const BYTE: u8 = gimli::DW_OP_const1u.0;
        const NOP: u8 = gimli::DW_OP_nop.0;
        const UNKNOWN: u8 = 0x01;
        assert_eq!(target_of_first(&[SKIP, 2, 0, BYTE, 1, NOP, BYTE, 2]), 2);
        assert_eq!(target_of_first(&[SKIP, 2, 0, BYTE, 1]), 2);
        assert_eq!(target_of_first(&[SKIP, 1, 0, BYTE, 1]), usize::MAX);
        assert_eq!(target_of_first(&[SKIP, 1, 0, UNKNOWN, BYTE, 2]), usize::MAX);
    }
}
