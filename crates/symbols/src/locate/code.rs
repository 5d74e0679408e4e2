//! Locations in one host binary or device image.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use offsight_image::{DebugInfo, Die, Image, SourceLine, Symbol, SymbolKind, is_runtime_library};
use offsight_offload::{DeviceImage, Outline, instruction_at, section_offset};
use rustc_hash::{FxHashMap, FxHashSet};

use super::naming::{is_library, may_be_body, name_of, parameters_of, qualified_name};
use super::pattern::Pattern;
use super::{Instruction, Location, Role, Statement};

/// Up to this size, a file's units are all searched for inlined copies, with no index.
const SMALL_FILE: u64 = 4 << 20;

/// A host binary, or device code that is loaded.
#[derive(Clone)]
pub struct Binary {
    pub image: Arc<Image>,
    pub bias: u64,
    pub is_device: bool,
    pub is_loaded: bool,
    /// It is an object, whose addresses were made up.
    pub is_placed: bool,
}

#[derive(Clone, Copy)]
pub enum CodeOrigin<'a> {
    Binary(&'a Binary),
    Embedded(&'a DeviceImage),
}

pub struct Code<'a> {
    pub source: CodeOrigin<'a>,
    pub arch: &'a str,
    pub kernels: &'a FxHashSet<String>,
}

/// A location whose role is not settled yet, since that takes all device images.
pub struct Found {
    pub location: Location,
    /// The kernel whose own code holds it, or whose line it shares.
    pub host_kernel: Option<String>,
    /// Only library code lies between that kernel and this `operator()`.
    pub is_body: bool,
    /// The first line of the function.
    pub starts_at: Option<u32>,
    /// Where it is in the image's own addresses, which [`Location::address`] may not show.
    pub image_address: Option<u64>,
    /// Debug info describes the function there, and not only its lines.
    pub has_scope: bool,
}

impl<'a> Code<'a> {
    pub fn image(&self) -> Option<&'a Arc<Image>> {
        match self.source {
            CodeOrigin::Binary(binary) => Some(&binary.image),
            CodeOrigin::Embedded(device) => device.image(),
        }
    }

    pub fn outline(&self) -> Option<&'a Outline> {
        if let CodeOrigin::Embedded(device) = self.source { device.outline() } else { None }
    }

    pub fn module(&self) -> &'a Path {
        match self.source {
            CodeOrigin::Binary(binary) => binary.image.path(),
            CodeOrigin::Embedded(device) => &device.name,
        }
    }

    pub fn is_runtime(&self) -> bool {
        matches!(self.source, CodeOrigin::Binary(binary) if is_runtime_library(&binary.image.file_name()))
    }

    pub fn debug_info(&self) -> Option<&'a DebugInfo> {
        self.image()?.debug_info().ok()
    }

    fn may_mention(&self, text: &[u8]) -> bool {
        if let CodeOrigin::Embedded(device) = self.source { device.may_mention(text) } else { true }
    }

    fn shown(&self, address: u64) -> u64 {
        match self.source {
            CodeOrigin::Embedded(device) => device.file_address(address),
            CodeOrigin::Binary(Binary { is_placed: true, image, .. }) => {
                section_offset(&image.elf().bytes, address).unwrap_or(address)
            }
            CodeOrigin::Binary(binary) => address.wrapping_add(binary.bias),
        }
    }

    pub fn found(&self, symbol: &str, name: String, address: Option<u64>, at: Option<SourceLine>) -> Found {
        let (is_device, is_loaded) = match self.source {
            CodeOrigin::Binary(binary) => (binary.is_device, binary.is_loaded),
            CodeOrigin::Embedded(_) => (true, false),
        };
        let location = Location {
            role: if self.kernels.contains(symbol) { Role::Kernel } else { Role::Function },
            arch: self.arch.into(),
            is_device,
            module: self.module().into(),
            is_loaded,
            name,
            parameters: parameters_of(symbol),
            symbol: symbol.into(),
            address: address.map(|address| self.shown(address)),
            line: at.as_ref().map(|at| at.line),
            file: at.map(|at| at.file),
            kernel: None,
            inlined_into: None,
            statements: Vec::new(),
        };
        Found {
            starts_at: location.line,
            location,
            host_kernel: None,
            is_body: false,
            image_address: address,
            has_scope: false,
        }
    }

    fn statement(&self, code: &Range<u64>, column: u32) -> Statement {
        let address = self.shown(code.start);
        let instruction = self.image().and_then(|image| instruction_at(&image.elf().bytes, code.start));
        Statement {
            address,
            end: address.wrapping_add(code.end.saturating_sub(code.start)),
            column: Some(column).filter(|column| *column != 0),
            instruction: instruction.map(|it| Instruction { word: it.word, is_nop: it.is_nop, trap: it.trap }),
        }
    }

    /// The symbols of functions, less the parts that a compiler split off as cold.
    pub fn functions(&self, keep: impl Fn(&str) -> bool) -> Vec<Symbol<'a>> {
        let all = self.image().into_iter().flat_map(|image| image.symbols());
        let kept = all.filter(|it| it.kind == SymbolKind::Function && keep(it.name) && !it.name.contains(".cold"));
        kept.copied().collect()
    }

    pub fn name_at(&self, symbol: &Symbol<'_>) -> String {
        let name = name_of(symbol.name);
        let from_debug_info = || qualified_name(self.debug_info()?.scopes_at(symbol.address).first()?);
        name.starts_with("_Z").then(from_debug_info).flatten().unwrap_or(name)
    }

    /// The entries of these functions.
    pub fn entries(&self, mut symbols: Vec<Symbol<'_>>) -> Vec<Found> {
        // A constructor has aliases, and an exported symbol is in two tables. Two kernels may share their code.
        symbols.sort_by_key(|symbol| (symbol.address, symbol.name));
        symbols.dedup_by(|a, b| a.address == b.address && (a.name == b.name || name_of(a.name) == name_of(b.name)));
        let code: Vec<Range<u64>> = symbols.iter().map(extent).collect();
        let info = (!code.is_empty()).then(|| self.debug_info()).flatten();
        let mut starts = info.map(|info| info.function_starts(&code)).unwrap_or_default().into_iter();
        let outlined = self.outline().filter(|_| info.is_none() && !code.is_empty()).map(super::outlined::first_lines);
        let entry = |symbol: &Symbol<'_>| {
            let start = starts.next().flatten();
            let at = start.as_ref().map(|it| it.at.clone()).or_else(|| outlined.as_ref()?.get(symbol.name).cloned());
            let mut found = self.found(symbol.name, self.name_at(symbol), Some(symbol.address), at);
            found.location.statements.extend(start.map(|start| self.statement(&start.body.code, start.body.column)));
            found
        };
        symbols.iter().map(entry).collect()
    }

    pub fn by_name(&self, pattern: &Pattern, only_kernels: bool) -> Vec<Found> {
        let is_wanted = |symbol: &str| pattern.admits(symbol) && (!only_kernels || self.kernels.contains(symbol));
        if only_kernels && !self.kernels.iter().any(|kernel| pattern.admits(kernel))
            || !pattern.needles.iter().all(|needle| self.may_mention(needle.as_bytes()))
        {
            return Vec::new();
        }
        if self.image().is_none() {
            return self.outlined(|symbol| is_wanted(symbol) && pattern.matches(symbol, || name_of(symbol)));
        }
        let mut symbols = self.functions(|symbol| is_wanted(symbol) || symbol.contains("__device_stub__"));
        symbols.retain(|symbol| pattern.matches(symbol.name, || self.name_at(symbol)));
        let mut found = self.entries(symbols);
        if !only_kernels && !self.is_runtime() {
            found.extend(self.inlined_copies(pattern).into_iter().flatten());
        }
        found
    }

    fn inlined_copies(&self, pattern: &Pattern) -> Option<Vec<Found>> {
        let (name, image) = (pattern.debug_name()?, self.image()?);
        let size = image.debug_file()?.metadata().map_or(image.elf().bytes.len() as u64, |file| file.len());
        let copy = |call: Die<'_>| {
            let (symbol, name) = names_of_inlined(&call)?;
            pattern.matches(&symbol, || name.clone()).then_some(())?;
            let ranges = call.ranges();
            let entry = call.address(gimli::DW_AT_entry_pc).or(ranges.first().map(|range| range.start))?;
            let container = image.symbol_at(entry).filter(|it| it.kind == SymbolKind::Function)?;
            let end = ranges.iter().find(|range| range.contains(&entry)).map_or(entry, |range| range.end);
            let mut found = self.found(&symbol, name, Some(entry), call.declared_at());
            found.location.inlined_into = Some(container.name.into());
            found.location.statements.push(self.statement(&(entry..end), 0));
            (!is_split_off(&call)).then_some(found)
        };
        Some(self.debug_info()?.inlined_copies(name, size <= SMALL_FILE).into_iter().filter_map(copy).collect())
    }

    /// The first line from `line` on that has code here, in each function and each inlined copy.
    pub fn by_line(&self, file: &Path, line: u32) -> Vec<Found> {
        if !self.may_mention(file.file_name().unwrap_or_default().as_encoded_bytes()) {
            return Vec::new();
        }
        let Some((image, info)) = self.image().zip(self.debug_info()) else { return self.outlined_line(file, line) };
        let placed: Vec<_> = info
            .statements(file, line)
            .into_iter()
            .filter_map(|statement| {
                let mut scopes = info.scopes_at(statement.code.start);
                scopes.retain(|scope| scope.tag() != gimli::DW_TAG_lexical_block);
                scopes.truncate(owner(&scopes, &statement).map_or(0, |index| index + 1));
                Some((container(image, scopes.first(), statement.code.start)?, scopes, statement))
            })
            .collect();
        let starts = info.function_starts(&placed.iter().map(|(symbol, ..)| extent(symbol)).collect::<Vec<_>>());
        let kernels = if placed.is_empty() { Vec::new() } else { self.functions(|name| self.kernels.contains(name)) };
        let (mut all, mut instances) = (Vec::<Found>::new(), FxHashMap::default());
        for ((symbol, scopes, mut statement), start) in placed.into_iter().zip(starts) {
            let inlined = scopes.last().filter(|_| scopes.len() > 1);
            let is_entry = inlined.is_none() && statement.code.start == symbol.address;
            if let Some(start) = start.as_ref().filter(|_| is_entry && !symbol.name.contains(".cold")) {
                (statement.code, statement.column) = (start.body.code.clone(), start.body.column);
            }
            let instance = (scopes.last().map(Die::id), scopes.is_empty().then_some(symbol.address));
            let index = *instances.entry(instance).or_insert(all.len());
            if index == all.len() {
                let names = inlined.and_then(names_of_inlined);
                let (own, name) = names.unwrap_or_else(|| (symbol.name.into(), self.name_at(&symbol)));
                let mut found = self.found(&own, name, Some(statement.code.start), Some(statement.at));
                found.location.inlined_into = inlined.map(|_| symbol.name.into());
                let declared = inlined.and_then(Die::declared_at).or(start.map(|start| start.at));
                let is_typed = |tag| matches!(tag, gimli::DW_TAG_base_type | gimli::DW_TAG_pointer_type);
                let unit = scopes.first().and_then(|function| info.root(function.id().unit));
                found.has_scope =
                    unit.is_some_and(|unit| !unit.is_artificial() && unit.descendants_with(is_typed).next().is_some());
                found.starts_at = declared.as_ref().map(|at| at.line);
                self.find_kernel(&mut found, &kernels, &scopes, statement.code.start, declared);
                all.push(found);
            }
            let statement = self.statement(&statement.code, statement.column);
            let statements = &mut all[index].location.statements;
            if statements.iter().rev().take(4).all(|known| known.address != statement.address) {
                statements.push(statement);
            }
        }
        all
    }

    /// What this image alone can tell about the SYCL kernel that a function is the body of.
    fn find_kernel(
        &self,
        found: &mut Found,
        kernels: &[Symbol<'_>],
        scopes: &[Die<'_>],
        address: u64,
        declared: Option<SourceLine>,
    ) {
        found.host_kernel = kernels.iter().find(|it| extent(it).contains(&address)).map(|it| it.name.into());
        if !kernels.iter().any(|it| it.name.starts_with("_ZTS")) || !may_be_body(&found.location.symbol) {
            return;
        }
        if found.host_kernel.is_some() && found.host_kernel == found.location.inlined_into {
            let between = scopes.get(1..scopes.len() - 1).unwrap_or_default();
            found.is_body = between.iter().all(|scope| scope.linkage_name().is_some_and(is_library));
        } else if let Some(info) = self.debug_info().filter(|_| declared.is_some()) {
            // An entry point has the line of its body's declaration.
            let starts = info.function_starts(&kernels.iter().map(extent).collect::<Vec<_>>());
            let same =
                kernels.iter().zip(starts).filter(|(_, start)| start.as_ref().map(|it| &it.at) == declared.as_ref());
            if let [(kernel, _)] = same.collect::<Vec<_>>()[..] {
                (found.host_kernel, found.is_body) = (Some(kernel.name.into()), true);
            }
        }
    }
}

fn extent(symbol: &Symbol<'_>) -> Range<u64> {
    symbol.address..symbol.address.saturating_add(symbol.size.max(1))
}

/// The function whose code holds an address. Debug info stands in where local symbols were stripped.
fn container<'a>(image: &'a Image, function: Option<&Die<'a>>, address: u64) -> Option<Symbol<'a>> {
    image.symbol_at(address).filter(|symbol| symbol.kind == SymbolKind::Function).or_else(|| {
        let (name, ranges) = function.and_then(|it| Some((it.linkage_name().or(it.name())?, it.ranges())))?;
        let code = ranges.into_iter().find(|range| range.contains(&address))?;
        let (size, kind) = (code.end - code.start, SymbolKind::Function);
        Some(Symbol { name, address: code.start, size, kind, global: false, exported: false })
    })
}

/// g++ describes the second part of a function that it split as a copy that is called where the function is declared.
fn is_split_off(call: &Die<'_>) -> bool {
    let declared = call.inherited(|die| die.unsigned(gimli::DW_AT_decl_column));
    call.called_at() == call.declared_at() && call.unsigned(gimli::DW_AT_call_column) == declared
}

/// The symbol that an inlined function would have, or else its name, and its name.
fn names_of_inlined(call: &Die<'_>) -> Option<(String, String)> {
    let name =
        call.linkage_name().map(name_of).filter(|name| !name.starts_with("_Z")).or_else(|| qualified_name(call))?;
    Some((call.linkage_name().map_or_else(|| name.clone(), String::from), name))
}

/// The index of the function or inlined copy that a statement is in, among those at its address.
fn owner(scopes: &[Die<'_>], statement: &offsight_image::Statement) -> Option<usize> {
    let innermost = scopes.len().checked_sub(1);
    if !statement.code.is_empty() {
        return innermost;
    }
    // An empty statement shares its address with the next, which may be in an inlined copy.
    let caller = scopes.iter().skip(1).position(|copy| copy.called_at().as_ref() == Some(&statement.at));
    let declared = |(index, scope): (usize, &Die<'_>)| {
        let at = scope.declared_at().filter(|at| at.file == statement.at.file && at.line <= statement.at.line)?;
        Some((at.line, index))
    };
    let nearest = || scopes.iter().enumerate().filter_map(declared).max().map(|(_, index)| index);
    caller.or_else(nearest).or(innermost)
}
