//! The program's instructions, and what each function that it calls may do.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use object::elf;
use offsight_image::{SymbolKind, is_runtime_library};
use offsight_machine::{Destination, Effect, Flow, Instruction, Machine, Purpose, StackChange};
use offsight_workspace::Context;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::mpi::{function_name, is_library_name, number, signatures};

const LONGEST_INSTRUCTION: usize = 16;
/// For all the work on one call.
const MAX_STEPS: usize = 1 << 21;
const MAX_PLAIN_SIZE: usize = 512;
const MAX_PLAIN_DEPTH: usize = 8;

/// Functions of the C and C++ runtime that change none of the program's objects. Freeing one does.
const HARMLESS: &str = "printf __printf_chk fprintf __fprintf_chk puts putchar putc fputs fputc fwrite fflush fopen fopen64 \
    fclose open open64 creat close write sleep usleep alarm getpid getenv atoi atol strlen strcmp strncmp memcmp abs sqrt \
    clock malloc calloc _Znwm _Znam omp_get_thread_num omp_get_num_threads omp_get_wtime";
const NO_RETURN: &str = "abort exit _exit _Exit __assert_fail __stack_chk_fail _Unwind_Resume __cxa_throw __cxa_rethrow \
    __cxa_throw_bad_array_new_length __cxa_bad_cast _ZSt9terminatev __clang_call_terminate";

pub(super) struct Decoded {
    pub instruction: Instruction,
    pub effect: Effect,
    pub bytes: [u8; LONGEST_INSTRUCTION],
}

#[derive(Clone, PartialEq)]
pub(super) enum Callee {
    Mpi(String),
    Harmless,
    NoReturn,
    /// It writes only to its own frame, and perhaps to requests that it starts. So it can be stepped through.
    Plain {
        entry: u64,
        starts_requests: bool,
    },
    Opaque,
}

pub(super) struct Program<'a> {
    pub context: &'a Context<'a>,
    pub machine: &'static Machine,
    pub handle_size: u8,
    /// Another thread may be changing any memory that it can reach.
    pub is_shared: bool,
    decoded: RefCell<FxHashMap<u64, Option<Rc<Decoded>>>>,
    functions: RefCell<FxHashMap<u64, Callee>>,
    /// By each module's bias, the names that its slots are filled for.
    imports: RefCell<FxHashMap<u64, FxHashMap<u64, &'a str>>>,
    steps: Cell<usize>,
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

impl<'a> Program<'a> {
    pub fn new(context: &'a Context<'a>, handle_size: u8, is_shared: bool) -> Program<'a> {
        let (decoded, functions, imports, steps) = Default::default();
        Program {
            context,
            machine: context.process.machine,
            handle_size,
            is_shared,
            decoded,
            functions,
            imports,
            steps,
        }
    }

    /// `None` once the work has taken too long.
    pub fn spend(&self, steps: usize) -> Option<()> {
        self.steps.set(self.steps.get().saturating_add(steps));
        (self.steps.get() <= MAX_STEPS).then_some(())
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        address.checked_add(buffer.len() as u64)?;
        self.context.target().read(address, buffer).ok()
    }

    pub fn decode(&self, address: u64) -> Option<Rc<Decoded>> {
        let decode = || {
            let mut bytes = [0; LONGEST_INSTRUCTION];
            (1..=bytes.len()).rev().find(|length| self.read(address, &mut bytes[..*length]).is_some())?;
            let instruction = *self.machine.instructions(&bytes, address).first()?;
            Some(Rc::new(Decoded { instruction, effect: (self.machine.effect)(&bytes, address)?, bytes }))
        };
        self.decoded.borrow_mut().entry(address).or_insert_with(decode).clone()
    }

    /// Where the call leads that returns to an address.
    pub fn call_before(&self, end: u64) -> Option<Destination> {
        self.context.process.call_ending_at(end).map(|site| site.callee)
    }

    /// The addresses of the function that holds one, and its name.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, &'a str)> {
        let (symbol, offset) =
            self.context.process.symbol_at(address).filter(|it| it.0.kind == SymbolKind::Function)?;
        let start = address.checked_sub(offset)?;
        Some((start..start.checked_add(symbol.size)?, symbol.name))
    }

    /// The start of the function that an address is part of. A compiler moves unlikely paths to a symbol of their own.
    pub fn entry_for(&self, address: u64) -> Option<u64> {
        let (extent, name) = self.function_at(address)?;
        let Some((main, _)) = name.split_once(".cold") else { return Some(extent.start) };
        let (_, module) = self.context.process.module_at(address)?;
        Some(module.image.symbol_named(main)?.address.wrapping_add(module.bias))
    }

    fn import_at(&self, slot: u64) -> Option<&'a str> {
        let (_, module) = self.context.process.module_at(slot)?;
        let list = || {
            let dynamic = module.image.dynamic();
            let names = dynamic.imports().chain(dynamic.preemptible().map(|export| export.symbol.name));
            let names: FxHashSet<&str> = names.collect();
            names.into_iter().flat_map(|name| dynamic.slots(name).map(move |slot| (slot.address, name))).collect()
        };
        self.imports.borrow_mut().entry(module.bias).or_insert_with(list).get(&slot.wrapping_sub(module.bias)).copied()
    }

    /// The name and the first instruction of the function that a call or a jump leads to, if it leads to one.
    fn resolve(&self, to: Destination) -> Option<(&'a str, Option<u64>)> {
        match to {
            Destination::At(address) => {
                match self.machine.decoder.stub_slot(&|at, buffer| self.read(at, buffer), address) {
                    Some(slot) => self.resolve(Destination::Through(slot)),
                    None => {
                        let (extent, name) = self.function_at(address)?;
                        (extent.start == address && !name.contains(".cold")).then_some((name, Some(address)))
                    }
                }
            }
            Destination::Through(slot) => {
                let entry = number(self.context, slot, 8)
                    .filter(|at| self.function_at(*at).is_some_and(|it| it.0.start == *at));
                Some((self.import_at(slot)?, entry))
            }
            Destination::Computed => None,
        }
    }

    pub fn is_named(&self, to: Destination, name: &str) -> bool {
        self.resolve(to).is_some_and(|(own, _)| own == name)
    }

    pub fn entry_of(&self, to: Destination) -> Option<u64> {
        self.resolve(to)?.1
    }

    /// Where a jump leads, if that is another function.
    pub fn tail_call(&self, instruction: &Instruction) -> Option<Destination> {
        instruction.jump().filter(|to| matches!(to, Destination::Through(_)) || self.resolve(*to).is_some())
    }

    pub fn callee(&self, to: Destination) -> Callee {
        self.callee_within(to, MAX_PLAIN_DEPTH)
    }

    fn callee_within(&self, to: Destination, depth: usize) -> Callee {
        let Some((name, entry)) = self.resolve(to) else { return Callee::Opaque };
        if let Some(name) = function_name(name) {
            return Callee::Mpi(name.into());
        } else if is_among(name, NO_RETURN) || name.starts_with("_ZSt") && name.contains("__throw_") {
            return Callee::NoReturn;
        }
        let module = entry.and_then(|entry| self.context.process.module_at(entry)).map(|it| it.1.image.file_name());
        // The program may have a function of its own with such a name.
        let is_libraries =
            module.is_none_or(|it| is_runtime_library(&it) || is_library_name(&it) || it.contains("omp."));
        let Some(entry) = entry.filter(|_| !is_libraries && depth > 0) else {
            return if is_libraries && is_among(name, HARMLESS) { Callee::Harmless } else { Callee::Opaque };
        };
        if let Some(known) = self.functions.borrow().get(&entry) {
            return known.clone();
        }
        // A recursive call finds this.
        self.functions.borrow_mut().insert(entry, Callee::Opaque);
        let callee = self
            .starts_requests(entry, depth - 1)
            .map_or(Callee::Opaque, |starts_requests| Callee::Plain { entry, starts_requests });
        self.functions.borrow_mut().insert(entry, callee.clone());
        callee
    }

    /// `None` unless the function is [`Callee::Plain`].
    fn starts_requests(&self, entry: u64, depth: usize) -> Option<bool> {
        let (mut pending, mut seen, mut starts) = (vec![entry], FxHashSet::default(), false);
        let (mut writes_through_frame, mut sets_frame, mut reuses_frame) = (false, false, false);
        while let Some(address) = pending.pop() {
            if !seen.insert(address) {
                continue;
            }
            let decoded = self.decode(address).filter(|_| seen.len() <= MAX_PLAIN_SIZE)?;
            let (instruction, effect) = (&decoded.instruction, &decoded.effect);
            let call = if let Flow::Call(to) = instruction.flow { Some(to) } else { self.tail_call(instruction) };
            match call.map(|to| self.callee_within(to, depth)) {
                Some(Callee::NoReturn) if !matches!(instruction.flow, Flow::Branch(_)) => continue,
                Some(Callee::Mpi(name)) if signatures::is_quiet(&name) => {
                    starts |= signatures::started(&name).is_some()
                }
                Some(Callee::Plain { starts_requests, .. }) => starts |= starts_requests,
                Some(Callee::Harmless | Callee::NoReturn) => {}
                Some(_) => return None,
                None if matches!(instruction.flow, Flow::Jump(Destination::Computed) | Flow::Invalid) => return None,
                None => pending.extend(instruction.target()),
            }
            for written in effect.accesses.iter().filter(|access| access.purpose == Purpose::Write) {
                let (base, _) = written.slot()?;
                writes_through_frame |= base == self.machine.frame_pointer;
                [self.machine.frame_pointer, self.machine.stack_pointer].contains(&base).then_some(())?;
            }
            sets_frame |= instruction.stack == StackChange::SetFrame;
            reuses_frame |=
                instruction.stack == StackChange::None && effect.changed.contains(&self.machine.frame_pointer);
            pending.extend((!instruction.ends_path()).then_some(instruction.end));
        }
        (!writes_through_frame || sets_frame && !reuses_frame).then_some(starts)
    }

    /// Whether the program cannot write there.
    pub fn is_constant(&self, address: u64) -> bool {
        self.context.process.module_at(address).is_some_and(|(_, module)| {
            let mut segments = module.image.elf().segments.iter();
            segments.any(|segment| {
                (segment.kind == elf::PT_GNU_RELRO || segment.kind == elf::PT_LOAD && !segment.writable)
                    && address.wrapping_sub(module.bias).wrapping_sub(segment.address) < segment.memory_size
            })
        })
    }
}
