//! The content of registers.

/// The registers whose content is known, by DWARF number.
///
/// DWARF gives a vector register one number, however wide it is. Here each 128-bit lane has [its own](Registers::lane).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers(Vec<(u32, u128)>);

impl Registers {
    /// The number under which a lane of a register is kept. The first has the register's own.
    pub const fn lane(number: u32, index: u32) -> u32 {
        number | index << 16
    }

    /// The register that a lane belongs to.
    pub const fn owner(lane: u32) -> u32 {
        lane & 0xffff
    }

    /// The number under which a vector register's first eight bytes are kept, where no more of it is known.
    pub const fn low_half(number: u32) -> u32 {
        number | 1 << 15
    }

    /// A register's lanes, from the lowest up to the first that is not known.
    pub fn bytes(&self, number: u32) -> Vec<u8> {
        if let (None, Some(half)) = (self.get(number), self.word(Registers::low_half(number))) {
            return half.to_le_bytes().into();
        }
        (0..4).map_while(|index| self.get(Registers::lane(number, index))).flat_map(u128::to_le_bytes).collect()
    }

    /// Adds registers that are not yet among them.
    pub(crate) fn add_new(&mut self, new: Vec<(u32, u128)>) {
        self.0.extend(new);
    }

    pub fn get(&self, number: u32) -> Option<u128> {
        self.0.iter().find(|(known, _)| *known == number).map(|(_, content)| *content)
    }

    pub fn word(&self, number: u32) -> Option<u64> {
        self.get(number).map(|content| content as u64)
    }

    /// `None` marks the content as lost.
    pub fn set(&mut self, number: u32, content: Option<u128>) {
        self.0.retain(|(known, _)| *known != number);
        self.0.extend(content.map(|content| (number, content)));
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u128)> {
        self.0.iter().copied()
    }

    /// Only these of them.
    pub fn among(&self, numbers: &[u32]) -> Registers {
        Registers(self.iter().filter(|(number, _)| numbers.contains(number)).collect())
    }
}

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterType {
    Address,
    /// A signed number of so many bytes.
    Integer(u8),
    Vector,
    /// A floating number of so many bytes, which is a part of a vector.
    Float(u8),
    /// Every floating type, in the extended format of 80 bits.
    Extended,
    /// Flags or controls.
    Status,
}

/// A register, or its low bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamedRegister {
    pub number: u32,
    pub ty: RegisterType,
}

/// How a thread does floating arithmetic. The default is IEEE's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FloatControls {
    /// 0 is to nearest, 1 downward, 2 upward and 3 toward zero.
    pub rounding: u8,
    /// The same for the extended format, which has controls of its own.
    pub extended_rounding: u8,
    /// How many of the extended format's 64 bits of precision are dropped.
    pub extended_dropped_bits: u8,
    pub zeroes_operands: bool,
    pub zeroes_results: bool,
    /// A result is zeroed if it is subnormal before it is rounded, and not only after.
    pub zeroes_before_rounding: bool,
}
