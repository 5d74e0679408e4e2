//! Writes the ELF file that stands for a cubin: its symbols and debug sections, with a segment for each address range.

use object::{LittleEndian as LE, bytes_of};

use crate::container::{Container, Kind, is_loaded};

const HEADER_SIZE: usize = 64;
const PROGRAM_HEADER_SIZE: u16 = 56;
const SECTION_HEADER_SIZE: u16 = 64;
const SYMBOL_SIZE: u64 = 24;
const PROGBITS: u32 = 1;
const SYMTAB: u32 = 2;
const STRTAB: u32 = 3;
/// A symbol in no section.
const ABSOLUTE: u16 = 0xfff1;

fn add_string(table: &mut Vec<u8>, text: &str) -> u32 {
    let offset = table.len() as u32;
    table.extend(text.bytes().chain([0]));
    offset
}

fn words<const N: usize>(pair: [u32; 2], rest: [u64; N]) -> impl Iterator<Item = u8> {
    pair.into_iter().flat_map(u32::to_le_bytes).chain(rest.into_iter().flat_map(u64::to_le_bytes))
}

pub(crate) fn elf(cubin: &Container, debug_sections: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut strings, mut symbols) = (vec![0], vec![0; SYMBOL_SIZE as usize]);
    let placed = || cubin.symbols.iter().filter(|symbol| symbol.kind != Kind::Shared);
    for symbol in placed() {
        let mut raw = symbol.raw;
        raw.st_name.set(LE, add_string(&mut strings, symbol.own_name()));
        raw.st_value.set(LE, symbol.range.start);
        raw.st_shndx.set(LE, object::elf::SymbolSection(ABSOLUTE));
        symbols.extend(bytes_of(&raw));
    }
    let present = || debug_sections.iter().filter(|(_, data)| !data.is_empty());
    let names = [".strtab", ".symtab"].into_iter().chain(present().map(|(name, _)| *name));
    let names: Vec<u32> = names.map(|name| add_string(&mut strings, name)).collect();
    let sections = [(STRTAB, &strings[..]), (SYMTAB, &symbols)].into_iter();

    let (mut file, mut headers) = (vec![0; HEADER_SIZE], vec![0; SECTION_HEADER_SIZE.into()]);
    for ((kind, data), name) in sections.chain(present().map(|(_, data)| (PROGBITS, *data))).zip(&names) {
        let (link, entry_size) = if kind == SYMTAB { (1, SYMBOL_SIZE) } else { (0, 0) };
        headers.extend(words([*name, kind], [0, 0, file.len() as u64, data.len() as u64]));
        headers.extend(words([link, 0], [1, entry_size]));
        file.extend(data);
        file.resize(file.len().next_multiple_of(8), 0);
    }
    let mut header = cubin.header;
    header.e_type.set(LE, object::elf::ET_EXEC);
    header.e_shoff.set(LE, file.len() as u64);
    header.e_shentsize.set(LE, SECTION_HEADER_SIZE);
    header.e_shnum.set(LE, names.len() as u16 + 1);
    header.e_shstrndx.set(LE, object::elf::SymbolSection(1));
    file.extend(headers);

    // Code comes first, in case there are more ranges than the header can count.
    let code = cubin.sections.iter().filter(|section| section.is_code && is_loaded(section.range.start));
    let data = placed().filter(|symbol| symbol.kind == Kind::Data).map(|symbol| (&symbol.range, 6));
    let segments: Vec<_> = code.map(|section| (&section.range, 5)).chain(data).take(0xfffe).collect();
    header.e_phoff.set(LE, file.len() as u64);
    header.e_phentsize.set(LE, PROGRAM_HEADER_SIZE);
    header.e_phnum.set(LE, segments.len() as u16);
    for (range, flags) in segments {
        file.extend(words(
            [object::elf::PT_LOAD.0, flags],
            [0, range.start, range.start, 0, range.end - range.start, 1],
        ));
    }
    file[..HEADER_SIZE].copy_from_slice(bytes_of(&header));
    file
}
