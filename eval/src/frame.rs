//! Frames as people count them: each inlined call is one.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use gimli::DW_TAG_inlined_subroutine;
use offsight_image::{Die, SourceLine, base_name, demangle_name, is_runtime_library};
use offsight_resolver::{Db, Entry, Module, Realm, Scope, function_name};

use crate::unwind::{Call, state};
use crate::{Process, Registers};

/// A place to evaluate in.
#[derive(Clone)]
pub struct Frame {
    pub(crate) call: Arc<Call>,
    /// How many inlined calls lie between the real function and this frame.
    inlining: usize,
    number: usize,
    line: OnceLock<Option<SourceLine>>,
    scope: OnceLock<Scope>,
}

fn is_inlined_call(die: &Die<'_>) -> bool {
    die.tag() == DW_TAG_inlined_subroutine
}

fn is_in_runtime(call: &Call) -> bool {
    call.loaded().is_some_and(|loaded| is_runtime_library(&loaded.image.file_name()))
}

/// The runtime's inlined calls are not counted: finding them would load its debug info for every stack.
fn inlined_calls(call: &Call) -> usize {
    if is_in_runtime(call) { 0 } else { call.scopes().filter(is_inlined_call).count() }
}

/// A demangled name without its qualifiers and template arguments.
fn unqualified(name: &str) -> &str {
    let (mut depth, mut start) = (0_usize, 0);
    for (at, byte) in name.bytes().enumerate() {
        match byte {
            b'o' if at == start && name[at..].starts_with("operator") => break,
            b'<' | b'(' | b'{' | b'[' => depth += 1,
            b'>' | b')' | b'}' | b']' => depth = depth.saturating_sub(1),
            b':' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    base_name(&name[start..])
}

impl Frame {
    fn new(call: Arc<Call>, inlining: usize, number: usize) -> Frame {
        Frame { call, inlining, number, line: OnceLock::new(), scope: OnceLock::new() }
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

    /// The function or inlined call, then its own blocks inwards.
    pub fn blocks(&self) -> Vec<Die<'_>> {
        let mut inlining = 0;
        let is_own = |die: &Die<'_>| {
            inlining += usize::from(is_inlined_call(die));
            inlining == self.inlining
        };
        self.call.scopes().filter(is_own).collect()
    }

    /// Whether its function may have more variables than can be read.
    pub fn has_damaged_debug_info(&self) -> bool {
        let is_damaged = || Some(self.call.debug_info()?.is_damaged_at(self.call.file_address()?));
        !is_in_runtime(&self.call) && is_damaged() == Some(true)
    }

    pub fn line(&self) -> Option<&SourceLine> {
        let find = || match self.call.scopes().filter(is_inlined_call).nth(self.inlining) {
            Some(callee) => callee.called_at(),
            None => self.call.debug_info()?.line_at(self.call.file_address()?),
        };
        self.line.get_or_init(find).as_ref()
    }

    fn entry(&self, db: &dyn Db) -> Option<Entry> {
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
        if is_in_runtime(&self.call) { linked() } else { described().or_else(linked) }
    }

    pub fn scope(&self, db: &dyn Db) -> Scope {
        *self.scope.get_or_init(|| match (self.module(), self.blocks()) {
            (Some(module), blocks) if !blocks.is_empty() => {
                Scope::inside(db, module, &blocks, self.line().map(|at| at.line))
            }
            (Some(module), _) if module.realm(db) == Realm::Host || module.debug_info(db).is_some() => {
                Scope::in_module(db, module)
            }
            _ => Scope::global(db, Realm::Host),
        })
    }
}

impl Process {
    /// A thread's frames, innermost first. The stack is unwound only as far as they are taken.
    pub fn frames<'a>(&'a self, _db: &'a dyn Db, thread: usize) -> impl Iterator<Item = Frame> + 'a {
        let places = self
            .calls(thread)
            .flat_map(|call| (0..=inlined_calls(&call)).rev().map(move |inlining| (call.clone(), inlining)));
        places.enumerate().map(|(number, (call, inlining))| Frame::new(call, inlining, number))
    }

    /// The innermost frame that has source lines and is not in the C or C++ runtime, or else frame 0.
    pub fn default_frame(&self, db: &dyn Db, thread: usize) -> Option<Frame> {
        let is_programs_own = |frame: &Frame| !is_in_runtime(&frame.call) && frame.line().is_some();
        self.frames(db, thread).find(is_programs_own).or_else(|| self.frames(db, thread).next())
    }

    /// The innermost frame whose function has this unqualified name, or else this qualified one.
    pub fn frame_named(&self, db: &dyn Db, thread: usize, name: &str) -> Option<Frame> {
        let short = self.frames(db, thread).find(|frame| frame.short_name(db).as_deref() == Some(name));
        let ends_in_name =
            |whole: String| whole.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"));
        let exact = || self.frames(db, thread).find(|frame| frame.function(db).as_deref() == Some(name));
        short
            .or_else(exact)
            .or_else(|| self.frames(db, thread).find(|frame| frame.function(db).is_some_and(ends_in_name)))
    }

    /// Thread 0's frame that matches one of another lane with the same stack. What was worked out there is kept.
    pub fn frame_like(&self, other: &Frame) -> Option<Frame> {
        let call = self.call(0, other.call.position?.1).filter(|call| call.address() == other.call.address())?;
        call.share_scopes(&other.call);
        // The line is found again if it is needed, which is cheaper than copying its path for each lane.
        Some(Frame { scope: other.scope.clone(), ..Frame::new(call, other.inlining, other.number) })
    }

    /// A place outside any function and thread.
    pub fn global_frame(&self, _db: &dyn Db) -> Frame {
        Frame::new(Arc::new(Call::new(self, None, state(Registers::default(), false))), 0, 0)
    }

    /// A place at a line, or at the next one that has code, with no thread.
    pub fn frame_at_line(&self, db: &dyn Db, file: &Path, line: u32) -> Option<Frame> {
        let mut modules = self.modules().filter(|(_, loaded)| !is_runtime_library(&loaded.image.file_name()));
        let address = modules.find_map(|(module, loaded)| {
            Some(module.debug_info(db)?.address_of_line(file, line)?.1.wrapping_add(loaded.bias))
        })?;
        self.frame_at_address(address, file)
    }

    /// A place at an address, with no thread: the innermost of its frames whose line is in `file`.
    pub fn frame_at_address(&self, address: u64, file: &Path) -> Option<Frame> {
        let frames = || self.frames_at_address(address);
        frames().find(|frame| frame.line().is_some_and(|at| at.file.ends_with(file))).or_else(|| frames().next())
    }

    /// The inlined calls at an address and then their function, with no thread.
    pub fn frames_at_address(&self, address: u64) -> impl Iterator<Item = Frame> + use<> {
        let mut registers = Registers::default();
        registers.set(Registers::PC, Some(address.into()));
        let call = Arc::new(Call::new(self, None, state(registers, false)));
        (0..=inlined_calls(&call)).rev().map(move |inlining| Frame::new(call.clone(), inlining, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::unqualified;

    #[test]
    fn a_short_name_has_no_qualifiers_or_arguments() {
        assert_eq!(unqualified("abort"), "abort");
        assert_eq!(unqualified("ns::Box<ns::Item>::get<ns::Key>"), "get");
        assert_eq!(unqualified("main::{lambda(ns::Item)#1}::operator()"), "operator()");
    }
}
