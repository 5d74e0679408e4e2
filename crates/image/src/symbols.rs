//! ELF symbols, by address and by name.

use std::sync::OnceLock;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::SectionHeader;
use rustc_hash::FxHashMap;

use crate::elf::{Section, table_of};
use crate::{Bytes, Elf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    Function,
    Data,
    /// The address is an offset in the module's thread-local block.
    ThreadLocal,
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    /// Without a version suffix.
    pub name: &'a str,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub global: bool,
    /// In `.dynsym`, so that it takes part in binding across modules.
    pub exported: bool,
}

/// A file's full and its dynamic table, each with its entries.
fn tables(elf: &Elf) -> impl Iterator<Item = (&Section, &'static [elf::Sym64<LE>])> {
    let table = |kind| elf.sections.iter().find(move |section| section.header.sh_type(LE) == kind);
    let tables = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter().filter_map(table);
    tables.filter_map(|table| Some((table, table_of(elf.raw(table)?.unbound()))))
}

/// The symbols that a file defines.
fn defined<'e>(elf: &'e Elf, keep: impl Fn(&[u8]) -> bool + Copy + 'e) -> impl Iterator<Item = Symbol<'static>> + 'e {
    defined_where(elf, |_| true, keep)
}

fn defined_where<'e>(
    elf: &'e Elf,
    is_wanted: impl Fn(&elf::Sym64<LE>) -> bool + Copy + 'e,
    keep: impl Fn(&[u8]) -> bool + Copy + 'e,
) -> impl Iterator<Item = Symbol<'static>> + 'e {
    tables(elf).flat_map(move |(table, entries)| {
        let names = elf.sections.get(table.header.sh_link(LE) as usize).and_then(|names| elf.raw(names));
        let names = names.map_or(&[][..], |names| names.unbound());
        entries.iter().filter(move |entry| is_wanted(entry)).filter_map(move |entry| {
            let kind = match entry.st_type() {
                _ if entry.st_shndx.get(LE) == elf::SHN_UNDEF => return None,
                elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Data,
                elf::STT_TLS => SymbolKind::ThreadLocal,
                _ => return None,
            };
            let rest = names.get(entry.st_name.get(LE) as usize..).filter(|rest| keep(rest))?;
            let name = str::from_utf8(&rest[..memchr::memchr2(0, b'@', rest)?]).ok()?;
            Some(Symbol {
                name,
                address: elf.symbol_address(entry),
                size: entry.st_size.get(LE),
                kind,
                global: entry.st_bind() != elf::STB_LOCAL,
                exported: table.header.sh_type(LE) == elf::SHT_DYNSYM,
            })
        })
    })
}

/// Finds one symbol without building an index.
pub(crate) fn scan<'a>(elf: &'a Elf, name: &'a str) -> Option<Symbol<'a>> {
    defined(elf, |rest| rest.starts_with(name.as_bytes())).find(|symbol| symbol.name == name)
}

/// Whether the local symbol at an address may be a `static` of a C library that was linked in.
///
/// Local symbols follow the name of their source file. glibc's objects have none, so GNU ld and gold give the object's
/// own name. Other linkers give nothing, and then the program's statics cannot be told from the library's.
pub(crate) fn is_from_runtime(elf: &Elf, symbol: &Symbol<'_>) -> bool {
    let Some((table, entries)) = tables(elf).find(|(table, _)| table.header.sh_type(LE) == elf::SHT_SYMTAB) else {
        return false;
    };
    let Some(names) = elf.sections.get(table.header.sh_link(LE) as usize).and_then(|names| elf.raw(names)) else {
        return false;
    };
    let name = |entry: &elf::Sym64<LE>| {
        let rest = names.get(entry.st_name.get(LE) as usize..).unwrap_or_default();
        &rest[..memchr::memchr(0, rest).unwrap_or(0)]
    };
    let (mut is_in_object, mut names_objects, mut found) = (false, false, None);
    for entry in entries.iter().take_while(|entry| entry.st_bind() == elf::STB_LOCAL) {
        if entry.st_type() == elf::STT_FILE {
            is_in_object = name(entry).ends_with(b".o");
            names_objects |= is_in_object;
        } else if entry.st_value.get(LE) == symbol.address && name(entry) == symbol.name.as_bytes() {
            found = Some(is_in_object).filter(|_| entry.st_visibility() == elf::STV_DEFAULT);
        }
    }
    found.is_some_and(|is_in_object| is_in_object || !names_objects && scan(elf, "__libc_start_main").is_some())
}

/// Finds the symbols at some addresses without sorting them all.
pub(crate) fn scan_at<'a>(elf: &'a Elf, addresses: &[u64]) -> Vec<Symbol<'a>> {
    defined_where(elf, |entry| addresses.contains(&entry.st_value.get(LE)), |_| true).collect()
}

/// The addresses of a file's IFUNCs.
pub(crate) fn indirect(elf: &Elf) -> Vec<u64> {
    let entries = tables(elf).flat_map(|(_, entries)| entries);
    entries.filter(|entry| entry.st_type() == elf::STT_GNU_IFUNC).map(|entry| elf.symbol_address(entry)).collect()
}

/// The symbols of the dynamic table alone.
pub(crate) fn exported(elf: &Elf) -> Symbols {
    Symbols::of(defined(elf, |_| true).filter(|symbol| symbol.exported).collect(), vec![elf.bytes.clone()])
}

pub(crate) struct Symbols {
    /// By address. The names point into `_files`.
    sorted: Vec<Symbol<'static>>,
    by_name: OnceLock<FxHashMap<&'static str, u32>>,
    _files: Vec<Bytes>,
}

impl Symbols {
    pub fn read(files: &[&Elf]) -> Symbols {
        let all = files.iter().flat_map(|elf| defined(elf, |_| true)).collect();
        Symbols::of(all, files.iter().map(|elf| elf.bytes.clone()).collect())
    }

    fn of(mut sorted: Vec<Symbol<'static>>, files: Vec<Bytes>) -> Symbols {
        // Among aliases the last one names the address: prefer a global, then the shortest.
        sorted.sort_unstable_by_key(|symbol| {
            (symbol.address, symbol.global, usize::MAX - symbol.name.len(), symbol.name)
        });
        Symbols { sorted, by_name: OnceLock::new(), _files: files }
    }

    pub fn all(&self) -> &[Symbol<'_>] {
        &self.sorted
    }

    pub fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let before = &self.sorted[..self.sorted.partition_point(|symbol| symbol.address <= address)];
        let holds = |symbol: &&Symbol<'_>| {
            symbol.kind != SymbolKind::ThreadLocal && address - symbol.address < symbol.size.max(1)
        };
        before.iter().rev().take(16).find(holds).copied()
    }

    pub fn named(&self, name: &str) -> Option<Symbol<'_>> {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = FxHashMap::with_capacity_and_hasher(self.sorted.len(), Default::default());
            for (index, symbol) in self.sorted.iter().enumerate() {
                let slot = by_name.entry(symbol.name).or_insert(index as u32);
                if symbol.global {
                    *slot = index as u32;
                }
            }
            by_name
        });
        by_name.get(name).map(|index| self.sorted[*index as usize])
    }
}
