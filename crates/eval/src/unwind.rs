//! Walks a thread's stack, one call at a time and only as far as it is asked.

mod code;
mod records;
mod recover;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock, PoisonError};

use offsight_image::{CfaRule, DebugInfo, Die, DieId, RegisterRule, UnwindRow, is_runtime_library};
use offsight_machine::{Interrupted, Machine, RegisterType};
use offsight_resolver::{Module, Outcome};

use self::code::Functions;
use self::recover::Recovery;
use crate::context::Context;
use crate::sycl::WorkItemLoops;
use crate::{LoadedModule, Process, RecordedFrame, Registers, location, memory};

/// Enough for an overflowed 8 MiB stack of the smallest frames.
const MAX_CALLS: usize = 1 << 19;
/// Each signal frame may move to another stack, so only their count bounds a cycle through them.
const MAX_SIGNALS: usize = 256;

/// One real call on a stack. Its function may hold several inlined frames.
pub(crate) struct PhysicalFrame {
    /// The thread's index, and how many calls are further in. `None` for a place that no thread is at.
    pub position: Option<(usize, usize)>,
    machine: &'static Machine,
    pub state: RecordedFrame,
    pub module: Option<(Module, LoadedModule)>,
    row: OnceLock<Option<UnwindRow>>,
    scopes: OnceLock<Vec<DieId>>,
    pub frame_base: OnceLock<Outcome<u64>>,
    is_outside_body: OnceLock<bool>,
    /// Its caller says that the function which debug info describes is the one that was called.
    pub is_identified: OnceLock<bool>,
    pub loops: OnceLock<Outcome<Option<WorkItemLoops>>>,
}

#[derive(Default)]
pub(crate) struct Stack {
    calls: Vec<Arc<PhysicalFrame>>,
    /// Callers that were found together with the last call.
    ahead: VecDeque<RecordedFrame>,
    functions: Functions,
    signals: usize,
    is_complete: bool,
}

/// How a frame came to be where it is.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    /// It made a call, or was interrupted.
    Real,
    /// It has not started: whoever made a fibre put a function's address at the base of its stack.
    Base,
    /// No call can have left this return address.
    Garbage,
}

pub(crate) fn state(registers: Registers, is_after_call: bool) -> RecordedFrame {
    RecordedFrame { registers, is_after_call, is_guessed: false, symbol: None, module: None }
}

/// The context that the kernel put on the stack for a signal's handler. `address` is just above its return address.
fn signal_context(process: &Process, address: u64) -> Option<Interrupted> {
    process.machine.linux.signal_context(&|address, buffer| process.read(address, buffer), address)
}

impl PhysicalFrame {
    pub fn new(process: &Process, position: Option<(usize, usize)>, state: RecordedFrame) -> PhysicalFrame {
        let (row, scopes, frame_base, is_outside_body, is_identified, loops) = Default::default();
        let mut call = PhysicalFrame {
            position,
            machine: process.machine,
            state,
            module: None,
            row,
            scopes,
            frame_base,
            is_outside_body,
            is_identified,
            loops,
        };
        call.module = call
            .address()
            .and_then(|address| process.module_at(address))
            .map(|(module, loaded)| (module, loaded.clone()));
        call
    }

    pub fn pc(&self) -> Option<u64> {
        self.state.registers.word(self.machine.pc)
    }

    fn frame_pointer(&self) -> Option<u64> {
        self.state.registers.word(self.machine.frame_pointer)
    }

    pub fn sp(&self) -> Option<u64> {
        self.state.registers.word(self.machine.stack_pointer)
    }

    /// An address at or above the stack pointer. A caller that was found by its frame record may lack that.
    fn floor(&self) -> Option<u64> {
        self.sp().or_else(|| self.machine.link_register.and(self.frame_pointer()))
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

    pub fn is_in_runtime(&self) -> bool {
        self.loaded().is_some_and(|loaded| is_runtime_library(&loaded.image.file_name()))
    }

    pub fn is_device(&self) -> bool {
        self.loaded().is_some_and(|loaded| loaded.is_device)
    }

    /// Whether it is a kernel's code on a CPU device.
    pub fn is_sycl(&self) -> bool {
        self.loaded().is_some_and(LoadedModule::has_cpu_kernels)
    }

    pub fn is_on_gpu(&self) -> bool {
        self.loaded().is_some_and(|loaded| loaded.image.gpu().is_some())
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
    pub fn share_scopes(&self, other: &PhysicalFrame) {
        other.scopes.get().into_iter().for_each(|scopes| _ = self.scopes.get_or_init(|| scopes.clone()));
    }

    /// Takes what the code alone decides from an earlier call that was stopped at the same address.
    pub fn share_code(&self, earlier: &PhysicalFrame) {
        earlier.row.get().into_iter().for_each(|row| _ = self.row.set(row.clone()));
        earlier.is_outside_body.get().into_iter().for_each(|is_outside| _ = self.is_outside_body.set(*is_outside));
        if let Some(Ok(None)) = earlier.loops.get() {
            _ = self.loops.set(Ok(None));
        }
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
        let mut registers = own.among(self.machine.preserved);
        registers.set(self.machine.stack_pointer, Some(cfa.into()));
        let compute = |ops| location::address(ops, &Context::for_unwinding(process, self), Some(cfa)).ok();
        let saved_at = |address| memory::word(process.target(), address).ok();
        let is_general =
            |number| matches!((self.machine.register_type)(number), RegisterType::Address | RegisterType::Integer(_));
        let halves = self.machine.half_preserved;
        for (whole, half) in halves.iter().map(|number| (*number, Registers::low_half(*number))) {
            registers.set(half, own.word(whole).or(own.word(half)).map(u128::from));
        }
        // Rules for other vector registers do not say how much of them was saved.
        for (number, rule) in row.registers.iter().filter(|(number, _)| is_general(*number) || halves.contains(number))
        {
            let number = &if halves.contains(number) { Registers::low_half(*number) } else { *number };
            let content = match rule {
                RegisterRule::Undefined => None,
                RegisterRule::Same => own.word(*number).or(registers.word(*number).filter(|_| !is_general(*number))),
                RegisterRule::At(offset) => saved_at(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Is(offset) => Some(cfa.wrapping_add_signed(*offset)),
                RegisterRule::In(other) => own.word(*other),
                RegisterRule::AtExpression(ops) => compute(ops).and_then(saved_at),
                RegisterRule::IsExpression(ops) => compute(ops),
            };
            registers.set(*number, content.map(u128::from));
        }
        if self.machine.link_register.is_some() {
            // Without a rule it is still in its register, which a call would have overwritten.
            let has_rule = row.registers.iter().any(|(number, _)| *number == row.return_address);
            let returns_to = if has_rule { &registers } else { own }.word(row.return_address);
            let pc = returns_to.map(|address| (self.machine.without_signature)(address, own));
            registers.set(row.return_address, None);
            registers.set(self.machine.pc, pc.map(u128::from));
        }
        if row.is_signal_frame
            && let Some(context) = signal_context(process, self.sp()?)
        {
            // The tables describe the general registers alone.
            for (number, content) in context.registers.iter() {
                if row.registers.iter().all(|(described, _)| *described != number) || !is_general(number) {
                    registers.set(number, Some(content));
                }
            }
        }
        let caller = RecordedFrame { is_guessed: self.state.is_guessed, ..state(registers, !row.is_signal_frame) };
        let (pc, sp) = (caller.registers.word(self.machine.pc)?, caller.registers.word(self.machine.stack_pointer)?);
        let own_sp = self.floor()?;
        let advances = sp > own_sp || sp == own_sp && !self.state.is_after_call;
        (!caller.is_after_call || pc != 0 && advances).then_some(caller)
    }

    /// The frame that a signal interrupted, if this is the kernel's code for the end of a handler.
    /// With a link register, its tables are missing or give only two registers.
    fn interrupted(&self, process: &Process) -> Option<RecordedFrame> {
        self.machine.link_register.filter(|_| self.state.is_after_call)?;
        code::call_before(process, self.pc()?).is_none().then_some(())?;
        Some(self.resumed(signal_context(process, self.sp()?)?))
    }

    /// A signal's context lacks what stays the same all through a thread.
    fn resumed(&self, context: Interrupted) -> RecordedFrame {
        let mut registers = self.state.registers.among(self.machine.preserved);
        context.registers.iter().for_each(|(number, content)| registers.set(number, Some(content)));
        RecordedFrame { is_guessed: self.state.is_guessed, ..state(registers, false) }
    }

    fn arrival(&self, process: &Process) -> Arrival {
        let Some(pc) = self.pc().filter(|_| self.state.is_after_call) else { return Arrival::Real };
        let is_real = match self.module {
            Some(_) => code::call_before(process, pc).is_some() || self.row().is_some_and(|row| row.is_signal_frame),
            None => code::may_return_outside_modules(process, pc),
        };
        if is_real || self.row().is_none() && signal_context(process, self.sp().unwrap_or(0)).is_some() {
            Arrival::Real
        } else if code::function_at(process, pc).is_some_and(|function| function.start == pc) {
            Arrival::Base
        } else {
            Arrival::Garbage
        }
    }
}

impl Stack {
    fn caller(&mut self, process: &Process) -> Option<RecordedFrame> {
        if self.ahead.is_empty() {
            let callee = self.calls.last()?;
            if let Some(interrupted) = callee.interrupted(process) {
                return Some(interrupted);
            } else if let Some(row) = callee.row() {
                return callee.caller_by_rules(process, row);
            }
            if let Some(link) = process.machine.link_register {
                return records::caller(process, &mut self.functions, callee, link);
            }
            self.ahead = Recovery::callers(process, &mut self.functions, &self.calls).into();
        }
        self.ahead.pop_front()
    }

    /// Adds a call, unless the stack has ended.
    fn grow(&mut self, process: &Process, thread: usize) -> Option<()> {
        let (target, depth) = (process.target(), self.calls.len());
        let recorded = target.recorded_stack(thread).filter(|recorded| !recorded.is_empty());
        let next = match recorded {
            _ if depth >= MAX_CALLS || self.signals >= MAX_SIGNALS => return None,
            _ if target.gpu().is_some() => process.lane_state(depth)?,
            Some(recorded) => recorded.get(depth)?.clone(),
            None if depth == 0 => state(target.registers(thread)?, false),
            None => self.caller(process)?,
        };
        self.signals += usize::from(!next.is_after_call);
        let mut call = PhysicalFrame::new(process, Some((thread, depth)), next);
        if recorded.is_none() && target.gpu().is_none() {
            match call.arrival(process) {
                Arrival::Real => {}
                Arrival::Base => return None,
                // It is listed, since it shows what overwrote the stack.
                Arrival::Garbage => (call.state.is_guessed, self.is_complete) = (true, true),
            }
        }
        self.calls.push(Arc::new(call));
        Some(())
    }
}

impl Process {
    /// The call that is `depth` calls out from where the thread stopped.
    pub(crate) fn call(&self, thread: usize, depth: usize) -> Option<Arc<PhysicalFrame>> {
        let mut stack = self.threads.get(thread)?.stack.lock().unwrap_or_else(PoisonError::into_inner);
        while stack.calls.len() <= depth && !stack.is_complete {
            if stack.grow(self, thread).is_none() {
                stack.is_complete = true;
            }
        }
        stack.calls.get(depth).cloned()
    }

    pub(crate) fn calls(&self, thread: usize) -> impl Iterator<Item = Arc<PhysicalFrame>> {
        (0..).map_while(move |depth| self.call(thread, depth))
    }

    /// What a recording must give back from [`Target::recorded_stack`](crate::Target::recorded_stack).
    pub fn stack_to_record(&self, thread: usize) -> Vec<RecordedFrame> {
        let record = |call: Arc<PhysicalFrame>| RecordedFrame {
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
