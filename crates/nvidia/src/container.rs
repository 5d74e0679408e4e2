//! A cubin's sections and symbols, at the addresses that the driver gave them or at made-up ones.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use offsight_image::Bytes;

use crate::ARCHITECTURE;

/// ELF's number for NVIDIA's GPUs.
/// In `st_other`: a `__global__` function.
const ENTRY: u8 = 0x10;
/// Where the sections of a cubin that was never loaded are put.
const FIRST_ADDRESS: u64 = 1 << 32;
const MAX_NAME: usize = 1 << 16;

/// Whether the driver filled an address in. What it did not load keeps its offset in a section.
pub(crate) fn is_loaded(address: u64) -> bool {
    address >= ARCHITECTURE.window_size
}

pub(crate) struct Section {
    pub name: String,
    pub range: Range<u64>,
    pub is_code: bool,
    pub data: Bytes,
}

impl Section {
    fn is_shared_memory(&self) -> bool {
        self.name.starts_with(".nv.shared") || self.name.starts_with(".nv_debug.shared")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Function,
    Kernel,
    Data,
    /// The address is an offset in a block's shared memory.
    Shared,
}

pub(crate) struct Symbol {
    pub name: String,
    pub range: Range<u64>,
    pub kind: Kind,
    pub raw: elf::Sym64<LE>,
}

impl Symbol {
    pub fn is_code(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::Kernel)
    }

    /// An optimised kernel holds its own copy of each callee, as `$KERNEL$CALLEE`.
    pub fn own_name(&self) -> &str {
        self.name.rsplit_once('$').filter(|_| self.name.starts_with('$')).map_or(&self.name, |(_, callee)| callee)
    }
}

pub(crate) struct Container {
    pub header: FileHeader64<LE>,
    pub sections: Vec<Section>,
    /// Those that have a place, by address.
    pub symbols: Vec<Symbol>,
}

fn text(strings: &[u8], offset: u32) -> String {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let name = std::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_NAME)]).unwrap_or_default();
    name.to_string_lossy().into_owned()
}

fn entries<T: object::Pod>(data: &[u8]) -> &[T] {
    object::pod::slice_from_bytes(data, data.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}

/// Names may share their bytes, so a small file could otherwise ask for any amount of memory.
struct NameBudget(usize);

impl NameBudget {
    fn take(&mut self, name: String) -> Result<String, String> {
        self.0 = self.0.checked_sub(name.len()).ok_or("its names overlap")?;
        Ok(name)
    }
}

impl Container {
    /// `is_from_driver` says that its relocations are applied already, even if none of its code was loaded.
    pub fn parse(bytes: &Bytes, is_from_driver: bool) -> Result<Container, String> {
        let header = FileHeader64::<LE>::parse(&**bytes).ok().filter(|header| header.e_machine(LE) == elf::EM_CUDA);
        let header = header.ok_or("it is not a 64-bit cubin")?;
        let headers = header.section_headers(LE, &**bytes).map_err(|_| "its section headers cannot be read")?;
        let data = |index: usize| {
            let header = headers.get(index).filter(|header| header.sh_type(LE) != elf::SHT_NOBITS);
            header.and_then(|header| bytes.part(header.sh_offset(LE), header.sh_size(LE))).unwrap_or(Bytes::EMPTY)
        };
        let names = data(header.shstrndx(LE, &**bytes).map_or(0, |index| index as usize));
        let is_placed = is_from_driver || headers.iter().any(|header| is_loaded(header.sh_addr(LE)));
        let (mut sections, mut next, mut budget) = (Vec::new(), FIRST_ADDRESS, NameBudget(4 * bytes.len()));
        for (index, header) in headers.iter().enumerate() {
            let has = |flag: elf::SectionFlags| header.sh_flags(LE).0 & flag.0 != 0;
            let name = budget.take(text(&names, header.sh_name(LE)))?;
            let mut section = Section { name, range: 0..0, is_code: has(elf::SHF_EXECINSTR), data: data(index) };
            let size = header.sh_size(LE).min(u32::MAX.into());
            let mut start = if is_placed { header.sh_addr(LE) } else { 0 };
            if !is_placed && has(elf::SHF_ALLOC) && !section.is_shared_memory() {
                (start, next) = (next, (next + size + 1).next_multiple_of(256));
            }
            section.range = start..start.saturating_add(size);
            sections.push(section);
        }

        let table = headers.iter().position(|header| header.sh_type(LE) == elf::SHT_SYMTAB).unwrap_or(0);
        let (raw, strings) = (data(table), data(headers.get(table).map_or(0, |table| table.sh_link(LE) as usize)));
        let (mut symbols, mut addresses) = (Vec::new(), Vec::new());
        for raw in entries::<elf::Sym64<LE>>(&raw) {
            let section = sections.get(usize::from(raw.st_shndx.get(LE).0)).filter(|_| raw.st_shndx.get(LE).0 != 0);
            let base = section.filter(|_| !is_placed).map_or(0, |section| section.range.start);
            let address = raw.st_value.get(LE).wrapping_add(base);
            addresses.push(address);
            let kind = match (raw.st_type(), section) {
                (elf::STT_OBJECT, Some(section)) if section.is_shared_memory() => Kind::Shared,
                _ if !is_loaded(address) => continue,
                (elf::STT_FUNC, Some(_)) if object::bytes_of(raw)[5] & ENTRY != 0 => Kind::Kernel,
                (elf::STT_FUNC, Some(_)) => Kind::Function,
                (elf::STT_OBJECT, Some(_)) => Kind::Data,
                _ => continue,
            };
            let name = budget.take(text(&strings, raw.st_name.get(LE)))?;
            symbols.push(Symbol { name, range: address..address.saturating_add(raw.st_size.get(LE)), kind, raw: *raw });
        }
        symbols.sort_by_key(|symbol| symbol.range.start);

        if !is_placed {
            let mut seen = rustc_hash::FxHashSet::default();
            for (index, table) in headers.iter().enumerate() {
                let kind = table.sh_type(LE);
                let target = sections.get_mut(table.sh_info(LE) as usize).filter(|to| to.name.starts_with(".debug_"));
                if let (Some(target), elf::SHT_REL | elf::SHT_RELA) = (target, kind)
                    && seen.insert((target.name.clone(), kind == elf::SHT_RELA))
                    && seen.len() < 64
                {
                    target.data = relocated(&target.data, &data(index), kind == elf::SHT_RELA, &addresses).into();
                }
            }
        }
        Ok(Container { header: *header, sections, symbols })
    }

    pub fn section(&self, name: &str) -> &[u8] {
        self.sections.iter().find(|section| section.name == name).map_or(&[], |section| &section.data)
    }

    pub fn code_section_at(&self, address: u64) -> Option<&Section> {
        self.sections.iter().find(|section| section.is_code && is_loaded(address) && section.range.contains(&address))
    }

    /// The innermost function that holds the address.
    pub fn function_at(&self, address: u64) -> Option<&Symbol> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.range.start <= address)];
        before.iter().rev().take(256).find(|symbol| symbol.is_code() && symbol.range.contains(&address))
    }

    /// The function's code. A kernel's includes the callees that it holds.
    pub fn code_of(&self, function: &Symbol) -> &[u8] {
        let section = self.sections.get(usize::from(function.raw.st_shndx.get(LE).0));
        let code = section
            .and_then(|section| section.data.get(function.range.start.checked_sub(section.range.start)? as usize..));
        code.unwrap_or_default()
    }
}

fn relocated(data: &[u8], table: &[u8], has_addends: bool, addresses: &[u64]) -> Vec<u8> {
    let mut data = data.to_vec();
    let all: Vec<elf::Rela64<LE>> = match has_addends {
        true => entries(table).to_vec(),
        false => entries::<elf::Rel64<LE>>(table).iter().map(|entry| (*entry).into()).collect(),
    };
    for entry in all {
        // R_CUDA_32, R_CUDA_64, and the same for generic addresses.
        let width = match entry.r_type(LE, false).0 {
            1 | 3 => 4,
            2 | 4 => 8,
            _ => continue,
        };
        let place = data.get_mut(entry.r_offset.get(LE) as usize..).and_then(|rest| rest.get_mut(..width));
        let (Some(place), Some(address)) = (place, addresses.get(entry.r_sym(LE, false) as usize)) else { continue };
        let mut stored = [0; 8];
        stored[..width].copy_from_slice(place);
        let addend = if has_addends { entry.r_addend.get(LE) } else { i64::from_le_bytes(stored) };
        place.copy_from_slice(&address.wrapping_add_signed(addend).to_le_bytes()[..width]);
    }
    data
}
