//! Instructions, from yaxpeax's terms to ours.
//!
//! A fixed address takes two instructions: `adrp` gives its page, and a later one adds the rest. So the pages in
//! registers are followed, and the later instruction is described with the whole address.

use rustc_hash::FxHashMap;
use yaxpeax_arm::armv8::a64::{self, Opcode, Operand};

use super::registers::{FP, SP};
use super::word::{SIZE, Word, general, width, words};
use super::{AArch64, emulator, kept};
use crate::{
    Access, Base, Decoder, Destination, Extension, Fetched, Flow, Format, Fusing, Instruction, Kind, Memory, Purpose,
    Registers, StackChange,
};

/// x19 to x29, as bits.
const KEPT_IN_CALL: u32 = 0x3ff8_0000;
/// How many branches may be on their way to a later instruction with pages in registers.
const MAX_PENDING: usize = 4096;
/// The register that an entry of the procedure linkage table loads its slot into.
const STUB_REGISTER: u32 = 17;
/// With a landing pad and an authentication.
const LONGEST_STUB: u64 = 6;

pub(super) fn flow(word: &Word) -> Flow {
    use Opcode::*;
    let relative = || word.relative().unwrap_or(0);
    match word.opcode {
        BL => Flow::Call(Destination::At(relative())),
        BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call(Destination::Computed),
        B => Flow::Jump(Destination::At(relative())),
        BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::Jump(Destination::Computed),
        Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Flow::Branch(relative()),
        RET | RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR => Flow::Return,
        // A debugger's breakpoint, and `__builtin_debugtrap`.
        BRK if matches!(word.bits >> 5 & 0xffff, 0 | 0xf000) => Flow::Next,
        BRK => Flow::Trap,
        _ if !word.is_valid || word.bits >> 16 == 0 => Flow::Invalid,
        _ => Flow::Next,
    }
}

fn kind(word: &Word) -> Kind {
    use Opcode::*;
    match word.opcode {
        AUTIASP | AUTIBSP | AUTIASPPC | AUTIBSPPC | RETAA | RETAB => Kind::CheckReturn,
        HINT | PACIASP | PACIBSP => Kind::Padding,
        LDR | LDUR | LDRB | LDURB | LDRH | LDURH | STR | STUR | STRB | STURB | STRH | STURH => Kind::Move,
        // Unoptimised, clang compares with a subtraction whose result it drops.
        SUBS | CCMP | CCMN => Kind::Compare,
        ADDS if general(word.operands[0]).is_none() => Kind::Compare,
        _ => Kind::Other,
    }
}

/// `before` is the register that the last instruction gave a constant, as for a frame too large for an immediate.
fn stack_change(word: &Word, before: Option<(u32, Option<u64>)>) -> StackChange {
    let changed = word.changed();
    if let Some((SP, by)) = word.writeback() {
        let by = by.map(i64::wrapping_neg);
        return if changed & 1 << FP != 0 { StackChange::LoseFrame(by) } else { StackChange::Grow(by) };
    } else if changed & 1 << FP != 0 {
        return match word.sum() {
            Some((SP, 0)) => StackChange::SetFrame,
            Some((SP, above)) => StackChange::SetFrameAbove(above),
            _ => StackChange::LoseFrame(Some(0)),
        };
    } else if changed & 1 << SP == 0 {
        return StackChange::None;
    }
    match (word.sum(), word.opcode, word.operands, before) {
        (Some((SP, by)), ..) => StackChange::Grow(Some(-by)),
        (Some((FP, by)), ..) => StackChange::FromFrame(Some(-by)),
        (Some((_, 0)), ..) => StackChange::Switch,
        (_, Opcode::SUB | Opcode::ADD, [_, from, Operand::RegShift(_, 0, _, by), _], Some((set, Some(size))))
            if general(from) == Some(SP) && u32::from(by) == set =>
        {
            StackChange::Grow(Some(if word.opcode == Opcode::SUB { size } else { size.wrapping_neg() }.cast_signed()))
        }
        _ => StackChange::Grow(None),
    }
}

/// The page that each register holds.
#[derive(Clone, Copy, Default)]
struct Pages {
    known: u32,
    pages: [u64; 32],
}

impl Pages {
    fn of(&self, register: u32) -> Option<u64> {
        (self.known >> register & 1 != 0).then(|| self.pages[register as usize])
    }
}

fn address_taken(address: u64) -> Access {
    Access {
        base: Base::Code,
        index: None,
        extension: Extension::None,
        offset: address.cast_signed(),
        is_thread_local: false,
        size: 0,
        purpose: Purpose::Address,
        format: Format::Other,
    }
}

/// Translates instructions in the order of their addresses.
#[derive(Default)]
struct Sweep {
    pages: Pages,
    /// By the address that the branch leads to.
    pending: FxHashMap<u64, Pages>,
    /// The slot that [`STUB_REGISTER`] was loaded from.
    slot: Option<u64>,
    last_set: Option<(u32, Option<u64>)>,
}

impl Sweep {
    fn access(&self, word: &Word) -> Option<Access> {
        if word.opcode == Opcode::ADR {
            return word.relative().map(address_taken);
        } else if let Some((base, offset)) = word.sum().filter(|_| width(word.operands[0]) == 8) {
            return Some(address_taken(self.pages.of(base)?.wrapping_add_signed(offset)));
        }
        let access = word.access()?;
        Some(match access.slot().and_then(|(base, offset)| Some(self.pages.of(base)?.wrapping_add_signed(offset))) {
            Some(address) => Access { base: Base::Code, offset: address.cast_signed(), ..access },
            None => access,
        })
    }

    /// A page alone is of no use. So where paths meet, one that is in a register on any of them is there on all that use it.
    fn follow_pages(&mut self, word: &Word, instruction: &Instruction) {
        self.pages.known &= !word.changed();
        if let (Opcode::ADRP, Some(register), Some(page)) = (word.opcode, word.result(), word.relative()) {
            self.pages.known |= 1 << register;
            self.pages.pages[register as usize] = page;
        }
        if let Some(target) = instruction.target().filter(|target| *target > word.address)
            && self.pages.known != 0
            && self.pending.len() < MAX_PENDING
        {
            self.pending.insert(target, self.pages);
        }
        if instruction.ends_path() {
            self.pages.known = 0;
        } else if matches!(instruction.flow, Flow::Call(_)) {
            self.pages.known &= KEPT_IN_CALL;
        }
    }

    fn translate(&mut self, word: &Word) -> Instruction {
        if let Some(pages) = self.pending.remove(&word.address).filter(|_| self.pages.known == 0) {
            self.pages = pages;
        }
        let (access, first) = (self.access(word), general(word.operands[0]));
        let flow = match (flow(word), self.slot) {
            (Flow::Jump(Destination::Computed), Some(slot)) if first == Some(STUB_REGISTER) => {
                Flow::Jump(Destination::Through(slot))
            }
            (flow, _) => flow,
        };
        let fixed =
            |purpose| access.filter(|it| (it.base, it.purpose) == (Base::Code, purpose)).map(|it| it.offset as u64);
        let changed = word.changed();
        let sets = word.result().or(first).filter(|register| changed >> register & 1 != 0);
        let value = fixed(Purpose::Address).or(word.fixed_result().filter(|_| word.opcode != Opcode::ADRP));
        let instruction = Instruction {
            address: word.address,
            end: word.end(),
            flow,
            kind: kind(word),
            access,
            stack: stack_change(word, self.last_set),
            sets: sets.map(|register| (register, value)),
        };
        if changed >> STUB_REGISTER & 1 != 0 || flow != Flow::Next {
            self.slot = fixed(Purpose::Read).filter(|_| word.opcode == Opcode::LDR);
        }
        self.last_set = instruction.sets;
        self.follow_pages(word, &instruction);
        instruction
    }
}

impl Decoder for AArch64 {
    fn assembly(&self, code: &[u8], address: u64) -> String {
        let Some(word) = words(code, address).next() else { return "(bad)".into() };
        if word.opcode == Opcode::Invalid {
            return format!(".inst {:#010x}", word.bits);
        }
        let text = a64::Instruction { opcode: word.opcode, operands: word.operands }.to_string();
        match (text.split_once('$'), word.relative()) {
            (Some((before, _)), Some(target)) => format!("{before}{target:#x}"),
            _ => text,
        }
    }

    fn decode(&self, code: &[u8], address: u64, each: &mut dyn FnMut(Instruction)) {
        let mut sweep = Sweep::default();
        words(code, address).for_each(|word| each(sweep.translate(&word)));
    }

    fn call_before(&self, code: Memory<'_>, end: u64, _is_near: &dyn Fn(u64) -> bool) -> Option<Destination> {
        let word = Word::read(code, end.checked_sub(SIZE)?)?;
        if let Flow::Call(destination) = flow(&word) { Some(destination) } else { None }
    }

    fn stub_slot(&self, code: Memory<'_>, address: u64) -> Option<u64> {
        let mut sweep = Sweep::default();
        let stub = (0..LONGEST_STUB).map_while(|index| Word::read(code, address.checked_add(SIZE * index)?));
        let last = stub.map(|word| sweep.translate(&word)).find(|instruction| instruction.flow != Flow::Next)?;
        if let Flow::Jump(Destination::Through(slot)) = last.flow { Some(slot) } else { None }
    }

    fn takes_address(&self, code: &[u8], address: u64, wanted: u64) -> bool {
        let (mut has_page, mut has_offset) = (false, false);
        words(code, address).any(|word| {
            has_page |= word.opcode == Opcode::ADRP && word.relative() == Some(wanted & !0xfff);
            has_offset |= word.sum().is_some_and(|(_, offset)| offset.cast_unsigned() == wanted & 0xfff);
            has_page && has_offset || word.opcode == Opcode::ADR && word.relative() == Some(wanted)
        })
    }

    fn jumps_to(&self, code: &[u8], address: u64, wanted: u64) -> bool {
        words(code, address)
            .any(|word| matches!(flow(&word), Flow::Jump(Destination::At(to)) | Flow::Branch(to) if to == wanted))
    }

    fn fusing(&self, code: &[u8]) -> Option<Fusing> {
        // Only `fmadd` and its kin are in the class of floating operations with three sources.
        let has_one = code.as_chunks().0.iter().any(|word| u32::from_le_bytes(*word) >> 24 == 0x1f);
        Some(if has_one { Fusing::Done } else { Fusing::Possible })
    }

    fn multiplies(&self, code: &[u8]) -> bool {
        words(code, 0).any(|word| matches!(word.opcode, Opcode::FMUL | Opcode::FNMUL))
    }

    fn stored_constant(&self, read_only: Memory<'_>, before: &[Instruction], store: &Instruction) -> Option<u128> {
        emulator::stored_constant(read_only, before, store)
    }

    fn argument_kept(&self, code: &[u8], entry: u64, number: u32, size: u64, now: &Registers) -> Option<u128> {
        kept::argument(code, entry, number, size as usize, now)
    }

    fn follow_getter(
        &self,
        memory: Memory<'_>,
        entry: u64,
        thread: Option<u64>,
        called: Option<u64>,
    ) -> Option<Fetched> {
        emulator::follow_getter(memory, entry, thread, called)
    }

    fn work_item_cursor(&self, _code: &[u8], _address: u64, _registers: &Registers) -> Option<(u64, u64)> {
        // Intel's OpenCL compiles only for x86-64.
        None
    }
}

#[cfg(test)]
mod tests {
    use super::super::MACHINE;
    use super::*;
    use crate::depth_at;

    fn decoded(code: &[u32]) -> Vec<Instruction> {
        MACHINE.instructions(&code.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>(), 0xf70)
    }

    #[test]
    fn a_stub_jumps_through_its_slot() {
        // adrp x16, 0x20000; ldr x17, [x16, #8]; add x16, x16, #8; br x17
        let stub = decoded(&[0x9000_0110, 0xf940_0611, 0x9100_2210, 0xd61f_0220]);
        assert_eq!(stub[3].flow, Flow::Jump(Destination::Through(0x20008)));
        assert_eq!(stub[2].sets, Some((16, Some(0x20008))));
    }

    #[test]
    fn a_page_is_forgotten_once_its_register_is_written() {
        // adrp x0, 0x20000; ldr x0, [x0, #8]; ldr x0, [x0, #8]
        let loads = decoded(&[0x9000_0100, 0xf940_0400, 0xf940_0400]);
        assert_eq!([1, 2].map(|at| loads[at].access.unwrap().base), [Base::Code, Base::Register(0)]);
    }

    #[test]
    fn a_frame_record_may_lie_above_the_stack_pointer() {
        // sub sp, sp, #48; stp x29, x30, [sp, #32]; add x29, sp, #32; bl .
        let code = decoded(&[0xd100_c3ff, 0xa902_7bfd, 0x9100_83fd, 0x9400_0000]);
        let depth = depth_at(&code, &(0xf70..0xf80), 0xf7c).unwrap();
        assert_eq!([depth.sp_to_return, depth.sp_to_frame, depth.frame_to_return], [Some(48), Some(32), Some(16)]);
    }

    #[test]
    fn any_word_can_be_decoded_and_shown() {
        for bits in (0..100_000_u32).map(|index| index.wrapping_mul(0x9e37_79b1)) {
            assert_eq!(decoded(&[bits]).len(), 1);
            assert!(!AArch64.assembly(&bits.to_le_bytes(), u64::MAX).is_empty());
            (MACHINE.effect)(&bits.to_le_bytes(), 0);
        }
    }
}
