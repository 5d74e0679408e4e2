//! The ELF container: headers, notes, and sections that may be compressed or need relocation.

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, pod};

use crate::inflate::{Method, Packed, TOO_LARGE};
use crate::{BuildId, Bytes};

/// A compressed section may inflate to this many bytes.
const MAX_SECTION_SIZE: u64 = 16 << 30;
/// Deflate cannot do better than about 1,032 to 1, and real sections are far from it.
const MAX_INFLATION: u64 = 2048;
const PAST_THE_END: &str = "lies past the end of the file";

pub(crate) type Header = FileHeader64<LE>;

#[derive(Debug, thiserror::Error)]
pub enum ElfError {
    #[error("it is not an ELF file")]
    NotElf,
    #[error("it is a 32-bit or big-endian ELF file, and {}", offsight_machine::UNSUPPORTED)]
    Foreign,
    #[error("it is truncated or damaged: its {0} cannot be read")]
    Damaged(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub kind: elf::ProgramType,
    pub writable: bool,
    pub executable: bool,
    pub address: u64,
    pub memory_size: u64,
    pub offset: u64,
    pub file_size: u64,
    pub alignment: u64,
}

pub(crate) struct Section {
    pub name: String,
    pub header: elf::SectionHeader64<LE>,
}

impl Section {
    pub fn address(&self) -> u64 {
        self.header.sh_addr(LE)
    }

    fn has(&self, flag: elf::SectionFlags) -> bool {
        self.header.sh_flags(LE).0 & flag.0 != 0
    }
}

pub struct Note<'a> {
    pub owner: &'a [u8],
    pub kind: elf::NoteType,
    pub data: &'a [u8],
}

/// The notes in a note segment, up to the first damaged one.
pub fn notes(data: &[u8], alignment: u64) -> impl Iterator<Item = Note<'_>> {
    let parsed = NoteIterator::<Header>::new(LE, alignment, data).into_iter().flatten().map_while(Result::ok);
    parsed.map(|note| Note { owner: note.name(), kind: note.n_type(LE), data: note.desc() })
}

pub struct Elf {
    pub bytes: Bytes,
    pub kind: elf::FileType,
    pub machine: elf::Machine,
    pub entry: u64,
    pub segments: Vec<Segment>,
    /// False when the file ends before its section headers.
    pub whole: bool,
    pub(crate) sections: Vec<Section>,
}

impl Elf {
    pub fn parse(bytes: Bytes) -> Result<Elf, ElfError> {
        let data: &[u8] = &bytes;
        match data {
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => {}
            [0x7f, b'E', b'L', b'F', _, _, ..] => return Err(ElfError::Foreign),
            _ => return Err(ElfError::NotElf),
        }
        let header = Header::parse(data).map_err(|_| ElfError::Damaged("header"))?;
        let segments = header.program_headers(LE, data).map_err(|_| ElfError::Damaged("program headers"))?;
        let segments = segments.iter().map(|segment| Segment {
            kind: segment.p_type(LE),
            writable: segment.p_flags(LE).0 & elf::PF_W.0 != 0,
            executable: segment.p_flags(LE).0 & elf::PF_X.0 != 0,
            address: segment.p_vaddr(LE),
            memory_size: segment.p_memsz(LE),
            offset: segment.p_offset(LE),
            file_size: segment.p_filesz(LE),
            alignment: segment.p_align(LE),
        });
        let table = header.sections(LE, data);
        let sections = table.iter().flat_map(|table| {
            table.iter().map(|header| {
                let name = table.section_name(LE, header).ok().filter(|name| name.len() < 256).unwrap_or_default();
                Section { name: String::from_utf8_lossy(name).into_owned(), header: *header }
            })
        });
        Ok(Elf {
            kind: header.e_type(LE),
            machine: header.e_machine(LE),
            entry: header.e_entry(LE),
            segments: segments.collect(),
            whole: table.is_ok(),
            sections: sections.collect(),
            bytes: bytes.clone(),
        })
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// The template of each thread's block of thread-locals.
    pub fn thread_locals(&self) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == elf::PT_TLS)
    }

    /// The address ranges that the file occupies once loaded.
    pub fn extents(&self) -> Vec<std::ops::Range<u64>> {
        let range = |start: u64, size| start..start.saturating_add(size);
        if self.kind == elf::ET_REL {
            let placed = self.sections.iter().filter(|section| section.has(elf::SHF_ALLOC) && section.address() != 0);
            placed.map(|section| range(section.address(), section.header.sh_size(LE))).collect()
        } else {
            self.loads().map(|segment| range(segment.address, segment.memory_size)).collect()
        }
    }

    /// The word that the file has for an address, before any relocation.
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let segment = self.loads().find(|segment| address.wrapping_sub(segment.address) < segment.file_size)?;
        let bytes = self.bytes.part(segment.offset.checked_add(address.wrapping_sub(segment.address))?, 8)?;
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    }

    /// The sections of machine code, each with its address. Damaged ones that overlap are left out.
    pub fn code(&self) -> impl Iterator<Item = (u64, Bytes)> {
        let mut budget = self.bytes.len();
        let sections = self.sections.iter().filter(|section| section.has(elf::SHF_EXECINSTR));
        sections.filter_map(move |section| {
            let code = self.raw(section)?;
            budget = budget.checked_sub(code.len())?;
            Some((section.address(), code))
        })
    }

    pub fn build_id(&self) -> Option<BuildId> {
        let sections = self.sections.iter().filter(|section| section.header.sh_type(LE) == elf::SHT_NOTE);
        let in_sections =
            sections.map(|Section { header, .. }| (header.sh_offset(LE), header.sh_size(LE), header.sh_addralign(LE)));
        let in_segments = self.segments.iter().filter(|segment| segment.kind == elf::PT_NOTE);
        in_sections.chain(in_segments.map(|segment| (segment.offset, segment.file_size, segment.alignment))).find_map(
            |(offset, size, alignment)| {
                let data = self.bytes.part(offset, size)?;
                let note =
                    notes(&data, alignment).find(|note| note.owner == b"GNU" && note.kind == elf::NT_GNU_BUILD_ID)?;
                Some(BuildId::from_binary(note.data))
            },
        )
    }

    pub fn has_dwarf(&self) -> bool {
        self.section(".debug_info").or(self.section(".zdebug_info")).is_some()
    }

    /// Whether it holds debug info, or names a file that does.
    pub fn leads_to_debug_info(&self) -> bool {
        self.has_dwarf() || self.section(".gnu_debuglink").is_some()
    }

    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.header.sh_type(LE) != elf::SHT_NOBITS)
    }

    pub(crate) fn raw(&self, section: &Section) -> Option<Bytes> {
        self.bytes.part(section.header.sh_offset(LE), section.header.sh_size(LE))
    }

    /// The contents of the sections of this name, inflated, relocated and joined.
    /// A `.dwo` file has one `.debug_info.dwo` for each type unit.
    pub(crate) fn contents(&self, name: &str) -> Result<Bytes, String> {
        let stored = self.sections_named(name).filter_map(|(_, section)| self.raw(section));
        if stored.map(|data| data.len() as u64).fold(0, u64::saturating_add) > self.bytes.len() as u64 {
            return Err(format!("the `{name}` sections overlap"));
        }
        let mut parts = Vec::new();
        for (index, section) in self.sections_named(name) {
            let data = self.inflate(section).map_err(|why| format!("`{name}` {why}"))?;
            parts.push(if self.kind == elf::ET_REL { self.relocate(index, data) } else { data });
        }
        Ok(match &parts[..] {
            [] => Bytes::EMPTY,
            [only] => only.clone(),
            _ => parts.iter().flat_map(|part| part.iter().copied()).collect::<Vec<u8>>().into(),
        })
    }

    /// The only section of this name, if it is compressed and needs no relocation.
    pub(crate) fn packed(&self, name: &str) -> Option<Packed> {
        let mut named = self.sections_named(name).filter(|_| self.kind != elf::ET_REL);
        let (_, only) = named.next().filter(|_| named.next().is_none())?;
        self.packing(only).ok()?
    }

    /// The size that [`Elf::contents`] would have.
    pub(crate) fn plain_size(&self, name: &str) -> u64 {
        let size = |(_, section): (usize, &Section)| match self.packing(section) {
            Ok(Some(packed)) => packed.size as u64,
            Ok(None) => section.header.sh_size(LE),
            Err(_) => 0,
        };
        self.sections_named(name).map(size).fold(0, u64::saturating_add)
    }

    fn sections_named(&self, name: &str) -> impl Iterator<Item = (usize, &Section)> {
        let is_named = move |section: &Section| {
            let is_legacy = || section.name.starts_with(".zdebug_") && section.name.get(2..) == name.get(1..);
            (section.name == name || is_legacy()) && section.header.sh_type(LE) != elf::SHT_NOBITS
        };
        self.sections.iter().enumerate().filter(move |(_, section)| is_named(section))
    }

    fn packing(&self, section: &Section) -> Result<Option<Packed>, &'static str> {
        let raw = self.raw(section).ok_or(PAST_THE_END)?;
        let (method, size, packed) = if section.has(elf::SHF_COMPRESSED) {
            let (header, packed) = pod::from_bytes::<elf::CompressionHeader64<LE>>(&raw).map_err(|()| "is damaged")?;
            (header.ch_type.get(LE), header.ch_size.get(LE), packed.len() as u64)
        } else if section.name.starts_with(".zdebug_") {
            let (size, packed) = raw.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk).ok_or("is damaged")?;
            (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), packed.len() as u64)
        } else {
            return Ok(None);
        };
        if size > MAX_SECTION_SIZE.min(MAX_INFLATION * (packed + 64)) {
            return Err(TOO_LARGE);
        }
        let method = match method {
            elf::ELFCOMPRESS_ZLIB => Method::Zlib,
            elf::ELFCOMPRESS_ZSTD => Method::Zstd,
            _ => return Err("is compressed by an unknown method"),
        };
        let data = raw.part(raw.len() as u64 - packed, packed).ok_or(PAST_THE_END)?;
        Ok(Some(Packed { method, size: size as usize, data }))
    }

    fn inflate(&self, section: &Section) -> Result<Bytes, &'static str> {
        match self.packing(section)? {
            Some(packed) => packed.inflate(),
            None => self.raw(section).ok_or(PAST_THE_END),
        }
    }

    pub(crate) fn symbol_address(&self, symbol: &elf::Sym64<LE>) -> u64 {
        let section = self.sections.get(usize::from(symbol.st_shndx.get(LE).0)).filter(|_| self.kind == elf::ET_REL);
        symbol.st_value.get(LE).wrapping_add(section.map_or(0, Section::address))
    }
}

/// The whole entries of a table.
pub(crate) fn table_of<T: pod::Pod>(data: &[u8]) -> &[T] {
    pod::slice_from_bytes(data, data.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}
