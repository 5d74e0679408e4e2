//! Addresses for the files in which every section starts at 0: objects, zebins and cubins.

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable};
use object::{LittleEndian as LE, pod};
use offsight_image::Bytes;

/// Address 0 means code that the linker dropped.
const FIRST_ADDRESS: u64 = 0x1_0000;
const ALIGNMENT: u64 = 0x100;

pub(crate) type Header = FileHeader64<LE>;

pub(crate) fn sections(data: &[u8]) -> Option<SectionTable<'_, Header>> {
    Header::parse(data).ok()?.sections(LE, data).ok()
}

pub(crate) fn contents(data: &Bytes, section: &SectionHeader64<LE>) -> Option<Bytes> {
    data.part(section.sh_offset(LE), section.sh_size(LE))
}

fn has(section: &SectionHeader64<LE>, flag: elf::SectionFlags) -> bool {
    section.sh_flags(LE).0 & flag.0 != 0
}

/// Whether an ELF file has a line table of its own.
pub fn has_lines(data: &[u8]) -> bool {
    let size = |table: SectionTable<'_, Header>| Some(table.section_by_name(LE, b".debug_line")?.1.sh_size(LE));
    sections(data).and_then(size).is_some_and(|size| size != 0)
}

/// A relocatable copy in which each section has an address of its own. `None` if the code has addresses already.
pub fn place(data: &[u8]) -> Option<Bytes> {
    let (header, table) = (Header::parse(data).ok()?, sections(data)?);
    let mut code = table.iter().filter(|section| has(section, elf::SHF_EXECINSTR)).peekable();
    if code.peek().is_none() && header.e_type(LE) != elf::ET_REL || code.any(|section| section.sh_addr(LE) != 0) {
        return None;
    }
    let mut copy = data.to_vec();
    pod::from_bytes_mut::<Header>(&mut copy).ok()?.0.e_type.set(LE, elf::ET_REL);
    let headers = copy.get_mut(header.e_shoff(LE) as usize..)?;
    let (headers, _) = pod::slice_from_bytes_mut::<SectionHeader64<LE>>(headers, table.len()).ok()?;
    let mut next = FIRST_ADDRESS;
    for section in headers.iter_mut().filter(|section| has(section, elf::SHF_ALLOC) && !has(section, elf::SHF_TLS)) {
        section.sh_addr.set(LE, next);
        next = next.checked_add(section.sh_size(LE).max(1))?.checked_next_multiple_of(ALIGNMENT)?;
    }
    if header.e_machine(LE) == offsight_machine::EM_INTELGT {
        hide_entry_aliases(data, &mut copy);
    }
    Some(copy.into())
}

/// Each kernel of a zebin has the alias `_entry`, which should not name its code.
fn hide_entry_aliases(data: &[u8], copy: &mut [u8]) -> Option<()> {
    let table = sections(data)?;
    let symbols = table.symbols(LE, data, elf::SHT_SYMTAB).ok()?;
    let entries = copy.get_mut(table.section(symbols.section()).ok()?.sh_offset(LE) as usize..)?;
    let (entries, _) = pod::slice_from_bytes_mut::<Sym64<LE>>(entries, symbols.len()).ok()?;
    for entry in entries.iter_mut().filter(|entry| symbols.symbol_name(LE, entry).is_ok_and(|name| name == b"_entry")) {
        entry.st_info = elf::SymbolInfo(0);
    }
    Some(())
}

/// The section of code that holds an address.
pub(crate) fn code_section(data: &[u8], address: u64) -> Option<&SectionHeader64<LE>> {
    let holds = |section: &&SectionHeader64<LE>| {
        address.checked_sub(section.sh_addr(LE)).is_some_and(|offset| offset < section.sh_size(LE))
    };
    sections(data)?.iter().filter(|section| has(section, elf::SHF_EXECINSTR)).find(holds)
}

/// Takes an address of code in a file that [`place`] laid out back to the offset in its section.
pub fn section_offset(placed: &[u8], address: u64) -> Option<u64> {
    code_section(placed, address).map(|section| address - section.sh_addr(LE))
}
