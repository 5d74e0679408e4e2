//! A small real debugger: it runs a program, and prints expressions each time a line is reached.
//!
//! ```sh
//! cargo run --example tracepoint -- main.cpp:12 --if 'v[i] < 0' --print 'v.size()' -- ./app ARGUMENT
//! ```
//!
//! It owns the process, the breakpoints and the stepping. offsight supplies the addresses and the values.
//! Only the program's first thread is followed.

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};

use clap::Parser;
use nix::libc::{AT_ENTRY, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;
use offsight::{Binary, Diagnostic, Expression, Options, Registers, Session, Target};

const BREAKPOINT: u8 = 0xcc;

#[derive(Parser)]
struct Arguments {
    /// FILE:LINE, or a function
    location: String,
    /// Print only when this holds
    #[arg(long = "if")]
    condition: Option<String>,
    /// An expression to print; repeatable
    #[arg(long)]
    print: Vec<String>,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

struct Inferior {
    pid: Pid,
    memory: File,
    executable: Binary,
    /// Only the tracing thread may call ptrace, and offsight may ask from another.
    registers: Mutex<user_regs_struct>,
    /// The byte that each breakpoint replaced.
    replaced: Mutex<HashMap<u64, u8>>,
}

impl Target for Inferior {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let is_read = self.memory.read_exact_at(buffer, address).is_ok();
        for (at, original) in self.replaced.lock().unwrap().iter() {
            if let Some(byte) = buffer.get_mut(at.wrapping_sub(address) as usize) {
                *byte = *original;
            }
        }
        is_read
    }

    fn threads(&self) -> Vec<u32> {
        vec![self.pid.as_raw() as u32]
    }

    fn registers(&self, _thread: u32) -> Registers {
        let (r, mut registers) = (*self.registers.lock().unwrap(), Registers::default());
        let by_dwarf_number = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
            r.r15,
        ];
        (0..).zip(by_dwarf_number).for_each(|(number, content)| registers.set(number, content.into()));
        registers.set_named("rip", r.rip.into());
        registers.set_named("fs_base", r.fs_base.into());
        registers
    }

    fn modules(&self) -> Vec<Binary> {
        vec![self.executable.clone()]
    }
}

impl Inferior {
    /// Starts the program, stopped before its first instruction.
    #[allow(unsafe_code)]
    fn start(command: &[String]) -> Result<Inferior, Box<dyn Error>> {
        let mut launch = Command::new(&command[0]);
        // SAFETY: one system call is all that runs between the fork and the exec.
        unsafe { launch.args(&command[1..]).pre_exec(|| Ok(ptrace::traceme()?)) };
        let pid = Pid::from_raw(launch.spawn()?.id() as i32);
        waitpid(pid, None)?;
        ptrace::setoptions(pid, ptrace::Options::PTRACE_O_EXITKILL)?;

        let auxv = fs::read(format!("/proc/{pid}/auxv"))?;
        let words: Vec<u64> = auxv.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        let entry = words.chunks_exact(2).find(|pair| pair[0] == AT_ENTRY).ok_or("there is no entry point")?[1];
        Ok(Inferior {
            pid,
            memory: File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?,
            executable: Binary::entered_at(fs::read_link(format!("/proc/{pid}/exe"))?, entry),
            registers: Mutex::new(ptrace::getregs(pid)?),
            replaced: Mutex::default(),
        })
    }

    fn break_at(&self, address: u64) -> std::io::Result<()> {
        let mut original = [0];
        self.memory.read_exact_at(&mut original, address)?;
        self.replaced.lock().unwrap().entry(address).or_insert(original[0]);
        self.memory.write_all_at(&[BREAKPOINT], address)
    }

    /// Runs to the next breakpoint. Returns false once the program has ended.
    fn resume(&self) -> Result<bool, Box<dyn Error>> {
        let (replaced, pc) = (self.replaced.lock().unwrap(), self.registers.lock().unwrap().rip);
        if let Some(original) = replaced.get(&pc) {
            self.memory.write_all_at(&[*original], pc)?;
            ptrace::step(self.pid, None)?;
            waitpid(self.pid, None)?;
            self.memory.write_all_at(&[BREAKPOINT], pc)?;
        }
        let mut pending = None;
        loop {
            ptrace::cont(self.pid, pending)?;
            let WaitStatus::Stopped(_, signal) = waitpid(self.pid, None)? else { return Ok(false) };
            let mut registers = ptrace::getregs(self.pid)?;
            registers.rip = registers.rip.wrapping_sub(1);
            if signal == Signal::SIGTRAP && replaced.contains_key(&registers.rip) {
                ptrace::setregs(self.pid, registers)?;
                *self.registers.lock().unwrap() = registers;
                return Ok(true);
            }
            pending = Some(signal);
        }
    }
}

fn explained<T>(outcome: Result<T, Box<Diagnostic>>, text: &str) -> Result<T, String> {
    outcome.map_err(|refusal| refusal.render(text, false))
}

/// What is evaluated at each hit. It is resolved at the first.
struct Watches {
    condition: Option<Expression>,
    printed: Vec<Expression>,
}

impl Watches {
    fn prepare(session: &mut Session, arguments: &Arguments) -> Result<Watches, String> {
        let condition = arguments.condition.as_ref().map(|text| explained(session.prepare_condition(text), text));
        let printed = arguments.print.iter().map(|text| explained(session.prepare(text), text));
        Ok(Watches { printed: printed.collect::<Result<_, _>>()?, condition: condition.transpose()? })
    }

    fn report(&self, session: &mut Session) -> Result<(), String> {
        if let Some(condition) = &self.condition
            && !explained(session.run(condition).and_then(|value| session.is_true(&value)), condition.text())?
        {
            return Ok(());
        }
        println!("{}", session.frame());
        for expression in &self.printed {
            match explained(session.run(expression).and_then(|value| session.answer(&value)), expression.text()) {
                Ok(answer) => println!("  {} = {}", expression.text(), answer.value),
                Err(refusal) => println!("{refusal}"),
            }
        }
        Ok(())
    }
}

fn trace(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let inferior = Arc::new(Inferior::start(&arguments.command)?);
    let mut session = Session::open_target(inferior.clone(), &Options::default())?;
    let resolution = session.locate(&arguments.location)?;
    if let Some(miss) = resolution.miss {
        return Err(miss.into());
    }
    let loaded = resolution.locations.iter().filter(|location| location.is_loaded);
    loaded.filter_map(|location| location.break_address()).try_for_each(|address| inferior.break_at(address))?;

    let mut watches = None;
    while inferior.resume()? {
        let watches = match &watches {
            Some(watches) => {
                session.program_ran();
                watches
            }
            None => {
                // The libraries were loaded on the way here.
                session.modules_changed()?;
                watches.insert(Watches::prepare(&mut session, arguments)?)
            }
        };
        watches.report(&mut session)?;
    }
    Ok(())
}

fn main() {
    if let Err(error) = trace(&Arguments::parse()) {
        eprintln!("{error}");
        std::process::exit(1);
    }
}
