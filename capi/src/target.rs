//! A program that a debugger serves through callbacks.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use offsight::{Binary, Registers, Target};

use crate::OffsightDiagnostic;
use crate::boundary::{Outcome, exclusive, path, quietly, shared, text};

/// The threads that a callback lists.
pub struct OffsightThreads(Vec<u32>);

/// The registers that a callback sets.
pub struct OffsightRegisters(Registers);

/// The binaries that a callback lists.
pub struct OffsightBinaries(Vec<Binary>);

/// What a debugger provides of a stopped x86-64 or AArch64 program.
///
/// The callbacks run one at a time, and only during a call on the session, but not always on the caller's thread. They
/// must return normally, and must not use the session.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OffsightTarget {
    /// `sizeof(OffsightTarget)`, so that a later version can add fields.
    pub size: usize,
    /// Passed to each callback. It must outlive the session.
    pub context: *mut c_void,
    /// Fills the whole buffer, or returns false. Code must read as it is without breakpoints.
    pub read: Option<unsafe extern "C" fn(context: *mut c_void, address: u64, buffer: *mut u8, size: usize) -> bool>,
    /// Calls `offsight_threads_add` for each thread, first for the one that stopped.
    pub threads: Option<unsafe extern "C" fn(context: *mut c_void, threads: *mut OffsightThreads)>,
    /// Calls `offsight_registers_set` for each known register of a thread's innermost frame.
    pub registers: Option<unsafe extern "C" fn(context: *mut c_void, thread: u32, registers: *mut OffsightRegisters)>,
    /// Lists the executable, and then any libraries that the dynamic linker's list in memory does not name.
    pub modules: Option<unsafe extern "C" fn(context: *mut c_void, binaries: *mut OffsightBinaries)>,
}

// SAFETY: the header says that callbacks may run on any thread.
unsafe impl Send for OffsightTarget {}

pub(crate) struct Callbacks(Mutex<OffsightTarget>);

impl Callbacks {
    pub unsafe fn new(target: *const OffsightTarget) -> Outcome<Callbacks> {
        let misuse = || OffsightDiagnostic::plain("misuse", "the target needs its `size` and all four callbacks");
        // SAFETY: `size` is read alone, since it says whether the rest is there.
        if *unsafe { shared(target.cast::<usize>()) }? < size_of::<OffsightTarget>() {
            return Err(misuse());
        }
        match *unsafe { shared(target) }? {
            own @ OffsightTarget { read: Some(_), threads: Some(_), registers: Some(_), modules: Some(_), .. } => {
                Ok(Callbacks(Mutex::new(own)))
            }
            _ => Err(misuse()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, OffsightTarget> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

// SAFETY, for each call below: the callback gets its own context, and a place that lives until it returns.
impl Target for Callbacks {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let own = self.lock();
        own.read.is_some_and(|read| unsafe { read(own.context, address, buffer.as_mut_ptr(), buffer.len()) })
    }

    fn threads(&self) -> Vec<u32> {
        let (own, mut listed) = (self.lock(), OffsightThreads(Vec::new()));
        if let Some(threads) = own.threads {
            unsafe { threads(own.context, &mut listed) }
        }
        listed.0
    }

    fn registers(&self, thread: u32) -> Registers {
        let (own, mut known) = (self.lock(), OffsightRegisters(Registers::default()));
        if let Some(registers) = own.registers {
            unsafe { registers(own.context, thread, &mut known) }
        }
        known.0
    }

    fn modules(&self) -> Vec<Binary> {
        let (own, mut listed) = (self.lock(), OffsightBinaries(Vec::new()));
        if let Some(modules) = own.modules {
            unsafe { modules(own.context, &mut listed) }
        }
        listed.0
    }
}

/// Lists a thread by the system's id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_threads_add(threads: *mut OffsightThreads, id: u32) {
    if let Ok(threads) = unsafe { exclusive(threads) } {
        threads.0.push(id);
    }
}

/// Sets a register by the name that gdb has for it. `high` is 0 for one of 64 bits.
/// Returns false for a register that offsight does not use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_registers_set(
    registers: *mut OffsightRegisters,
    name: *const c_char,
    low: u64,
    high: u64,
) -> bool {
    let content = u128::from(high) << 64 | u128::from(low);
    quietly(|| unsafe { Ok(exclusive(registers)?.0.set_named(text(name)?, content)) })
}

/// Lists a file whose first byte is at this address.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_binaries_add_loaded_at(
    binaries: *mut OffsightBinaries,
    file: *const c_char,
    address: u64,
) {
    if let (Ok(binaries), Ok(file)) = unsafe { (exclusive(binaries), path(file)) } {
        binaries.0.push(Binary::loaded_at(file, address));
    }
}

/// Lists a file whose entry point is at this address, as `AT_ENTRY` gives it for the executable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_binaries_add_entered_at(
    binaries: *mut OffsightBinaries,
    file: *const c_char,
    address: u64,
) {
    if let (Ok(binaries), Ok(file)) = unsafe { (exclusive(binaries), path(file)) } {
        binaries.0.push(Binary::entered_at(file, address));
    }
}
