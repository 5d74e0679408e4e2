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

/// A segment of memory. The file has its first `file_size` bytes.
pub(crate) struct Load {
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub flags: u32,
}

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
        let load = |(address, bytes): &(u64, Vec<u8>)| Load {
            address: *address,
            file_size: bytes.len() as u64,
            memory_size: bytes.len() as u64,
            flags: READ_WRITE,
        };
        out.write_all(&self.head(machine, &self.memory.iter().map(load).collect::<Vec<_>>(), 1)?)?;
        self.memory.iter().try_for_each(|(_, bytes)| out.write_all(bytes))
    }

    /// All that comes before the segments' bytes: the headers and the notes, padded to `alignment`.
    pub fn head(&self, machine: &Machine, loads: &[Load], alignment: u64) -> io::Result<Vec<u8>> {
        let count = u32::try_from(loads.len() + 1).map_err(io::Error::other)?;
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

        let notes = table + u64::from(count) * PROGRAM_HEADER_SIZE;
        let start = (notes + self.notes.len() as u64).next_multiple_of(alignment);
        let mut segment = |kind: ProgramType, offset, load: &Load, alignment| {
            head.extend([kind.0, load.flags].into_iter().flat_map(u32::to_le_bytes));
            let fields = [offset, load.address, 0, load.file_size, load.memory_size, alignment];
            head.extend(fields.into_iter().flat_map(u64::to_le_bytes));
        };
        segment(
            elf::PT_NOTE,
            notes,
            &Load { address: 0, file_size: self.notes.len() as u64, memory_size: 0, flags: 0 },
            4,
        );
        let mut offset = start;
        for load in loads {
            segment(elf::PT_LOAD, offset, load, alignment);
            offset += load.file_size;
        }
        head.extend(&self.notes);
        head.resize(start as usize, 0);
        Ok(head)
    }
}
