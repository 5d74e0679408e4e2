//! The program's child processes. They are not followed, and must not meet a trap when nobody traces them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::libc;
use nix::sys::ptrace;
use nix::unistd::Pid;
use offsight_host::live::ProcessMemory;
use offsight_machine::native::{UserRegisters, VFORK};

use super::Tracee;
use super::tasks::{Kind, Task};
use crate::sys::trace;

impl Tracee {
    /// Records the thread or the process that `parent` has just made.
    pub(super) fn claim_child(&mut self, parent: Pid) {
        let Ok(child) = ptrace::getevent(parent).map(|id| Pid::from_raw(id as i32)) else { return };
        let kind = if Path::new(&format!("/proc/{}/task/{child}", self.pid)).exists() {
            Kind::Thread
        } else if self.clone_flags(parent).is_some_and(|flags| flags & libc::CLONE_VM as u64 != 0) {
            Kind::Sharer
        } else {
            Kind::Copy
        };
        self.has_children |= kind != Kind::Thread;
        self.has_had_threads |= kind == Kind::Thread;
        let task = self.tasks.entry(child).or_insert_with(|| Task::new(kind));
        task.kind = kind;
        if task.report.is_some() {
            // A child is let go before its parent can act on it.
            self.ready.push_front(child);
        }
    }

    fn clone_flags(&self, parent: Pid) -> Option<u64> {
        let mut registers = UserRegisters::read(parent).ok()?;
        match registers.system_call()?.0 {
            call if Some(call) == VFORK => Some(libc::CLONE_VM as u64),
            libc::SYS_clone => Some(*registers.system_call_argument(0)),
            libc::SYS_clone3 => self.memory.as_ref()?.word(*registers.system_call_argument(0)),
            _ => None,
        }
    }

    /// Tends a task at its first stop.
    pub(super) fn welcome(&mut self, child: Pid) {
        let Some(task) = self.tasks.get_mut(&child) else { return };
        task.mask = trace::signal_mask(child).unwrap_or(0);
        match task.kind {
            Kind::Copy => {
                if self.breakpoints.has_had_software()
                    && let Ok(copy) = ProcessMemory::open(child.as_raw().cast_unsigned())
                {
                    self.breakpoints.clean(&copy);
                }
                task.is_leaving = true;
            }
            // It is stepped over the traps until it calls `exec`.
            Kind::Sharer => task.is_leaving |= !self.breakpoints.has_software(),
            Kind::Thread | Kind::Unclaimed => {}
        }
    }

    /// A traced process would not get the rights of a set-user-ID program.
    pub(super) fn check_childs_exec(&mut self, child: Pid, mut registers: UserRegisters) {
        let (Some(task), Some(memory)) = (self.tasks.get_mut(&child), &self.memory) else { return };
        if task.kind != Kind::Sharer || registers.system_call().is_none_or(|(call, _)| call != libc::SYS_execve) {
            return;
        }
        let mut name = [0; libc::PATH_MAX as usize];
        // The name may end just before unreadable memory, and what was read by then is kept.
        let _ = memory.read(*registers.system_call_argument(0), &mut name);
        let name = OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default());
        let file = Path::new(&format!("/proc/{child}/cwd")).join(name).metadata();
        task.is_leaving |= file.is_ok_and(|file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0);
    }

    /// Takes the breakpoints away, and lets go of the children that are still traced.
    pub(super) fn release_children(&mut self) {
        self.set_breakpoints(Vec::new());
        while let Some((&child, task)) = self.tasks.iter_mut().find(|(_, task)| task.kind != Kind::Thread) {
            if task.kind == Kind::Unclaimed {
                task.kind = Kind::Copy;
            }
            task.is_leaving = true;
            if task.report.is_none() {
                let _ = ptrace::interrupt(child);
                self.collect(Some(child), true);
            }
            self.ready.retain(|other| *other != child);
            self.serve(child);
            // One that was killed meanwhile could not be served, and reports its end.
            if let Some(task) = self.tasks.get_mut(&child).filter(|_| !self.ready.contains(&child)) {
                task.report = None;
            }
        }
    }
}
