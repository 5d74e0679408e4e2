//! A module's DWARF, which may be spread over a main file, a dwz file, and split units.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{DebugTypeSignature, LittleEndian, SectionId};

use crate::cache::Cache;
use crate::file::{DwarfFile, Sections, type_of};
use crate::index::Index;
use crate::inflate::LargeFile;
use crate::ranges::{UnitRanges, holding};
use crate::unit::Unit;
use crate::{Bytes, DebugSearch, Die, DieId, Elf, Task, UnitId};

/// Borrows from the bytes that the same [`DwarfFile`] or [`Package`] holds.
pub(crate) type Reader = gimli::EndianSlice<'static, LittleEndian>;

pub(crate) const MAIN: u32 = 0;
pub(crate) const SHARED: u32 = 1;
/// From here, one file for each unit of the main file.
pub(crate) const FIRST_SPLIT: u32 = 2;
/// From here, one file for each type unit of the package.
const FIRST_PACKAGED: u32 = 1 << 31;

#[derive(Clone, Copy)]
pub(crate) struct Thresholds {
    /// With less `.debug_info` than this, a file is inflated at once, and not cached.
    pub large_info: u64,
    /// A smaller section is inflated sooner than its copy is opened.
    pub lazy_section: usize,
}

impl Thresholds {
    pub const USUAL: Thresholds = Thresholds { large_info: 4 << 20, lazy_section: 64 << 10 };
}

struct Package {
    index: gimli::DwarfPackage<Reader>,
    type_units: Vec<OnceLock<Option<DwarfFile>>>,
    _sections: Sections,
}

pub struct DebugInfo {
    binary: PathBuf,
    search: Arc<DebugSearch>,
    pub(crate) main: DwarfFile,
    shared: Option<DwarfFile>,
    /// Of the main file and the shared one, where they are large.
    sources: [Option<Arc<LargeFile>>; 2],
    package: OnceLock<Option<Package>>,
    /// Empty in a small file, which is read about as fast without it.
    pub(crate) gdb_index: Bytes,
    pub(crate) ranges: UnitRanges,
    pub(crate) index: Index,
    missing: Mutex<Vec<PathBuf>>,
}

fn source(
    binary: &Path,
    path: &Path,
    elf: &Elf,
    search: &DebugSearch,
    thresholds: Thresholds,
) -> Option<Arc<LargeFile>> {
    (elf.plain_size(".debug_info") >= thresholds.large_info).then(|| {
        Arc::new(LargeFile {
            cache: search.cache_dir.as_ref().and_then(|folder| Cache::of(folder, path, elf)),
            monitor: search.monitor.clone(),
            name: binary.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            min_size: thresholds.lazy_section,
            damage: OnceLock::new(),
        })
    })
}

impl DebugInfo {
    pub(crate) fn load(
        binary: &Path,
        path: &Path,
        elf: &Elf,
        search: Arc<DebugSearch>,
        thresholds: Thresholds,
    ) -> Result<DebugInfo, String> {
        let damaged = |why| format!("its debug info is damaged: {why}");
        let shared = search.shared_file(path, elf);
        let shared =
            shared.map_err(|name| format!("its debug info needs `{}`, which was not found", name.display()))?;
        let sources = [
            source(binary, path, elf, &search, thresholds),
            shared.as_ref().and_then(|(path, elf)| source(binary, path, elf, &search, thresholds)),
        ];
        let sections = Sections::read(elf, false, sources[0].as_ref()).map_err(damaged)?;
        let mut dwarf = sections.dwarf();
        let shared = shared.map(|(_, elf)| Sections::read(&elf, false, sources[1].as_ref()));
        let shared = shared.transpose().map_err(damaged)?.map(|sections| {
            dwarf.set_sup(sections.dwarf());
            DwarfFile::new(sections.dwarf(), Some(sections))
        });
        let main = DwarfFile::new(dwarf, Some(sections));
        let gdb_index = sources[0].as_ref().and_then(|_| elf.contents(".gdb_index").ok()).unwrap_or(Bytes::EMPTY);
        let (package, ranges, index, missing) = Default::default();
        Ok(DebugInfo {
            binary: binary.into(),
            search,
            main,
            shared,
            sources,
            package,
            gdb_index,
            ranges,
            index,
            missing,
        })
    }

    /// The `.dwo` files that were needed so far and not found, or that belong to another build.
    pub fn missing_files(&self) -> Vec<PathBuf> {
        self.missing.lock().map(|missing| missing.clone()).unwrap_or_default()
    }

    /// What was found to be wrong with a large compressed section, in the part of it that was needed so far.
    pub fn damage(&self) -> Option<&str> {
        self.sources.iter().flatten().find_map(|source| source.damage.get()).map(String::as_str)
    }

    pub(crate) fn is_large(&self) -> bool {
        self.sources[0].is_some()
    }

    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.sources[0].as_ref().filter(|_| self.damage().is_none())?.cache.as_ref()
    }

    /// Reports the work on a large binary.
    pub(crate) fn task(&self, verb: &str, total: usize) -> Option<Task> {
        let source = self.sources[0].as_ref()?;
        Some(source.monitor.start(format!("{verb} {}", source.name), Some(total as u64)))
    }

    fn package(&self) -> Option<&Package> {
        let load = || {
            let sections = Sections::read(&self.search.package(&self.binary)?, true, None).ok()?;
            let index = gimli::DwarfPackage::load(|id| sections.reader(id), Reader::new(&[], LittleEndian)).ok()?;
            let count =
                (index.tu_index.unit_count() as usize).min(sections.reader(SectionId::DebugTuIndex).ok()?.len());
            Some(Package { index, type_units: (0..count).map(|_| OnceLock::new()).collect(), _sections: sections })
        };
        self.package.get_or_init(load).as_ref()
    }

    fn load_split(&self, skeleton: &Unit) -> Option<DwarfFile> {
        let id = skeleton.raw.dwo_id?;
        if let Some(dwarf) = self.package().and_then(|package| package.index.find_cu(id, &self.main.dwarf).ok()?) {
            return Some(DwarfFile::new(dwarf, None));
        }
        self.find_split_file(skeleton).map(|(_, file)| file)
    }

    /// The `.dwo` file of each unit that has one, with the unit's id.
    pub(crate) fn split_files(&self) -> Vec<(u64, Bytes)> {
        let own = |unit: &Unit| {
            let id = unit.raw.dwo_id?;
            if self.package().is_some_and(|package| package.index.cu_index.find(id.0).is_some()) {
                return None;
            }
            Some((id.0, self.find_split_file(unit)?.0))
        };
        self.main_units().filter_map(own).collect()
    }

    fn find_split_file(&self, skeleton: &Unit) -> Option<(Bytes, DwarfFile)> {
        let id = skeleton.raw.dwo_id?;
        let name = self.main.dwarf.attr_string(&skeleton.raw, skeleton.raw.dwo_name().ok()??).ok()?;
        let name = PathBuf::from(&*name.to_string_lossy());
        let folder = skeleton.raw.comp_dir.map(|folder| PathBuf::from(&*folder.to_string_lossy())).unwrap_or_default();
        let found = self.search.split_files(&self.binary, id.0, &folder, &name).find_map(|elf| {
            let sections = Sections::read(&elf, true, None).ok()?;
            let mut dwarf = sections.dwarf();
            dwarf.make_dwo(&self.main.dwarf);
            let file = DwarfFile::new(dwarf, Some(sections));
            let (_, slot) = file.slots().find(|(_, slot)| !slot.is_type)?;
            (file.read_unit(slot)?.dwo_id == Some(id)).then_some((elf.bytes, file))
        });
        if let (None, Ok(mut missing)) = (&found, self.missing.lock()) {
            missing.push(folder.join(name));
        }
        found
    }

    pub(crate) fn file(&self, file: u32) -> Option<&DwarfFile> {
        match file {
            MAIN => Some(&self.main),
            SHARED => self.shared.as_ref(),
            FIRST_SPLIT..FIRST_PACKAGED => {
                let index = file - FIRST_SPLIT;
                let load = || self.load_split(self.unit(UnitId { file: MAIN, index })?).map(Box::new);
                self.main.slot(index)?.split.get_or_init(load).as_deref()
            }
            FIRST_PACKAGED.. => {
                let (package, row) = (self.package()?, file - FIRST_PACKAGED);
                let load = || Some(DwarfFile::new(package.index.tu_sections(row + 1, &self.main.dwarf).ok()?, None));
                package.type_units.get(row as usize)?.get_or_init(load).as_ref()
            }
        }
    }

    pub(crate) fn unit(&self, id: UnitId) -> Option<&Unit> {
        let file = self.file(id.file)?;
        let slot = file.slot(id.index)?;
        let load = || {
            let mut raw = file.read_unit(slot)?;
            if let Some(skeleton) = self.skeleton(id) {
                raw.copy_relocated_attributes(&skeleton.raw);
            }
            Some(Box::new(Unit::new(id, raw)))
        };
        slot.unit.get_or_init(load).as_deref()
    }

    /// The unit in the main file that stands for a split one, and holds its line table.
    pub(crate) fn skeleton(&self, id: UnitId) -> Option<&Unit> {
        let is_split = (FIRST_SPLIT..FIRST_PACKAGED).contains(&id.file);
        self.unit(UnitId { file: MAIN, index: is_split.then(|| id.file - FIRST_SPLIT)? })
    }

    /// The units that hold the entries of the main file's unit `index`.
    pub(crate) fn contents_of(&self, index: u32) -> Vec<UnitId> {
        let file = FIRST_SPLIT + index;
        match self.file(file) {
            Some(split) => split.slots().map(|(index, _)| UnitId { file, index }).collect(),
            None => vec![UnitId { file: MAIN, index }],
        }
    }

    /// The units that are the contents of none: the dwz file's, and the type units of a package that is in use.
    pub(crate) fn common_units(&self) -> Vec<UnitId> {
        let shared = self.shared.iter().flat_map(DwarfFile::slots).map(|(index, _)| UnitId { file: SHARED, index });
        let packaged = self.package.get().and_then(Option::as_ref).map_or(0, |package| package.type_units.len() as u32);
        let packaged = (FIRST_PACKAGED..=u32::MAX).take(packaged as usize).map(|file| UnitId { file, index: 0 });
        shared.chain(packaged).collect()
    }

    /// The main file's own units, which hold the line tables.
    pub(crate) fn main_units(&self) -> impl Iterator<Item = &Unit> {
        self.main
            .slots()
            .filter(|(_, slot)| !slot.is_type)
            .filter_map(|(index, _)| self.unit(UnitId { file: MAIN, index }))
    }

    /// The root of each unit that was compiled from a source, read as the iterator reaches it.
    pub fn source_units(&self) -> impl Iterator<Item = Die<'_>> {
        let units = self.main_units().flat_map(|unit| self.contents_of(unit.id.index));
        units.filter_map(|unit| self.root(unit)).filter(|root| root.tag() == gimli::DW_TAG_compile_unit)
    }

    pub fn die(&self, id: DieId) -> Option<Die<'_>> {
        Die::read(self, self.unit(id.unit)?, id.offset)
    }

    pub fn root(&self, unit: UnitId) -> Option<Die<'_>> {
        let unit = self.unit(unit)?;
        Die::read(self, unit, unit.raw.header.root_offset().0 as u32)
    }

    pub(crate) fn at_section_offset(&self, file: u32, offset: usize) -> Option<Die<'_>> {
        let (index, slot) = self.file(file)?.slot_holding(offset)?;
        let offset = u32::try_from(offset.checked_sub(slot.extent.start)?).ok()?;
        self.die(DieId { unit: UnitId { file, index }, offset })
    }

    pub(crate) fn with_signature(&self, from: u32, signature: DebugTypeSignature) -> Option<Die<'_>> {
        let in_file = |file| Some(UnitId { file, index: self.file(file)?.type_unit(signature)? });
        let unit = in_file(from).or_else(|| in_file(MAIN)).or_else(|| {
            let row = self.package()?.index.tu_index.find(signature.0)?.checked_sub(1)?;
            in_file(FIRST_PACKAGED.checked_add(row)?)
        })?;
        let (_, offset) = type_of(&self.unit(unit)?.raw.header)?;
        self.die(DieId { unit, offset: offset.0 as u32 })
    }

    /// Whether entries are missing from the unit that holds the address.
    pub fn is_damaged_at(&self, address: u64) -> bool {
        let units = self.main_unit_at(address).map(|main| self.contents_of(main.id.index));
        units.into_iter().flatten().filter_map(|id| self.unit(id)).any(Unit::is_damaged)
    }

    /// Each function whose code is said to start at the address, in its first unit or in all of them.
    pub fn functions_starting_at(&self, address: u64, in_all_units: bool) -> Vec<Die<'_>> {
        let offsets =
            if in_all_units { self.unit_offsets_at(address) } else { Vec::from_iter(self.unit_offset_at(address)) };
        let mains = offsets.into_iter().filter_map(|offset| self.main_unit_from(offset));
        let mut found = Vec::new();
        for unit in mains.flat_map(|main| self.contents_of(main.id.index)).filter_map(|id| self.unit(id)) {
            let all = unit.functions(self);
            let here = all[all.partition_point(|(range, _)| range.start < address)..].iter();
            let here = here.take_while(|(range, _)| range.start == address).take(1024);
            found.extend(here.filter_map(|(_, offset)| Die::read(self, unit, *offset)));
        }
        found
    }

    /// The function, inlined calls and blocks that hold the address, outermost first.
    pub fn scopes_at(&self, address: u64) -> Vec<Die<'_>> {
        let function = self.main_unit_at(address).and_then(|main| {
            let mut units = self.contents_of(main.id.index).into_iter().filter_map(|id| self.unit(id));
            units.find_map(|unit| Die::read(self, unit, holding(unit.functions(self), address)?))
        });
        std::iter::successors(function, |outer| inner_scope(outer, address, 0)).take(1024).collect()
    }
}

fn inner_scope<'a>(outer: &Die<'a>, address: u64, depth: u32) -> Option<Die<'a>> {
    let is_scope = |tag| matches!(tag, gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine);
    outer.children_with(is_scope).find_map(|child| match child.ranges() {
        ranges if ranges.is_empty() && depth < 16 => inner_scope(&child, address, depth + 1),
        ranges => ranges.iter().any(|range| range.contains(&address)).then_some(child),
    })
}
