//! SPIR-V's entry points, calls and lines: <https://registry.khronos.org/SPIR-V/>.
//!
//! The words are walked here, since a full parser refuses the vendors' instructions that it does not know.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Outline, Routine};

pub(crate) const MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();
const HEADER_WORDS: usize = 5;
/// Deeper blocks or inlined calls are cycles.
const MAX_DEPTH: usize = 256;

const OP_NAME: u32 = 5;
const OP_STRING: u32 = 7;
const OP_LINE: u32 = 8;
const OP_EXT_INST_IMPORT: u32 = 11;
const OP_EXT_INST: u32 = 12;
const OP_MEMORY_MODEL: u32 = 14;
const OP_ENTRY_POINT: u32 = 15;
const OP_CONSTANT: u32 = 43;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_END: u32 = 56;
const OP_FUNCTION_CALL: u32 = 57;
const OP_LABEL: u32 = 248;
const OP_NO_LINE: u32 = 317;

// `OpenCL.DebugInfo.100` and `NonSemantic.Shader.DebugInfo` number these alike.
const DEBUG_FUNCTION: u32 = 20;
const DEBUG_LEXICAL_BLOCK: u32 = 21;
const DEBUG_DISCRIMINATOR: u32 = 22;
const DEBUG_SCOPE: u32 = 23;
const DEBUG_NO_SCOPE: u32 = 24;
const DEBUG_INLINED_AT: u32 = 25;
const DEBUG_SOURCE: u32 = 35;
const DEBUG_FUNCTION_DEFINITION: u32 = 101;
const DEBUG_LINE: u32 = 103;
const DEBUG_NO_LINE: u32 = 104;

fn words(data: &[u8]) -> impl Iterator<Item = u32> {
    data.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
}

/// Each opcode with its operands. Zeros are padding after the module.
fn instructions(words: &[u32]) -> Result<Vec<(u32, &[u32])>, String> {
    let (mut rest, mut all) = (words.get(HEADER_WORDS..).ok_or("its SPIR-V header is cut short")?, Vec::new());
    while let Some(first) = rest.first().filter(|first| **first != 0) {
        let operands = rest.get(1..(first >> 16) as usize).ok_or("a SPIR-V instruction is cut short")?;
        all.push((first & 0xffff, operands));
        rest = &rest[1 + operands.len()..];
    }
    Ok(all)
}

fn text(operands: &[u32]) -> Arc<str> {
    let bytes: Vec<u8> = operands.iter().flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0).collect();
    String::from_utf8_lossy(&bytes).into()
}

/// The architecture's name and the outline.
pub(crate) fn read(data: &[u8]) -> Result<(&'static str, Outline), String> {
    let words: Vec<u32> = words(data).collect();
    let instructions = instructions(&words)?;
    let mut module = Module::default();
    instructions.iter().for_each(|(opcode, operands)| module.declare(*opcode, operands));
    let mut reader = Reader::default();
    instructions.iter().for_each(|(opcode, operands)| reader.step(&module, *opcode, operands));
    for (caller, callee) in reader.calls {
        reader.outline.routines[caller].callees.extend(reader.functions.get(&callee));
    }
    let arch = match module.addressing.ok_or("its SPIR-V has no memory model")? {
        1 => "spirv32",
        2 => "spirv64",
        _ => "spirv",
    };
    Ok((arch, reader.outline))
}

/// What ids stand for.
#[derive(Default)]
struct Module<'a> {
    addressing: Option<u32>,
    /// Both strings and the names of functions.
    texts: FxHashMap<u32, Arc<str>>,
    constants: FxHashMap<u32, u32>,
    entry_points: FxHashMap<u32, Arc<str>>,
    /// Whether each gives numbers as ids of constants.
    debug_sets: FxHashMap<u32, bool>,
    debug: FxHashMap<u32, (u32, &'a [u32])>,
    /// Each function's `DebugFunction`, and whether that gives numbers as ids of constants.
    described: FxHashMap<u32, (u32, bool)>,
}

impl<'a> Module<'a> {
    fn declare(&mut self, opcode: u32, operands: &'a [u32]) {
        match (opcode, operands) {
            (OP_MEMORY_MODEL, [addressing, ..]) => self.addressing = Some(*addressing),
            (OP_NAME | OP_STRING, [id, rest @ ..]) => _ = self.texts.insert(*id, text(rest)),
            (OP_CONSTANT, [_, id, value, ..]) => _ = self.constants.insert(*id, *value),
            (OP_ENTRY_POINT, [_, id, rest @ ..]) => _ = self.entry_points.insert(*id, text(rest)),
            (OP_EXT_INST_IMPORT, [id, rest @ ..]) if text(rest).to_lowercase().contains(".debug") => {
                self.debug_sets.insert(*id, text(rest).starts_with("NonSemantic"));
            }
            (OP_EXT_INST, [_, id, set, kind, rest @ ..]) if self.debug_sets.contains_key(set) => {
                self.debug.insert(*id, (*kind, rest));
                match (*kind, rest, self.debug_sets[set]) {
                    (DEBUG_FUNCTION_DEFINITION, [entry, function], _) => {
                        self.described.insert(*function, (*entry, true))
                    }
                    (DEBUG_FUNCTION, [_, _, _, _, _, _, _, _, _, function, ..], false) => {
                        self.described.insert(*function, (*id, false))
                    }
                    _ => None,
                };
            }
            _ => {}
        }
    }

    /// The source and line that declare a function.
    fn declaration(&self, function: u32) -> Option<(u32, u32)> {
        let (entry, is_constant) = *self.described.get(&function)?;
        let (DEBUG_FUNCTION, [_, _, source, line, ..]) = *self.debug.get(&entry)? else { return None };
        Some((*source, if is_constant { *self.constants.get(line)? } else { *line }))
    }

    /// The mangled name of the function around a scope, or else its plain one.
    fn function_of(&self, mut scope: u32) -> Option<Arc<str>> {
        for _ in 0..MAX_DEPTH {
            match *self.debug.get(&scope)? {
                (DEBUG_FUNCTION, [name, _, _, _, _, _, linkage, ..]) => {
                    return [linkage, name]
                        .into_iter()
                        .filter_map(|id| self.texts.get(id))
                        .find(|it| !it.is_empty())
                        .cloned();
                }
                (DEBUG_LEXICAL_BLOCK, [_, _, _, parent, ..]) | (DEBUG_DISCRIMINATOR, [_, _, parent]) => scope = *parent,
                _ => return None,
            }
        }
        None
    }

    /// The scope of an inlined call, and the call that this scope was inlined by in turn.
    fn call_site(&self, inlined_at: u32) -> Option<(u32, Option<u32>)> {
        let (DEBUG_INLINED_AT, [_line, rest @ ..]) = *self.debug.get(&inlined_at)? else { return None };
        // Only the newest set has a column before the scope.
        let mut ids = rest.iter().copied().skip_while(|id| self.constants.contains_key(id));
        Some((ids.next()?, ids.next()))
    }
}

#[derive(Default)]
struct Reader {
    outline: Outline,
    files: FxHashMap<u32, usize>,
    functions: FxHashMap<u32, usize>,
    /// The open function's inlined copies, by their call site.
    copies: FxHashMap<u32, usize>,
    calls: Vec<(usize, u32)>,
    /// The id of a function that has shown no body yet.
    declared: Option<u32>,
    function: Option<usize>,
    routine: Option<usize>,
    line: Option<(usize, u32)>,
}

impl Reader {
    fn step(&mut self, module: &Module<'_>, opcode: u32, operands: &[u32]) {
        match (opcode, operands) {
            (OP_FUNCTION, [_, id, ..]) => (self.declared, self.function, self.routine) = (Some(*id), None, None),
            (OP_FUNCTION_END, _) => (self.declared, self.function, self.routine, self.line) = (None, None, None, None),
            (OP_LABEL, _) => self.define(module),
            (OP_LINE, [file, line, ..]) => self.line = self.file(module, *file).zip(Some(*line)),
            (OP_NO_LINE, _) => self.line = None,
            (OP_EXT_INST, [_, _, set, kind, rest @ ..]) if module.debug_sets.contains_key(set) => match (*kind, rest) {
                (DEBUG_LINE, [file, line, ..]) => {
                    self.line = self.file(module, *file).zip(module.constants.get(line).copied());
                }
                (DEBUG_NO_LINE, _) => self.line = None,
                (DEBUG_SCOPE, [scope, inlined_at]) => self.routine = self.copy(module, *scope, *inlined_at, 0),
                (DEBUG_SCOPE | DEBUG_NO_SCOPE, _) => self.routine = self.function,
                _ => {}
            },
            _ => {
                let Some(routine) = self.routine else { return };
                if let (OP_FUNCTION_CALL, [_, _, callee, ..]) = (opcode, operands) {
                    self.calls.push((routine, *callee));
                }
                if let Some(line) = self.line {
                    self.outline.routines[routine].add_line(line);
                }
            }
        }
    }

    fn define(&mut self, module: &Module<'_>) {
        let Some(id) = self.declared.take() else { return };
        let entry = module.entry_points.get(&id);
        let symbol = entry.or(module.texts.get(&id)).cloned().unwrap_or_default();
        let index = self.outline.routines.len();
        self.outline.routines.push(Routine { symbol, is_kernel: entry.is_some(), ..Routine::default() });
        self.functions.insert(id, index);
        self.copies.clear();
        (self.function, self.routine) = (Some(index), Some(index));
        let declared = module.declaration(id).and_then(|(source, line)| Some((self.file(module, source)?, line)));
        if let Some(line) = declared {
            self.outline.routines[index].add_line(line);
        }
    }

    fn copy(&mut self, module: &Module<'_>, scope: u32, inlined_at: u32, depth: usize) -> Option<usize> {
        if let Some(known) = self.copies.get(&inlined_at) {
            return Some(*known);
        }
        let caller = match module.call_site(inlined_at) {
            Some((outer, Some(next))) if depth < MAX_DEPTH => self.copy(module, outer, next, depth + 1)?,
            _ => self.function?,
        };
        let (symbol, index) = (module.function_of(scope).unwrap_or_default(), self.outline.routines.len());
        self.outline.routines.push(Routine { symbol, inlined_into: self.function, ..Routine::default() });
        self.outline.routines[caller].callees.push(index);
        self.copies.insert(inlined_at, index);
        Some(index)
    }

    /// DPC++ gives the path's string where the specification asks for a `DebugSource`.
    fn file(&mut self, module: &Module<'_>, id: u32) -> Option<usize> {
        let id = if let Some((DEBUG_SOURCE, [path, ..])) = module.debug.get(&id) { *path } else { id };
        let path = module.texts.get(&id)?;
        Some(*self.files.entry(id).or_insert_with(|| {
            self.outline.files.push(std::path::Path::new(&**path).components().collect());
            self.outline.files.len() - 1
        }))
    }
}
