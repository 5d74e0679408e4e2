//! Frames as people count them: each inlined call is one.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use gimli::DW_TAG_inlined_subroutine;
use offsight_image::{Die, SourceLine, base_name, demangle_name, is_runtime_library, unqualified};
use offsight_resolver::{Db, Entry, Module, Realm, Scope, Unseen, folded_functions, function_name};

use crate::authorship::{is_library_header, is_runtime_module};
use crate::unwind::{PhysicalFrame, state};
use crate::{Process, Registers, call_site, outlined_from};

const SIGTRAP: u32 = 5;

/// A place to evaluate in.
#[derive(Clone)]
pub struct StackFrame {
    pub(crate) call: Arc<PhysicalFrame>,
    /// How many inlined calls lie between the real function and this frame.
    inlining: usize,
    number: usize,
    /// Nobody chose it, so nobody means locals of it that are not known.
    is_default: bool,
    /// It has begun its instruction, so its line is that instruction's, and not that of a statement which starts there.
    has_begun: bool,
    line: OnceLock<Option<SourceLine>>,
    column: OnceLock<u32>,
    scope: OnceLock<Scope>,
}

fn is_inlined_call(die: &Die<'_>) -> bool {
    die.tag() == DW_TAG_inlined_subroutine
}

/// The runtime's inlined calls are not counted: finding them would load its debug info for every stack.
fn inlined_calls(call: &PhysicalFrame) -> usize {
    if call.is_in_runtime() { 0 } else { call.scopes().filter(is_inlined_call).count() }
}

/// The mangled names of the functions that share the call's code.
fn sharers<'a>(db: &'a dyn Db, call: &PhysicalFrame) -> &'a [String] {
    let module = call.module.as_ref().filter(|_| !call.is_in_runtime() && !call.is_device());
    let function = module.and_then(|(module, _)| Some((*module, call.scopes().next()?)));
    function.map_or(&[], |(module, function)| folded_functions(db, module, &function))
}

impl StackFrame {
    fn new(call: Arc<PhysicalFrame>, inlining: usize, number: usize) -> StackFrame {
        StackFrame {
            call,
            inlining,
            number,
            is_default: false,
            has_begun: false,
            line: OnceLock::new(),
            column: OnceLock::new(),
            scope: OnceLock::new(),
        }
    }

    /// The thread's index among the target's threads.
    pub fn thread(&self) -> Option<usize> {
        self.call.position.map(|(thread, _)| thread)
    }

    /// From 0 for the innermost frame.
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn pc(&self) -> Option<u64> {
        self.call.pc()
    }

    pub fn is_inlined(&self) -> bool {
        self.inlining > 0
    }

    pub fn module(&self) -> Option<Module> {
        self.call.module.as_ref().map(|(module, _)| *module)
    }

    /// The file name of the module, which a snapshot knows even where it left the module out.
    pub fn module_name(&self, db: &dyn Db) -> Option<String> {
        self.module().map(|module| module.image(db).file_name().into_owned()).or_else(|| self.call.state.module.clone())
    }

    /// Whether its code is the system's, a compiler's or a runtime's, and not the user's.
    pub fn is_library(&self, db: &dyn Db) -> bool {
        if self.module_name(db).is_some_and(|name| is_runtime_module(&name)) {
            return true;
        }
        match self.line() {
            Some(at) => is_library_header(&at.file),
            None => self.call.symbol() == Some("_start"),
        }
    }

    /// The function or inlined call, then its own blocks inwards.
    pub fn blocks(&self) -> Vec<Die<'_>> {
        let mut inlining = 0;
        let is_own = |die: &Die<'_>| {
            inlining += usize::from(is_inlined_call(die));
            inlining == self.inlining
        };
        self.call.scopes().filter(is_own).collect()
    }

    /// Whether the stack leaves it open that the call is under way.
    pub fn is_guessed(&self) -> bool {
        self.call.state.is_guessed
    }

    /// The qualified names of the functions that it may be in, if they were folded into one.
    pub fn folded(&self, db: &dyn Db) -> Vec<String> {
        let is_open = self.call.is_identified.get() != Some(&true);
        sharers(db, &self.call).iter().filter(|_| is_open).map(|symbol| demangle_name(symbol)).collect()
    }

    /// Why its locals are not known, unless that is a matter of its unit.
    fn unseen(&self, db: &dyn Db) -> Option<Unseen> {
        if self.is_guessed() {
            Some(Unseen::Guessed)
        } else if self.pc().is_none() || self.call.is_on_gpu() {
            None
        } else if self.has_damaged_debug_info() {
            Some(Unseen::Damaged)
        } else if self.call.scopes().next().is_none() {
            Some(if self.module_name(db).is_some() { Unseen::NoVariables } else { Unseen::NoModule })
        } else {
            (!self.folded(db).is_empty()).then_some(Unseen::Folded)
        }
    }

    /// Whether its function may have more variables than can be read.
    pub fn has_damaged_debug_info(&self) -> bool {
        let is_damaged = || Some(self.call.debug_info()?.is_damaged_at(self.call.file_address()?));
        !self.call.is_in_runtime() && is_damaged() == Some(true)
    }

    /// Those that its call still has.
    pub fn registers(&self) -> &Registers {
        &self.call.state.registers
    }

    /// The stack pointer before its call.
    pub fn cfa(&self, process: &Process) -> Option<u64> {
        self.call.cfa(process)
    }

    /// Whether its call was stopped at an instruction, and is not waiting for a callee.
    pub fn is_interrupted(&self) -> bool {
        !self.call.state.is_after_call
    }

    /// The mangled name of its call's function.
    pub fn symbol(&self) -> Option<&str> {
        self.call.symbol()
    }

    /// The same frame, if the instruction that it was stopped at has faulted. That must be longer than a byte.
    pub fn faulted(&self) -> StackFrame {
        StackFrame {
            has_begun: self.is_interrupted(),
            ..StackFrame::new(self.call.clone(), self.inlining, self.number)
        }
    }

    fn line_address(&self) -> Option<u64> {
        Some(self.call.file_address()?.wrapping_add(self.has_begun.into()))
    }

    pub fn line(&self) -> Option<&SourceLine> {
        let find = || match self.call.scopes().filter(is_inlined_call).nth(self.inlining) {
            Some(callee) => callee.called_at(),
            None => self.call.debug_info()?.line_at(self.line_address()?),
        };
        self.line.get_or_init(find).as_ref()
    }

    /// From 1, or 0 if it is not recorded.
    pub fn column(&self) -> u32 {
        let find = || match self.call.scopes().filter(is_inlined_call).nth(self.inlining) {
            Some(callee) => callee.unsigned(gimli::DW_AT_call_column).map(|column| column as u32),
            None => self.call.debug_info().zip(self.line_address()).and_then(|(info, at)| info.column_at(at)),
        };
        *self.column.get_or_init(|| find().unwrap_or(0))
    }

    pub fn linkage_name(&self) -> Option<String> {
        let described = self.blocks().first().and_then(|function| function.linkage_name().map(String::from));
        described.or_else(|| self.call.symbol().filter(|_| !self.is_inlined()).map(String::from))
    }

    pub(crate) fn entry(&self, db: &dyn Db) -> Option<Entry> {
        let function = self.blocks().into_iter().next().filter(|function| function.name().is_some())?;
        Some(Entry::of(db, self.module()?, &function))
    }

    /// The function's qualified name. It is the program's text: see [`escape`](crate::escape).
    pub fn function(&self, db: &dyn Db) -> Option<String> {
        self.entry(db).map(|entry| function_name(db, entry)).or_else(|| self.call.symbol().map(demangle_name))
    }

    /// The function's name without qualifiers or template arguments.
    pub fn short_name(&self, db: &dyn Db) -> Option<String> {
        let described = || Some(base_name(self.entry(db)?.die(db).name()?).to_string());
        let linked = || self.call.symbol().map(|symbol| unqualified(&demangle_name(symbol)).to_string());
        if self.call.is_in_runtime() { linked() } else { described().or_else(linked) }
    }

    pub fn scope(&self, db: &dyn Db) -> Scope {
        *self.scope.get_or_init(|| {
            let described = self.described_scope(db);
            let scope = self.unseen(db).map_or(described, |why| described.obscured(db, why));
            if self.is_default && scope.unseen(db) == Some(Unseen::NoVariables) {
                return self.module().map_or(described, |module| Scope::in_module(db, module));
            }
            scope
        })
    }

    /// The same frame, in which the program's own functions answer in place of models.
    pub fn without_models(&self, db: &dyn Db) -> StackFrame {
        StackFrame { scope: OnceLock::from(self.scope(db).without_models(db)), ..self.clone() }
    }

    /// The frame as a debugger's selection. One starts out in the innermost frame, even if that is the runtime's.
    pub fn selected_in_debugger(self, db: &dyn Db) -> StackFrame {
        let is_runtime = self.module_name(db).is_some_and(|name| is_runtime_library(&name));
        StackFrame { is_default: is_runtime && self.number == 0, ..self }
    }

    fn described_scope(&self, db: &dyn Db) -> Scope {
        match (self.module(), self.blocks()) {
            (Some(module), blocks) if !blocks.is_empty() => {
                Scope::inside(db, module, &blocks, self.line().map(|at| at.line))
            }
            (Some(module), _) if module.realm(db) == Realm::Host || module.debug_info(db).is_some() => {
                Scope::in_module(db, module)
            }
            _ => Scope::global(db, Realm::Host),
        }
    }
}

impl Process {
    /// A thread's frames, innermost first. The stack is unwound only as far as they are taken.
    pub fn frames<'a>(&'a self, db: &'a dyn Db, thread: usize) -> impl Iterator<Item = StackFrame> + 'a {
        let places = self
            .calls(thread)
            .inspect(move |call| self.identify(db, call))
            .flat_map(|call| (0..=inlined_calls(&call)).rev().map(move |inlining| (call.clone(), inlining)));
        places.enumerate().map(|(number, (call, inlining))| StackFrame::new(call, inlining, number))
    }

    /// Asks the caller which of several folded functions it called.
    fn identify(&self, db: &dyn Db, call: &PhysicalFrame) {
        let ask = || {
            let (thread, depth) = call.position.filter(|_| !sharers(db, call).is_empty())?;
            let caller =
                self.call(thread, depth + 1).filter(|caller| caller.state.is_after_call && !caller.state.is_guessed)?;
            let has_own_lines = !call.debug_info()?.has_rival_lines(call.file_address()?);
            Some(has_own_lines && sharers(db, &caller).is_empty() && call_site::names_callee(&caller, call))
        };
        call.is_identified.get_or_init(|| ask() == Some(true));
    }

    /// The innermost frame of the user's own, or else the innermost with source lines, or else frame 0.
    pub fn default_frame(&self, db: &dyn Db, thread: usize) -> Option<StackFrame> {
        // A frame beyond a guess may not be the innermost.
        let is_doubt = |frame: &StackFrame| frame.is_guessed() && frame.module().is_some();
        let is_programs_own =
            |frame: &StackFrame| !frame.call.is_in_runtime() && (frame.line().is_some() || is_doubt(frame));
        let mut frames = self.frames(db, thread).filter(is_programs_own).peekable();
        let Some(innermost) = frames.peek().cloned() else { return self.idle_frame(db, thread) };
        // Who puts a breakpoint in a library's header means that line.
        let has_trapped =
            || self.machine.trap_signal == SIGTRAP && innermost.pc().is_some_and(|pc| self.is_trap_at(pc));
        if self.target().threads().get(thread).is_some_and(|thread| thread.signal == Some(SIGTRAP)) && !has_trapped() {
            return Some(innermost);
        }
        frames.find(|frame| is_doubt(frame) || !frame.is_library(db)).or(Some(innermost))
    }

    /// Frame 0 of a thread that has no source lines, such as a pool's idle worker. Nobody means a library's locals there.
    fn idle_frame(&self, db: &dyn Db, thread: usize) -> Option<StackFrame> {
        let frame = self.frames(db, thread).next()?;
        let is_executable = frame.module().is_some() && frame.module() == self.modules().next().map(|(first, _)| first);
        Some(StackFrame { is_default: !is_executable && !frame.call.is_device(), ..frame })
    }

    /// The innermost frame whose function has this unqualified name, or else this qualified one.
    pub fn frame_named(&self, db: &dyn Db, thread: usize, name: &str) -> Option<StackFrame> {
        let short = self.frames(db, thread).find(|frame| frame.short_name(db).as_deref() == Some(name));
        let ends_in_name =
            |whole: String| whole.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"));
        let exact = || self.frames(db, thread).find(|frame| frame.function(db).as_deref() == Some(name));
        short
            .or_else(exact)
            .or_else(|| self.frames(db, thread).find(|frame| frame.function(db).is_some_and(ends_in_name)))
            .or_else(|| {
                let is_named = |whole: String| unqualified(&whole) == name || ends_in_name(whole);
                let is_shared = |frame: &StackFrame| !frame.is_inlined() && frame.folded(db).into_iter().any(is_named);
                // A team's workers have only the region.
                let is_region =
                    |frame: &StackFrame| frame.function(db).and_then(|it| outlined_from(&it)).is_some_and(is_named);
                self.frames(db, thread).find(|frame| is_shared(frame) || is_region(frame))
            })
    }

    /// Thread 0's frame that matches one of another lane with the same stack. What was worked out there is kept.
    pub fn frame_like(&self, other: &StackFrame) -> Option<StackFrame> {
        let call = self.call(0, other.call.position?.1).filter(|call| call.address() == other.call.address())?;
        call.share_scopes(&other.call);
        // The line is found again if it is needed, which is cheaper than copying its path for each lane.
        Some(StackFrame { scope: other.scope.clone(), ..StackFrame::new(call, other.inlining, other.number) })
    }

    /// Thread 0's frame at a breakpoint that `hit` was at too, in the process `earlier`.
    pub fn frame_again(&self, earlier: &Process, hit: &StackFrame) -> Option<StackFrame> {
        let frame = self.frame_like(hit)?;
        frame.call.share_code(&hit.call);
        // Finding that a kernel is not optimised takes its whole stack.
        if let Some(None) = earlier.threads.first()?.launch.get() {
            _ = self.threads.first()?.launch.set(None);
        }
        Some(frame)
    }

    /// A place outside any function and thread.
    pub fn global_frame(&self, _db: &dyn Db) -> StackFrame {
        StackFrame::new(Arc::new(PhysicalFrame::new(self, None, state(Registers::default(), false))), 0, 0)
    }

    /// A place at a line, or at the next one that has code, with no thread.
    pub fn frame_at_line(&self, db: &dyn Db, file: &Path, line: u32) -> Option<StackFrame> {
        let mut modules = self.modules().filter(|(_, loaded)| !is_runtime_library(&loaded.image.file_name()));
        let address = modules.find_map(|(module, loaded)| {
            Some(module.debug_info(db)?.address_of_line(file, line)?.1.wrapping_add(loaded.bias))
        })?;
        self.frame_at_address(address, file)
    }

    /// A place at an address, with no thread: the innermost of its frames whose line is in `file`.
    pub fn frame_at_address(&self, address: u64, file: &Path) -> Option<StackFrame> {
        let frames = || self.frames_at_address(address);
        frames().find(|frame| frame.line().is_some_and(|at| at.file.ends_with(file))).or_else(|| frames().next())
    }

    /// The inlined calls at an address and then their function, with no thread.
    pub fn frames_at_address(&self, address: u64) -> impl Iterator<Item = StackFrame> + use<> {
        let mut registers = Registers::default();
        registers.set(self.machine.pc, Some(address.into()));
        let call = Arc::new(PhysicalFrame::new(self, None, state(registers, false)));
        (0..=inlined_calls(&call)).rev().map(move |inlining| StackFrame::new(call.clone(), inlining, 0))
    }
}
