//! The traced program: passes on all that is the program's own, and reports breakpoints and fatal signals.
//!
//! Threads run independently. One that stops waits in a queue until it is served, and the others do not notice.

mod breakpoints;
mod calls;
mod children;
mod handler;
mod out_of_line;
mod signals;
mod tasks;
mod transfer;
mod traps;

use std::collections::VecDeque;
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use offsight_host::live::{self, ProcessMemory};
use offsight_machine::native::{self, DebugRegisters, UserRegisters};
use offsight_target::Thread;
use rustc_hash::FxHashMap;

use self::breakpoints::Breakpoints;
pub use self::out_of_line::SCRATCH_SIZE;
use self::tasks::{Kind, Task};
use self::traps::{Action, Trap};
use crate::sys::trace::{self, RawSignal, Report, Resume};

/// After so many stops, all threads that wait are queued. The kernel would always name the same few first.
const ROUND: u32 = 32;
const ALWAYS: Options = Options::PTRACE_O_TRACECLONE
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT)
    .union(Options::PTRACE_O_TRACESYSGOOD);
/// A child gets a copy of the traps. And nobody would be there to step over one if the tracer were killed.
const WITH_BREAKPOINTS: Options =
    Options::PTRACE_O_TRACEFORK.union(Options::PTRACE_O_TRACEVFORK).union(Options::PTRACE_O_EXITKILL);

pub enum Event {
    /// The process has become another program, which has run no instruction yet.
    Exec,
    /// A thread is at the breakpoint with this address.
    Trap(u64),
    /// A thread is about to get a signal that ends the program with a core.
    Fatal,
    Ended,
}

/// The thread of the last event. It stays stopped until the next one is asked for.
#[derive(Clone, Copy)]
enum Current {
    Exec,
    Trap(Trap),
    Fatal(Pid, RawSignal),
}

pub struct Tracee {
    pid: Pid,
    /// There is none before the first `exec`, nor for a program that its user may not read.
    memory: Option<Arc<ProcessMemory>>,
    tasks: FxHashMap<Pid, Task>,
    /// Those that have stopped, and were not served yet.
    ready: VecDeque<Pid>,
    served: u32,
    current: Option<Current>,
    breakpoints: Breakpoints,
    sigtrap: Action,
    has_children: bool,
    has_had_threads: bool,
    /// Each thread is detached, where it would be resumed.
    is_leaving: bool,
    is_over: bool,
}

impl Tracee {
    pub fn seize(pid: Pid) -> Result<Tracee, Errno> {
        ptrace::seize(pid, ALWAYS)?;
        Ok(Tracee {
            pid,
            memory: None,
            tasks: FxHashMap::from_iter([(pid, Task::new(Kind::Thread))]),
            ready: VecDeque::new(),
            served: 0,
            current: None,
            breakpoints: Breakpoints::default(),
            sigtrap: Action::default(),
            has_children: false,
            has_had_threads: false,
            is_leaving: false,
            is_over: false,
        })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn memory(&self) -> Option<&Arc<ProcessMemory>> {
        self.memory.as_ref()
    }

    /// Whether it has started a process since [`Tracee::expect_breakpoints`].
    pub fn has_children(&self) -> bool {
        self.has_children
    }

    /// Must follow an [`Event::Exec`] before any breakpoint is set.
    pub fn expect_breakpoints(&mut self) {
        let _ = ptrace::setoptions(self.pid, ALWAYS | WITH_BREAKPOINTS);
    }

    /// Lets the last event's thread go on, and serves all threads until one has an event.
    pub fn next(&mut self) -> Event {
        // The first process of a container outlives some signals, and a fault ends it only once it is not traced.
        if matches!(self.current, Some(Current::Fatal(..))) && self.pid.as_raw() == 1 {
            return Event::Ended;
        }
        self.go_on();
        loop {
            self.served = self.served.wrapping_add(1);
            if self.served.is_multiple_of(ROUND) && self.tasks.len() > 1 {
                while self.collect(None, false) {}
            }
            if self.is_over {
                return Event::Ended;
            }
            let Some(thread) = self.ready.pop_front() else {
                self.collect(None, true);
                continue;
            };
            if let Some(event) = self.serve(thread) {
                return event;
            }
        }
    }

    fn go_on(&mut self) {
        match self.current.take() {
            None => {}
            Some(Current::Exec) => self.resume(self.pid, 0),
            Some(Current::Trap(trap)) => self.pass_trap(trap),
            Some(Current::Fatal(thread, info)) => {
                self.resume(thread, info.signal());
                // The others stay stopped, or one might end the program in another way first.
                if self.wait_for(thread).is_some() {
                    self.ready.push_back(thread);
                }
            }
        }
    }

    fn serve(&mut self, thread: Pid) -> Option<Event> {
        let task = self.tasks.get_mut(&thread)?;
        let report = task.report.filter(|_| task.kind != Kind::Unclaimed)?;
        if std::mem::take(&mut task.is_new) {
            self.welcome(thread);
        }
        match report {
            Report::Signal(nix::libc::SIGTRAP) => return self.on_sigtrap(thread),
            Report::Signal(signal) => return self.deliver(thread, signal),
            Report::Exec if thread == self.pid => return Some(self.on_exec()),
            Report::Exec => self.detach(thread, 0),
            Report::Pause => {
                self.mend_call(thread);
                self.resume(thread, 0);
            }
            Report::SystemCall => {
                self.on_system_call(thread);
                self.resume(thread, 0);
            }
            Report::GroupStop | Report::Spawn | Report::Exit => self.resume(thread, 0),
        }
        None
    }

    fn on_exec(&mut self) -> Event {
        self.release_children();
        let _ = ptrace::setoptions(self.pid, ALWAYS);
        self.memory = ProcessMemory::open(self.pid.as_raw().cast_unsigned()).ok().map(Arc::new);
        (self.breakpoints, self.sigtrap) = (Breakpoints::default(), Action::inherited(self.pid));
        self.current = Some(Current::Exec);
        Event::Exec
    }

    fn on_system_call(&mut self, thread: Pid) {
        let Ok(registers) = UserRegisters::read(thread) else { return };
        self.follow_call(thread, registers);
        self.note_sigaction(thread, registers);
        self.check_childs_exec(thread, registers);
    }

    fn resume(&mut self, thread: Pid, signal: i32) {
        self.arm(thread);
        let Some(task) = self.tasks.get_mut(&thread) else { return };
        let Some(report) = task.report else { return };
        if signal == 0 && matches!(report, Report::Signal(_)) && !task.owed.is_empty() {
            let info = task.owed.remove(0);
            trace::set_signal_info(thread, &info);
            task.report = Some(Report::Signal(info.signal()));
            return self.ready.push_front(thread);
        }
        task.owed.drain(..).for_each(|info| trace::send_to_thread(thread, info.signal()));
        task.call.take_if(|call| !call.is_under_way());
        if self.is_leaving || task.is_leaving {
            if task.call.is_some() {
                let _ = ptrace::interrupt(thread);
            } else if !signals::has_trap_pending(thread) {
                return self.detach(thread, signal);
            }
        }
        task.report = None;
        let how = match report {
            Report::GroupStop if !self.is_leaving && !task.is_leaving => Resume::Listen,
            _ if task.call.is_some() || task.handling.is_some() => Resume::ToSystemCall,
            _ if task.sets_sigtrap || task.kind == Kind::Sharer => Resume::ToSystemCall,
            _ => Resume::Continue,
        };
        trace::resume(how, thread, signal);
    }

    fn detach(&mut self, thread: Pid, signal: i32) {
        self.tasks.remove(&thread);
        trace::resume(Resume::Detach, thread, signal);
    }

    fn current_id(&self) -> Option<Pid> {
        Some(match self.current? {
            Current::Exec => self.pid,
            Current::Trap(trap) => trap.thread,
            Current::Fatal(thread, _) => thread,
        })
    }

    /// The signal of an [`Event::Fatal`].
    pub fn fatal_signal(&self) -> Option<RawSignal> {
        if let Current::Fatal(_, info) = self.current? { Some(info) } else { None }
    }

    /// The thread of the last event.
    pub fn current_thread(&self) -> Option<Thread> {
        match self.current? {
            Current::Trap(trap) => Some(live::read_thread(trap.thread, trap.registers)),
            _ => self.stopped_thread(self.current_id()?),
        }
    }

    /// The thread of an [`Event::Trap`], without the wide vector registers.
    pub fn current_thread_in_brief(&self) -> Option<Thread> {
        let Current::Trap(trap) = self.current? else { return None };
        let mut registers = trap.registers.general();
        native::read_narrow_floating(trap.thread, &mut registers);
        Some(Thread { id: trap.thread.as_raw().cast_unsigned(), signal: None, registers })
    }

    fn stopped_thread(&self, thread: Pid) -> Option<Thread> {
        let mut registers = UserRegisters::read(thread).ok()?;
        // A thread that has hit a trap and waits to be served is at the breakpoint, and not in the middle of an instruction.
        let is_trapped = self.tasks.get(&thread)?.report == Some(Report::Signal(nix::libc::SIGTRAP));
        let before = registers.pc().wrapping_sub(native::TRAP_ADVANCE);
        if self.breakpoints.software(before).is_some_and(|it| is_trapped || it.original().len() > 1) {
            registers.set_pc(before);
        }
        let signal = self.fatal_signal().filter(|_| self.current_id() == Some(thread));
        Some(Thread {
            signal: signal.map(|info| info.signal().cast_unsigned()),
            ..live::read_thread(thread, registers)
        })
    }

    /// Stops all threads until the next event is asked for. The last event's comes first, and then the main one.
    pub fn hold_threads(&mut self) -> Vec<Thread> {
        self.hold();
        let Some(first) = self.current_thread() else { return Vec::new() };
        let mut others: Vec<Pid> = self.threads().filter(|thread| Some(*thread) != self.current_id()).collect();
        others.sort_by_key(|thread| (*thread != self.pid, *thread));
        [first].into_iter().chain(others.into_iter().filter_map(|thread| self.stopped_thread(thread))).collect()
    }

    /// Ends a program that has only just started, with this exit status.
    pub fn end(&mut self, status: u8) {
        let pc = match self.current.take() {
            Some(Current::Trap(trap)) => trap.registers.write(self.pid).map(|()| trap.registers.pc()),
            _ => UserRegisters::read(self.pid).map(|registers| registers.pc()),
        };
        self.set_breakpoints(Vec::new());
        let code = native::exit_code(status);
        if pc.ok().zip(self.memory.as_ref()).is_none_or(|(pc, memory)| memory.write(pc, &code).is_err()) {
            let _ = nix::sys::signal::kill(self.pid, nix::sys::signal::SIGKILL);
        }
        self.resume(self.pid, 0);
    }

    /// Takes all breakpoints away, and leaves whatever still runs to itself. The last event's thread goes last.
    pub fn leave(mut self) {
        self.release_children();
        if self.is_over {
            return;
        }
        self.is_leaving = true;
        self.hold();
        self.serve_until_alone();
        self.go_on();
        self.serve_until_alone();
    }

    fn serve_until_alone(&mut self) {
        while !self.is_over && self.tasks.keys().any(|task| Some(*task) != self.current_id()) {
            match self.ready.pop_front() {
                Some(thread) => _ = self.serve(thread),
                None => _ = self.collect(None, true),
            }
        }
    }

    /// Brings a stopped thread's debug registers up to date.
    fn arm(&mut self, thread: Pid) {
        let wanted: DebugRegisters = self.breakpoints.registers();
        let Some(task) = self.tasks.get_mut(&thread).filter(|it| it.kind == Kind::Thread && it.armed != wanted) else {
            return;
        };
        task.armed = wanted;
        if wanted.write(thread).is_err_and(|error| error != Errno::ESRCH) && wanted != DebugRegisters::default() {
            self.give_up_debug_registers();
            self.arm(thread);
        }
    }
}
