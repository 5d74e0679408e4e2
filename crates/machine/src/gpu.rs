//! What all GPUs have in common, and what an expression must know of one vendor's.

/// The `e_machine` of Intel's GPUs, which `object` lacks.
pub const EM_INTELGT: object::elf::Machine = object::elf::Machine(205);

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

/// What a dump knows of a lane besides its registers. Each has a register's number, so that DWARF can name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneState {
    /// With the axis, from 0 for `x`.
    Coordinate(Coordinate, u8),
    Pc,
    /// The address of the instruction that faulted.
    ErrorPc,
    /// The generic address of offset 0 in the block's shared memory.
    SharedWindow,
    LocalWindow,
    /// The generic address of the memory that holds the kernel's parameters.
    ParameterBank,
}

/// Top bytes that no vendor's register numbers have.
const COORDINATE: u32 = 0x70;
const ADDRESS: u32 = 0x71;
const ADDRESSES: [(LaneState, &str); 5] = [
    (LaneState::Pc, "pc"),
    (LaneState::ErrorPc, "errorpc"),
    (LaneState::SharedWindow, "shared_window"),
    (LaneState::LocalWindow, "local_window"),
    (LaneState::ParameterBank, "parameter_bank"),
];

impl LaneState {
    pub fn number(self) -> u32 {
        match self {
            LaneState::Coordinate(coordinate, axis) => COORDINATE << 24 | u32::from(coordinate as u8 * 3 + axis),
            state => ADDRESS << 24 | ADDRESSES.iter().take_while(|(known, _)| *known != state).count() as u32,
        }
    }

    pub fn numbered(number: u32) -> Option<LaneState> {
        let index = (number & 0xff_ffff) as usize;
        match number >> 24 {
            COORDINATE => Some(LaneState::Coordinate(*Coordinate::ALL.get(index / 3)?, (index % 3) as u8)),
            ADDRESS => Some(ADDRESSES.get(index)?.0),
            _ => None,
        }
    }

    /// One that is an address.
    pub fn named(name: &str) -> Option<LaneState> {
        Some(ADDRESSES.iter().find(|(_, known)| *known == name)?.0)
    }
}

impl std::fmt::Display for LaneState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            LaneState::Coordinate(coordinate, axis) => write!(f, "{}.{}", coordinate.name(), char::from(b'x' + axis)),
            state => f.write_str(ADDRESSES[state.number() as usize & 0xff].1),
        }
    }
}

/// A vendor's crate attaches one to each image that it has rewritten as ordinary DWARF.
pub struct GpuArchitecture {
    /// The number of a register of 32 bits, from its name without the `$`.
    pub register_named: fn(&str) -> Option<u32>,
    /// What stands before a general register's number.
    pub general_prefix: &'static str,
    /// Some of those names, for a message.
    pub register_examples: &'static str,
    /// How much of the generic address space each of the shared and local windows takes.
    pub window_size: u64,
    pub warp_size: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_leads_back_to_its_state() {
        for state in [LaneState::Coordinate(Coordinate::GridDim, 2), LaneState::Pc, LaneState::ParameterBank] {
            assert_eq!(LaneState::numbered(state.number()), Some(state));
        }
        assert_eq!(LaneState::named("errorpc").unwrap().to_string(), "errorpc");
    }
}
