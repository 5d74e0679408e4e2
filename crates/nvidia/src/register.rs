//! Registers, numbered as NVIDIA's tools number them: a class in the top byte, and an index.

use std::fmt;

use offsight_machine::{GpuArchitecture, LaneState};

pub(crate) static ARCHITECTURE: GpuArchitecture = GpuArchitecture {
    register_named: |name| Register::named(name).map(Register::number),
    general_prefix: "R",
    register_examples: "`$R0`, `$P0`, `$UR0`, `$UP0`",
    window_size: 1 << 24,
    warp_size: 32,
};

const PREDICATE: u32 = 2;
const GENERAL: u32 = 5;
const UNIFORM_PREDICATE: u32 = 9;
const UNIFORM: u32 = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    General(u8),
    Predicate(u8),
    /// One for the whole warp.
    Uniform(u8),
    UniformPredicate(u8),
    State(LaneState),
}

impl Register {
    pub const STACK_POINTER: Register = Register::General(1);
    pub const ZERO: Register = Register::General(255);

    pub fn number(self) -> u32 {
        let (class, index) = match self {
            Register::General(index) => (GENERAL, index),
            Register::Predicate(index) => (PREDICATE, index),
            Register::Uniform(index) => (UNIFORM, index),
            Register::UniformPredicate(index) => (UNIFORM_PREDICATE, index),
            Register::State(state) => return state.number(),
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
            _ => Register::State(LaneState::numbered(number)?),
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
            _ => return None,
        })
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Register::General(index) => write!(f, "R{index}"),
            Register::Predicate(index) => write!(f, "P{index}"),
            Register::Uniform(index) => write!(f, "UR{index}"),
            Register::UniformPredicate(index) => write!(f, "UP{index}"),
            Register::State(state) => state.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Register;

    #[test]
    fn names_and_numbers_lead_back_to_the_register() {
        for name in ["R0", "R254", "P6", "UR62", "UP0"] {
            let register = Register::named(name).unwrap();
            assert_eq!(Register::numbered(register.number()).unwrap().to_string(), name);
        }
        assert_eq!(Register::STACK_POINTER.number(), 0x0500_0001);
        assert_eq!(["R", "R256", "x0", "R1x"].map(Register::named), [None; 4]);
    }
}
