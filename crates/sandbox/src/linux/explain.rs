//! Says why a call failed, and where.

use nix::sys::signal::Signal;
use offsight_image::{demangle, demangle_name, is_runtime_library};
use offsight_machine::Flow;
use offsight_resolver::{Code, Diagnostic, Outcome};

use super::ambient;
use super::execution::Execution;
use super::hooks::Hook;
use super::layout::{CODE, MIB, NO_THREAD, blank_page, page_of, page_size};
use crate::refusal;

/// An address this close to zero is a member or an element of a null pointer.
const NEAR_NULL: u64 = 64 << 10;
const FPE_INTDIV: i32 = 1;

impl Execution<'_> {
    /// The function that holds an address, with its line.
    fn place(&self, address: u64) -> Option<String> {
        let mut placed = self.call.placed.iter().flat_map(|code| &code.functions);
        if let Some((_, name)) = placed.find(|(range, _)| range.contains(&address)) {
            return Some(format!("`{}`", demangle(name)));
        } else if page_of(address) == CODE {
            return Some("the sandbox's allocator".into());
        }
        let (_, module) = self.process.module_at(address)?;
        let (image, file) = (&module.image, module.image.file_name());
        let function = self.process.symbol_at(address).map(|(symbol, _)| demangle_name(symbol.name));
        let info = (!is_runtime_library(&file)).then(|| image.debug_info().ok()).flatten();
        let line = info.and_then(|info| info.line_at(address.wrapping_sub(module.bias)));
        let line = line.and_then(|line| Some(format!(" at {}:{}", line.file.file_name()?.display(), line.line)));
        Some(format!("`{}`{}", function.as_deref().unwrap_or(&file), line.unwrap_or_default()))
    }

    fn failure_at(&self, code: Code, what: impl std::fmt::Display, address: Option<u64>) -> Box<Diagnostic> {
        let place = address.and_then(|address| self.place(address)).map(|place| format!(", in {place}"));
        refusal(code, format!("{} {what}{}", self.call.name, place.unwrap_or_default()))
    }

    /// `what` continues a sentence about the function that was called.
    pub fn failure(&self, code: Code, what: impl std::fmt::Display) -> Box<Diagnostic> {
        self.failure_at(code, what, Some(self.state.pc()))
    }

    /// The call instruction, when a function has just been entered.
    fn caller(&self) -> Option<u64> {
        self.state
            .return_address(|address| self.word(address))
            .map(|after| after.wrapping_sub(1))
            .filter(|address| page_of(*address) != CODE)
    }

    pub fn out_of_memory(&self) -> Box<Diagnostic> {
        self.failure_at(Code::CallLimit, "allocated more than 256 MiB", None)
    }

    /// Refuses the next instruction if its result would be this machine's, and not the stopped program's.
    pub fn refuse_ambient(&self) -> Outcome<()> {
        let (pc, instruction) = (self.state.pc(), self.original_instruction());
        let refusal = if self.process.module_at(pc).is_some_and(|(_, module)| ambient::is_vdso(module)) {
            let function = self.process.symbol_at(pc).map(|(symbol, _)| format!(" for `{}`", symbol.name));
            let what = format!("asked the kernel's vDSO{}", function.unwrap_or_default());
            self.failure_at(Code::NotInStop, what, self.caller())
        } else if let Some((source, name)) = instruction.and_then(|it| it.ambient) {
            self.failure(Code::NotInStop, format!("read {source} with `{name}`"))
        } else {
            return Ok(());
        };
        Err(refusal.help("the stop does not record what the program would have got; write that value into the expression, or use a variable that holds it"))
    }

    pub fn is_at_trap(&self) -> bool {
        let code = self.process.machine.instructions(&self.original_code(), self.state.pc());
        code.first().is_some_and(|first| first.flow == Flow::Trap)
    }

    pub fn signalled(&self, signal: Signal, reason: i32) -> Box<Diagnostic> {
        let fault = |what: &str| self.failure(Code::CallFault, what);
        match signal {
            Signal::SIGFPE if reason == FPE_INTDIV => fault("divided by zero, or overflowed a division"),
            Signal::SIGFPE => fault("raised a floating-point exception that the program has enabled"),
            Signal::SIGILL if self.is_at_trap() => fault("reached a trap instruction"),
            Signal::SIGILL => fault("reached an instruction that this processor lacks")
                .help("evaluate it on a processor like the one that the program ran on"),
            Signal::SIGSYS => self.failure_at(Code::SystemCall, "made a system call through the vsyscall page", None),
            Signal::SIGSEGV | Signal::SIGBUS => {
                fault("used an invalid or misaligned address").help("a pointer may be corrupt or not yet initialised")
            }
            _ => fault(&format!("raised {signal}")),
        }
    }

    pub fn lacks_memory(&self, address: u64) -> Box<Diagnostic> {
        let is_jump = address == self.state.pc();
        let fault = |what: String| {
            self.failure_at(Code::CallFault, what, if is_jump { self.caller() } else { Some(self.state.pc()) })
        };
        if (self.stack.start - 512 * MIB..self.stack.start).contains(&address)
            && self.state.sp() < self.stack.start + page_size()
        {
            return self.failure(Code::CallLimit, "overflowed its stack of 8 MiB").help("it may recurse without end");
        } else if address.abs_diff(NO_THREAD) < 128 * MIB {
            return fault("used thread-local storage, and no thread's is known".into());
        } else if address < NEAR_NULL && self.process.is_unmapped(address) {
            return fault(if is_jump {
                "called a null pointer".into()
            } else {
                format!("dereferenced a null pointer, at {address:#x}")
            });
        } else if self.process.is_unmapped(address) {
            let verb = if is_jump { "jumped to" } else { "used" };
            return fault(format!("{verb} the address {address:#x}, where the program has nothing mapped"))
                .help("a pointer may be dangling, or the function may need the kernel's clock");
        }
        let missing = self.process.read_unchanged(address, &mut [0]);
        match missing.and_then(|()| self.process.read_unchanged(page_of(address), &mut blank_page())) {
            Ok(()) => fault(format!("used the address {address:#x}, which the sandbox cannot map")),
            Err(mut cause) => {
                cause.message =
                    self.failure(cause.code, "needs memory that the target lacks").message + ": " + &cause.message;
                cause
            }
        }
    }

    fn assertion(&self, text: u64, file: u64, line: u64) -> Box<Diagnostic> {
        let (text, file) = (self.text(text, u64::MAX), self.text(file, u64::MAX));
        self.failure_at(Code::CallFault, format!("failed the assertion `{text}` at {file}:{}", line as u32), None)
    }

    pub fn uncaught(&mut self) -> Option<Box<Diagnostic>> {
        let (name, what) = self.current_exception()?;
        let what = what.map(|what| format!(": {what}")).unwrap_or_default();
        Some(self.failure_at(Code::Exception, format!("threw `{name}`{what}"), None))
    }

    /// The function has entered one that would end the program.
    pub fn ended(&mut self, hook: Hook) -> Box<Diagnostic> {
        let ([first, second, third, fourth], caller) = (self.state.arguments(), self.caller());
        match hook {
            Hook::Assert => self.assertion(first, second, third),
            Hook::LibraryAssert => self.assertion(fourth, first, second),
            Hook::End(what) => self.failure_at(Code::CallFault, what, caller),
            Hook::Terminate | Hook::Jump(_) => {
                self.uncaught().unwrap_or_else(|| self.failure_at(Code::CallFault, "called `std::terminate`", caller))
            }
        }
    }
}
