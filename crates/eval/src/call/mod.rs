//! Calls of the program's functions.

mod sandbox;
mod step;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use offsight_image::{Symbol, SymbolKind, demangle, is_runtime_library};
use offsight_resolver::{Binding, Code, Loader, Outcome, Use};
pub use sandbox::{CallBlock, Changes, MachineCall, MachineResult, Page, Sandbox};
pub(crate) use step::CallState;

use crate::memory::{self, PAGE};
use crate::{LoadedModule, MemoryCause, Process, StackFrame, refusal};

/// Addresses that no program, allocator or sanitiser is known to use. The sandbox takes those just below.
const UNUSED: u64 = 0x4f00_0000_0000;
const GIB: u64 = 1 << 30;
/// The largest object that can be placed.
const MAX_PLACED: u64 = 64 << 20;

type Start = fn() -> Outcome<Box<dyn Sandbox>>;

/// What a stop keeps for calls. By default there are none.
#[derive(Default)]
pub struct Calls {
    start: Option<Start>,
    sandbox: Mutex<Option<Box<dyn Sandbox>>>,
}

impl Calls {
    /// `start` runs at the first call, and again if its sandbox is lost.
    pub fn in_sandbox(start: Start) -> Calls {
        Calls { start: Some(start), sandbox: Mutex::default() }
    }

    /// Those of a later stop. Emptying the sandbox costs less than starting another.
    pub(crate) fn hand_over(&self) -> Calls {
        let mut sandbox = self.sandbox.lock().unwrap_or_else(PoisonError::into_inner).take();
        sandbox.iter_mut().for_each(|sandbox| sandbox.forget());
        Calls { start: self.start, sandbox: Mutex::new(sandbox) }
    }
}

fn has_line(module: &LoadedModule, address: u64) -> bool {
    module.image.debug_info().is_ok_and(|info| info.line_at(address).is_some())
}

impl Process {
    /// Why the program's code cannot be run here, if it is for another processor.
    pub fn why_foreign(&self) -> Option<String> {
        let (own, host) = (self.machine.name, std::env::consts::ARCH);
        (!self.machine.is_host())
            .then(|| format!("the program's code is for {own}, which this {host} machine cannot run"))
    }

    /// Lends the sandbox to one thread at a time.
    fn with_sandbox<T>(&self, name: &str, work: impl FnOnce(&mut dyn Sandbox) -> Outcome<T>) -> Outcome<T> {
        if let Some(why) = self.why_foreign() {
            return Err(refusal(Code::NoSandbox, format!("this calls {name}, and {why}")).help(format!(
                "evaluate it on an {} machine, or write out what the function computes",
                self.machine.name
            )));
        }
        let Some(start) = self.calls.start else {
            return Err(refusal(Code::NeedsCall, format!("this calls {name}, and calls are turned off"))
                .help("leave out `--no-calls`, write out what the function computes, or give it a model"));
        };
        let mut kept = self.calls.sandbox.lock().unwrap_or_else(PoisonError::into_inner);
        self.proceed()?;
        // It is taken out meanwhile, so that a panic drops it.
        let mut sandbox = match kept.take() {
            Some(sandbox) => sandbox,
            None if self.lack_at(UNUSED) == Some(MemoryCause::NoProcess) => return Err(memory::no_process("a call")),
            None => start()?,
        };
        let outcome = work(&mut *sandbox);
        let is_lost = outcome
            .as_ref()
            .is_err_and(|error| matches!(error.code, Code::NoSandbox | Code::CallLimit | Code::Cancelled));
        *kept = (!is_lost).then_some(sandbox);
        outcome
    }

    fn lack_at(&self, address: u64) -> Option<MemoryCause> {
        self.target().read(address, &mut [0]).err().map(|error| error.cause)
    }

    /// Whether the program has nothing mapped at an address.
    pub fn is_unmapped(&self, address: u64) -> bool {
        self.lack_at(address) == Some(MemoryCause::Unmapped)
    }

    /// Reads the target's memory as it is, and says why when it cannot.
    pub fn read_unchanged(&self, address: u64, buffer: &mut [u8]) -> Outcome<()> {
        memory::read(self.target(), address, buffer)
    }

    /// Room for code that is not the program's, within 2 GiB of `near`. Each result differs from the recent ones.
    pub fn free_address(&self, near: Option<u64>, size: u64) -> Outcome<u64> {
        static TAKEN: AtomicU64 = AtomicU64::new(0);
        let full = || refusal(Code::Limit, format!("there is no room for {size} bytes of code beside the program's"));
        let size = Some(size).filter(|size| *size <= MAX_PLACED).ok_or_else(full)?.next_multiple_of(PAGE) + PAGE;
        let offset = TAKEN.fetch_add(size, Ordering::Relaxed);
        let candidates = match near {
            None => vec![Some(UNUSED + offset % (512 * GIB))],
            Some(near) => {
                let first = (near - near % PAGE).saturating_add(offset % (GIB / 4));
                let distances = (2..=5).rev().map(|quarters| quarters * GIB / 4);
                distances
                    .clone()
                    .map(|by| first.checked_sub(by))
                    .chain(distances.map(|by| first.checked_add(by)))
                    .collect()
            }
        };
        // A dump that lists no mappings cannot tell what is unmapped, and has no modules to be near.
        let is_vacant = |page| if near.is_some() { self.is_unmapped(page) } else { self.lack_at(page).is_some() };
        let is_free = |start: &u64| {
            (1 << 20..(1 << 47) - GIB).contains(start) && (*start..start + size).step_by(PAGE as usize).all(is_vacant)
        };
        candidates.into_iter().flatten().find(is_free).ok_or_else(full)
    }

    /// The function that a symbol names, as the dynamic linker would find it for the frame's module.
    pub fn function_address(&self, frame: &StackFrame, symbol: &str) -> Outcome<Option<u64>> {
        let mut hosts = self.modules().filter(|(_, loaded)| !loaded.is_device);
        let own = frame.module().filter(|_| !frame.call.is_device());
        let Some(user) = own.or_else(|| Some(hosts.next()?.0)) else { return Ok(None) };
        let (module, address) = match self.linker.bind(user, symbol, Use::Call) {
            Binding::To(found) if found.kind == SymbolKind::Function => (found.module, found.address),
            Binding::To(_) => return Ok(None),
            // Compiled code may need a runtime that only another module was linked with. A kernel is linked to none.
            _ => {
                let mut runtimes = self.modules().filter(|(_, it)| {
                    !it.is_device && (frame.call.is_device() || is_runtime_library(&it.image.file_name()))
                });
                let found = runtimes.find_map(|(module, it)| Some((module, it.image.dynamic().export(symbol, None)?)));
                match found {
                    Some((module, export)) if export.symbol.kind == SymbolKind::Function => {
                        (module, export.symbol.address)
                    }
                    _ => return Ok(None),
                }
            }
        };
        self.loaded(module).map(|loaded| self.loaded_address(frame, loaded, address)).transpose()
    }

    /// Where a module's address was loaded. An indirect function's stands for the function that it chooses.
    pub fn loaded_address(&self, frame: &StackFrame, module: &LoadedModule, address: u64) -> Outcome<u64> {
        match module.image.symbol_at(address).filter(|symbol| symbol.address == address) {
            Some(symbol) => self.bound(frame, module, symbol),
            None => Ok(address.wrapping_add(module.bias)),
        }
    }

    fn bound(&self, frame: &StackFrame, module: &LoadedModule, symbol: Symbol<'_>) -> Outcome<u64> {
        let function = symbol.address.wrapping_add(module.bias);
        if !module.image.is_indirect(&symbol) {
            return Ok(function);
        }
        let name = format!("the function that chooses the code of `{}`", demangle(symbol.name));
        // The runtime's own choose among functions that compute the same.
        let is_users = || !is_runtime_library(&module.image.file_name()) && has_line(module, symbol.address);
        if self.machine.link_register.is_some() && is_users() {
            return Err(refusal(Code::NotInStop, format!("{name} needs the features of the program's processor"))
                .help("call the version that you mean by its own name"));
        }
        self.with_sandbox(&name, |sandbox| {
            let blocks = vec![CallBlock { address: sandbox.next_block(self)?, bytes: Default::default() }];
            let call = MachineCall { function, ..self.call_in(frame, &name) };
            Ok(sandbox.call(self, &call, &mut Changes { blocks, ..Changes::default() })?.integers[0])
        })
    }

    /// A call with the state of a frame's thread.
    fn call_in<'a>(&self, frame: &StackFrame, name: &'a str) -> MachineCall<'a> {
        let registers = self
            .target()
            .registers(frame.thread().unwrap_or(0))
            .filter(|_| !self.target().modules().iter().all(|module| module.is_device));
        let word = |number| registers.as_ref()?.word(number);
        MachineCall {
            name,
            thread_id: self.target().threads().get(frame.thread().unwrap_or(0)).map(|thread| thread.id),
            thread_pointer: word(self.machine.thread_pointer),
            float_controls: crate::float_mode::controls(self, &frame.call).unwrap_or_default(),
            ..MachineCall::default()
        }
    }
}
