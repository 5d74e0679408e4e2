//! How Linux lays out a thread's registers, in a core and on a signal's stack.

use object::elf::NoteType;

use crate::{Memory, Registers};

/// Where a signal interrupted a thread.
pub struct Interrupted {
    pub registers: Registers,
    /// The thread has had a fault. Programs seldom go on after one, so this context is not an old one.
    pub is_fault: bool,
}

pub trait Linux: Sync {
    /// The size of the general registers in `NT_PRSTATUS`.
    fn general_size(&self) -> usize;

    fn read_general(&self, data: &[u8]) -> Registers;

    fn write_general(&self, registers: &Registers) -> Vec<u8>;

    /// `data` is an `NT_FPREGSET`.
    fn read_floating(&self, registers: &mut Registers, data: &[u8]);

    /// The types of two notes of the owner `LINUX`: a thread's further registers, and the layout that all those have.
    fn extended_notes(&self) -> [NoteType; 2];

    /// Adds the further registers from those notes, once.
    fn read_extended(&self, registers: &mut Registers, data: &[u8], layout: Option<&[u8]>);

    /// `None` if one is not known.
    fn write_floating(&self, registers: &Registers) -> Option<Vec<u8>>;

    /// The context that the kernel gave a signal's handler, if there is one just above its return address.
    fn signal_context(&self, memory: Memory<'_>, address: u64) -> Option<Interrupted>;
}
