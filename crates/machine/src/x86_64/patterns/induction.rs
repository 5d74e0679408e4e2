//! Finds the step of a loop's counter, by running the loop on sums of unknowns.
//!
//! A store through a pointer that is not followed is taken to miss the counters, which are the compiler's own.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::x86_64::decode::decoder;

const MAX_WORK: usize = 1 << 22;
const MAX_TERMS: usize = 8;
/// The widest store, of a whole `zmm` register.
const MAX_STORE: i64 = 64;
const LOST_IN_CALL: [Register; 9] = {
    use Register::*;
    [RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11]
};

/// What an address is relative to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Register(Register),
    /// The result of a call with this constant argument, as for the address of an emulated thread-local.
    Call(i64),
    /// The same, where the argument was put in this register before the loop.
    CallWith(Register),
}

/// A place, or as a term, what it held before the loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Of(Origin),
    Memory(Origin, i64),
}

/// It is exact in its low 32 bits, which is enough for a step.
#[derive(Clone, Default, PartialEq)]
struct Sum {
    factors: BTreeMap<Cell, i64>,
    constant: i64,
}

impl Sum {
    fn constant(constant: i64) -> Sum {
        Sum { constant, ..Sum::default() }
    }

    fn of(cell: Cell) -> Sum {
        Sum { factors: [(cell, 1)].into(), constant: 0 }
    }

    fn plus(mut self, other: &Sum, times: i64) -> Option<Sum> {
        for (cell, factor) in &other.factors {
            let own = self.factors.entry(*cell).or_default();
            *own = own.wrapping_add(factor.wrapping_mul(times));
        }
        self.factors.retain(|_, factor| *factor != 0);
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(times));
        (self.factors.len() <= MAX_TERMS).then_some(self)
    }

    /// What a call with this argument gives.
    fn call_result(&self) -> Option<Origin> {
        match (&self.factors.iter().collect::<Vec<_>>()[..], self.constant) {
            ([], constant) => Some(Origin::Call(constant)),
            ([(Cell::Of(Origin::Register(register)), 1)], 0) => Some(Origin::CallWith(*register)),
            _ => None,
        }
    }

    fn as_constant(&self) -> Option<i64> {
        self.factors.is_empty().then_some(self.constant)
    }
}

/// The cells that have changed. `None` is a value that is not known.
#[derive(Clone, Default, PartialEq)]
struct State(BTreeMap<Cell, Option<Sum>>);

fn cell_of(register: Register) -> Cell {
    Cell::Of(Origin::Register(register.full_register()))
}

fn is_followed(register: Register) -> bool {
    register.is_gpr64() || register.is_gpr32()
}

fn is_write(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

impl State {
    fn get(&self, cell: Cell) -> Option<Sum> {
        self.0.get(&cell).cloned().unwrap_or_else(|| Some(Sum::of(cell)))
    }

    fn register(&self, register: Register) -> Option<Sum> {
        match register {
            Register::None => Some(Sum::default()),
            _ if is_followed(register) => self.get(cell_of(register)),
            _ => None,
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<Sum> {
        let index = self.register(instruction.memory_index()).filter(|_| !instruction.has_segment_prefix())?;
        let offset = Sum::constant(instruction.memory_displacement64().cast_signed());
        self.register(instruction.memory_base())?
            .plus(&index, instruction.memory_index_scale().into())?
            .plus(&offset, 1)
    }

    fn slot(&self, instruction: &Instruction) -> Option<(Origin, i64)> {
        let address = self.address(instruction)?;
        let [(Cell::Of(origin), 1)] = address.factors.into_iter().collect::<Vec<_>>()[..] else { return None };
        Some((origin, address.constant))
    }

    fn operand(&self, instruction: &Instruction, number: u32) -> Option<Sum> {
        match instruction.op_kind(number) {
            OpKind::Register => self.register(instruction.op_register(number)),
            OpKind::Memory if matches!(instruction.memory_size().size(), 4 | 8) => {
                self.slot(instruction).and_then(|(origin, offset)| self.get(Cell::Memory(origin, offset)))
            }
            _ => instruction.try_immediate(number).ok().map(|bits| Sum::constant(bits.cast_signed())),
        }
    }

    /// What the instruction writes to its first operand.
    fn result(&self, instruction: &Instruction) -> Option<Sum> {
        let operand = |number| self.operand(instruction, number);
        match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movsxd => operand(1),
            Mnemonic::Lea => self.address(instruction),
            Mnemonic::Add => operand(0)?.plus(&operand(1)?, 1),
            Mnemonic::Sub => operand(0)?.plus(&operand(1)?, -1),
            Mnemonic::Inc => operand(0)?.plus(&Sum::constant(1), 1),
            Mnemonic::Dec => operand(0)?.plus(&Sum::constant(1), -1),
            _ => None,
        }
    }

    fn run(&mut self, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        if instruction.mnemonic() == Mnemonic::Call {
            let result = self.register(Register::RDI).and_then(|argument| argument.call_result());
            self.0.extend(LOST_IN_CALL.map(|register| (cell_of(register), None)));
            self.0.insert(cell_of(Register::RAX), result.map(|origin| Sum::of(Cell::Of(origin))));
            return;
        }
        let (result, info) = (self.result(instruction), factory.info(instruction));
        let writes_first = instruction.op_count() > 0 && is_write(info.op0_access());
        let written = (0..instruction.op_count())
            .find(|number| instruction.op_kind(*number) == OpKind::Memory && is_write(info.op_access(*number)));
        if let Some((origin, offset)) = written.and_then(|_| self.slot(instruction)) {
            let size = (instruction.memory_size().size() as i64).clamp(1, MAX_STORE);
            let parts = (offset & !3..offset.saturating_add(size)).step_by(4);
            self.0.extend(parts.map(|part| (Cell::Memory(origin, part), None)));
            self.0.insert(Cell::Memory(origin, offset), result.clone().filter(|_| writes_first && size >= 4));
        }
        let changed = info.used_registers().iter().filter(|used| used.register().is_gpr() && is_write(used.access()));
        self.0.extend(changed.map(|used| (cell_of(used.register()), None)));
        if writes_first && is_followed(instruction.op0_register()) {
            self.0.insert(cell_of(instruction.op0_register()), result);
        }
    }

    /// Keeps what holds on both paths.
    fn joined(&self, other: &State) -> State {
        let agreed = |cell: &Cell| (*cell, self.get(*cell).filter(|own| other.get(*cell).as_ref() == Some(own)));
        State(self.0.keys().chain(other.0.keys()).map(agreed).collect())
    }
}

struct Loop {
    body: BTreeMap<u64, Instruction>,
    /// Where paths meet.
    labels: BTreeSet<u64>,
    head: u64,
    store: u64,
    work: usize,
}

fn target(instruction: &Instruction) -> Option<u64> {
    let is_jump = instruction.op0_kind() == OpKind::NearBranch64 && instruction.mnemonic() != Mnemonic::Call;
    is_jump.then(|| instruction.near_branch_target())
}

impl Loop {
    /// The state after one more turn, and what was stored in it.
    fn turn(&mut self, start: State) -> Option<(State, Option<Sum>)> {
        let (mut factory, mut stored) = (InstructionInfoFactory::new(), None);
        let (mut arrivals, mut pending) = (BTreeMap::<u64, State>::new(), BTreeMap::from([(self.head, start)]));
        while let Some((mut address, mut state)) = pending.pop_first() {
            let mut exits = Vec::new();
            while let Some(instruction) = self.body.get(&address) {
                if address == self.store {
                    stored = state.result(instruction);
                }
                state.run(instruction, &mut factory);
                self.work += 1;
                exits.extend(target(instruction).map(|to| (to, state.clone())));
                address = instruction.next_ip();
                if matches!(instruction.flow_control(), FlowControl::UnconditionalBranch | FlowControl::IndirectBranch)
                {
                    break;
                }
                if self.labels.contains(&address) {
                    exits.push((address, state));
                    break;
                }
            }
            for (to, state) in exits.into_iter().filter(|(to, _)| self.body.contains_key(to)) {
                self.work += state.0.len();
                let joined = arrivals.get(&to).map(|known| known.joined(&state)).unwrap_or(state);
                if arrivals.insert(to, joined.clone()).as_ref() != Some(&joined) && to != self.head {
                    pending.insert(to, joined);
                }
            }
            if self.work > MAX_WORK {
                return None;
            }
        }
        Some((arrivals.remove(&self.head)?, stored))
    }
}

pub(in crate::x86_64) fn stored_step(code: &[u8], address: u64, body: &[u64], head: u64, store: u64) -> Option<i64> {
    let own = decoder(code, address).into_iter().filter(|instruction| body.binary_search(&instruction.ip()).is_ok());
    let body: BTreeMap<u64, Instruction> = own.map(|instruction| (instruction.ip(), instruction)).collect();
    let labels = body.values().filter_map(target).chain([head]).collect();
    let mut turns = Loop { body, labels, head, store, work: 0 };
    // After one turn, the copies of a counter are known to be equal.
    let (state, _) = turns.turn(State::default())?;
    let (state, second) = turns.turn(state)?;
    let (_, third) = turns.turn(state)?;
    Some((third?.plus(&second?, -1)?.as_constant()? as i32).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORE: &[u8] = &[0x48, 0x89, 0x5c, 0x24, 0x40]; // mov [rsp + 64], rbx

    /// The step in a loop that stores rbx and goes on with these instructions.
    fn step(rest: &[&[u8]]) -> Option<i64> {
        let mut code = [STORE, &rest.concat()].concat();
        code.extend([0x75, (-2 - code.len() as i8).cast_unsigned()]);
        let body: Vec<u64> = decoder(&code, 0).into_iter().map(|instruction| instruction.ip()).collect();
        stored_step(&code, 0, &body, 0, 0)
    }

    #[test]
    fn a_counter_is_followed_through_registers_and_the_stack() {
        let (increment, add_eight): (&[u8], &[u8]) = (&[0x48, 0xff, 0xc3], &[0x48, 0x83, 0xc3, 8]);
        let (spill, reload): (&[u8], &[u8]) = (&[0x48, 0x89, 0x1c, 0x24], &[0x48, 0x8b, 0x1c, 0x24]);
        let square: &[u8] = &[0x48, 0x0f, 0xaf, 0xdb];
        assert_eq!(step(&[increment]), Some(1));
        assert_eq!(step(&[spill, square, reload, add_eight]), Some(8));
        assert_eq!(step(&[square, increment]), None);
        // A branch skips the increment.
        assert_eq!(step(&[&[0x74, 3], increment, add_eight]), None);
    }
}
