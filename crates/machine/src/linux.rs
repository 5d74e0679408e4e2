//! How Linux lays out a thread's registers, in a core and on a signal's stack.

use object::elf::NoteType;

use crate::{Memory, Registers};

/// Where a signal interrupted a thread.
pub struct Interrupted {
    pub registers: Registers,
    /// The thread has had a fault. Programs seldom go on after one, so this context is not an old one.
    pub is_fault: bool,
}

/// What a `siginfo_t` says of a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalInfo {
    pub number: u32,
    /// `si_code`. It is above 0 if the kernel raised the signal.
    pub code: i32,
    /// `si_addr` of a fault. For a signal that was sent, its low half is the sender's process id.
    pub address: u64,
}

impl SignalInfo {
    pub const ILLEGAL: u32 = 4;
    pub const TRAP: u32 = 5;
    pub const ABORT: u32 = 6;
    pub const BUS: u32 = 7;
    pub const ARITHMETIC: u32 = 8;
    pub const SEGMENTATION: u32 = 11;
    /// The code of a signal that `kill` sent.
    pub const SI_USER: i32 = 0;
    /// The code of a fault of which the processor reports no more.
    pub const SI_KERNEL: i32 = 0x80;

    pub fn read(data: &[u8]) -> Option<SignalInfo> {
        Some(SignalInfo {
            number: u32::from_le_bytes(*data.first_chunk()?),
            code: i32::from_le_bytes(*data.get(8..)?.first_chunk()?),
            address: u64::from_le_bytes(*data.get(16..)?.first_chunk()?),
        })
    }

    pub fn write(&self) -> [u8; 128] {
        // A sender's user id is nobody's business.
        let address = if self.code > 0 { self.address } else { self.address & u64::from(u32::MAX) };
        let mut data = [0; 128];
        data[..4].copy_from_slice(&self.number.to_le_bytes());
        data[8..12].copy_from_slice(&self.code.to_le_bytes());
        data[16..24].copy_from_slice(&address.to_le_bytes());
        data
    }
}

pub trait Linux: Sync {
    /// The size of the general registers in `NT_PRSTATUS`.
    fn general_size(&self) -> usize;

    fn read_general(&self, data: &[u8]) -> Registers;

    fn write_general(&self, registers: &Registers) -> Vec<u8>;

    /// `data` is an `NT_FPREGSET`.
    fn read_floating(&self, registers: &mut Registers, data: &[u8]);

    /// The types of the notes of the owner `LINUX` that hold a thread's further registers.
    fn extended_notes(&self) -> &'static [NoteType];

    /// The type of that owner's note which says how those are laid out in all threads.
    fn layout_note(&self) -> Option<NoteType> {
        None
    }

    /// Adds the registers from one of those notes, once, after the floating ones.
    fn read_extended(&self, registers: &mut Registers, kind: NoteType, data: &[u8], layout: Option<&[u8]>);

    /// Those notes without which a thread cannot be read.
    fn write_extended(&self, _registers: &Registers) -> Vec<(NoteType, Vec<u8>)> {
        Vec::new()
    }

    /// `None` if one is not known.
    fn write_floating(&self, registers: &Registers) -> Option<Vec<u8>>;

    /// The context that the kernel gave a signal's handler, if there is one at the stack pointer that the handler returns with.
    fn signal_context(&self, memory: Memory<'_>, address: u64) -> Option<Interrupted>;
}
