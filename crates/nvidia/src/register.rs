//! Registers, numbered as NVIDIA's tools number them: a class in the top byte, and an index.

use std::fmt;

/// How much of the generic address space each of the shared and local windows takes.
pub const WINDOW_SIZE: u64 = 1 << 24;

const PREDICATE: u32 = 2;
const GENERAL: u32 = 5;
const UNIFORM_PREDICATE: u32 = 9;
const UNIFORM: u32 = 11;
/// Classes of offsight's own, for what a dump keeps in its tables.
const COORDINATE: u32 = 0x70;
const STATE: u32 = 0x71;

/// A built-in variable with an `x`, a `y` and a `z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinate {
    ThreadIdx,
    BlockIdx,
    BlockDim,
    GridDim,
    ClusterIdx,
    ClusterDim,
}

impl Coordinate {
    pub const ALL: [Coordinate; 6] =
        [Self::ThreadIdx, Self::BlockIdx, Self::BlockDim, Self::GridDim, Self::ClusterIdx, Self::ClusterDim];

    pub fn name(self) -> &'static str {
        ["threadIdx", "blockIdx", "blockDim", "gridDim", "clusterIdx", "clusterDim"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    General(u8),
    Predicate(u8),
    /// One for the whole warp.
    Uniform(u8),
    UniformPredicate(u8),
    /// With the axis, from 0 for `x`.
    Coordinate(Coordinate, u8),
    Pc,
    /// The address of the instruction that faulted.
    ErrorPc,
    /// The generic address of offset 0 in the block's shared memory.
    SharedWindow,
    LocalWindow,
    /// The generic address of the constant bank that holds the kernel's parameters.
    ParameterBank,
}

const STATES: [(Register, &str); 5] = [
    (Register::Pc, "pc"),
    (Register::ErrorPc, "errorpc"),
    (Register::SharedWindow, "shared_window"),
    (Register::LocalWindow, "local_window"),
    (Register::ParameterBank, "parameter_bank"),
];

impl Register {
    pub const STACK_POINTER: Register = Register::General(1);
    pub const ZERO: Register = Register::General(255);

    pub fn number(self) -> u32 {
        let (class, index) = match self {
            Register::General(index) => (GENERAL, index),
            Register::Predicate(index) => (PREDICATE, index),
            Register::Uniform(index) => (UNIFORM, index),
            Register::UniformPredicate(index) => (UNIFORM_PREDICATE, index),
            Register::Coordinate(coordinate, axis) => (COORDINATE, coordinate as u8 * 3 + axis),
            state => (STATE, STATES.iter().take_while(|(known, _)| *known != state).count() as u8),
        };
        class << 24 | u32::from(index)
    }

    pub fn numbered(number: u32) -> Option<Register> {
        let index = u8::try_from(number & 0xff_ffff).ok()?;
        Some(match number >> 24 {
            GENERAL => Register::General(index),
            PREDICATE => Register::Predicate(index),
            UNIFORM => Register::Uniform(index),
            UNIFORM_PREDICATE => Register::UniformPredicate(index),
            COORDINATE => Register::Coordinate(*Coordinate::ALL.get(usize::from(index / 3))?, index % 3),
            STATE => STATES.get(usize::from(index))?.0,
            _ => return None,
        })
    }

    /// `name` is as cuda-gdb spells it, without the `$`.
    pub fn named(name: &str) -> Option<Register> {
        let (class, index) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        Some(match (class, index.parse().ok()) {
            ("R", Some(index)) => Register::General(index),
            ("P", Some(index)) => Register::Predicate(index),
            ("UR", Some(index)) => Register::Uniform(index),
            ("UP", Some(index)) => Register::UniformPredicate(index),
            _ if name == "RZ" => Register::ZERO,
            _ => STATES.iter().find(|(_, known)| *known == name)?.0,
        })
    }

    /// Whether it holds a 64-bit address. The others hold 32 bits, or one.
    pub fn is_address(self) -> bool {
        self.number() >> 24 == STATE
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Register::General(index) => write!(f, "R{index}"),
            Register::Predicate(index) => write!(f, "P{index}"),
            Register::Uniform(index) => write!(f, "UR{index}"),
            Register::UniformPredicate(index) => write!(f, "UP{index}"),
            Register::Coordinate(coordinate, axis) => write!(f, "{}.{}", coordinate.name(), char::from(b'x' + axis)),
            state => f.write_str(STATES[state.number() as usize & 0xff].1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Register;

    #[test]
    fn names_and_numbers_lead_back_to_the_register() {
        for name in ["R0", "R254", "P6", "UR62", "UP0", "pc", "errorpc"] {
            let register = Register::named(name).unwrap();
            assert_eq!(Register::numbered(register.number()).unwrap().to_string(), name);
        }
        assert_eq!(Register::STACK_POINTER.number(), 0x0500_0001);
        assert_eq!(["R", "R256", "rax", "R1x"].map(Register::named), [None; 4]);
    }
}
