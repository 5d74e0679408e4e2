//! The variables that may hold an address, or lead to it.

use gimli::{DW_AT_location, DW_TAG_variable};
use offsight_image::{Die, SourceLine, SymbolKind, base_name, demangle_name};
use offsight_resolver::{Entry, Kind, Outcome, Type, plan_variable, variable};

use super::search::{Nearby, Object, Part, Path, Search};
use crate::run::Runner;
use crate::scratch::Scratch;
use crate::{Evaluator, StackFrame};

/// How many of the current thread's frames lend their variables to a search.
const MAX_FRAMES: usize = 256;
/// A frame that seems larger spans two stacks, as a signal's can.
const MAX_FRAME_SIZE: u64 = 1 << 30;

/// What the program's variables say about an address.
#[derive(Default)]
pub struct Ownership {
    pub part: Option<Part>,
    /// Where the variable that the part's path starts with is declared.
    pub declared_at: Option<SourceLine>,
    /// That variable's frame, unless it is global.
    pub frame: Option<StackFrame>,
    /// The path leads through a container, a reference or a pointer to memory outside the variable.
    pub is_indirect: bool,
    pub nearby: Option<Nearby>,
    /// Not everything was searched.
    pub is_partial: bool,
}

/// A place on a thread's stack.
pub struct StackSlot {
    pub thread: usize,
    /// The function whose call has it.
    pub frame: StackFrame,
}

struct Root {
    entry: Entry,
    frame: Option<StackFrame>,
    object: Object,
}

fn is_stored(die: &Die<'_>) -> bool {
    die.tag() == DW_TAG_variable && die.has(DW_AT_location)
}

/// The last component of a demangled name, without a suffix such as `.0` or `[abi:cxx11]`.
fn last_name(name: &str) -> &str {
    let name = name.split("[abi:").next().unwrap_or(name);
    base_name(name.rsplit("::").next().and_then(|last| last.split('.').next()).unwrap_or(name))
}

impl Evaluator<'_> {
    /// The call, in any of the host's threads, whose part of the stack holds an address.
    pub fn stack_slot(&self, address: u64) -> Option<StackSlot> {
        let threads = if self.process.target().gpu().is_some() { 0 } else { self.process.target().threads().len() };
        (0..threads).find_map(|thread| {
            let holds = |frame: &StackFrame| {
                let (call, top) = (&frame.call, frame.call.sp());
                let top = top.map(|top| {
                    top.saturating_sub(if call.state.is_after_call { 0 } else { self.process.machine.red_zone })
                });
                let extent = top.zip(call.cfa(self.process)).map_or(0..0, |(top, end)| top..end);
                !frame.is_inlined()
                    && !call.state.is_guessed
                    && extent.contains(&address)
                    && extent.end - extent.start < MAX_FRAME_SIZE
            };
            Some(StackSlot { thread, frame: self.process.frames(self.db, thread).find(holds)? })
        })
    }

    /// The current frame, the rest of its thread's, and those that may have a variable in the stack slot.
    fn frames_to_search(&self, slot: Option<&StackSlot>) -> Vec<StackFrame> {
        let mut frames = vec![self.frame.clone()];
        if let Some(thread) = self.frame.thread() {
            let others = self.process.frames(self.db, thread).filter(|frame| frame.number() != self.frame.number());
            frames.extend(others.take(MAX_FRAMES));
        }
        if let Some((thread, depth)) = slot.and_then(|slot| slot.frame.call.position) {
            // A parameter that is passed on the stack lies in the caller's part.
            let depth_of = |frame: &StackFrame| frame.call.position.map_or(0, |(_, depth)| depth);
            let outwards = self.process.frames(self.db, thread).skip_while(|frame| depth_of(frame) + 1 < depth);
            frames.extend(outwards.take_while(|frame| depth_of(frame) <= depth));
        }
        frames.retain(|frame| !frame.is_in_runtime_library());
        frames
    }

    /// The entries that may describe the data symbol at an address.
    fn entries_of_symbol(&self, address: u64) -> Option<Vec<Entry>> {
        let (symbol, _) = self.process.symbol_at(address).filter(|(symbol, _)| symbol.kind == SymbolKind::Data)?;
        let (module, _) = self.process.module_at(address)?;
        let (info, name) = (module.debug_info(self.db)?, demangle_name(symbol.name));
        let mut dies: Vec<Die<'_>> = info.find(last_name(&name)).filter_map(|found| info.die(found.id)).collect();
        // A static local is named after its function.
        if let Some((function, _)) = name.rsplit_once("::") {
            let functions = info.functions_named(last_name(function.split('(').next().unwrap_or(function)));
            dies.extend(functions.iter().flat_map(|die| die.descendants_with(|tag| tag == DW_TAG_variable)));
        }
        dies.retain(|die| die.tag() == DW_TAG_variable && die.name().map(base_name) == Some(last_name(&name)));
        Some(dies.iter().map(|die| Entry::of(self.db, module, die)).collect())
    }

    /// The globals that the current function's unit defines.
    fn entries_of_unit(&self) -> Option<Vec<Entry>> {
        let (module, info) = self.frame.module().zip(self.frame.call.debug_info())?;
        let unit = self.frame.blocks().first()?.with_origins().last()?.id().unit;
        let definitions = info.root(unit)?.children_with(|tag| tag == DW_TAG_variable);
        // Where thread-locals get no location, only their symbols tell them from what was optimised out.
        let has_unplaced =
            self.process.machine.has_thread_locals_above && module.image(self.db).elf().thread_locals().is_some();
        let may_be_stored =
            |die: &Die<'_>| is_stored(die) || has_unplaced && die.tag() == DW_TAG_variable && !die.is_declaration();
        let all = info.declared_in(unit).map(|(_, die)| die).chain(definitions).filter(may_be_stored);
        Some(all.map(|die| Entry::of(self.db, module, &die)).collect())
    }

    /// A variable that lives in registers is copied into `scratch`.
    fn root(&self, entry: Entry, frame: Option<&StackFrame>, scratch: &mut Scratch, index: usize) -> Option<Root> {
        let (found, evaluator) = (variable(self.db, entry), Evaluator { frame: frame.unwrap_or(self.frame), ..*self });
        if frame.is_none() && found.is_automatic() {
            return None;
        }
        let mut runner = Runner::new(&evaluator, std::mem::take(scratch));
        let address = runner.variable(found);
        *scratch = runner.scratch;
        let (address, mut ty) = (address.ok()?, found.ty);
        if matches!(ty.kind, Kind::Array(_, None)) {
            ty = plan_variable(self.db, entry).and_then(|plan| evaluator.run(&plan, &[])).map_or(ty, |value| value.ty);
        }
        let symbol = self.process.symbol_at(address).filter(|(_, offset)| *offset == 0 && frame.is_none());
        let qualified = symbol.map(|(symbol, _)| demangle_name(symbol.name).replace("[abi:cxx11]", ""));
        let is_plain = |name: &String| name.ends_with(&format!("::{}", found.name)) && !name.contains("_INTERNAL_");
        let path = Path::Named(qualified.filter(is_plain).unwrap_or_else(|| found.name.clone()));
        Some(Root {
            entry,
            frame: frame.cloned(),
            object: Object { ty, address, path, root: index, depth: 0, whole: None },
        })
    }

    /// The variable that holds an address, or else the nearest that leads to it.
    ///
    /// `wanted` is the type of the object that is meant, if several start there.
    pub fn ownership(&self, address: u64, wanted: Option<Type>, slot: Option<&StackSlot>) -> Outcome<Ownership> {
        let (mut roots, mut scratch) = (Vec::new(), Scratch::default());
        for frame in self.frames_to_search(slot) {
            self.process.proceed()?;
            for local in frame.scope(self.db).locals(self.db) {
                roots.extend(self.root(local.entry, Some(&frame), &mut scratch, roots.len()));
            }
        }
        for entry in self.entries_of_symbol(address).into_iter().chain(self.entries_of_unit()).flatten() {
            roots.extend(self.root(entry, None, &mut scratch, roots.len()));
        }

        let mut search = Search::new(Runner::new(self, scratch), address, wanted);
        let own = roots.iter().map(|root| &root.object).find(|object| search.holds(object.ty, object.address));
        let holder = own.cloned().or_else(|| {
            // What is in scope comes first, and what only a pointer leads to comes last.
            let is_in_scope = |root: &&Root| root.frame.as_ref().is_none_or(|it| it.is_same(self.frame));
            roots.iter().filter(is_in_scope).for_each(|root| search.queue(root.object.clone()));
            search.run(false).or_else(|| {
                roots.iter().for_each(|root| search.queue(root.object.clone()));
                search.run(true)
            })
        });
        self.process.proceed()?;
        let Some(holder) = holder else {
            return Ok(Ownership { nearby: search.nearby, is_partial: search.is_partial, ..Ownership::default() });
        };
        let root = &roots[holder.root];
        Ok(Ownership {
            declared_at: root.entry.die(self.db).declared_at(),
            frame: root.frame.clone(),
            is_indirect: own.is_none(),
            part: Some(search.narrow(holder)),
            ..Ownership::default()
        })
    }
}

impl StackFrame {
    fn is_same(&self, other: &StackFrame) -> bool {
        (self.thread(), self.number()) == (other.thread(), other.number())
    }

    /// Whether it is in the C or C++ runtime.
    fn is_in_runtime_library(&self) -> bool {
        self.call.loaded().is_some_and(|loaded| offsight_image::is_runtime_library(&loaded.image.file_name()))
    }
}
