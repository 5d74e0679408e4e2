//! Walks a thread's stack, one call at a time and only as far as it is asked.

use std::sync::{Arc, OnceLock, PoisonError};

use offsight_image::{CfaRule, DebugInfo, Die, DieId, RegisterRule, UnwindRow};
use offsight_resolver::{Module, Outcome};

use crate::context::Context;
use crate::sycl::WorkItemLoops;
use crate::{LoadedModule, Process, RecordedFrame, Registers, location, memory};

/// Enough for an overflowed 8 MiB stack of the smallest frames.
const MAX_CALLS: usize = 1 << 19;
/// Each signal frame may move to another stack, so only their count bounds a cycle through them.
const MAX_SIGNALS: usize = 256;

pub(crate) const FRAME_POINTER: u32 = 6;
/// rbx, rbp, r12 to r15, and the thread pointer.
const PRESERVED: [u32; 7] = [3, FRAME_POINTER, 12, 13, 14, 15, Registers::FS_BASE];

/// One real call on a stack. Its function may hold several inlined frames.
pub(crate) struct Call {
    /// The thread's index, and how many calls are further in. `None` for a place that no thread is at.
    pub position: Option<(usize, usize)>,
    pub state: RecordedFrame,
    pub module: Option<(Module, LoadedModule)>,
    row: OnceLock<Option<UnwindRow>>,
    scopes: OnceLock<Vec<DieId>>,
    pub frame_base: OnceLock<Outcome<u64>>,
    is_outside_body: OnceLock<bool>,
    pub loops: OnceLock<Outcome<Option<WorkItemLoops>>>,
}

#[derive(Default)]
pub(crate) struct Stack {
    calls: Vec<Arc<Call>>,
    signals: usize,
    is_complete: bool,
}

pub(crate) fn state(registers: Registers, is_after_call: bool) -> RecordedFrame {
    RecordedFrame { registers, is_after_call, symbol: None, module: None }
}

impl Call {
    pub fn new(process: &Process, position: Option<(usize, usize)>, state: RecordedFrame) -> Call {
        let (row, scopes, frame_base, is_outside_body, loops) = Default::default();
        let mut call = Call { position, state, module: None, row, scopes, frame_base, is_outside_body, loops };
        call.module = call
            .address()
            .and_then(|address| process.module_at(address))
            .map(|(module, loaded)| (module, loaded.clone()));
        call
    }

    pub fn pc(&self) -> Option<u64> {
        self.state.registers.word(Registers::PC)
    }

    /// An address in the instruction that is under way: a return address may belong to the next line or function.
    pub fn address(&self) -> Option<u64> {
        Some(self.pc()?.wrapping_sub(self.state.is_after_call.into()))
    }

    pub fn loaded(&self) -> Option<&LoadedModule> {
        self.module.as_ref().map(|(_, loaded)| loaded)
    }

    pub fn file_address(&self) -> Option<u64> {
        Some(self.address()?.wrapping_sub(self.loaded()?.bias))
    }

    /// Whether the function has not yet set its frame up, or has begun to take it down.
    pub fn is_outside_body(&self) -> bool {
        let look_up = || {
            let (info, address) = (self.debug_info()?, self.file_address()?);
            info.is_outside_body(self.scopes().next()?.ranges().first()?.clone(), address)
        };
        // A GPU's lane can trap in a prologue.
        let is_interrupted = !self.state.is_after_call || matches!(self.position, Some((_, 0)));
        *self.is_outside_body.get_or_init(|| is_interrupted && !self.is_sycl() && look_up() == Some(true))
    }

    pub fn is_device(&self) -> bool {
        self.loaded().is_some_and(|loaded| loaded.is_device)
    }

    /// Whether it is a kernel's code on a CPU device.
    pub fn is_sycl(&self) -> bool {
        self.is_device() && self.loaded().is_some_and(|loaded| loaded.image.elf().machine != offsight_cubin::MACHINE)
    }

    pub fn debug_info(&self) -> Option<&DebugInfo> {
        self.loaded()?.image.debug_info().ok()
    }

    /// The mangled name of the function.
    pub fn symbol(&self) -> Option<&str> {
        let own = || Some(self.loaded()?.image.symbol_at(self.file_address()?)?.name);
        self.state.symbol.as_deref().or_else(own)
    }

    /// The function, then its inlined calls and blocks inwards.
    pub fn scopes(&self) -> impl Iterator<Item = Die<'_>> {
        let find = || Some(self.debug_info()?.scopes_at(self.file_address()?).iter().map(Die::id).collect());
        self.scopes.get_or_init(|| find().unwrap_or_default()).iter().filter_map(|id| self.debug_info()?.die(*id))
    }

    /// Takes the scopes of a call at the same address.
    pub fn share_scopes(&self, other: &Call) {
        other.scopes.get().into_iter().for_each(|scopes| _ = self.scopes.get_or_init(|| scopes.clone()));
    }

    fn row(&self) -> Option<&UnwindRow> {
        self.row.get_or_init(|| self.loaded()?.image.unwind_row(self.file_address()?)).as_ref()
    }

    /// The canonical frame address: the stack pointer before the call.
    pub fn cfa(&self, process: &Process) -> Option<u64> {
        if process.target().gpu().is_some() {
            return process.lane_cfa(self.position?.1);
        }
        match &self.row()?.cfa {
            CfaRule::Register { register, offset } => {
                Some(self.state.registers.word(*register)?.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(ops) => location::address(ops, &Context::for_unwinding(process, self), None).ok(),
        }
    }

    fn caller_by_rules(&self, process: &Process, row: &UnwindRow) -> Option<RecordedFrame> {
        let (own, cfa) = (&self.state.registers, self.cfa(process)?);
        let mut registers = Registers::default();
        for number in PRESERVED {
            registers.set(number, own.get(number));
        }
        registers.set(Registers::SP, Some(cfa.into()));
        let compute = |ops| location::address(ops, &Context::for_unwinding(process, self), Some(cfa)).ok();
        let saved_at = |address| memory::word(process.target(), address).ok();
        // Rules for vector registers do not say how much of them was saved.
        for (number, rule) in row.registers.iter().filter(|(number, _)| *number <= Registers::PC) {
            let content = match rule {
                RegisterRule::Undefined => None,
                RegisterRule::Same => own.word(*number),
                RegisterRule::At(offset) => saved_at(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Is(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::In(other) => own.word(*other),
                RegisterRule::AtExpression(ops) => compute(ops).and_then(saved_at),
                RegisterRule::IsExpression(ops) => compute(ops),
            };
            registers.set(*number, content.map(u128::from));
        }
        Some(state(registers, !row.is_signal_frame))
    }

    /// For code without unwind tables. A guess counts only if it returns into some module.
    fn caller_by_convention(&self, process: &Process) -> Option<RecordedFrame> {
        let (own, target) = (&self.state.registers, process.target());
        let return_through = |slot: u64, mut registers: Registers| {
            let pc = memory::word(target, slot).ok().filter(|pc| process.module_at(*pc).is_some())?;
            registers.set(Registers::PC, Some(pc.into()));
            registers.set(Registers::SP, Some(slot.checked_add(8)?.into()));
            registers.set(Registers::FS_BASE, own.get(Registers::FS_BASE));
            Some(state(registers, true))
        };
        let after_wild_call = || {
            // Nothing has run at an address that holds no code, so all is as the caller left it.
            if self.state.is_after_call || self.module.is_some() || memory::number(target, self.pc()?, 1).is_ok() {
                return None;
            }
            let mut registers = Registers::default();
            PRESERVED.into_iter().for_each(|number| registers.set(number, own.get(number)));
            return_through(own.word(Registers::SP)?, registers)
        };
        after_wild_call().or_else(|| {
            let frame = own.word(FRAME_POINTER).filter(|frame| Some(*frame) >= own.word(Registers::SP))?;
            let mut registers = Registers::default();
            registers.set(FRAME_POINTER, Some(memory::word(target, frame).ok()?.into()));
            return_through(frame.checked_add(8)?, registers)
        })
    }

    fn unwind(&self, process: &Process) -> Option<RecordedFrame> {
        let caller = match self.row() {
            Some(row) => self.caller_by_rules(process, row)?,
            None => self.caller_by_convention(process)?,
        };
        let (pc, sp) = (caller.registers.word(Registers::PC)?, caller.registers.word(Registers::SP)?);
        let own_sp = self.state.registers.word(Registers::SP)?;
        let advances = sp > own_sp || sp == own_sp && !self.state.is_after_call;
        (!caller.is_after_call || pc != 0 && advances).then_some(caller)
    }
}

impl Process {
    /// The call that is `depth` calls out from where the thread stopped.
    pub(crate) fn call(&self, thread: usize, depth: usize) -> Option<Arc<Call>> {
        let mut stack = self.threads.get(thread)?.stack.lock().unwrap_or_else(PoisonError::into_inner);
        while stack.calls.len() <= depth && !stack.is_complete {
            let next = match (
                self.target().recorded_stack(thread).filter(|recorded| !recorded.is_empty()),
                stack.calls.last(),
            ) {
                _ if self.target().gpu().is_some() => self.lane_state(stack.calls.len()),
                (Some(recorded), _) => recorded.get(stack.calls.len()).cloned(),
                (None, Some(callee)) => callee.unwind(self),
                (None, None) => self.target().registers(thread).map(|registers| state(registers, false)),
            };
            match next.filter(|_| stack.calls.len() < MAX_CALLS && stack.signals < MAX_SIGNALS) {
                Some(next) => {
                    stack.signals += usize::from(!next.is_after_call);
                    let call = Call::new(self, Some((thread, stack.calls.len())), next);
                    stack.calls.push(Arc::new(call));
                }
                None => stack.is_complete = true,
            }
        }
        stack.calls.get(depth).cloned()
    }

    pub(crate) fn calls(&self, thread: usize) -> impl Iterator<Item = Arc<Call>> {
        (0..).map_while(move |depth| self.call(thread, depth))
    }

    /// What a recording must give back from [`Target::recorded_stack`](crate::Target::recorded_stack).
    pub fn stack_to_record(&self, thread: usize) -> Vec<RecordedFrame> {
        let record = |call: Arc<Call>| RecordedFrame {
            symbol: call.symbol().map(String::from),
            module: call
                .loaded()
                .map(|loaded| loaded.image.file_name().into_owned())
                .or_else(|| call.state.module.clone()),
            ..call.state.clone()
        };
        self.calls(thread).map(record).collect()
    }
}
