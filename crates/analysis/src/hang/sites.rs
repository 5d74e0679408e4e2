//! The program's calls into an OpenMP runtime, and which of them are barriers.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use offsight_eval::{CallSite, Routine};
use offsight_image::{Bytes, Image};
use offsight_machine::Destination;
use rustc_hash::{FxHashMap, FxHashSet};

use super::BarrierKind;
use super::directives::Directives;
use offsight_workspace::{Context, FrameInfo};

const MAX_SOURCE_SIZE: usize = 16 << 20;
const MAX_LOCATION: u64 = 4096;
const MERGED: &str =
    "the optimiser may have merged several barriers into this call, so its line is unknown; -O0 keeps them apart";
const NO_DIRECTIVE: &str = "the line may be a neighbouring statement's: no directive for it was found in the source";

/// A barrier in the program's code.
#[derive(Clone)]
pub(super) struct Site {
    pub kind: BarrierKind,
    pub place: Option<FrameInfo>,
    pub note: Option<&'static str>,
}

impl Site {
    fn forget_line(&mut self) {
        self.place.iter_mut().for_each(|place| (place.file, place.line) = (None, None));
        self.note = Some(MERGED);
    }
}

pub(super) fn is_runtime_function(name: &str) -> bool {
    ["__kmp", "GOMP_", "gomp_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The barrier in one of a runtime's entry points, as far as its name says.
pub(super) fn barrier_in(entry: &str) -> Option<BarrierKind> {
    Some(match entry.strip_suffix("_cancel").unwrap_or(entry) {
        "__kmpc_barrier" | "__kmpc_cancel_barrier" | "GOMP_barrier" => BarrierKind::Unknown,
        "__kmpc_reduce" | "__kmpc_reduce_nowait" | "__kmpc_end_reduce" => BarrierKind::Reduction,
        "GOMP_loop_end" => BarrierKind::Loop,
        "GOMP_sections_end" => BarrierKind::Sections,
        "__kmpc_copyprivate" | "GOMP_single_copy_start" | "GOMP_single_copy_end" => BarrierKind::Single,
        "__kmpc_fork_call" | "__kmpc_fork_call_if" => BarrierKind::Region,
        _ if entry.starts_with("GOMP_parallel") && !entry.ends_with("_start") => BarrierKind::Region,
        _ => return None,
    })
}

/// The runtime's functions by their slots. The file says that even before the dynamic linker has filled them.
fn imports(image: &Image) -> Option<FxHashMap<u64, String>> {
    let file = ElfFile64::<LittleEndian>::parse(&image.elf().bytes[..]).ok()?;
    let symbols = file.dynamic_symbol_table()?;
    let named = file.dynamic_relocations()?.filter_map(|(slot, relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        let name = symbols.symbol_by_index(index).ok()?.name().ok()?;
        is_runtime_function(name).then(|| (slot, name.to_string()))
    });
    Some(named.collect())
}

/// Reads each function, table of imports and source file once.
pub(super) struct Sites<'a> {
    pub context: &'a Context<'a>,
    routines: RefCell<FxHashMap<u64, Option<Rc<Routine>>>>,
    /// By their module's bias.
    imports: RefCell<FxHashMap<u64, FxHashMap<u64, String>>>,
    sources: RefCell<FxHashMap<PathBuf, Option<Rc<Directives>>>>,
}

impl<'a> Sites<'a> {
    pub fn new(context: &'a Context<'a>) -> Sites<'a> {
        let (routines, imports, sources) = Default::default();
        Sites { context, routines, imports, sources }
    }

    /// Where the function that holds an address starts.
    pub fn start_of(&self, address: u64) -> Option<u64> {
        address.checked_sub(self.context.process.symbol_at(address)?.1)
    }

    pub fn routine(&self, address: u64) -> Option<Rc<Routine>> {
        let read = || self.context.process.routine_at(address).map(Rc::new);
        self.routines.borrow_mut().entry(self.start_of(address)?).or_insert_with(read).clone()
    }

    pub fn call_ending_at(&self, end: u64) -> Option<CallSite> {
        let known = self.routine(end.wrapping_sub(1));
        known.map_or_else(
            || self.context.process.call_ending_at(end),
            |it| it.calls.iter().find(|call| call.end == end).copied(),
        )
    }

    /// The name of the runtime's function that a call leads to.
    pub fn entry(&self, call: &CallSite) -> Option<String> {
        let process = &self.context.process;
        match call.callee {
            Destination::At(address) => {
                Some(process.symbol_at(address)?.0.name.to_string()).filter(|it| is_runtime_function(it))
            }
            Destination::Through(slot) => {
                let ((_, loaded), mut all) = (process.module_at(slot)?, self.imports.borrow_mut());
                let own = all.entry(loaded.bias).or_insert_with(|| imports(&loaded.image).unwrap_or_default());
                own.get(&slot.wrapping_sub(loaded.bias)).cloned()
            }
            Destination::Computed => None,
        }
    }

    fn word(&self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        address.checked_add(8)?;
        self.context.target().read(address, &mut bytes).ok().map(|()| u64::from_le_bytes(bytes))
    }

    /// The code of the function that a call leads to.
    pub fn callee(&self, call: &CallSite) -> Option<(u64, Rc<Routine>)> {
        let address = match call.callee {
            Destination::At(address) => address,
            Destination::Through(slot) => self.word(slot)?,
            Destination::Computed => return None,
        };
        Some((address, self.routine(address).filter(|_| self.start_of(address) == Some(address))?))
    }

    fn source(&self, place: &FrameInfo) -> Option<Rc<Directives>> {
        let file = place.file.as_ref()?;
        let read = || {
            let bytes =
                Bytes::map(&self.context.stop.find_source(file)?).ok().filter(|it| it.len() <= MAX_SOURCE_SIZE)?;
            Some(Rc::new(Directives::new(&String::from_utf8_lossy(&bytes))))
        };
        self.sources.borrow_mut().entry(file.clone()).or_insert_with(read).clone()
    }

    pub fn place_of(&self, call: &CallSite) -> Option<FrameInfo> {
        Some(self.context.frame_info(&self.context.process.frames_at_address(call.address).next()?))
    }

    /// The flags and the line of an `ident_t`, whose text is `;FILE;FUNCTION;LINE;COLUMN;;`.
    fn ident(&self, address: u64) -> Option<(u32, Option<u32>)> {
        let (flags, start) = ((self.word(address)? >> 32) as u32, self.word(address.checked_add(16)?)?);
        let byte = |at| {
            let mut byte = [0];
            self.context.target().read(at, &mut byte).ok().map(|()| byte[0]).filter(|byte| *byte != 0)
        };
        let text: Vec<u8> = (start..start.saturating_add(MAX_LOCATION)).map_while(byte).collect();
        let line = text.strip_prefix(b";")?.strip_suffix(b";;")?.rsplit(|byte| *byte == b';').nth(1)?;
        Some((flags, str::from_utf8(line).ok()?.parse().ok().filter(|line| *line > 0)))
    }

    /// The barrier that a call is, if it is one.
    pub fn barrier(&self, call: &CallSite) -> Option<Site> {
        let entry = self.entry(call)?;
        let mut site = Site { kind: barrier_in(&entry)?, place: self.place_of(call), note: None };
        if entry.starts_with("GOMP_") && self.may_be_merged(call, &entry, &site) {
            site.forget_line();
        } else if entry.starts_with("GOMP_") {
            self.refine_gnu(call, &mut site);
        } else if let Some((flags, line)) = call.argument.and_then(|address| self.ident(address)) {
            self.refine_llvm(flags, line, &mut site);
        } else if site.kind == BarrierKind::Unknown && call.is_join {
            site.forget_line();
        }
        Some(site)
    }

    /// The flags are those of LLVM's `kmp.h`.
    fn refine_llvm(&self, flags: u32, line: Option<u32>, site: &mut Site) {
        if let Some(place) = site.place.as_mut().filter(|place| place.file.is_some()) {
            place.line = line.or(place.line);
        }
        // A barrier for `copyin` has the flags of a loop's.
        let directive = site.place.as_ref().and_then(|place| self.source(place)?.directive_at(place.line?));
        let is_other = directive.as_ref().is_some_and(|it| !it.is("for") && !it.is("loop"));
        site.kind = match (site.kind, flags & 0x1e0) {
            (BarrierKind::Unknown, 0x20) => BarrierKind::Explicit,
            (BarrierKind::Unknown, 0x40) if !is_other => BarrierKind::Loop,
            (BarrierKind::Unknown, 0xc0) => BarrierKind::Sections,
            (BarrierKind::Unknown, 0x140) => BarrierKind::Single,
            (BarrierKind::Unknown, 0x40 | 0x1c0) => BarrierKind::Implicit,
            (kind, _) => kind,
        };
    }

    /// Whether the call follows the start of a `single`, and has no line of its own.
    fn ends_single(&self, call: &CallSite, line: Option<u32>) -> bool {
        let before =
            self.routine(call.address).and_then(|it| it.calls.iter().rfind(|it| it.end <= call.address).copied());
        before.is_some_and(|before| {
            let is_alike = line.is_some() && self.place_of(&before).and_then(|place| place.line) == line;
            is_alike && self.entry(&before).as_deref() == Some("GOMP_single_start")
        })
    }

    /// Whether optimised code has fewer calls like this one than there are constructs that need one.
    fn may_be_merged(&self, call: &CallSite, entry: &str, site: &Site) -> bool {
        let routine = self.routine(call.address).filter(|routine| call.is_join && !routine.keeps_frame_pointer());
        let Some(routine) = routine.filter(|_| site.kind != BarrierKind::Region) else { return false };
        let lines = |counts: &dyn Fn(&str) -> bool| {
            let calls = routine.calls.iter().filter(|call| self.entry(call).is_some_and(|name| counts(&name)));
            calls.map(|call| self.place_of(call).and_then(|place| place.line)).collect::<FxHashSet<_>>().len()
        };
        if let Some((family, _)) = entry.split_once("_end") {
            return lines(&|name| name.starts_with(family) && name.ends_with("_start")) > lines(&|name| name == entry);
        }
        let written = site.place.as_ref().and_then(|place| Some(self.source(place)?.barriers_around(place.line?)));
        written
            .is_none_or(|written| written > lines(&|name| barrier_in(name).is_some_and(|it| it != BarrierKind::Region)))
    }

    fn refine_gnu(&self, call: &CallSite, site: &mut Site) {
        let Some(place) = site.place.as_mut().filter(|_| site.kind != BarrierKind::Region) else { return };
        if site.kind == BarrierKind::Unknown && self.ends_single(call, place.line) {
            site.kind = BarrierKind::Single;
        }
        let directive = self.source(place).zip(place.line).and_then(|(source, line)| match site.kind {
            BarrierKind::Single => {
                source.construct_around(line).filter(|it| it.is("single")).or_else(|| source.single_from(line))
            }
            BarrierKind::Unknown => {
                source.directive_at(line).filter(|it| it.is("barrier")).or_else(|| source.construct_around(line))
            }
            _ => source.construct_around(line),
        });
        let kind = directive.as_ref().filter(|it| !it.has("nowait")).map(|it| match () {
            () if it.is("barrier") => BarrierKind::Explicit,
            () if it.is("single") => BarrierKind::Single,
            () if it.is("sections") => BarrierKind::Sections,
            () if it.has("reduction") => BarrierKind::Reduction,
            () => BarrierKind::Loop,
        });
        let agrees = |kind: &BarrierKind| {
            [BarrierKind::Unknown, *kind].contains(&site.kind)
                || (site.kind, *kind) == (BarrierKind::Loop, BarrierKind::Reduction)
        };
        match kind.filter(agrees).zip(directive) {
            Some((kind, directive)) => (site.kind, place.line) = (kind, Some(directive.line)),
            None => site.note = place.line.map(|_| NO_DIRECTIVE),
        }
    }

    /// The barrier that a call is, or that the function which it leads to jumps to as its last act.
    pub fn barrier_behind(&self, call: &CallSite) -> Option<Site> {
        self.barrier(call).or_else(|| {
            let (_, callee) = self.callee(call).filter(|_| self.entry(call).is_none())?;
            let mut jumps = callee.calls.iter().filter(|call| call.is_tail && self.entry(call).is_some());
            jumps.next().filter(|_| jumps.next().is_none()).and_then(|jump| self.barrier(jump))
        })
    }
}
