//! Links a thunk's object against the stopped program, keeping only what its entry reaches.

use std::ops::Range;
use std::sync::Arc;

use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionFlags, SectionIndex,
    SymbolIndex, SymbolKind, elf,
};
use offsight_eval::Process;
use offsight_image::demangle;
use offsight_machine::{self as machine, Anchor, Field, Fixup, Machine, Subject};
use offsight_resolver::{Code, Diagnostic, Invocation, Native, Node, Outcome, Placed, Returned, Span, Step};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cuda::Import;
use crate::scaffold::YIELD;
use crate::symbols::{Binding, Linkage, Program, is_stateless, refuse};

const CODE_ALIGNMENT: u64 = 8;
/// What a relocation may add to the image: a slot, or a detour.
const MAX_ADDED: usize = 16;
const MAX_SIZE: u64 = 64 << 20;
/// In the first page, which no program maps.
const NOWHERE: u64 = 0x800;

/// A word of the image that differs from thread to thread, and is filled in before each run.
struct Blank {
    offset: u64,
    /// The runtime's function that stores it.
    setter: u64,
    value: Node,
}

pub(crate) struct Linked {
    placed: Arc<Placed>,
    blanks: Vec<Blank>,
    /// What the code may run into, in the order of [`offsight_resolver::ThunkCall::refusals`].
    pub refusals: Vec<Diagnostic>,
    /// The symbols of the functions that nothing defines.
    pub undefined: Vec<String>,
    /// The instance of [`YIELD`] that the entry reaches.
    pub carrier: Option<String>,
    /// Its own code has a floating multiplication.
    pub multiplies: bool,
    /// It has one that is fused with an addition.
    pub fuses: bool,
}

#[derive(Clone)]
enum Referent {
    /// An offset in the image.
    Own(u64),
    Program(Binding),
}

struct Relocation {
    place: u64,
    kind: elf::RelocationType,
    symbol: SymbolIndex,
    addend: i64,
}

type File<'a> = ElfFile64<'a, LittleEndian>;
type Symbol<'a, 'f> = ElfSymbol64<'a, 'f, LittleEndian>;

struct Linker<'a, 'p> {
    file: &'a File<'a>,
    machine: &'static Machine,
    program: &'a Program<'p>,
    /// The named symbols in each section.
    owners: FxHashMap<SectionIndex, Vec<Symbol<'a, 'a>>>,
    /// The sections that code for the program's start refers to. That code is never run.
    initialised: FxHashSet<SectionIndex>,
    image: Vec<u8>,
    sections: FxHashMap<SectionIndex, Referent>,
    imports: FxHashMap<SymbolIndex, Referent>,
    /// The relocations of each function's entry in `.eh_frame`, by the function's section.
    unwind: FxHashMap<SectionIndex, Vec<Relocation>>,
    relocations: Vec<Relocation>,
    blanks: Vec<Blank>,
    refusals: Vec<Diagnostic>,
    undefined: Vec<String>,
}

fn unsupported(what: impl std::fmt::Display) -> Box<Diagnostic> {
    Diagnostic::new(Code::Unsupported, format!("the compiled code cannot be loaded: {what}"), Span::default())
}

/// What is inline is in a section group. A weak symbol outside one is a default, which another module may replace.
fn linkage(symbol: &Symbol<'_, '_>, is_in_group: bool) -> Linkage {
    if symbol.is_local() {
        Linkage::Local
    } else if !symbol.is_weak() || !is_in_group && symbol.kind() == SymbolKind::Text {
        Linkage::Strong
    } else if symbol.elf_symbol().st_visibility() == elf::STV_DEFAULT {
        Linkage::Inline
    } else {
        Linkage::HiddenInline
    }
}

/// The refusal for a function that the compiler calls when one of its checks fails.
fn failed_check(name: &str) -> Option<(Code, &'static str)> {
    Some(match name {
        _ if name.starts_with("__ubsan_handle_out_of_bounds") => (Code::OutOfRange, "an array's index is out of range"),
        _ if name.starts_with("__ubsan_handle_shift") => {
            (Code::Undefined, "a shift's count is negative, or not less than its operand's width")
        }
        _ if name.starts_with("__ubsan_handle_divrem") => (Code::DivisionByZero, "this divides by zero"),
        _ if name.contains("__glibcxx_assert_fail") => (
            Code::OutOfRange,
            "this breaks a precondition of the standard library: an index is out of range, or an object is empty",
        ),
        _ => return None,
    })
}

/// The step for a function through which SYCL's headers ask the device for one of the work-item's ids.
fn work_item_property(function: &str) -> Option<Node> {
    let name = function.strip_prefix("__spirv_")?.strip_suffix("()")?;
    let (name, axis) = name.split_once('_').unwrap_or((name, "x"));
    let property = match name {
        "GlobalInvocationId" => "global_id",
        "LocalInvocationId" => "local_id",
        "WorkgroupId" => "group_id",
        "GlobalSize" => "global_size",
        "WorkgroupSize" => "local_size",
        "NumWorkgroups" => "group_count",
        "GlobalOffset" => "global_offset",
        "SubgroupLocalInvocationId" => "sub_group_lane",
        "SubgroupId" => "sub_group_id",
        _ => return None,
    };
    let dimension = Arc::new(Step::Constant(["x", "y", "z"].iter().position(|own| *own == axis)? as u128));
    Some(Arc::new(Step::Native(Native::WorkItem(property.into()), vec![dimension], Span::default())))
}

/// A variable's demangled name may have parentheses too, as in `Traits<(Kind)0>::value`, but does not end with them.
fn is_function(demangled: &str) -> bool {
    let qualifiers = demangled.rsplit_once(')').map(|(_, rest)| rest.split_whitespace());
    qualifiers.is_some_and(|mut words| words.all(|word| ["const", "volatile", "&", "&&"].contains(&word)))
}

impl Linker<'_, '_> {
    fn append(&mut self, bytes: &[u8], size: u64, alignment: u64) -> Outcome<u64> {
        let start = (self.image.len() as u64).next_multiple_of(alignment.clamp(1, 4096));
        let end =
            start.checked_add(size).filter(|end| *end <= MAX_SIZE).ok_or_else(|| unsupported("it is too large"))?;
        self.image.resize(start as usize, 0);
        self.image.extend_from_slice(bytes);
        self.image.resize(end as usize, 0);
        Ok(start)
    }

    /// Copies a section into the image, and gives its relocations.
    fn load(&mut self, index: SectionIndex) -> Outcome<(u64, Vec<Relocation>)> {
        let section = self.file.section_by_index(index).map_err(unsupported)?;
        let start = self.append(section.data().map_err(unsupported)?, section.size(), section.align())?;
        let relocation = |(offset, entry): (u64, object::Relocation)| match (entry.flags(), entry.target()) {
            (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(symbol)) => {
                Some(Relocation { place: start.saturating_add(offset), kind: r_type, symbol, addend: entry.addend() })
            }
            _ => None,
        };
        Ok((start, section.relocations().filter_map(relocation).collect()))
    }

    /// An entry whose function is left out keeps a start of 0, and unwinders pass over it.
    fn load_unwind_tables(&mut self) -> Outcome<Option<u64>> {
        let Some(section) = self.file.section_by_name(".eh_frame") else { return Ok(None) };
        let (start, mut relocations) = self.load(section.index())?;
        self.append(&[], 4, 1)?;
        relocations.sort_by_key(|relocation| relocation.place);
        let (mut relocations, mut at) = (relocations.into_iter().peekable(), start as usize);
        while let Some(&[a, b, c, d, ref id @ ..]) = self.image.get(at..at + 8) {
            at += 4 + u32::from_le_bytes([a, b, c, d]) as usize;
            let record: Vec<Relocation> =
                std::iter::from_fn(|| relocations.next_if(|next| next.place < at as u64)).collect();
            let function =
                record.first().and_then(|first| self.file.symbol_by_index(first.symbol).ok()?.section_index());
            match function.filter(|_| id != [0; 4]) {
                Some(function) => self.unwind.entry(function).or_default().extend(record),
                None => self.relocations.extend(record),
            }
        }
        Ok(Some(start))
    }

    /// Code that leaves the thunk with a mark for this refusal.
    fn trap(&mut self, code: Code, message: String) -> Outcome<Referent> {
        let start = self.append(&[], 0, CODE_ALIGNMENT)?;
        let bytes = self.machine.stubs.leaving_with(-1 - self.refusals.len() as i32, start);
        self.refusals.push(*Diagnostic::new(code, message, Span::default()));
        self.append(&bytes, bytes.len() as u64, 1).map(Referent::Own)
    }

    fn import(&mut self, symbol: &Symbol<'_, '_>) -> Outcome<Referent> {
        let name = symbol.name().map_err(unsupported)?;
        if let Some((code, message)) = failed_check(name) {
            return self.trap(code, message.into());
        }
        match self.program.gpu().filter(|_| !symbol.is_weak()).map(|device| device.import(name)).transpose()?.flatten()
        {
            Some(Import::Variable(address)) => return Ok(Referent::Program(Binding::Address(address))),
            Some(Import::Value(value)) => {
                let (code, _) = self.machine.stubs.returning(value.into());
                return self.append(&code, code.len() as u64, CODE_ALIGNMENT).map(Referent::Own);
            }
            Some(Import::Refusal(code, message)) => return self.trap(code, message),
            None => {}
        }
        let readable = demangle(name);
        match name {
            "__offsight_leave" => Ok(Referent::Own(self.machine.stubs.runtime().leave)),
            "_GLOBAL_OFFSET_TABLE_" | "__dso_handle" => Ok(Referent::Own(0)),
            _ if let Some(binding) = self.program.import(name)? => Ok(Referent::Program(binding)),
            // Without the C++ runtime nothing can be thrown, so its type information is never read.
            _ if symbol.is_weak() || name.starts_with("_ZTI") || name.starts_with("_ZTV") => {
                Ok(Referent::Program(Binding::Address(0)))
            }
            _ if let Some(value) = work_item_property(&readable) => {
                let (code, word) = self.machine.stubs.returning(0);
                let start = self.append(&code, code.len() as u64, CODE_ALIGNMENT)?;
                self.blanks.push(Blank { offset: start + word, setter: self.machine.stubs.runtime().set_word, value });
                Ok(Referent::Own(start))
            }
            _ if name.contains("__spirv_") && name.starts_with("_Z") => {
                self.trap(Code::Unsupported, format!("this calls `{readable}`, which only a device has"))
            }
            // A C name does not say whether it is a variable's, so it gets no code that could be read as a value.
            _ if !name.starts_with("_Z") && !name.starts_with("__spirv_") => {
                self.undefined.push(name.into());
                Ok(Referent::Program(Binding::Address(NOWHERE + self.undefined.len() as u64)))
            }
            _ if is_function(&readable) => {
                self.undefined.push(name.into());
                self.trap(
                    Code::NeverInstantiated,
                    format!("this calls `{readable}`, which neither the unit's source nor any loaded module defines"),
                )
            }
            _ => refuse(Code::OptimisedOut, name, "which no loaded module defines"),
        }
    }

    /// Where the program has what the section holds, if it does.
    fn in_program(&self, index: SectionIndex) -> Outcome<Option<Binding>> {
        let section = self.file.section_by_index(index).map_err(unsupported)?;
        let SectionFlags::Elf { sh_flags, .. } = section.flags() else { return Ok(None) };
        let is_writable =
            sh_flags.0 & elf::SHF_WRITE.0 != 0 && !section.name().is_ok_and(|name| name.contains(".rel.ro"));
        let owners = self.owners.get(&index).map_or(&[][..], Vec::as_slice);
        if owners.iter().any(|owner| owner.address() != 0) {
            return if is_writable { Err(unsupported("several variables share a section")) } else { Ok(None) };
        }
        for owner in owners {
            let name = owner.name().map_err(unsupported)?;
            let linkage = linkage(owner, sh_flags.0 & elf::SHF_GROUP.0 != 0);
            let found = match owner.kind() {
                SymbolKind::Text => self.program.function(name, linkage)?,
                _ => {
                    let is_initialised_by_code = self.initialised.contains(&index)
                        && !(owner.size() == 1 && is_stateless(self.file.data(), name));
                    self.program.data(name, owner.size(), linkage, is_writable, is_initialised_by_code)?
                }
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn section(&mut self, index: SectionIndex, is_entry: bool) -> Outcome<Referent> {
        if let Some(known) = self.sections.get(&index) {
            return Ok(known.clone());
        }
        let target = match if is_entry { None } else { self.in_program(index)? } {
            Some(binding) => Referent::Program(binding),
            None => {
                let (start, relocations) = self.load(index)?;
                self.relocations.extend(relocations.into_iter().chain(self.unwind.remove(&index).unwrap_or_default()));
                Referent::Own(start)
            }
        };
        self.sections.insert(index, target.clone());
        Ok(target)
    }

    fn target(&mut self, index: SymbolIndex) -> Outcome<Referent> {
        let symbol = self.file.symbol_by_index(index).map_err(unsupported)?;
        if let Some(section) = symbol.section_index() {
            return Ok(match self.section(section, false)? {
                Referent::Own(start) => Referent::Own(start.wrapping_add(symbol.address())),
                program => program,
            });
        }
        if !self.imports.contains_key(&index) {
            let target = self.import(&symbol)?;
            self.imports.insert(index, target);
        }
        Ok(self.imports[&index].clone())
    }

    fn write(&mut self, place: u64, bytes: &[u8]) -> Outcome<()> {
        let room = self.image.get_mut(place as usize..).and_then(|rest| rest.get_mut(..bytes.len()));
        room.map(|room| room.copy_from_slice(bytes)).ok_or_else(|| unsupported("a relocation is outside its section"))
    }

    /// Has the instruction at an offset refer to an address, by a detour if that is out of its reach.
    fn aim(
        &mut self,
        field: Field,
        base: u64,
        place: u64,
        to: u64,
        detours: &mut FxHashMap<Vec<u8>, u64>,
    ) -> Outcome<()> {
        let bytes = self.image.get(place as usize..).and_then(|rest| rest.first_chunk());
        let instruction = u32::from_le_bytes(*bytes.ok_or_else(|| unsupported("a relocation is outside its section"))?);
        if let Some(aimed) = field.aimed(instruction, base + place, to) {
            return self.write(place, &aimed.to_le_bytes());
        }
        let detour = field.detour(to);
        let start = match detours.get(&detour) {
            Some(known) => *known,
            None => self.append(&detour, detour.len() as u64, CODE_ALIGNMENT)?,
        };
        detours.insert(detour, start);
        let diverted = field.diverted(instruction, base + place, base + start);
        self.write(place, &diverted.ok_or_else(|| unsupported("it is too far from the program's data"))?.to_le_bytes())
    }

    /// The global offset table starts where the image does; its slots come last, one for each symbol that needs one.
    fn relocate(&mut self, targets: &[Referent], base: u64) -> Outcome<()> {
        let (mut slots, mut detours) = (FxHashMap::default(), FxHashMap::default());
        for (Relocation { place, kind, symbol, addend }, target) in
            std::mem::take(&mut self.relocations).into_iter().zip(targets)
        {
            let relocation = (self.machine.relocation)(kind);
            let subject = match relocation {
                Some(machine::Relocation::Static(Fixup { subject, .. })) => subject,
                // The addend would belong in the slot.
                Some(machine::Relocation::InCode(subject, _)) if subject == Subject::Symbol || addend == 0 => subject,
                _ => return Err(unsupported(format!("it has a relocation of type {}", kind.0))),
            };
            let address = match target {
                Referent::Own(offset) => base.wrapping_add(*offset),
                Referent::Program(Binding::Address(address)) => *address,
                Referent::Program(Binding::ThreadLocal(_)) if subject == Subject::ThreadLocalSlot => 0,
                Referent::Program(Binding::ThreadLocal(_)) => {
                    return Err(unsupported("it reaches a thread-local in an unknown way"));
                }
            };
            let mut slot = || -> Outcome<u64> {
                if let Some(known) = slots.get(&symbol) {
                    return Ok(*known);
                }
                let slot = self.append(&address.to_le_bytes(), 8, 8)?;
                slots.insert(symbol, slot);
                if subject == Subject::ThreadLocalSlot {
                    let value = match target {
                        Referent::Program(Binding::ThreadLocal(step)) => step.clone(),
                        _ => Arc::new(Step::Constant(address.into())),
                    };
                    self.blanks.push(Blank {
                        offset: slot,
                        setter: self.machine.stubs.runtime().set_thread_local,
                        value,
                    });
                }
                Ok(slot)
            };
            let from = match subject {
                Subject::Symbol => address,
                Subject::Slot | Subject::ThreadLocalSlot => base + slot()?,
                Subject::Table => base,
                Subject::ThreadLocalOffset => return Err(unsupported("it reaches a thread-local in an unknown way")),
            };
            let Some(machine::Relocation::Static(Fixup { anchor, size, .. })) = relocation else {
                if let Some(machine::Relocation::InCode(_, field)) = relocation {
                    self.aim(field, base, place, from.wrapping_add_signed(addend), &mut detours)?;
                }
                continue;
            };
            let origin = match anchor {
                Anchor::None => 0,
                Anchor::Place => base.wrapping_add(place),
                Anchor::Table => base,
            };
            let value = from.wrapping_sub(origin).wrapping_add_signed(addend);
            match i32::try_from(value as i64) {
                _ if size == 8 => self.write(place, &value.to_le_bytes())?,
                Ok(narrow) => self.write(place, &narrow.to_le_bytes())?,
                Err(_) => return Err(unsupported("it is too far from the program's data")),
            }
        }
        Ok(())
    }

    fn entry(&mut self, symbol: &str) -> Outcome<u64> {
        let only = self.file.symbol_by_name(symbol).ok_or_else(|| unsupported("it has no entry"))?;
        match self.section(only.section_index().ok_or_else(|| unsupported("it has no entry"))?, true)? {
            Referent::Own(start) => Ok(start + only.address()),
            Referent::Program(_) => Err(unsupported("it has no entry")),
        }
    }
}

fn initialised_at_start(file: &File<'_>) -> FxHashSet<SectionIndex> {
    let is_start = |name: &str| {
        ["text.startup", "__cxx_global_var_init", "__static_initialization", "_GLOBAL__sub_I"]
            .iter()
            .any(|part| name.contains(part))
    };
    let sections = file.sections().filter(|section| section.name().is_ok_and(is_start));
    let target = |(_, relocation): (u64, object::Relocation)| match relocation.target() {
        RelocationTarget::Symbol(symbol) => file.symbol_by_index(symbol).ok()?.section_index(),
        _ => None,
    };
    sections.flat_map(|section| section.relocations().filter_map(target).collect::<Vec<_>>()).collect()
}

pub(crate) fn link(object: &[u8], entry: &str, program: &Program<'_>, process: &Process) -> Outcome<Linked> {
    let file = File::parse(object).map_err(unsupported)?;
    if file.elf_header().e_machine.get(LittleEndian) != process.machine.elf {
        return Err(unsupported("it is for another processor than the program's"));
    }
    let mut owners = FxHashMap::<_, Vec<_>>::default();
    for symbol in
        file.symbols().filter(|symbol| matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data | SymbolKind::Tls))
    {
        if let Some(section) = symbol
            .section_index()
            .filter(|_| symbol.name().is_ok_and(|name| !name.is_empty() && !name.starts_with(".L")))
        {
            owners.entry(section).or_default().push(symbol);
        }
    }
    let (sections, imports, unwind, relocations, blanks, refusals, undefined) = Default::default();
    let mut linker = Linker {
        file: &file,
        program,
        owners,
        initialised: initialised_at_start(&file),
        machine: process.machine,
        image: process.machine.stubs.runtime().code.to_vec(),
        sections,
        imports,
        unwind,
        relocations,
        blanks,
        refusals,
        undefined,
    };
    let unwind_tables = linker.load_unwind_tables()?;
    let entry = linker.entry(entry)?;
    let (place, jump) = process.machine.stubs.entry_to(entry);
    linker.write(place, &jump)?;
    let mut targets = Vec::new();
    while let Some(next) = linker.relocations.get(targets.len()) {
        targets.push(linker.target(next.symbol)?);
    }
    let address = process.free_address(None, (linker.image.len() + MAX_ADDED * targets.len() + 8) as u64)?;
    linker.relocate(&targets, address)?;
    let functions = linker.sections.iter().filter_map(|(index, target)| {
        let (Referent::Own(start), owner) =
            (target, linker.owners.get(index)?.first().filter(|owner| owner.kind() == SymbolKind::Text)?)
        else {
            return None;
        };
        Some((*start..start + owner.size(), owner.name().ok()?))
    });
    let code = |range: Range<u64>| linker.image.get(range.start as usize..range.end as usize).unwrap_or_default();
    let (decoder, mut bodies) = (process.machine.decoder, functions.clone().map(|(range, _)| code(range)));
    let multiplies = bodies.clone().any(|body| decoder.multiplies(body));
    let fuses = bodies.any(|body| decoder.fusing(body) == Some(machine::Fusing::Done));
    let functions = functions
        .filter(|(_, name)| !name.contains("__offsight"))
        .map(|(range, name)| (address + range.start..address + range.end, name.to_string()));
    let nowhere = linker.undefined.iter().zip(NOWHERE + 1..).map(|(name, at)| (at..at + 1, name.clone()));
    let functions = functions.chain(nowhere).collect();
    let linked = linker.sections.keys().filter_map(|index| linker.owners.get(index)?.first()?.name().ok());
    let carrier = { linked }.find(|name| name.starts_with(&format!("_Z{}{YIELD}", YIELD.len()))).map(String::from);
    let placed = Placed {
        address,
        bytes: Arc::new(linker.image),
        unwind_tables: unwind_tables.map(|start| address + start),
        functions,
    };
    Ok(Linked {
        placed: Arc::new(placed),
        blanks: linker.blanks,
        refusals: linker.refusals,
        undefined: linker.undefined,
        carrier,
        multiplies,
        fuses,
    })
}

impl Linked {
    /// The symbols of the functions that were compiled, and not found in the program.
    pub fn functions(&self) -> Vec<String> {
        self.placed.functions.iter().map(|(_, name)| name.clone()).collect()
    }

    pub fn has_the_code_of(&self, other: &Linked) -> bool {
        self.placed.bytes == other.placed.bytes
    }

    /// The step that runs the thunk on the addresses that `inputs` yield.
    pub fn call(&self, text: &str, inputs: Vec<Node>, span: Span) -> Node {
        let call = |offset, arguments| {
            let function =
                Arc::new(Step::Member { object: Arc::new(Step::Placed(self.placed.clone())), offset, name: None });
            Invocation::with_pointers(text, function, arguments, Returned::word(), span)
        };
        self.blanks.iter().fold(call(0, inputs), |rest, blank| {
            let place = Arc::new(Step::Constant((self.placed.address + blank.offset).into()));
            Arc::new(Step::Then(call(blank.setter, vec![place, blank.value.clone()]), rest))
        })
    }
}
