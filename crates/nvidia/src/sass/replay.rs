//! Works out what a register held at an instruction, from the registers at the stop.
//!
//! A register that nothing has set since still has its content. Any other is computed again by the instruction that last
//! set it, as far back as the code has only one way to come.

use std::cell::Cell;

use offsight_target::Space;

use super::calculation::{Calculation, Term};
use super::memory::Addressing;
use super::{Condition, Operand, Sm, TRUE};
use crate::instruction::SIZE;
use crate::{Instruction, Register};

/// How many instructions are looked at before the fault, and how many a warp may have run after it.
const MAX_BEFORE: u64 = 256;
const MAX_AFTER: u64 = 64;
/// How many instructions are replayed for one lane.
const MAX_STEPS: u32 = 512;

/// What the dump has of a lane.
pub(crate) trait LaneAtStop {
    fn register(&self, register: Register) -> Option<u32>;
    fn constant(&self, bank: u32, offset: u32) -> Option<u32>;
}

/// The instructions that a lane ran last, one after the other.
pub(super) struct Run {
    sm: Sm,
    instructions: Vec<Instruction>,
}

/// An access to memory that the warp has run.
pub(crate) struct Fault {
    run: Run,
    index: usize,
    addressing: Addressing,
}

/// What one lane did at the faulting instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Touch {
    /// Whether its predicate let it run the instruction.
    pub has_run: Option<bool>,
    /// In a window, an offset.
    pub address: Option<u64>,
}

pub(super) struct Replay<'a> {
    run: &'a Run,
    lane: &'a dyn LaneAtStop,
    steps_left: Cell<u32>,
}

impl Run {
    /// The run through the offset `through` that ends before `end`. `code` is all of a section.
    pub fn of(sm: Sm, code: &[u8], through: u64, end: u64) -> Option<Run> {
        let at = |offset: u64| Instruction::at(code, offset);
        let is_near = through <= end && end - through <= MAX_AFTER * SIZE && (through | end).is_multiple_of(SIZE);
        let mut after = (through..end).step_by(SIZE as usize);
        if !is_near || !after.all(|offset| at(offset).is_some_and(Instruction::goes_straight_on)) {
            return None;
        }
        let mut earliest = through.saturating_sub(MAX_BEFORE * SIZE);
        for offset in (0..code.len() as u64).step_by(SIZE as usize) {
            let Some(instruction) = at(offset) else { break };
            let label =
                if instruction.may_jump_anywhere() { Some(through) } else { instruction.branch_target(sm, offset) };
            earliest = earliest.max(label.filter(|label| *label <= through).unwrap_or(0));
        }
        let mut start = through;
        while start >= earliest + SIZE && at(start - SIZE)?.may_fall_through() {
            start -= SIZE;
        }
        Some(Run { sm, instructions: (start..end).step_by(SIZE as usize).map(at).collect::<Option<_>>()? })
    }

    pub fn replay<'a>(&'a self, lane: &'a dyn LaneAtStop) -> Replay<'a> {
        Replay { run: self, lane, steps_left: Cell::new(MAX_STEPS) }
    }

    pub fn len(&self) -> usize {
        self.instructions.len()
    }
}

impl Replay<'_> {
    /// Each `index` here is that of the instruction that is about to run.
    fn value(&self, operand: Operand, index: usize) -> Option<u32> {
        let register = match operand {
            Operand::Number(number) => return Some(number),
            Operand::Constant { bank, offset } => return self.lane.constant(bank, offset),
            Operand::Register(register @ Register::State(_)) => return self.lane.register(register),
            Operand::Register(register) => register,
        };
        let is_unchanged = !self.run.instructions[index..].iter().any(|later| later.may_write(self.run.sm, register));
        is_unchanged.then(|| self.lane.register(register)).flatten().or_else(|| self.computed(register, index))
    }

    fn pair(&self, low: Operand, index: usize) -> Option<u64> {
        if let Operand::Number(number) = low {
            return Some(number as i32 as u64);
        }
        Some(u64::from(self.value(low, index)?) | u64::from(self.value(low.high()?, index)?) << 32)
    }

    fn holds(&self, condition: Condition, index: usize) -> Option<bool> {
        let predicate = Operand::Register(Register::Predicate(condition.index));
        Some((condition.index == TRUE || self.value(predicate, index)? != 0) != condition.is_negated)
    }

    /// The instruction that last set a register.
    fn source(&self, register: Register, index: usize) -> Option<(Calculation, usize)> {
        let earlier = self.run.instructions[..index].iter().enumerate().rev();
        for (index, instruction) in earlier.filter(|(_, it)| it.may_write(self.run.sm, register)) {
            self.steps_left.set(self.steps_left.get().checked_sub(1)?);
            let calculation = instruction.calculation(self.run.sm)?;
            // A uniform instruction's guard is a uniform predicate.
            let is_uniform = matches!(calculation.destination, Register::Uniform(_));
            if is_uniform && instruction.guard() != Condition::ALWAYS {
                return None;
            } else if self.holds(instruction.guard(), index)? {
                return Some((calculation, index));
            }
        }
        None
    }

    pub fn computed(&self, register: Register, index: usize) -> Option<u32> {
        let (calculation, index) = self.source(register, index)?;
        let shift = match register {
            _ if register == calculation.destination => 0,
            Register::Predicate(own) if calculation.carry_out == Some(own) => 32,
            _ if calculation.is_wide
                && Operand::Register(calculation.destination).high()? == Operand::Register(register) =>
            {
                32
            }
            _ => return None,
        };
        Some((self.result(&calculation, index)? >> shift) as u32)
    }

    /// Above a result of one word is its carry.
    fn result(&self, calculation: &Calculation, index: usize) -> Option<u64> {
        let word = |operand| self.value(operand, index);
        let whole =
            |operand| if calculation.is_wide { self.pair(operand, index) } else { word(operand).map(u64::from) };
        let widened = |word: u32, is_signed| if is_signed { word as i32 as u64 } else { word.into() };
        let term = match calculation.term {
            Term::Plain(operand) => whole(operand)?,
            Term::Product { factors: [a, b], is_signed } => {
                widened(word(a)?, is_signed).wrapping_mul(widened(word(b)?, is_signed))
            }
            Term::Shifted { low, by, takes_high: false, .. } => u64::from(word(low)?) << by,
            Term::Shifted { low, high: None, by, .. } => widened(word(low)?, true) << by >> 32,
            Term::Shifted { low, high: Some(high), by, .. } => {
                (u64::from(word(high)?) << 32 | u64::from(word(low)?)) << by >> 32
            }
            Term::Sign(operand) => widened(word(operand)?, true) >> 32,
            Term::Logic { operands: [a, b, c], table } => {
                let (a, b, c) = (word(a)?, word(b)?, word(c)?);
                let bit =
                    |at: u32| u64::from(table >> ((a >> at & 1) << 2 | (b >> at & 1) << 1 | c >> at & 1) & 1) << at;
                (0..32).map(bit).sum()
            }
        };
        let mut sum = if calculation.is_wide { term } else { u64::from(term as u32) };
        for (addend, carry) in calculation.addends.into_iter().zip(calculation.carries) {
            sum = sum.wrapping_add(whole(addend)?).wrapping_add(self.holds(carry, index)?.into());
        }
        Some(sum)
    }

    /// The offsets in bank 0 of the constants that were added, unscaled, to make an operand.
    fn summands(&self, operand: Operand, index: usize, found: &mut Vec<u32>) {
        let register = match operand {
            Operand::Constant { bank: 0, offset } => return found.push(offset),
            Operand::Register(register @ (Register::General(_) | Register::Uniform(_))) => register,
            _ => return,
        };
        let Some((calculation, index)) = self.source(register, index) else { return };
        let term = match calculation.term {
            Term::Plain(operand) | Term::Product { factors: [operand, Operand::Number(1)], .. } => Some(operand),
            _ => None,
        };
        for operand in term.into_iter().chain(calculation.addends) {
            let own = if register == calculation.destination { Some(operand) } else { operand.high() };
            own.into_iter().for_each(|operand| self.summands(operand, index, found));
        }
    }
}

impl Fault {
    /// `None` unless the lanes ran straight on from the instruction at `error_pc` to `pc`. Both are offsets in `code`.
    pub fn at(sm: Sm, code: &[u8], error_pc: u64, pc: u64) -> Option<Fault> {
        let (instruction, mut run) = (Instruction::at(code, error_pc)?, Run::of(sm, code, error_pc, pc)?);
        let index = run.len() - ((pc - error_pc) / SIZE) as usize;
        // It may have set its destination, even if the pc has not moved on.
        run.instructions.extend((pc == error_pc).then_some(instruction));
        Some(Fault { addressing: instruction.addressing(sm)?, run, index })
    }

    pub fn space(&self) -> Space {
        self.addressing.space
    }

    pub fn size(&self) -> Option<u32> {
        self.addressing.size
    }

    pub fn touch(&self, lane: &dyn LaneAtStop) -> Touch {
        let (replay, index) = (self.run.replay(lane), self.index);
        let Addressing { space, register, is_wide, scale, uniform, offset, .. } = self.addressing;
        let read = |operand, is_pair| match is_pair {
            true => replay.pair(operand, index),
            false => replay.value(operand, index).map(u64::from),
        };
        let parts = read(register, is_wide).zip(read(uniform, space == Space::Generic));
        let address =
            parts.map(|(own, uniform)| own.wrapping_mul(scale).wrapping_add(uniform).wrapping_add_signed(offset));
        let mask = match space {
            Space::Generic => u64::MAX,
            // Without a register, the offset has no sign.
            _ if register == Operand::Number(0) && uniform == register => 0xff_ffff,
            _ => u32::MAX.into(),
        };
        Touch {
            has_run: replay.holds(self.run.instructions[index].guard(), index),
            address: address.map(|it| it & mask),
        }
    }

    /// The offsets in constant bank 0 of what was added to make the address, such as a pointer that the kernel was given.
    pub fn summands(&self, lane: &dyn LaneAtStop) -> Vec<u32> {
        let mut found = Vec::new();
        for operand in [self.addressing.register, self.addressing.uniform] {
            self.run.replay(lane).summands(operand, self.index, &mut found);
        }
        found
    }
}
