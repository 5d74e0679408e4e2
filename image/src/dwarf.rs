//! A module's DWARF, which may be spread over a main file, a dwz file, and split units.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{DebugTypeSignature, LittleEndian, SectionId, UnitHeader, UnitType};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::unit::Unit;
use crate::{Bytes, DebugSearch, Die, DieId, Elf, UnitId};

/// Borrows from the [`Bytes`] that the same [`DwarfFile`] or [`Package`] holds.
pub(crate) type Reader = gimli::EndianSlice<'static, LittleEndian>;

const MAIN: u32 = 0;
const SHARED: u32 = 1;
/// From here, one file for each unit of the main file, then one for each type unit of the package.
pub(crate) const FIRST_SPLIT: u32 = 2;

const SECTIONS: [SectionId; 15] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTypes,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugTuIndex,
];

struct Sections(Vec<Bytes>);

impl Sections {
    fn read(elf: &Elf, split: bool) -> Result<Sections, String> {
        let contents = |id: &SectionId| match if split { id.dwo_name() } else { Some(id.name()) } {
            Some(name) => elf.contents(name),
            None => Ok(Bytes::EMPTY),
        };
        // Threads pay off only when there is much to inflate.
        if elf.bytes.len() < 8 << 20 {
            SECTIONS.iter().map(contents).collect::<Result<_, _>>().map(Sections)
        } else {
            std::thread::scope(|scope| {
                let threads: Vec<_> = SECTIONS.iter().map(|id| scope.spawn(|| contents(id))).collect();
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|_| Err("inflating failed".into())))
                    .collect::<Result<_, _>>()
            })
            .map(Sections)
        }
    }

    fn reader(&self, id: SectionId) -> Result<Reader, gimli::Error> {
        let data = SECTIONS.iter().position(|known| *known == id).map_or(&[][..], |index| self.0[index].unbound());
        Ok(Reader::new(data, LittleEndian))
    }

    fn dwarf(&self) -> gimli::Dwarf<Reader> {
        gimli::Dwarf::load(|id| self.reader(id)).unwrap_or_default()
    }
}

pub(crate) struct DwarfFile {
    pub dwarf: gimli::Dwarf<Reader>,
    /// Those of `.debug_info` first, in the order of their offsets.
    headers: Vec<UnitHeader<Reader>>,
    in_info: usize,
    units: Vec<OnceLock<Option<Box<Unit>>>>,
    signatures: OnceLock<FxHashMap<DebugTypeSignature, u32>>,
    _sections: Vec<Sections>,
}

impl DwarfFile {
    fn new(mut dwarf: gimli::Dwarf<Reader>, sections: Vec<Sections>) -> DwarfFile {
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        let (mut infos, mut types) = (dwarf.units(), dwarf.type_units());
        let mut headers: Vec<_> = std::iter::from_fn(|| infos.next().ok()?).collect();
        let in_info = headers.len();
        headers.extend(std::iter::from_fn(|| types.next().ok()?));
        let units = headers.iter().map(|_| OnceLock::new()).collect();
        DwarfFile { dwarf, headers, in_info, units, signatures: OnceLock::new(), _sections: sections }
    }

    fn type_unit(&self, signature: DebugTypeSignature) -> Option<u32> {
        let signatures = self.signatures.get_or_init(|| {
            self.headers.iter().zip(0..).filter_map(|(header, index)| Some((type_of(header)?.0, index))).collect()
        });
        signatures.get(&signature).copied()
    }
}

fn type_of(header: &UnitHeader<Reader>) -> Option<(DebugTypeSignature, gimli::UnitOffset)> {
    match header.type_() {
        UnitType::Type { type_signature, type_offset } | UnitType::SplitType { type_signature, type_offset } => {
            Some((type_signature, type_offset))
        }
        _ => None,
    }
}

struct Package {
    index: gimli::DwarfPackage<Reader>,
    type_units: Vec<OnceLock<Option<DwarfFile>>>,
    _sections: Sections,
}

pub struct DebugInfo {
    binary: PathBuf,
    search: Arc<DebugSearch>,
    main: DwarfFile,
    shared: Option<DwarfFile>,
    split: Vec<OnceLock<Option<Box<DwarfFile>>>>,
    package: OnceLock<Option<Package>>,
    /// The code ranges of the main file's units, sorted.
    ranges: OnceLock<Vec<(Range<u64>, u32)>>,
    pub(crate) indexed: OnceLock<Vec<UnitId>>,
    missing: Mutex<Vec<PathBuf>>,
}

impl DebugInfo {
    pub(crate) fn load(binary: &Path, path: &Path, elf: &Elf, search: Arc<DebugSearch>) -> Result<DebugInfo, String> {
        let damaged = |why| format!("its debug info is damaged: {why}");
        let mut sections = vec![Sections::read(elf, false).map_err(damaged)?];
        let mut dwarf = sections[0].dwarf();
        let shared = match search.shared_file(path, elf) {
            Ok(Some(shared)) => {
                sections.push(Sections::read(&shared, false).map_err(damaged)?);
                dwarf.set_sup(sections[1].dwarf());
                Some(DwarfFile::new(sections[1].dwarf(), Vec::new()))
            }
            Ok(None) => None,
            Err(name) => return Err(format!("its debug info needs `{}`, which was not found", name.display())),
        };
        let main = DwarfFile::new(dwarf, sections);
        let split = main.headers.iter().map(|_| OnceLock::new()).collect();
        let (package, ranges, indexed, missing) = Default::default();
        Ok(DebugInfo { binary: binary.into(), search, main, shared, split, package, ranges, indexed, missing })
    }

    /// The `.dwo` files that were needed so far and not found, or that belong to another build.
    pub fn missing_files(&self) -> Vec<PathBuf> {
        self.missing.lock().map(|missing| missing.clone()).unwrap_or_default()
    }

    fn package(&self) -> Option<&Package> {
        let load = || {
            let sections = Sections::read(&self.search.package(&self.binary)?, true).ok()?;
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
            return Some(DwarfFile::new(dwarf, Vec::new()));
        }
        let name = self.main.dwarf.attr_string(&skeleton.raw, skeleton.raw.dwo_name().ok()??).ok()?;
        let name = PathBuf::from(&*name.to_string_lossy());
        let folder = skeleton.raw.comp_dir.map(|folder| PathBuf::from(&*folder.to_string_lossy())).unwrap_or_default();
        let found = self.search.split_files(&self.binary, &folder, &name).find_map(|elf| {
            let sections = Sections::read(&elf, true).ok()?;
            let mut dwarf = sections.dwarf();
            dwarf.make_dwo(&self.main.dwarf);
            let file = DwarfFile::new(dwarf, vec![sections]);
            let header = file.headers.iter().find(|header| type_of(header).is_none())?;
            (file.dwarf.unit(*header).ok()?.dwo_id == Some(id)).then_some(file)
        });
        if let (None, Ok(mut missing)) = (&found, self.missing.lock()) {
            missing.push(folder.join(name));
        }
        found
    }

    pub(crate) fn file(&self, file: u32) -> Option<&DwarfFile> {
        match file.checked_sub(FIRST_SPLIT) {
            None if file == SHARED => self.shared.as_ref(),
            None => Some(&self.main),
            Some(index) => match self.split.get(index as usize) {
                Some(slot) => slot
                    .get_or_init(|| self.load_split(self.unit(UnitId { file: MAIN, index })?).map(Box::new))
                    .as_deref(),
                None => {
                    let (package, row) = (self.package()?, index as usize - self.split.len());
                    let load = || {
                        Some(DwarfFile::new(
                            package.index.tu_sections(row as u32 + 1, &self.main.dwarf).ok()?,
                            Vec::new(),
                        ))
                    };
                    package.type_units.get(row)?.get_or_init(load).as_ref()
                }
            },
        }
    }

    pub(crate) fn unit(&self, id: UnitId) -> Option<&Unit> {
        let file = self.file(id.file)?;
        let load = || {
            let mut raw = file.dwarf.unit(file.headers[id.index as usize]).ok()?;
            if let Some(skeleton) = self.skeleton(id) {
                raw.copy_relocated_attributes(&skeleton.raw);
            }
            Some(Box::new(Unit::new(id, raw)))
        };
        file.units.get(id.index as usize)?.get_or_init(load).as_deref()
    }

    /// The unit in the main file that stands for a split one, and holds its line table.
    pub(crate) fn skeleton(&self, id: UnitId) -> Option<&Unit> {
        self.unit(UnitId { file: MAIN, index: id.file.checked_sub(FIRST_SPLIT)? })
    }

    /// The units that hold the entries of the main file's unit `index`.
    fn contents_of(&self, index: u32) -> Vec<UnitId> {
        let file = FIRST_SPLIT + index;
        match self.file(file) {
            Some(split) => (0..split.headers.len() as u32).map(|index| UnitId { file, index }).collect(),
            None => vec![UnitId { file: MAIN, index }],
        }
    }

    /// Every unit that holds entries. This opens all split files.
    pub(crate) fn all_units(&self) -> Vec<UnitId> {
        let mut all: Vec<UnitId> =
            (0..self.main.headers.len() as u32).flat_map(|index| self.contents_of(index)).collect();
        let shared = self.shared.as_ref().map_or(0, |shared| shared.headers.len() as u32);
        all.extend((0..shared).map(|index| UnitId { file: SHARED, index }));
        let packaged = self.package.get().and_then(Option::as_ref).map_or(0, |package| package.type_units.len() as u32);
        all.extend((0..packaged).map(|row| UnitId { file: FIRST_SPLIT + self.split.len() as u32 + row, index: 0 }));
        all
    }

    /// The main file's own units, which hold the line tables.
    pub(crate) fn main_units(&self) -> impl Iterator<Item = &Unit> {
        (0..self.main.in_info as u32).filter_map(|index| self.unit(UnitId { file: MAIN, index }))
    }

    pub fn die(&self, id: DieId) -> Option<Die<'_>> {
        Die::read(self, self.unit(id.unit)?, id.offset)
    }

    pub fn root(&self, unit: UnitId) -> Option<Die<'_>> {
        let unit = self.unit(unit)?;
        Die::read(self, unit, unit.raw.header.root_offset().0 as u32)
    }

    pub(crate) fn at_section_offset(&self, file: u32, offset: usize) -> Option<Die<'_>> {
        let headers = self.file(file).map(|file| &file.headers[..file.in_info])?;
        let index = headers.partition_point(|header| header.offset().0 <= offset).checked_sub(1)?;
        let offset = u32::try_from(offset - headers[index].offset().0).ok()?;
        self.die(DieId { unit: UnitId { file, index: index as u32 }, offset })
    }

    pub(crate) fn in_shared_file(&self, offset: usize) -> Option<Die<'_>> {
        self.at_section_offset(SHARED, offset)
    }

    pub(crate) fn with_signature(&self, from: u32, signature: DebugTypeSignature) -> Option<Die<'_>> {
        let in_file = |file| Some(UnitId { file, index: self.file(file)?.type_unit(signature)? });
        let unit = in_file(from).or_else(|| in_file(MAIN)).or_else(|| {
            let row = self.package()?.index.tu_index.find(signature.0)?.checked_sub(1)?;
            in_file((FIRST_SPLIT + self.split.len() as u32).checked_add(row)?)
        })?;
        let (_, offset) = type_of(&self.unit(unit)?.raw.header)?;
        self.die(DieId { unit, offset: offset.0 as u32 })
    }

    fn unit_ranges(&self) -> Vec<(Range<u64>, u32)> {
        let headers = &self.main.headers[..self.main.in_info];
        let mut ranges = Vec::new();
        let mut listed = vec![false; headers.len()];
        let mut tables = self.main.dwarf.debug_aranges.headers();
        while let Ok(Some(table)) = tables.next() {
            let Ok(index) = headers.binary_search_by_key(&table.debug_info_offset().0, |header| header.offset().0)
            else {
                continue;
            };
            let mut entries = table.entries();
            while let Ok(Some(entry)) = entries.next() {
                listed[index] = true;
                ranges.push((entry.range().begin..entry.range().end, index as u32));
            }
        }
        let own = |index: u32| {
            let root = self.root(UnitId { file: MAIN, index });
            root.map(|root| root.ranges()).unwrap_or_default().into_iter().map(move |range| (range, index))
        };
        let unlisted: Vec<u32> = (0..headers.len() as u32).filter(|index| !listed[*index as usize]).collect();
        if unlisted.len() < 64 {
            ranges.extend(unlisted.into_iter().flat_map(own));
        } else {
            ranges.par_extend(unlisted.into_par_iter().flat_map_iter(own));
        }
        ranges.retain(|(range, _)| range.start != 0 && !range.is_empty());
        ranges.sort_unstable_by_key(|(range, index)| (range.start, u32::MAX - index));
        ranges
    }

    /// The main file's unit whose code holds the address.
    pub(crate) fn main_unit_at(&self, address: u64) -> Option<&Unit> {
        let index = holding(self.ranges.get_or_init(|| self.unit_ranges()), address)?;
        self.unit(UnitId { file: MAIN, index })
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

/// The value of the range that holds the address, among ranges sorted by their start.
fn holding(sorted: &[(Range<u64>, u32)], address: u64) -> Option<u32> {
    let before = &sorted[..sorted.partition_point(|(range, _)| range.start <= address)];
    before.iter().rev().take(64).find(|(range, _)| range.contains(&address)).map(|(_, value)| *value)
}
