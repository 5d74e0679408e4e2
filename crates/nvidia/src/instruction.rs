//! The little that must be known of machine code, as it is encoded from sm_70 on.

pub(crate) const SIZE: u64 = 16;

/// `PRMT`, which picks bytes from two registers.
const PERMUTE: u16 = 0x016;
/// `BPT`.
const TRAP: u16 = 0x15c;

#[derive(Clone, Copy)]
pub struct Instruction([u8; SIZE as usize]);

impl Instruction {
    pub(crate) fn at(code: &[u8], offset: u64) -> Option<Instruction> {
        code.get(usize::try_from(offset).ok()?..)?.first_chunk().copied().map(Instruction)
    }

    pub(crate) fn encoding(self) -> u128 {
        u128::from_le_bytes(self.0)
    }

    /// The same with a move's or a call's number left out, which the driver may have relocated.
    pub(crate) fn without_address(self) -> u128 {
        match self.operation() {
            0x002 | 0x082 => self.encoding() & !(0xffff_ffff << 32),
            0x143 | 0x14a => self.operation().into(),
            _ => self.encoding(),
        }
    }

    pub(crate) fn bits(self, first: u32, count: u32) -> u32 {
        (self.encoding() >> first) as u32 & ((1 << count) - 1)
    }

    /// The low nine bits. The next three say what kind the operands are.
    pub fn operation(self) -> u16 {
        u16::from_le_bytes([self.0[0], self.0[1]]) & 0x1ff
    }

    pub(crate) fn destination(self) -> u8 {
        self.0[2]
    }

    /// An instruction sets up to four registers in a row.
    pub(crate) fn may_set(self, register: u8) -> bool {
        register.checked_sub(self.destination()).is_some_and(|distance| distance < 4)
    }

    /// Whether it builds its destination from that register's own bytes and another's.
    pub(crate) fn merges(self) -> bool {
        let sources = [self.0[3], self.0[8]];
        self.operation() == PERMUTE && sources.contains(&self.destination()) && !sources.contains(&u8::MAX)
    }

    pub fn is_trap(self) -> bool {
        self.operation() == TRAP
    }

    /// What it does, if it uses memory.
    pub fn access(self) -> Option<&'static str> {
        Some(match self.operation() {
            0x180 => "load through a pointer",
            0x181 => "load from global memory",
            0x182 => "load from constant memory",
            0x183 => "load from local memory",
            0x184 => "load from shared memory",
            0x185 => "store through a pointer",
            0x186 => "store to global memory",
            0x187 => "store to local memory",
            0x188 => "store to shared memory",
            0x18a..=0x18e | 0x1a2 | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => "atomic operation",
            _ => return None,
        })
    }
}
