//! A fault of the processor's, from the signal's record and the instruction.

use offsight_eval::StackFrame;
use offsight_machine::{Base, Flow, Kind, Purpose, SignalInfo};
use offsight_workspace::Context;

use super::Cause;
use super::code::{Decoded, content, decode};
use super::finding::{Finding, is_allocator};
use super::memory::{Failed, PAGE, is_constant, is_near_null, is_unmapped};
use super::statement::Symptom;

/// `si_code` for an access or a pc that is not aligned.
const BUS_ADRALN: i32 = 1;
/// `si_code` for a page of a file that the file no longer has.
const BUS_ADRERR: i32 = 2;
/// How many frames of an overflow are looked at. A large frame may leap over the guard page, and fault only later.
const LEAPING_FRAMES: usize = 8;
const MAX_FRAME_SIZE: u64 = 1 << 40;
const OVERWRITTEN: &str = "a function's return address was overwritten, as by an overrun of a local array";

/// A frame that was stopped at an instruction.
pub(super) struct Interruption<'a> {
    context: &'a Context<'a>,
    frames: &'a [StackFrame],
    index: usize,
    pc: u64,
    decoded: Option<Decoded>,
}

impl<'a> Interruption<'a> {
    pub fn new(context: &'a Context<'a>, frames: &'a [StackFrame], index: usize) -> Option<Interruption<'a>> {
        let pc = frames.get(index)?.pc()?;
        Some(Interruption { context, frames, index, pc, decoded: decode(context, pc) })
    }

    fn finding(&self, cause: Cause, what: &str) -> Finding {
        let is_fault = self.decoded.as_ref().is_some_and(|it| it.instruction.end > self.pc.wrapping_add(1));
        Finding { is_fault, ..Finding::new(cause, what, self.index) }
    }

    /// The first and the last byte of each access, and whether it writes.
    fn accesses(&self) -> impl Iterator<Item = (u64, u64, bool)> {
        let (registers, machine) = (self.frames[self.index].registers(), self.context.process.machine);
        self.decoded.iter().flat_map(|decoded| &decoded.effect.accesses).filter_map(move |access| {
            let start = machine.untagged(access.address(registers, machine.thread_pointer)?);
            Some((start, start.saturating_add(access.size as u64 - 1), access.purpose == Purpose::Write))
        })
    }

    fn access_of(&self, address: u64) -> Option<Failed> {
        let (_, _, is_write) = self.accesses().find(|(first, last, _)| (*first..=*last).contains(&address))?;
        Some(Failed { address, is_write: Some(is_write) })
    }

    /// An access that cannot succeed, going by the memory alone.
    fn doomed_access(&self) -> Option<Failed> {
        self.accesses().find_map(|(first, last, is_write)| {
            let is_bad = |at: &u64| is_unmapped(self.context, *at) || is_write && is_constant(self.context, *at);
            let address = [first, (last & !(PAGE - 1)).max(first)].into_iter().find(is_bad)?;
            Some(Failed { address, is_write: Some(is_write) })
        })
    }

    fn is_on_stack(&self, address: u64) -> bool {
        let (process, own) = (self.context.process, &self.frames[self.index]);
        let Some(top) = own.registers().word(process.machine.stack_pointer) else { return false };
        let callers = self.frames[self.index..].iter().filter(|frame| !frame.is_inlined()).take(LEAPING_FRAMES);
        let ends = callers.filter_map(|frame| frame.cfa(process)).filter(|end| end.wrapping_sub(top) < MAX_FRAME_SIZE);
        // A handler's or a fibre's caller may be on another stack, with anything in between.
        let is_past_end = is_unmapped(self.context, top) || address.abs_diff(top) < PAGE;
        !is_near_null(address)
            && is_past_end
            && (top.saturating_sub(PAGE)..ends.max().unwrap_or(top.saturating_add(PAGE))).contains(&address)
    }

    /// Whether a scaled index has led from a null base to the address. An index of bytes cannot be told from its base.
    fn has_null_base(&self, address: u64) -> bool {
        let (registers, machine) = (self.frames[self.index].registers(), self.context.process.machine);
        self.decoded.iter().flat_map(|decoded| &decoded.effect.accesses).any(|access| {
            matches!((access.base, access.index), (Base::Register(base), Some((_, 2..))) if registers.word(base) == Some(0))
                && access.address(registers, machine.thread_pointer) == Some(address)
        })
    }

    /// An address near null as the instruction had it. With a tag, as when a `double` is taken for a pointer, it is not null.
    fn with_tag(&self, address: u64) -> u64 {
        let (registers, machine) = (self.frames[self.index].registers(), self.context.process.machine);
        let accesses = self.decoded.iter().flat_map(|decoded| &decoded.effect.accesses);
        let mut whole = accesses.filter_map(|access| access.address(registers, machine.thread_pointer));
        whole.find(|whole| is_near_null(address) && machine.untagged(*whole) == address).unwrap_or(address)
    }

    fn access(&self, Failed { address, is_write }: Failed) -> Finding {
        let address = self.with_tag(address);
        if self.is_on_stack(address) {
            return Finding {
                address: Some(address),
                ..Finding::new(Cause::StackOverflow, "stack overflow", self.index)
            };
        }
        let how = is_write.map_or("an access", |is_write| if is_write { "a write" } else { "a read" });
        let (cause, what) = if is_near_null(address) || self.has_null_base(address) {
            (Cause::NullPointer, "null pointer")
        } else {
            (Cause::BadAddress, "bad address")
        };
        let symptom = Some(Symptom::Access { address: Some(address), is_write });
        let finding = Finding {
            address: Some(address),
            detail: Some(format!("{how} at {address:#x}")),
            symptom,
            ..self.finding(cause, what)
        };
        let mut runtime = self.frames[self.index..].iter().take_while(|frame| frame.is_library(self.context.db));
        match runtime.any(is_allocator) {
            true => finding.noting(
                "it happened in the allocator, which was given a bad pointer or had its records overwritten earlier",
            ),
            false => finding,
        }
    }

    /// `origin` is the frame that made the call.
    fn jump(&self, address: u64, origin: usize) -> Finding {
        let (process, own) = (self.context.process, &self.frames[self.index]);
        let is_call = origin == self.index || self.frames.get(origin).is_some_and(|caller| !caller.is_guessed());
        let is_return = match origin == self.index {
            true => self.decoded.as_ref().is_some_and(|it| it.instruction.flow == Flow::Return),
            false => !is_call && process.has_returned_to_nothing(own.registers()),
        };
        let (cause, what) = if is_near_null(address) && !is_return {
            (Cause::NullPointer, "null pointer")
        } else {
            (Cause::BadAddress, "bad address")
        };
        let how = if is_return {
            "a return to"
        } else if is_call {
            "a call to"
        } else {
            "a jump to"
        };
        let symptom = (is_call && !is_return).then_some(Symptom::Jump(address));
        let finding = Finding {
            address: Some(address),
            detail: Some(format!("{how} {address:#x}")),
            symptom,
            ..Finding::new(cause, what, origin)
        };
        if is_return { finding.noting(OVERWRITTEN) } else { finding }
    }

    /// The processor refuses an address that no memory can have before it looks for one, and does not report it.
    fn unreported(&self) -> Option<Finding> {
        if let Some(failed) = self.doomed_access() {
            return Some(self.access(failed));
        }
        let target = content(self.context, self.frames[self.index].registers(), self.decoded.as_ref()?.effect.target?)?;
        is_unmapped(self.context, target).then(|| self.jump(target, self.index))
    }

    fn misaligned(&self) -> Option<Finding> {
        let (first, last, _) =
            self.accesses().find(|(first, last, _)| last - first >= 15 && first % (last - first + 1) != 0)?;
        let detail = Some(format!("an access at {first:#x}, which is not aligned to {} bytes", last - first + 1));
        Some(Finding { address: Some(first), detail, ..self.finding(Cause::BadAddress, "misaligned address") })
    }

    fn divisor(&self) -> Option<i64> {
        let (operand, size) = self.decoded.as_ref()?.effect.divisor?;
        let unused = 64 - 8 * size.clamp(1, 8);
        Some((content(self.context, self.frames[self.index].registers(), operand)? << unused).cast_signed() >> unused)
    }

    fn arithmetic(&self, code: i32) -> Finding {
        let (what, division) = match (self.divisor(), code) {
            (Some(0), _) => ("division by zero", Some((0, false))),
            (Some(divisor), _) => ("overflow in a division", (divisor == -1).then_some((-1, false))),
            (None, 1) => ("division by zero or overflow in a division", None),
            (None, 3) => ("floating-point division by zero", Some((0, true))),
            (None, 4) => ("floating-point overflow", None),
            (None, 5) => ("floating-point underflow", None),
            (None, 6) => ("inexact floating-point result", None),
            (None, 7) => ("invalid floating-point operation", None),
            (None, _) => ("arithmetic trap", None),
        };
        let symptom = division.map(|(divisor, is_floating)| Symptom::Division { divisor, is_floating });
        Finding { symptom, ..self.finding(Cause::Arithmetic, what) }
    }

    fn illegal(&self) -> Finding {
        // `__builtin_verbose_trap` leaves its text as the name of an inlined function.
        let name = self.frames[self.index].blocks().first().and_then(|function| function.name().map(String::from));
        if let Some(text) = name.as_ref().and_then(|name| name.strip_prefix("__clang_trap_msg$")) {
            let message = Some(text.split_once('$').map_or(text, |(_, message)| message).to_string());
            let symptom = Some(Symptom::OutOfRange { is_thrown: false });
            return Finding { message, symptom, ..Finding::new(Cause::Assertion, "failed check", self.index + 1) };
        }
        if self.decoded.as_ref().is_some_and(|it| it.instruction.kind == Kind::CheckReturn) {
            let detail = Some("a return to an address whose signature is wrong".into());
            return Finding { detail, ..self.finding(Cause::BadAddress, "bad address") }.noting(OVERWRITTEN);
        }
        let finding = self.finding(Cause::IllegalInstruction, "illegal instruction");
        match self.decoded.as_ref().map(|it| it.instruction.flow) {
            Some(Flow::Trap) => finding.noting(
                "it is a trap: `__builtin_trap`, a library's check, or a path with undefined behaviour, such as a missing `return`",
            ),
            Some(Flow::Invalid) => finding.noting("the bytes there are no instruction"),
            Some(_) => finding.noting("the processor may lack this instruction: check the build's -march"),
            None => finding,
        }
    }

    /// The fault that the kernel reported, if the record is of one.
    pub fn reported(&self, SignalInfo { number, code, address }: SignalInfo) -> Option<Finding> {
        let machine = self.context.process.machine;
        let (address, pc) = (machine.untagged(address), machine.untagged(self.pc));
        Some(match number {
            _ if code <= 0 => return None,
            SignalInfo::SEGMENTATION | SignalInfo::BUS if code == SignalInfo::SI_KERNEL => {
                let found = self.unreported().or_else(|| self.misaligned());
                found.unwrap_or_else(|| self.finding(Cause::BadAddress, "protection fault"))
            }
            SignalInfo::SEGMENTATION if address == pc && self.access_of(address).is_none() => {
                self.jump(self.pc, self.index + 1)
            }
            SignalInfo::BUS if code == BUS_ADRALN && address == pc => self.jump(self.pc, self.index + 1),
            SignalInfo::BUS if code == BUS_ADRALN && address != 0 => {
                let detail = Some(format!("an access at {address:#x}, which is not aligned"));
                Finding { address: Some(address), detail, ..self.finding(Cause::BadAddress, "misaligned address") }
            }
            SignalInfo::SEGMENTATION | SignalInfo::BUS => {
                let finding = self.access(self.access_of(address).unwrap_or(Failed { address, is_write: None }));
                match (number, code) {
                    (SignalInfo::BUS, BUS_ADRERR) => finding
                        .noting("the address is in a mapped file, past its end or where it could not be read or grown"),
                    _ => finding,
                }
            }
            SignalInfo::ARITHMETIC => self.arithmetic(code),
            SignalInfo::ILLEGAL => self.illegal(),
            _ if number == machine.trap_signal && self.context.process.is_trap_at(self.pc) => self.illegal(),
            _ => return None,
        })
    }

    /// The fault that the kernel recorded for a handler, which the frame before this one returns from.
    pub fn handled(&self, signal: Option<u32>) -> Option<Finding> {
        let (machine, target) = (self.context.process.machine, self.context.target());
        let address = self.frames.get(self.index.checked_sub(1)?)?.registers().word(machine.stack_pointer)?;
        let memory =
            |address: u64, buffer: &mut [u8]| address.checked_add(8).and_then(|_| target.read(address, buffer).ok());
        // The record may be of an earlier fault, which the program survived.
        let is_this_one = |info: &SignalInfo| match info.number {
            SignalInfo::SEGMENTATION if info.code != SignalInfo::SI_KERNEL => {
                self.decoded.is_none() || info.address == self.pc || self.access_of(info.address).is_some()
            }
            number => signal == Some(number),
        };
        self.reported((machine.signal_fault)(&memory, address).filter(is_this_one)?)
    }

    /// The fault that the instruction cannot avoid.
    pub fn inferred(&self, signal: Option<u32>) -> Option<Finding> {
        match self.decoded.as_ref().map(|it| it.instruction.flow) {
            None => is_unmapped(self.context, self.pc).then(|| self.jump(self.pc, self.index + 1)),
            Some(Flow::Trap | Flow::Invalid) => Some(self.illegal()),
            _ if self.divisor().is_some_and(|it| it == 0 || signal == Some(SignalInfo::ARITHMETIC)) => {
                Some(self.arithmetic(0))
            }
            _ => self.unreported(),
        }
    }
}
