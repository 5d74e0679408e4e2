//! A dump's sections. Each belongs to a row of the table in another.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::SectionHeader;
use offsight_image::Bytes;

/// A section's type, less `SHT_LOUSER`.
pub(super) mod kind {
    pub const MANAGED_MEMORY: u32 = 1;
    pub const GLOBAL_MEMORY: u32 = 2;
    pub const LOCAL_MEMORY: u32 = 3;
    pub const SHARED_MEMORY: u32 = 4;
    pub const REGISTERS: u32 = 5;
    pub const RELOCATED_CUBIN: u32 = 7;
    pub const CALL_STACK: u32 = 8;
    pub const DEVICES: u32 = 9;
    pub const CONTEXTS: u32 = 10;
    pub const SMS: u32 = 11;
    pub const GRIDS: u32 = 12;
    pub const BLOCKS: u32 = 13;
    pub const WARPS: u32 = 14;
    pub const LANES: u32 = 15;
    pub const MODULES: u32 = 16;
    pub const PREDICATES: u32 = 17;
    pub const PARAMETERS: u32 = 18;
    pub const UNIFORM_REGISTERS: u32 = 19;
    pub const UNIFORM_PREDICATES: u32 = 20;
    pub const CONSTANT_BANKS: u32 = 21;
    pub const METADATA: u32 = 22;
    /// The last that driver 590 writes.
    pub const LAST: u32 = 23;

    /// The kinds that each lane has.
    pub const OF_LANE: [u32; 4] = [REGISTERS, PREDICATES, LOCAL_MEMORY, CALL_STACK];
}

const FIRST_KIND: u32 = 0x8000_0000;
const OS_ABI: u8 = 0x33;

fn header(file: &[u8]) -> Option<&FileHeader64<LE>> {
    object::from_bytes(file).ok().map(|(header, _)| header)
}

pub(super) fn is_dump(file: &[u8]) -> bool {
    matches!(file, [0x7f, b'E', b'L', b'F', 2, 1, _, OS_ABI, ..])
        && header(file).is_some_and(|at| at.e_machine.get(LE) == elf::EM_CUDA && at.e_type.get(LE) == elf::ET_CORE)
}

/// A section's index. 0 is none.
pub(super) type Index = u32;

#[derive(Clone, Copy)]
pub(super) struct Section<'a>(&'a SectionHeader64<LE>);

impl Section<'_> {
    /// `None` for a section of ELF's own.
    pub fn kind(self) -> Option<u32> {
        self.0.sh_type(LE).0.checked_sub(FIRST_KIND)
    }

    /// The table and the row that it belongs to.
    pub fn owner(self) -> (Index, u32) {
        (self.0.sh_link(LE), self.0.sh_info(LE))
    }

    pub fn address(self) -> u64 {
        self.0.sh_addr(LE)
    }

    pub fn size(self) -> u64 {
        self.0.sh_size(LE)
    }

    pub fn end_in_file(self) -> u64 {
        self.0.sh_offset(LE).saturating_add(self.size())
    }

    pub fn is_strings(self) -> bool {
        self.0.sh_type(LE) == elf::SHT_STRTAB
    }
}

/// An entry of a table. Each driver adds fields at the end, so an older one's lacks some.
#[derive(Clone, Copy)]
pub(super) struct Row<'a>(pub &'a [u8]);

impl Row<'_> {
    pub fn word(self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.0.get(offset..)?.first_chunk()?))
    }

    pub fn long(self, offset: usize) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.get(offset..)?.first_chunk()?))
    }

    pub fn triple(self, offset: usize) -> Option<[u32; 3]> {
        Some([self.word(offset)?, self.word(offset + 4)?, self.word(offset + 8)?])
    }
}

#[derive(Clone, Default)]
pub(super) struct Sections {
    pub file: Bytes,
    /// The headers that the file holds whole.
    headers: Bytes,
    /// How many there should be, if the file says.
    pub expected: Option<u64>,
}

impl Sections {
    pub fn new(file: Bytes) -> Sections {
        let size = size_of::<SectionHeader64<LE>>() as u64;
        let (start, count) = header(&file).map_or((0, 0), |header| (header.e_shoff.get(LE), header.e_shnum.get(LE)));
        let room = if start == 0 { 0 } else { (file.len() as u64).saturating_sub(start) / size };
        let part = |count: u64| file.part(start, count.min(room).min(Index::MAX.into()) * size).unwrap_or(Bytes::EMPTY);
        let mut sections = Sections { headers: part(1), file: file.clone(), expected: None };
        // A count that is too large for the file's header is in the first section's.
        sections.expected = Some(count.into())
            .filter(|count| *count != 0)
            .or(sections.headers().first().map(|first| first.sh_size(LE)));
        sections.headers = part(sections.expected.unwrap_or(0));
        sections
    }

    fn headers(&self) -> &[SectionHeader64<LE>] {
        object::slice_from_all_bytes(&self.headers).unwrap_or_default()
    }

    pub fn count(&self) -> usize {
        self.headers().len()
    }

    pub fn all(&self) -> impl Iterator<Item = (Section<'_>, Index)> {
        self.headers().iter().map(Section).zip(0..)
    }

    pub fn get(&self, index: Index) -> Option<Section<'_>> {
        self.headers().get(index as usize).filter(|_| index != 0).map(Section)
    }

    /// As much of the section as the file holds.
    pub fn data(&self, index: Index) -> &[u8] {
        let Some(section) = self.get(index) else { return &[] };
        let rest = self.file.get(section.0.sh_offset(LE) as usize..).unwrap_or_default();
        &rest[..rest.len().min(section.size() as usize)]
    }

    pub fn bytes(&self, index: Index) -> Option<Bytes> {
        let section = self.get(index)?;
        self.file.part(section.0.sh_offset(LE), section.size())
    }

    pub fn rows(&self, table: Index) -> impl ExactSizeIterator<Item = Row<'_>> {
        let size = self.get(table).map_or(0, |table| table.0.sh_entsize(LE) as usize);
        // No table's entries are smaller.
        let data = if size < 8 { &[] } else { self.data(table) };
        data.chunks_exact(size.max(1)).map(Row)
    }

    pub fn row(&self, table: Index, number: usize) -> Option<Row<'_>> {
        let size = self.get(table)?.0.sh_entsize(LE) as usize;
        self.data(table).get(number.checked_mul(size)?..)?.get(..size).map(Row)
    }
}
