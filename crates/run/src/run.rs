//! One run of a program, as a series of events.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use nix::libc;
use offsight_host::HostTarget;
use offsight_host::live::{status_field, write_core};
use offsight_machine::SignalInfo;
use offsight_resolver::Code;
use offsight_symbols::Breakpoints;
use offsight_target::{LoadedModule, Thread};
use offsight_workspace::{Error, Frame, Options, Stop, Workspace, debug_search, live};

use crate::hit::Hit;
use crate::hooks::{self, Hook, Hooks};
use crate::launch::launch;
use crate::place::Place;
use crate::sys::process;
use crate::tracee::{self, Tracee};
use crate::watch::{Gate, Watch};
use crate::{CoreFile, Match, NotStarted, Refusal, Request, Terminal, WrittenCore};

/// The exit status of a program that was not let run, as for any wrong call of offsight.
const UNUSABLE: u8 = 2;

/// What the user must be told. The thread that it is about stays stopped until the next one is asked for.
pub enum Event {
    /// The run goes on, but may not do what was meant.
    Warning(Error),
    /// The place can never be reached, or the program cannot be traced. It ends before its `main`, with status 2.
    Unusable(Error),
    /// An expression will have no value at the place. If that is certain before `main`, the program ends as above.
    Refused(Refusal),
    /// The line that was asked for has no code, and this one stands for it.
    NextLine(u32),
    /// In this frame, the condition rests on the binary alone.
    WithoutSource(Frame),
    /// The condition holds, or has no value.
    Match(Match),
    /// A signal is about to end the program.
    Fatal,
    /// The place was reached so many times, and the condition never held. The run is at its end.
    NoMatch {
        /// How often.
        hits: u64,
        /// Those are the passes through its optimised code, of which the source may have more.
        is_optimised: bool,
    },
}

/// A program that is traced. Its parent learns of its end only when this process has ended too.
pub struct Run {
    tracee: Tracee,
    workspace: Workspace,
    /// The program when its modules were last read.
    stop: Option<Stop>,
    modules: Arc<[LoadedModule]>,
    /// The dynamic linker may have bound names since.
    needs_relinking: bool,
    /// The program has not yet loaded the libraries that it was linked with.
    is_starting: bool,
    is_over: bool,
    hooks: Hooks,
    place: Place,
    watch: Option<Watch>,
    /// The address of the last hit.
    address: Option<u64>,
    /// The last thread that stopped is at this one, and has yet to pass it.
    gate: Option<Gate>,
    warned: Vec<Error>,
    events: VecDeque<Event>,
}

fn gone() -> Error {
    Error::new("the program has ended, or its memory may not be read", "run a program that you may read")
}

impl Run {
    /// Makes this process the program, and returns in a new one that traces it. The caller must have no other thread.
    ///
    /// There standard output leads to standard error, and standard input is kept only if it is a terminal.
    pub fn start(command: &[OsString], request: Option<Request>, options: &Options) -> Result<Run, NotStarted> {
        let workspace = Workspace::new(options)?;
        debug_search(options)?;
        Ok(Run {
            tracee: launch(command)?,
            workspace,
            stop: None,
            modules: Arc::default(),
            needs_relinking: false,
            is_starting: false,
            is_over: false,
            hooks: Hooks::default(),
            place: Place::default(),
            watch: request.map(Watch::new),
            address: None,
            gate: None,
            warned: Vec::new(),
            events: VecDeque::new(),
        })
    }

    /// The id of the program's process, and of its main thread.
    pub fn pid(&self) -> u32 {
        self.tracee.pid().as_raw().cast_unsigned()
    }

    /// Lets the program run until there is something to tell. After `None`, call [`Run::finish`].
    pub fn next_event(&mut self) -> Option<Event> {
        while self.events.is_empty() && !self.is_over {
            if let Some(gate) = self.gate.take() {
                self.pass_gate(gate);
                continue;
            }
            match self.tracee.next() {
                tracee::Event::Exec => self.on_exec(),
                tracee::Event::Trap(address) => self.on_trap(address),
                tracee::Event::Fatal => {
                    self.address = None;
                    return Some(Event::Fatal);
                }
                tracee::Event::Ended => self.sum_up(),
            }
        }
        self.events.pop_front()
    }

    /// Leaves whatever still runs to itself.
    pub fn finish(self) {
        self.tracee.leave();
    }

    /// Takes the user's breakpoints away. A fatal signal is still reported.
    pub fn stop_watching(&mut self) {
        self.watch = None;
        self.set_breakpoints();
    }

    /// The terminal for a prompt, if the program has one in the foreground.
    pub fn terminal(&self) -> Option<Terminal> {
        Terminal::borrow(self.tracee.pid())
    }

    /// Stops all threads until the next event, and gives the frame of the match or of the fatal signal.
    pub fn hold(&mut self) -> Result<Frame, Error> {
        let threads = self.tracee.hold_threads();
        let stop = self.read_modules(threads)?;
        let number = self.watch.as_ref().zip(self.address).and_then(|(watch, address)| watch.frame_number(address));
        Ok(number.and_then(|number| stop.frames(1).ok()?.nth(number)).unwrap_or_else(|| stop.frame()))
    }

    /// Stops all threads until the next event, and writes their core.
    pub fn write_core(&mut self, core: &CoreFile) -> Result<WrittenCore, Error> {
        let threads = self.tracee.hold_threads();
        let memory = self.tracee.memory().ok_or_else(gone)?;
        let signal = self.tracee.fatal_signal().map_or([0; _], |info| info.0);
        let written = core.write(self.pid(), |file| write_core(file, self.pid(), &threads, memory, &signal));
        if self.tracee.fatal_signal().is_some() && core.is_kernels(self.pid()) {
            // That file may be the core of a match.
            process::forbid_core(self.tracee.pid());
        }
        written
    }

    fn read_modules(&mut self, threads: Vec<Thread>) -> Result<Stop, Error> {
        let memory = self.tracee.memory().filter(|_| !threads.is_empty()).ok_or_else(gone)?.clone();
        let signal = self.tracee.fatal_signal().and_then(|info| SignalInfo::read(&info.0));
        let stop = live::open(&self.workspace, self.stop.as_ref(), |search| {
            HostTarget::traced(memory, threads, signal, search)
        })?;
        (self.modules, self.needs_relinking) = (live::modules(&stop).into(), true);
        Ok(self.stop.insert(stop).clone())
    }

    fn warn(&mut self, warning: Error) {
        if !self.warned.contains(&warning) {
            self.warned.push(warning.clone());
            self.events.push_back(Event::Warning(warning));
        }
    }

    fn end_program(&mut self, why: Event) {
        self.events.push_back(why);
        (self.watch, self.hooks) = (None, Hooks::default());
        self.tracee.end(UNUSABLE);
    }

    /// Whether the program would have had another user's or group's rights, had it not been traced.
    fn has_lost_rights(&self) -> bool {
        let pid = self.tracee.pid().as_raw();
        let Ok(file) = fs::metadata(format!("/proc/{pid}/exe")) else { return false };
        let lacks = |bit: u32, field, id: u32| {
            let effective = || status_field(pid, field)?.split('\t').nth(1)?.parse::<u32>().ok();
            file.mode() & bit == bit && effective().is_some_and(|own| own != id)
        };
        (lacks(libc::S_ISUID, "Uid", file.uid()) || lacks(libc::S_ISGID | libc::S_IXGRP, "Gid", file.gid()))
            && status_field(pid, "NoNewPrivs").as_deref() != Some("1")
    }

    fn on_exec(&mut self) {
        (self.hooks, self.place, self.is_starting) = (Hooks::default(), Place::default(), true);
        self.watch.iter_mut().for_each(|watch| watch.set_sites(&[]));
        if self.has_lost_rights() {
            let cause = "the program is set-user-ID or set-group-ID, and gets no such rights while it is traced";
            return self.end_program(Event::Unusable(Error::new(cause, "run offsight itself with those rights")));
        }
        let stop = match self.read_modules(Vec::from_iter(self.tracee.current_thread())) {
            Ok(stop) => stop,
            Err(error) if self.watch.is_some() => return self.warn(error),
            Err(_) => return,
        };
        self.hooks.checks_leaks = hooks::checks_leaks(&self.modules[0].image, self.pid());
        if self.watch.is_some() || self.hooks.checks_leaks {
            self.tracee.expect_breakpoints();
            self.follow_modules(&stop);
        }
    }

    fn on_trap(&mut self, address: u64) {
        let hook = self.hooks.at(address);
        match hook {
            Some(Hook::Loader(state)) if self.tracee.memory().is_some_and(|it| hooks::is_loader_busy(it, state)) => {}
            Some(Hook::Loader(_) | Hook::Jit) => {
                match self.read_modules(Vec::from_iter(self.tracee.current_thread())) {
                    Ok(stop) => self.follow_modules(&stop),
                    Err(error) => self.warn(error),
                }
            }
            Some(Hook::Sigaction) => self.tracee.enter_sigaction(),
            Some(Hook::LeakCheck) | None => {}
        }
        if hook == Some(Hook::LeakCheck) {
            self.sum_up();
        } else if let Some(watch) = &self.watch {
            self.gate = watch.gate(address);
            if watch.is_hit(address) && !self.tracee.was_expected() {
                self.on_hit(address);
            }
        }
    }

    fn pass_gate(&mut self, Gate { site, is_hit }: Gate) {
        match self.tracee.step() == Some(site) {
            true if is_hit => _ = self.on_hit(site),
            true => self.tracee.expect_trap(),
            false => {}
        }
    }

    fn on_hit(&mut self, address: u64) -> Option<()> {
        let watch = self.watch.as_mut()?;
        let (stop, memory) = (self.stop.as_mut()?, self.tracee.memory()?);
        if std::mem::take(&mut self.needs_relinking) {
            *stop = live::relinked(stop);
        }
        let hit = |is_whole| {
            let thread = if is_whole { self.tracee.current_thread() } else { self.tracee.current_thread_in_brief() };
            Some(Hit::new(memory.clone(), self.modules.clone(), thread?))
        };
        let found = watch.evaluate(stop, address, hit);
        self.events.extend(watch.without_source.take().map(Event::WithoutSource));
        // A thread that was killed meanwhile has no values, and is no match.
        let found = found.filter(|it| it.refusal.is_none() || self.tracee.current_thread_in_brief().is_some())?;
        (watch.matches, self.address) = (watch.matches + 1, Some(address));
        self.events.push_back(Event::Match(found));
        Some(())
    }

    fn follow_modules(&mut self, stop: &Stop) {
        self.hooks.update(&self.modules);
        self.tracee.offer_scratch(hooks::scratch(&self.modules));
        if !self.is_starting || !hooks::awaits_loader(&self.modules) {
            let is_start = std::mem::take(&mut self.is_starting);
            if let Err(event) = self.follow_place(stop, is_start) {
                return self.end_program(event);
            }
        }
        self.set_breakpoints();
    }

    /// Fails with the reason why the program should not be run.
    fn follow_place(&mut self, stop: &Stop, is_start: bool) -> Result<(), Event> {
        let Some(request) = self.watch.as_ref().map(|watch| watch.request.place.clone()) else { return Ok(()) };
        let found = match is_start {
            true => self.place.start(stop, &request).map_err(Event::Unusable)?,
            false => match self.place.follow(stop, &request) {
                Ok(Some(found)) => found,
                Ok(None) => return Ok(()),
                Err(error) => {
                    self.warn(error);
                    return Ok(());
                }
            },
        };
        self.place.is_optimised |= found.is_optimised;
        // Without an expression, only the first call is wanted.
        let wants_all =
            self.watch.as_ref().is_some_and(|it| it.request.condition.is_some() || !it.request.printed.is_empty());
        match found.misses_calls.clone().filter(|_| wants_all) {
            Some(why) if is_start => return Err(Event::Unusable(why)),
            Some(why) => self.warn(why),
            None => {}
        }
        found.resolution.warnings.iter().for_each(|warning| self.warn(warning.clone()));
        if let Some(mut miss) = self.place.miss.clone().filter(|_| is_start) {
            miss.cause += " so far, so offsight waits for code that is loaded later";
            self.warn(miss);
        }
        self.take_sites(found, is_start)
    }

    fn take_sites(&mut self, found: Breakpoints, is_start: bool) -> Result<(), Event> {
        let Some(watch) = &mut self.watch else { return Ok(()) };
        let is_first = !watch.has_had_sites;
        watch.set_sites(&found.loaded);
        if is_first && (is_start || watch.has_had_sites) {
            self.events.extend(found.resolution.next_line.filter(|_| watch.has_had_sites).map(Event::NextLine));
            let mut frames: Vec<&Frame> = found.loaded.iter().map(|it| &it.frame).collect();
            let is_own = !frames.is_empty() && !self.place.awaits_kernel;
            frames.extend(found.host_copy.as_ref().filter(|_| found.loaded.is_empty()));
            let Some(refusal) = watch.check(&frames) else { return Ok(()) };
            // A kernel may have names that its host copy lacks. Without the source, so may a library that comes later.
            let knows_all_names = || frames[0].why_no_source().is_none() || !hooks::may_get_code(&self.modules);
            if is_start && (refusal.diagnostic.code == Code::Syntax.text() || is_own && knows_all_names()) {
                return Err(Event::Refused(refusal));
            }
            self.events.extend(is_start.then_some(Event::Refused(refusal)));
        }
        Ok(())
    }

    fn set_breakpoints(&mut self) {
        let mut wanted = self.watch.as_ref().map_or_else(Vec::new, |watch| watch.addresses().to_vec());
        let is_needed = |hook: Hook| match hook {
            Hook::Sigaction | Hook::LeakCheck => true,
            Hook::Loader(_) => self.watch.is_some() || self.hooks.checks_leaks,
            Hook::Jit => self.watch.is_some(),
        };
        wanted.extend(self.hooks.all().iter().filter(|(hook, _)| is_needed(*hook)).map(|(_, address)| *address));
        self.tracee.set_breakpoints(wanted);
        for address in self.tracee.take_failed_breakpoints() {
            let cause =
                format!("hits at {address:#x} are missed: no debug register is left, and no trap can be set there");
            self.warn(Error::new(cause, "choose a place with fewer copies, such as a line of their caller"));
        }
    }

    fn sum_up(&mut self) {
        self.is_over = true;
        // Without a stop, the program was never started.
        let Some(watch) = self.watch.take().filter(|watch| watch.matches == 0 && self.stop.is_some()) else { return };
        if watch.hits > 0 {
            return self.events.push_back(Event::NoMatch { hits: watch.hits, is_optimised: self.place.is_optimised });
        }
        let mut warning = Error::new(format!("`{}` was never reached", watch.request.place), "");
        let (why, remedy) = match self.place.miss.take() {
            _ if self.place.is_optimised => (
                " in its optimised code".into(),
                "choose a place that this run passes through, or build with -O0".into(),
            ),
            _ if watch.has_had_sites => (String::new(), "choose a place that this run passes through".into()),
            _ if self.place.awaits_kernel => (
                ": no kernel with that code ran on the CPU device".into(),
                "build with -g -O0, and run with ONEAPI_DEVICE_SELECTOR=opencl:cpu".into(),
            ),
            Some(miss) => (format!(": {}", miss.cause), miss.remedy),
            None => (": no code that was loaded has it".into(), "check the spelling, and build with -g".into()),
        };
        (warning.cause, warning.remedy) = (warning.cause + &why, remedy);
        if self.tracee.has_children() {
            warning.remedy += "; child processes are not followed, so put `offsight run` directly before the program, \
                               or have the script `exec` it";
        }
        self.warn(warning);
    }
}
