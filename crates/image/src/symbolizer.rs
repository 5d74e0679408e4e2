//! From many addresses to their functions and lines, a unit at a time on each core.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use gimli::AttributeValue;
use rustc_hash::FxHashMap;

use crate::code_map::{CodeMap, Position};
use crate::records::{put, take};
use crate::symbols::Symbols;
use crate::unit::Unit;
use crate::{DebugInfo, Die, Image, Symbol, SymbolKind, demangle, parallel};

/// Fewer addresses are not worth threads, in a small binary.
const MANY_ADDRESSES: usize = 1024;

/// A function that holds an address, or an inlined call that does. What is not known is empty or 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFrame {
    /// Demangled. Like the paths, it is the program's text, and is not escaped.
    pub function: Arc<str>,
    /// The file of the address in the innermost frame, and of the inlined call in each of the others.
    pub file: Arc<str>,
    /// The line in that file.
    pub line: u32,
    /// The column in that line.
    pub column: u32,
    /// Tells apart the basic blocks of one line.
    pub discriminator: u32,
    /// Where the function's code starts, if it is in one piece.
    pub start_address: Option<u64>,
    /// The file that declares the function.
    pub start_file: Arc<str>,
    /// The line that declares it.
    pub start_line: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
struct Key {
    entry: u32,
    /// The address of the symbol that names the function, or 0 where the entry does.
    symbol: u64,
}

#[derive(Clone, Default)]
struct Function {
    name: Arc<str>,
    file: Arc<str>,
    line: u32,
}

struct UnitFrames {
    map: CodeMap,
    /// Those that were asked for so far. Demangling all would take longer than everything else.
    functions: FxHashMap<Key, Function>,
    /// False while its split unit is missing.
    is_whole: bool,
    has_unsaved: bool,
}

/// Keeps the names that it demangled in the cache when it is dropped.
pub struct Symbolizer {
    image: Arc<Image>,
    /// Without the separate debug file's.
    own_symbols: Symbols,
    /// By their offsets.
    units: FxHashMap<usize, OnceLock<Option<Mutex<UnitFrames>>>>,
    /// By the address of the mangled name, which all units share.
    demangled: Mutex<FxHashMap<usize, Arc<str>>>,
}

/// The unit at this offset of the main file, and the one with its entries.
fn units_from(info: &DebugInfo, offset: usize) -> Option<(&Unit, &Unit)> {
    let main = info.main_unit_from(offset)?;
    let mut contents = info.contents_of(main.id.index).into_iter().filter_map(|id| info.unit(id));
    Some((main, contents.find(|unit| crate::file::type_of(&unit.raw.header).is_none())?))
}

/// Writes `> >` as `>>`, as llvm-symbolizer does.
fn close_up(name: String) -> String {
    let (mut closed, mut copied) = (String::with_capacity(name.len()), 0);
    for space in memchr::memchr_iter(b' ', name.as_bytes()) {
        if name[..space].ends_with('>') && name[space + 1..].starts_with('>') {
            closed += &name[copied..space];
            copied = space + 1;
        }
    }
    closed + &name[copied..]
}

impl UnitFrames {
    fn load(info: &DebugInfo, offset: usize) -> Option<UnitFrames> {
        let cached = |kind| info.cache()?.load(&format!("{kind}-{offset:x}"));
        if let Some(map) = cached("code").and_then(CodeMap::open) {
            let functions = cached("functions").map(|data| read_functions(&data)).unwrap_or_default();
            return Some(UnitFrames { map, functions, is_whole: true, has_unsaved: false });
        }
        let (main, entries) = units_from(info, offset)?;
        let map = CodeMap::build(info, main, entries)?;
        let is_whole = main.raw.dwo_id.is_none() || entries.id.is_split();
        if let Some(cache) = info.cache().filter(|_| is_whole) {
            cache.save(&format!("code-{offset:x}"), &map.data);
        }
        Some(UnitFrames { map, functions: FxHashMap::default(), is_whole, has_unsaved: false })
    }
}

fn write_functions(functions: &FxHashMap<Key, Function>) -> Vec<u8> {
    let mut data = Vec::new();
    for (key, function) in functions {
        put(&mut data, &[*key]);
        put(&mut data, &[function.line.to_le_bytes()]);
        put(&mut data, function.name.as_bytes());
        put(&mut data, function.file.as_bytes());
    }
    data
}

fn read_functions(mut rest: &[u8]) -> FxHashMap<Key, Function> {
    let text = |rest: &mut &[u8]| str::from_utf8(take(rest)?).ok().map(Arc::from);
    let next = || {
        let (key, line) = (*take(&mut rest)?.first()?, u32::from_le_bytes(*take(&mut rest)?.first()?));
        Some((key, Function { line, name: text(&mut rest)?, file: text(&mut rest)? }))
    };
    std::iter::from_fn(next).collect()
}

impl Symbolizer {
    pub fn new(image: Arc<Image>) -> Symbolizer {
        let own_symbols = Symbols::read(&[image.elf()]);
        Symbolizer { image, own_symbols, units: FxHashMap::default(), demangled: Mutex::default() }
    }

    pub fn image(&self) -> &Arc<Image> {
        &self.image
    }

    fn readable(&self, name: &str) -> Arc<str> {
        let known = self.demangled.lock().ok().and_then(|all| all.get(&name.as_ptr().addr()).cloned());
        known.unwrap_or_else(|| {
            let text: Arc<str> = close_up(demangle(name)).into();
            self.demangled.lock().ok().map(|mut all| all.insert(name.as_ptr().addr(), text.clone()));
            text
        })
    }

    fn describe(&self, die: &Die<'_>, symbol: Option<Symbol<'_>>) -> Function {
        let (mut mangled, mut name, mut file, mut line) = (symbol.map(|symbol| symbol.name), None, None, None);
        for die in die.with_origins() {
            mangled = mangled
                .or_else(|| die.string(gimli::DW_AT_linkage_name).or(die.string(gimli::DW_AT_MIPS_linkage_name)));
            name = name.or_else(|| mangled.is_none().then(|| die.string(gimli::DW_AT_name))?);
            line = line.or_else(|| die.unsigned(gimli::DW_AT_decl_line));
            if let (None, Some(AttributeValue::FileIndex(index))) = (&file, die.value(gimli::DW_AT_decl_file)) {
                file = die.info.recorded_path(die.unit, index);
            }
        }
        let name = mangled.map_or_else(|| name.unwrap_or_default().into(), |mangled| self.readable(mangled));
        Function { name, file: file.unwrap_or_default().into(), line: line.unwrap_or(0) as u32 }
    }

    /// A frame that only the symbol tables name.
    fn bare_frame(&self, address: u64) -> Option<SourceFrame> {
        let symbol = self.image.symbol_at(address)?;
        Some(SourceFrame {
            function: self.readable(symbol.name),
            start_address: Some(symbol.address),
            ..Default::default()
        })
    }

    fn frames<'a>(
        &self,
        unit: &mut UnitFrames,
        entry_at: impl Fn(u32) -> Option<Die<'a>>,
        address: u64,
    ) -> Vec<SourceFrame> {
        let UnitFrames { map, functions, has_unsaved, .. } = unit;
        let placed = |position: Option<Position>, frame: SourceFrame| match position {
            Some(Position { file, line, column, discriminator }) => {
                let file = map.files.get(file as usize).cloned().unwrap_or_default();
                SourceFrame { file, line, column: column.into(), discriminator, ..frame }
            }
            None => frame,
        };
        let (mut frames, mut position, mut calls) = (Vec::new(), map.position(address), map.calls(address).peekable());
        while let Some(call) = calls.next() {
            // A symbol also tells a function's clones and cold parts apart.
            let symbol = calls.peek().is_none().then(|| self.own_symbols.at(address)).flatten();
            let symbol = symbol.filter(|symbol| symbol.kind == SymbolKind::Function);
            let key = Key { entry: call.entry, symbol: symbol.map_or(0, |symbol| symbol.address) };
            let known = functions.get(&key).cloned().or_else(|| {
                let function = self.describe(&entry_at(key.entry)?, symbol);
                *has_unsaved = true;
                Some(functions.entry(key).or_insert(function).clone())
            });
            let Function { name: function, file: start_file, line: start_line } = known.unwrap_or_default();
            let start_address = symbol.map(|symbol| symbol.address).or(Some(call.start).filter(|start| *start != 0));
            frames.push(placed(
                position,
                SourceFrame { function, start_address, start_file, start_line, ..Default::default() },
            ));
            position = Some(call.from);
        }
        if frames.is_empty() {
            let bare = self.bare_frame(address).or_else(|| position.map(|_| SourceFrame::default()));
            frames.extend(bare.map(|frame| placed(position, frame)));
        }
        frames
    }

    /// Answers the `(unit, address, index)` of `asked`, each at its index.
    fn answer(&mut self, info: &DebugInfo, mut asked: Vec<(usize, u64, usize)>, answers: &mut [Vec<SourceFrame>]) {
        asked.sort_unstable();
        let groups: Vec<_> = asked.chunk_by(|one, other| one.0 == other.0).collect();
        groups.iter().for_each(|group| _ = self.units.entry(group[0].0).or_default());
        let new = groups.iter().map(|group| group[0].0).rfind(|offset| self.units[offset].get().is_none());
        let (task, done) = (new.and_then(|_| info.task("symbolizing in", asked.len())), AtomicU64::new(0));
        let of_group = |number: usize| {
            let group = *groups.get(number)?;
            let offset = group[0].0;
            let unit = self.units[&offset].get_or_init(|| UnitFrames::load(info, offset).map(Mutex::new));
            let Some(mut unit) = unit.as_ref().and_then(|unit| unit.lock().ok()) else { return Some(Vec::new()) };
            let (entries, is_whole) = (OnceLock::new(), unit.is_whole);
            let entry_at = |entry| {
                let (main, entries) = (*entries.get_or_init(|| units_from(info, offset)))?;
                // A cached map's offsets are those of the split unit, which may have gone since.
                (main.raw.dwo_id.is_none() || entries.id.is_split() == is_whole)
                    .then(|| Die::read(info, entries, entry))?
            };
            let found = group.iter().map(|(_, address, index)| (*index, self.frames(&mut unit, entry_at, *address)));
            let found = found.collect();
            let count = group.len() as u64;
            task.iter().for_each(|task| task.report(done.fetch_add(count, Ordering::Relaxed) + count));
            Some(found)
        };
        let is_long = groups.len() > 1 && (new.is_some() && info.is_large() || asked.len() >= MANY_ADDRESSES);
        let found = info.main.reading_ahead(new.unwrap_or(0), || parallel::in_order(is_long, of_group));
        found.into_iter().flatten().for_each(|(index, frames)| answers[index] = frames);
    }

    /// For each address, its inlined calls from the innermost outwards, and then its function.
    pub fn symbolize(&mut self, addresses: &[u64]) -> Vec<Vec<SourceFrame>> {
        let mut answers = vec![Vec::new(); addresses.len()];
        let image = self.image.clone();
        if let Ok(info) = image.debug_info() {
            // Finding a unit that is not listed needs all units, so that waits until most have been read.
            let (mut listed, mut others) = (Vec::new(), Vec::new());
            for (index, address) in addresses.iter().copied().enumerate() {
                match info.listed_unit_at(address) {
                    Some(unit) => listed.push((unit, address, index)),
                    None => others.push((address, index)),
                }
            }
            self.answer(info, listed, &mut answers);
            let others = others.into_iter().filter_map(|(at, index)| Some((info.unit_offset_at(at)?, at, index)));
            self.answer(info, others.collect(), &mut answers);
            if info.damage().is_some() {
                answers.fill(Vec::new());
            }
        }
        for (answer, address) in answers.iter_mut().zip(addresses).filter(|(answer, _)| answer.is_empty()) {
            answer.extend(self.bare_frame(*address));
        }
        answers
    }
}

impl Drop for Symbolizer {
    fn drop(&mut self) {
        let units = self.units.iter().filter_map(|(offset, unit)| Some((offset, unit.get()?.as_ref()?.lock().ok()?)));
        for (offset, unit) in units.filter(|(_, unit)| unit.has_unsaved && unit.is_whole) {
            if let Some(cache) = self.image.debug_info().ok().and_then(DebugInfo::cache) {
                cache.save(&format!("functions-{offset:x}"), &write_functions(&unit.functions));
            }
        }
    }
}
