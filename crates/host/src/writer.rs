//! Lays out an ELF core.

use std::io::{self, Write};
use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::{self, NoteType, ProgramType};
use offsight_machine::Machine;

const HEADER_SIZE: u64 = 64;
const PROGRAM_HEADER_SIZE: u64 = 56;
const SECTION_HEADER_SIZE: u64 = 64;
const READ_WRITE: u32 = 6;

#[derive(Default)]
pub(crate) struct CoreWriter {
    notes: Vec<u8>,
    pub memory: Vec<(u64, Vec<u8>)>,
}

impl CoreWriter {
    pub fn note(&mut self, owner: &[u8], kind: NoteType, data: &[u8]) -> io::Result<()> {
        let size = u32::try_from(data.len()).map_err(|_| io::Error::other("a note is over 4 GiB"))?;
        self.notes.extend([owner.len() as u32 + 1, size, kind.0].into_iter().flat_map(u32::to_le_bytes));
        for part in [&[owner, b"\0"].concat(), data] {
            self.notes.extend(part);
            self.notes.resize(self.notes.len().next_multiple_of(4), 0);
        }
        Ok(())
    }

    pub fn write(&self, machine: &Machine, out: &mut impl Write) -> io::Result<()> {
        let count = u32::try_from(self.memory.len() + 1).map_err(io::Error::other)?;
        // A count that the header cannot hold goes into a section header, as in the kernel's cores.
        let listed = u64::from(count.min(elf::PN_XNUM.into()));
        let sections = u64::from(listed == u64::from(elf::PN_XNUM));
        let table = HEADER_SIZE + sections * SECTION_HEADER_SIZE;
        let mut head = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
        head.extend([elf::ET_CORE.0, machine.elf.0, 1, 0].into_iter().flat_map(u16::to_le_bytes));
        head.extend([0, table, sections * HEADER_SIZE].into_iter().flat_map(u64::to_le_bytes));
        let sizes = [0, 0, HEADER_SIZE, PROGRAM_HEADER_SIZE, listed, sections * SECTION_HEADER_SIZE, sections, 0];
        head.extend(sizes.into_iter().flat_map(|field| (field as u16).to_le_bytes()));
        if sections > 0 {
            head.resize(head.len() + offset_of!(elf::SectionHeader64<LE>, sh_info), 0);
            head.extend(count.to_le_bytes());
            head.resize(table as usize, 0);
        }

        let mut offset = table + u64::from(count) * PROGRAM_HEADER_SIZE;
        let mut segment = |kind: ProgramType, address, size: u64| {
            let (flags, memory_size, alignment) = if kind == elf::PT_LOAD { (READ_WRITE, size, 1) } else { (0, 0, 4) };
            head.extend([kind.0, flags].into_iter().flat_map(u32::to_le_bytes));
            head.extend([offset, address, 0, size, memory_size, alignment].into_iter().flat_map(u64::to_le_bytes));
            offset += size;
        };
        segment(elf::PT_NOTE, 0, self.notes.len() as u64);
        self.memory.iter().for_each(|(address, bytes)| segment(elf::PT_LOAD, *address, bytes.len() as u64));
        [&head, &self.notes]
            .into_iter()
            .chain(self.memory.iter().map(|(_, bytes)| bytes))
            .try_for_each(|part| out.write_all(part))
    }
}
