//! `.nv_debug_info_reg_sass`: where each PTX register is, for each range of a function's code.

use std::ops::Range;

use gimli::constants::*;
use gimli::{LittleEndian, Reader as _};
use offsight_machine::LaneState;
use rustc_hash::FxHashMap;

use crate::Register;
use crate::container::{Container, Symbol};
use crate::dwarf::{Ops, Reader};
use crate::instruction::{self, Instruction};

/// PTX's widest register has 128 bits.
const MAX_WORDS: u32 = 4;

/// The place of 32 bits of a PTX register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Home {
    Whole(Register),
    /// With whether it is the upper half.
    Half(Register, bool),
    /// Spilled to local memory, at an offset from a register's content or from 0.
    Spilled(Register, u32),
}

impl Home {
    /// The classes are `CUDBGRegClass` in `cudadebugger.h`.
    fn decode(code: u32) -> Option<Home> {
        let index = code & 0xff_ffff;
        let half = |class: fn(u8) -> Register| Some(Home::Half(class((index / 2).try_into().ok()?), index % 2 == 1));
        match code >> 24 {
            2 | 5 | 9 | 11 => Register::numbered(code).map(Home::Whole),
            4 => half(Register::General),
            10 => half(Register::Uniform),
            6 => Some(Home::Spilled(Register::ZERO, index)),
            7 => Some(Home::Spilled(Register::General((index >> 16) as u8), index & 0xffff)),
            _ => None,
        }
    }

    fn spill_address(ops: Ops, base: Register, offset: u32) -> Ops {
        ops.content(base, offset.into()).content(Register::State(LaneState::LocalWindow), 0).op(DW_OP_plus)
    }

    /// Appends a piece of up to `bits` bits, and says how many it holds.
    pub fn piece(self, ops: Ops, bits: u64) -> (Ops, u64) {
        let (ops, width, offset) = match self {
            Home::Whole(register) => (ops.register(register), 32, 0),
            Home::Half(register, is_upper) => (ops.register(register), 16, 16 * u64::from(is_upper)),
            Home::Spilled(base, offset) => (Home::spill_address(ops, base, offset), 32, 0),
        };
        (ops.bits(bits.min(width), offset), bits.min(width))
    }

    /// Appends operations that push the content.
    pub fn push(self, ops: Ops) -> Ops {
        match self {
            Home::Whole(register) => ops.content(register, 0),
            Home::Half(register, true) => ops.content(register, 0).op(DW_OP_lit16).op(DW_OP_shr),
            Home::Half(register, false) => ops.content(register, 0).op(DW_OP_constu).unsigned(0xffff).op(DW_OP_and),
            Home::Spilled(base, offset) => Home::spill_address(ops, base, offset).op(DW_OP_deref_size).unsigned(4),
        }
    }
}

/// A time that one word of a PTX register spends in one place.
pub(crate) struct Stay {
    pub word: u32,
    pub home: Home,
    /// The addresses at which a lane that is about to run the instruction finds it there.
    pub range: Range<u64>,
}

/// A function's map, by the number that spells a PTX register's name in big-endian bytes.
pub(crate) type RegisterMap = FxHashMap<u64, Vec<Stay>>;

#[derive(Clone, Copy)]
struct Row<'a> {
    word: u32,
    name: &'a [u8],
    location: u32,
    first: u64,
    last: u64,
}

fn row<'a>(rest: &mut Reader<'a>) -> gimli::Result<Row<'a>> {
    Ok(Row {
        word: rest.read_u32()?,
        name: rest.read_null_terminated_slice()?.slice(),
        location: rest.read_u32()?,
        first: rest.read_u32()?.into(),
        last: rest.read_u32()?.into(),
    })
}

/// Each function's rows, not yet decoded.
pub(crate) struct RegisterMaps<'a> {
    cubin: &'a Container,
    by_function: FxHashMap<&'a [u8], Reader<'a>>,
}

impl<'a> RegisterMaps<'a> {
    pub fn index(cubin: &'a Container) -> RegisterMaps<'a> {
        let mut rest = Reader::new(cubin.section(".nv_debug_info_reg_sass"), LittleEndian);
        let next = || {
            let (name, count) = (rest.read_null_terminated_slice().ok()?, rest.read_u32().ok()?);
            let start = rest;
            (0..count).try_for_each(|_| row(&mut rest).map(drop)).ok()?;
            Some((name.slice(), start.range_to(..start.len() - rest.len())))
        };
        RegisterMaps { cubin, by_function: std::iter::from_fn(next).collect() }
    }

    /// A function's map can be taken once.
    pub fn take(&mut self, function: &Symbol) -> RegisterMap {
        let mut map = RegisterMap::default();
        let Some(mut rest) = self.by_function.remove(function.name.as_bytes()) else { return map };
        let code = Code::new(self.cubin.code_of(function));
        while let Ok(row) = row(&mut rest) {
            let Row { word, name, location, last, .. } = row;
            let Some(home) = Home::decode(location).filter(|_| name.len() <= 8 && word < MAX_WORDS) else { continue };
            let at = |offset: u64| function.range.start.saturating_add(offset);
            let number = name.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
            map.entry(number).or_default().push(Stay {
                word,
                home,
                range: at(code.first_valid(&row, home))..at(last + 1),
            });
        }
        map
    }
}

/// A function's instructions, which say when a row starts to hold.
struct Code<'a> {
    bytes: &'a [u8],
    /// The register and offset of each instruction that sets half of a register, sorted.
    merges: Vec<(u8, u64)>,
}

impl<'a> Code<'a> {
    fn new(bytes: &'a [u8]) -> Code<'a> {
        let all = (0..).step_by(instruction::SIZE as usize).map_while(|at| Some((Instruction::at(bytes, at)?, at)));
        let mut merges: Vec<_> = all.filter(|(own, _)| own.merges()).map(|(own, at)| (own.destination(), at)).collect();
        merges.sort_unstable();
        Code { bytes, merges }
    }

    /// A row starts where control flows in, or at the instruction that sets the register, which a lane stopped there
    /// has not yet run. A 16-bit register's may start much earlier, since setting it also reads the other half.
    fn first_valid(&self, row: &Row<'_>, home: Home) -> u64 {
        let (Home::Whole(Register::General(own)) | Home::Half(Register::General(own), _)) = home else {
            return row.first + instruction::SIZE;
        };
        let from = |offset| self.merges.partition_point(|merge| *merge < (own, offset));
        let merges = self.merges.get(from(row.first)..from(row.last + 1)).unwrap_or_default();
        let merge = match home {
            // Either merge may be the other half's.
            Home::Half(..) => merges.last(),
            _ => merges.first().filter(|_| matches!(row.name, [b'%', b'r', b's', ..] | [b'%', b'h', ..])),
        };
        match (merge, Instruction::at(self.bytes, row.first)) {
            (Some((_, offset)), _) => offset + instruction::SIZE,
            (None, Some(first)) if !first.may_set(own) => row.first,
            _ => row.first + instruction::SIZE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `NOP`, `MOV R3, R3`, `PRMT R2, R3, 0x7610, R2` and `NOP`, as ptxas encodes them for sm_90.
    const CODE: [[u64; 2]; 4] = [[0x7918, 0], [0x3_0003_7202, 0xf00], [0x7610_0302_7816, 2], [0x7918, 0]];

    fn first_valid(name: &str, location: u32, first: u64) -> u64 {
        let bytes: Vec<u8> = CODE.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
        let row = Row { word: 0, name: name.as_bytes(), location, first, last: 0x30 };
        Code::new(&bytes).first_valid(&row, Home::decode(location).unwrap())
    }

    #[test]
    fn a_register_holds_its_value_only_after_it_is_set() {
        assert_eq!(first_valid("%r1", 0x0500_0003, 0x10), 0x20);
        assert_eq!(first_valid("%r2", 0x0500_0010, 0x10), 0x10);
        assert_eq!(first_valid("%r3", 0x0701_00b4, 0x10), 0x20);
        assert_eq!(first_valid("%rs1", 0x0500_0002, 0), 0x30);
    }

    #[test]
    fn locations_name_halves_predicates_and_spills() {
        assert_eq!(Home::decode(0x0400_0007), Some(Home::Half(Register::General(3), true)));
        assert_eq!(Home::decode(0x0200_0001), Some(Home::Whole(Register::Predicate(1))));
        assert_eq!(Home::decode(0x0701_00b4), Some(Home::Spilled(Register::STACK_POINTER, 0xb4)));
        assert_eq!(Home::decode(0x0100_0000), None);
    }
}
