//! One file of DWARF: its sections, and its units, which are found as far as they are asked for.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use gimli::{AttributeValue, DebugTypeSignature, LittleEndian, Section as _, SectionId, UnitHeader, UnitType};
use rustc_hash::FxHashMap;

use crate::dwarf::Reader;
use crate::inflate::{LargeFile, LazySection};
use crate::unit::Unit;
use crate::{Bytes, Elf, parallel};

/// The largest come first, so that threads finish together.
const SECTIONS: [SectionId; 18] = [
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugTypes,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugTuIndex,
    SectionId::DebugMacro,
    SectionId::DebugMacinfo,
    SectionId::DebugNames,
];

/// In a large file these wait until they are read, so gimli's `Dwarf` does not have them.
const ON_DEMAND: [SectionId; 6] = [
    SectionId::DebugNames,
    SectionId::DebugInfo,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacro,
    SectionId::DebugMacinfo,
];
/// Nearly every location list is shorter.
const LIST_WINDOW: usize = 16 << 10;

enum Section {
    Plain(Bytes),
    Lazy(Box<LazySection>),
}

pub(crate) struct Sections {
    all: Vec<Section>,
    /// Borrows from `all`.
    whole: Vec<&'static [u8]>,
}

impl Sections {
    /// Without a source, everything is inflated at once.
    pub fn read(elf: &Elf, split: bool, source: Option<&Arc<LargeFile>>) -> Result<Sections, String> {
        let open = |id: &SectionId| {
            let Some(name) = (if split { id.dwo_name() } else { Some(id.name()) }) else {
                return Ok(Section::Plain(Bytes::EMPTY));
            };
            let packed = |source: &LargeFile| elf.packed(name).filter(|packed| packed.size >= source.min_size);
            match source.and_then(|source| Some(LazySection::new(name, packed(source)?, source.clone()))) {
                Some(lazy) => Ok(Section::Lazy(Box::new(lazy))),
                None => elf.contents(name).map(Section::Plain),
            }
        };
        let is_slow = source.is_none() && elf.bytes.len() >= 8 << 20;
        let all = parallel::in_order(is_slow, |index| SECTIONS.get(index).map(open));
        let mut sections = Sections { all: all.into_iter().collect::<Result<_, _>>()?, whole: Vec::new() };
        let whole = |index: usize| {
            Some(match sections.all.get(index)? {
                Section::Plain(bytes) => bytes.unbound(),
                Section::Lazy(_) if ON_DEMAND.contains(&SECTIONS[index]) => &[],
                Section::Lazy(lazy) => lazy.through(0..lazy.len()).unwrap_or_default(),
            })
        };
        let has_lazy = sections.all.iter().any(|section| matches!(section, Section::Lazy(_)));
        // Whatever comes next needs some of `.debug_info`, so it has its start meanwhile.
        sections.whole = sections.reading_ahead(1, usize::MAX, || parallel::in_order(has_lazy, whole));
        source.and_then(|source| source.damage.get().cloned()).map_or(Ok(sections), Err)
    }

    fn lazy(&self, id: SectionId) -> Option<&LazySection> {
        match self.all.get(SECTIONS.iter().position(|known| *known == id)?)? {
            Section::Lazy(lazy) => Some(lazy),
            Section::Plain(_) => None,
        }
    }

    /// Runs `work` while a thread inflates `.debug_info` towards `end`, if the cache does not reach `needed`.
    fn reading_ahead<T>(&self, needed: usize, end: usize, work: impl FnOnce() -> T) -> T {
        let Some(info) = self.lazy(SectionId::DebugInfo).filter(|info| !info.has(needed)) else { return work() };
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let read = || info.read_ahead(end, &|| !is_done.load(Ordering::Relaxed));
            // Without the thread, `work` inflates for itself.
            let _ = std::thread::Builder::new().spawn_scoped(scope, read);
            let result = work();
            is_done.store(true, Ordering::Relaxed);
            result
        })
    }

    pub fn reader(&self, id: SectionId) -> Result<Reader, gimli::Error> {
        let data = SECTIONS.iter().position(|known| *known == id).map_or(&[][..], |index| self.whole[index]);
        Ok(Reader::new(data, LittleEndian))
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader> {
        gimli::Dwarf::load(|id| self.reader(id)).unwrap_or_default()
    }
}

/// A unit's place, and the unit once it is read.
pub(crate) struct Slot {
    /// The units of `.debug_types` are placed as if it followed `.debug_info`.
    pub extent: Range<usize>,
    pub is_type: bool,
    pub unit: OnceLock<Option<Box<Unit>>>,
    pub split: OnceLock<Option<Box<DwarfFile>>>,
}

pub(crate) struct DwarfFile {
    pub dwarf: gimli::Dwarf<Reader>,
    /// In the order of their offsets.
    slots: boxcar::Vec<Slot>,
    /// Where the next unit starts; `None` after the last.
    next: Mutex<Option<usize>>,
    abbreviations: Mutex<FxHashMap<usize, Arc<gimli::Abbreviations>>>,
    signatures: OnceLock<FxHashMap<DebugTypeSignature, u32>>,
    sections: Option<Sections>,
}

/// The size of the unit whose header this starts, and whether DWARF 5 marks it as a type's.
fn measure(header: &[u8]) -> Option<(usize, bool)> {
    let (length, rest) = match header.split_first_chunk()? {
        ([0xff, 0xff, 0xff, 0xff], rest) => {
            rest.split_first_chunk().map(|(long, rest)| (u64::from_le_bytes(*long), rest))?
        }
        (short, rest) => (u32::from_le_bytes(*short).into(), rest),
    };
    let &[version @ 2..=5, 0, kind, ..] = rest else { return None };
    let size = usize::try_from(length).ok().filter(|length| *length >= 7)?.checked_add(header.len() - rest.len())?;
    Some((size, version == 5 && matches!(gimli::DwUt(kind), gimli::DW_UT_type | gimli::DW_UT_split_type)))
}

pub(crate) fn type_of(header: &UnitHeader<Reader>) -> Option<(DebugTypeSignature, gimli::UnitOffset)> {
    match header.type_() {
        UnitType::Type { type_signature, type_offset } | UnitType::SplitType { type_signature, type_offset } => {
            Some((type_signature, type_offset))
        }
        _ => None,
    }
}

impl DwarfFile {
    /// Without `sections`, `dwarf` borrows from a package that outlives the file.
    pub fn new(dwarf: gimli::Dwarf<Reader>, sections: Option<Sections>) -> DwarfFile {
        let (slots, abbreviations, signatures) = Default::default();
        DwarfFile { dwarf, slots, next: Mutex::new(Some(0)), abbreviations, signatures, sections }
    }

    fn lazy(&self, id: SectionId) -> Option<&LazySection> {
        self.sections.as_ref()?.lazy(id)
    }

    /// Runs `work`, which reads units in order up to the one at `last`, while another thread inflates them.
    pub fn reading_ahead<T>(&self, last: usize, work: impl FnOnce() -> T) -> T {
        match &self.sections {
            Some(sections) => sections.reading_ahead(last, last, work),
            None => work(),
        }
    }

    /// All of a section that waits until it is read.
    pub fn whole(&self, id: SectionId) -> Reader {
        let plain = || Some(self.sections.as_ref()?.reader(id).ok()?.slice());
        let data = self.lazy(id).map_or_else(plain, |lazy| lazy.through(0..lazy.len()));
        Reader::new(data.unwrap_or_default(), LittleEndian)
    }

    pub fn info_size(&self) -> usize {
        self.lazy(SectionId::DebugInfo).map_or(self.dwarf.debug_info.reader().len(), LazySection::len)
    }

    fn info_through(&self, range: Range<usize>) -> Option<&'static [u8]> {
        match self.lazy(SectionId::DebugInfo) {
            Some(lazy) => lazy.through(range),
            None => self.dwarf.debug_info.reader().slice().get(..range.end),
        }
    }

    fn slot_at(&self, start: usize) -> Option<Slot> {
        let (info, types) = (self.info_size(), self.dwarf.debug_types.reader().slice());
        let (header, limit) = match start.checked_sub(info) {
            Some(offset) => (types.get(offset..)?, info + types.len()),
            None => (self.info_through(start..info.min(start + 16))?.get(start..)?, info),
        };
        let (size, is_type) = measure(header)?;
        let extent = start..start.checked_add(size).filter(|end| *end <= limit)?;
        Some(Slot { extent, is_type: is_type || start >= info, unit: OnceLock::new(), split: OnceLock::new() })
    }

    pub fn slot(&self, index: u32) -> Option<&Slot> {
        self.slots.get(index as usize).or_else(|| {
            let mut next = self.next.lock().ok()?;
            while self.slots.count() <= index as usize {
                let start = (*next)?;
                let slot = self.slot_at(start);
                let after_damage = Some(self.info_size()).filter(|types| start < *types);
                *next = slot.as_ref().map(|slot| slot.extent.end).or(after_damage);
                slot.map(|slot| self.slots.push(slot));
            }
            self.slots.get(index as usize)
        })
    }

    pub fn slots(&self) -> impl Iterator<Item = (u32, &Slot)> {
        (0..).map_while(|index| Some((index, self.slot(index)?)))
    }

    /// The units that have been read.
    pub fn units_so_far(&self) -> impl Iterator<Item = &Unit> {
        self.slots.iter().filter_map(|(_, slot)| slot.unit.get()?.as_deref())
    }

    /// The unit that holds an offset of `.debug_info`.
    pub fn slot_holding(&self, offset: usize) -> Option<(u32, &Slot)> {
        let is_after = |slot: &Slot| slot.extent.end > offset;
        let (mut low, mut high) = (0, self.slots.count() as u32);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if is_after(self.slot(middle)?) { (low, middle) } else { (middle + 1, high) };
        }
        let onwards = (low..).take_while(|_| offset < self.info_size());
        onwards.map_while(|index| Some((index, self.slot(index)?))).find(|(_, slot)| is_after(slot))
    }

    fn header(&self, slot: &Slot) -> Option<UnitHeader<Reader>> {
        match slot.extent.start.checked_sub(self.info_size()) {
            Some(offset) => {
                let types = self.dwarf.debug_types.reader().slice().get(offset..)?;
                gimli::DebugTypes::new(types, LittleEndian).units().next().ok()?
            }
            None => gimli::DebugInfo::new(self.info_through(slot.extent.clone())?, LittleEndian)
                .header_from_offset(gimli::DebugInfoOffset(slot.extent.start))
                .ok(),
        }
    }

    pub fn read_unit(&self, slot: &Slot) -> Option<gimli::Unit<Reader>> {
        let header = self.header(slot)?;
        // Type units and dwz's units share their tables.
        let offset = header.debug_abbrev_offset().0;
        let known = self.abbreviations.lock().ok()?.get(&offset).cloned();
        let abbreviations = known.or_else(|| {
            let read = Arc::new(header.abbreviations(&self.dwarf.debug_abbrev).ok()?);
            Some(self.abbreviations.lock().ok()?.entry(offset).or_insert(read).clone())
        })?;
        gimli::Unit::new_with_abbreviations(&self.dwarf, header, abbreviations).ok()
    }

    pub fn type_unit(&self, signature: DebugTypeSignature) -> Option<u32> {
        let signatures = self.signatures.get_or_init(|| {
            let types = self.slots().filter(|(_, slot)| slot.is_type);
            types.filter_map(|(index, slot)| Some((type_of(&self.header(slot)?)?.0, index))).collect()
        });
        signatures.get(&signature).copied()
    }

    /// The entries of a location list, up to the first damaged one.
    pub fn location_list(
        &self,
        unit: &gimli::Unit<Reader>,
        list: AttributeValue<Reader>,
    ) -> Option<Vec<gimli::LocationListEntry<Reader>>> {
        let is_new = unit.encoding().version >= 5;
        let Some(lazy) = self.lazy(if is_new { SectionId::DebugLocLists } else { SectionId::DebugLoc }) else {
            let mut list = self.dwarf.attr_locations(unit, list).ok()??;
            return Some(std::iter::from_fn(|| list.next().ok()?).collect());
        };
        let window = |start: usize, size: usize| {
            let data = Reader::new(lazy.through(start..start.saturating_add(size).min(lazy.len()))?, LittleEndian);
            Some(gimli::LocationLists::new(data.into(), data.into()))
        };
        let offset = match list {
            AttributeValue::LocationListsRef(offset) => offset,
            AttributeValue::DebugLocListsIndex(index) => {
                let table = window(unit.loclists_base.0, index.0.checked_add(1)?.checked_mul(8)?)?;
                table.get_offset(unit.encoding(), unit.loclists_base, index).ok()?
            }
            _ => return None,
        };
        let read = |size| {
            let (lists, addresses) = (window(offset.0, size)?, &self.dwarf.debug_addr);
            let mut list = lists.locations(offset, unit.encoding(), unit.low_pc, addresses, unit.addr_base).ok()?;
            let mut entries = Vec::new();
            loop {
                match list.next() {
                    Ok(Some(entry)) => entries.push(entry),
                    end => return Some((entries, end.is_ok())),
                }
            }
        };
        // A list that the window cuts between two entries would seem complete, so it must end alike in a wider one.
        match (read(LIST_WINDOW)?, read(2 * LIST_WINDOW)?) {
            ((short, true), (long, true)) if short.len() == long.len() => Some(short),
            _ => read(usize::MAX).map(|(entries, _)| entries),
        }
    }
}
