//! What a binary tells the dynamic linker: the symbols that it exports and imports, and its relocations.

use std::sync::OnceLock;

use object::read::elf::{FileHeader, SectionHeader, VersionTable};
use object::{LittleEndian as LE, SymbolIndex, elf};
use offsight_machine::{Machine, Relocation, SlotKind};
use rustc_hash::FxHashMap;

use crate::elf::{Header, table_of};
use crate::{Bytes, Elf, Symbol, SymbolKind};

/// A definition that other modules can bind to.
#[derive(Clone, Copy, Debug)]
pub struct Export<'a> {
    pub symbol: Symbol<'a>,
    pub is_weak: bool,
    /// `STB_GNU_UNIQUE`: a namespace has one of this name, even across `RTLD_LOCAL`.
    pub is_unique: bool,
    pub is_protected: bool,
    pub is_indirect: bool,
    pub version: Option<&'a [u8]>,
    /// It is `name@V` and not `name@@V`, so only a reference to that version finds it.
    is_hidden: bool,
}

/// A place that the dynamic linker fills with what it finds for a symbol.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    symbol: u32,
    pub kind: SlotKind,
    pub address: u64,
}

#[derive(Default)]
pub struct Dynamic {
    /// These point into `_file`.
    entries: &'static [elf::Sym64<LE>],
    strings: &'static [u8],
    tags: &'static [elf::Dyn64<LE>],
    relocations: Vec<&'static [elf::Rela64<LE>]>,
    versions: VersionTable<'static, Header>,
    /// The last entry of each name. `earlier` leads from there to its other versions, and ends in 0.
    by_name: FxHashMap<&'static [u8], u32>,
    earlier: Vec<u32>,
    /// By symbol.
    slots: OnceLock<Vec<Slot>>,
    machine: Option<&'static Machine>,
    _file: Option<Bytes>,
}

fn text_at(strings: &[u8], offset: u64) -> Option<&[u8]> {
    let rest = strings.get(usize::try_from(offset).ok()?..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

fn slot_kind(machine: Option<&Machine>, kind: elf::RelocationType) -> SlotKind {
    match machine.and_then(|machine| (machine.relocation)(kind)) {
        Some(Relocation::Dynamic(kind)) => kind,
        _ => SlotKind::Data,
    }
}

impl Dynamic {
    pub(crate) fn read(elf: &Elf) -> Option<Dynamic> {
        let of_type = |kind| elf.sections.iter().enumerate().filter(move |(_, it)| it.header.sh_type(LE) == kind);
        let (index, table) = of_type(elf::SHT_DYNSYM).next()?;
        let entries: &[elf::Sym64<LE>] = table_of(elf.raw(table)?.unbound());
        let strings = elf.raw(elf.sections.get(table.header.sh_link(LE) as usize)?)?.unbound();
        let tags = of_type(elf::SHT_DYNAMIC).find_map(|(_, section)| elf.raw(section));
        // There is one table for the GOT and the data, and one for the PLT.
        let tables = of_type(elf::SHT_RELA).filter(|(_, section)| section.header.sh_link(LE) as usize == index).take(8);
        let data = elf.bytes.unbound();
        let versions = || Header::parse(data).ok()?.sections(LE, data).ok()?.versions(LE, data).ok()?;
        let mut by_name = FxHashMap::with_capacity_and_hasher(entries.len(), Default::default());
        let mut earlier = Vec::with_capacity(entries.len());
        for (entry, index) in entries.iter().zip(0..) {
            let name = text_at(strings, entry.st_name.get(LE).into()).filter(|_| entry.st_bind() != elf::STB_LOCAL);
            earlier.push(name.and_then(|name| by_name.insert(name, index)).unwrap_or(0));
        }
        Some(Dynamic {
            entries,
            strings,
            tags: tags.map_or(&[], |tags| table_of(tags.unbound())),
            relocations: tables.filter_map(|(_, section)| Some(table_of(elf.raw(section)?.unbound()))).collect(),
            versions: versions().unwrap_or_default(),
            by_name,
            earlier,
            slots: OnceLock::new(),
            machine: Machine::of(elf.machine),
            _file: Some(elf.bytes.clone()),
        })
    }

    fn named(&self, name: &str) -> impl Iterator<Item = u32> + use<'_> {
        let last = self.by_name.get(name.as_bytes()).copied();
        std::iter::successors(last, |index| Some(self.earlier[*index as usize]).filter(|index| *index != 0))
    }

    fn version_of(&self, index: u32) -> Option<&[u8]> {
        let number = self.versions.version_index(LE, SymbolIndex(index as usize));
        Some(self.versions.version(number.index()).ok()??.name())
    }

    fn export_at(&self, index: u32) -> Option<Export<'_>> {
        let entry = self.entries.get(index as usize)?;
        if entry.st_shndx.get(LE) == elf::SHN_UNDEF || entry.st_bind() == elf::STB_LOCAL {
            return None;
        }
        let kind = match entry.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
            elf::STT_TLS => SymbolKind::ThreadLocal,
            // A version's name is such a symbol.
            _ if entry.st_shndx.get(LE) == elf::SHN_ABS => return None,
            _ => SymbolKind::Data,
        };
        let name = str::from_utf8(text_at(self.strings, entry.st_name.get(LE).into())?).ok()?;
        let (address, size) = (entry.st_value.get(LE), entry.st_size.get(LE));
        Some(Export {
            symbol: Symbol { name, address, size, kind, global: true, exported: true },
            is_weak: entry.st_bind() == elf::STB_WEAK,
            is_unique: entry.st_bind() == elf::STB_GNU_UNIQUE,
            is_protected: entry.st_visibility() == elf::STV_PROTECTED,
            is_indirect: entry.st_type() == elf::STT_GNU_IFUNC,
            version: self.version_of(index),
            is_hidden: self.versions.version_index(LE, SymbolIndex(index as usize)).is_hidden(),
        })
    }

    /// Whether the module exports or imports the name.
    pub fn mentions(&self, name: &str) -> bool {
        self.by_name.contains_key(name.as_bytes())
    }

    pub fn imports(&self) -> impl Iterator<Item = &str> {
        let undefined = self.entries.iter().filter(|entry| entry.st_shndx.get(LE) == elf::SHN_UNDEF);
        undefined.filter_map(|entry| str::from_utf8(text_at(self.strings, entry.st_name.get(LE).into())?).ok())
    }

    pub fn exports(&self) -> impl Iterator<Item = Export<'_>> {
        (0..self.entries.len() as u32).filter_map(|index| self.export_at(index))
    }

    /// Each version that the module defines of a name.
    pub fn versions_of(&self, name: &str) -> impl Iterator<Item = Export<'_>> + use<'_> {
        self.named(name).filter_map(|index| self.export_at(index))
    }

    /// The definition that a reference to this version finds. One without a version satisfies any.
    pub fn export(&self, name: &str, version: Option<&[u8]>) -> Option<Export<'_>> {
        self.versions_of(name).find(|export| match version.zip(export.version) {
            Some((wanted, own)) => wanted == own,
            None => !export.is_hidden,
        })
    }

    /// The version that the module's own references to a name ask for.
    pub fn wanted_version(&self, name: &str) -> Option<&[u8]> {
        let is_default = |index: &u32| self.export_at(*index).is_none_or(|export| !export.is_hidden);
        self.version_of(self.named(name).find(is_default)?)
    }

    /// Whether the module imports the name, and can do without it.
    pub fn is_optional(&self, name: &str) -> bool {
        self.named(name).any(|index| {
            let entry = &self.entries[index as usize];
            entry.st_shndx.get(LE) == elf::SHN_UNDEF && entry.st_bind() == elf::STB_WEAK
        })
    }

    /// The PLT entry that stands for a library's function, in an executable that takes its address without the GOT.
    pub fn canonical_address(&self, name: &str) -> Option<u64> {
        let mut entries = self.named(name).map(|index| &self.entries[index as usize]);
        let entry =
            entries.find(|entry| entry.st_shndx.get(LE) == elf::SHN_UNDEF && entry.st_type() == elf::STT_FUNC)?;
        Some(entry.st_value.get(LE)).filter(|address| *address != 0)
    }

    fn all_relocations(&self) -> impl Iterator<Item = &elf::Rela64<LE>> {
        self.relocations.iter().flat_map(|table| table.iter())
    }

    pub fn all_slots(&self) -> &[Slot] {
        self.slots.get_or_init(|| {
            let symbolic = self.all_relocations().filter(|entry| entry.r_sym(LE, false) != 0);
            let slot = |entry: &elf::Rela64<LE>| Slot {
                symbol: entry.r_sym(LE, false),
                kind: slot_kind(self.machine, entry.r_type(LE, false)),
                address: entry.r_offset.get(LE),
            };
            let mut slots: Vec<Slot> = symbolic.map(slot).collect();
            slots.sort_unstable_by_key(|slot| slot.symbol);
            slots
        })
    }

    /// The places that refer to a name through the dynamic linker.
    pub fn slots(&self, name: &str) -> impl Iterator<Item = &Slot> + use<'_> {
        self.named(name).flat_map(|index| {
            let all = self.all_slots();
            all[all.partition_point(|slot| slot.symbol < index)..].iter().take_while(move |slot| slot.symbol == index)
        })
    }

    /// The module's own definitions that it refers to through the dynamic linker, which may choose another module's.
    pub fn preemptible(&self) -> impl Iterator<Item = Export<'_>> {
        self.all_slots().iter().filter_map(|slot| self.export_at(slot.symbol))
    }

    /// The relocations without a symbol, which the static linker has bound to the module itself, with their addends.
    /// Those that are packed as `DT_RELR` are left out.
    pub fn own_slots(&self) -> impl Iterator<Item = (Slot, u64)> {
        self.all_relocations().filter(|entry| entry.r_sym(LE, false) == 0).map(|entry| {
            let slot = Slot {
                symbol: 0,
                kind: slot_kind(self.machine, entry.r_type(LE, false)),
                address: entry.r_offset.get(LE),
            };
            (slot, entry.r_addend.get(LE).cast_unsigned())
        })
    }

    fn values(&self, wanted: elf::DynamicTag) -> impl Iterator<Item = u64> {
        let used = self.tags.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL);
        used.filter(move |entry| entry.d_tag.get(LE) == wanted).map(|entry| entry.d_val.get(LE))
    }

    /// The libraries that it was linked with, in order.
    pub fn needed(&self) -> impl Iterator<Item = &[u8]> {
        self.values(elf::DT_NEEDED).filter_map(|offset| text_at(self.strings, offset))
    }

    pub fn soname(&self) -> Option<&[u8]> {
        text_at(self.strings, self.values(elf::DT_SONAME).next()?)
    }

    /// Whether it was linked with `-Bsymbolic`. `-Bsymbolic-functions` and `--dynamic-list` leave no such mark.
    pub fn is_symbolic(&self) -> bool {
        self.values(elf::DT_SYMBOLIC).next().is_some()
            || self.values(elf::DT_FLAGS).any(|flags| flags & elf::DF_SYMBOLIC.0 != 0)
    }

    /// The word of the GOT that the dynamic linker sets only if it binds the module's calls lazily.
    pub fn resolver_slot(&self) -> Option<u64> {
        self.values(elf::DT_JMPREL).next()?;
        self.values(elf::DT_PLTGOT).next()?.checked_add(16)
    }
}
