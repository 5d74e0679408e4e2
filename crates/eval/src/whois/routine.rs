//! A function's x86-64 code, read for the calls that it makes.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use offsight_image::SymbolKind;
use rustc_hash::FxHashSet;

use crate::Process;

const MAX_FUNCTION_SIZE: u64 = 4 << 20;
const MAX_INSTRUCTION_SIZE: usize = 15;

/// Where a call leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    At(u64),
    /// To where this slot of the global offset table points.
    Through(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct CallSite {
    pub address: u64,
    /// The address after the instruction.
    pub end: u64,
    pub callee: Callee,
    /// It is a jump out of the function, and leaves no frame.
    pub is_tail: bool,
    /// The first argument, if it is the same address on every path.
    pub argument: Option<u64>,
    /// A branch leads in between the call before and this one.
    pub is_join: bool,
}

pub struct Routine {
    code: Vec<Instruction>,
    pub calls: Vec<CallSite>,
}

fn is_branch(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::NearBranch64 && instruction.mnemonic() != Mnemonic::Call
}

fn ends_path(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Ud2)
}

fn writes_first_argument(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::Register && matches!(instruction.op0_register(), Register::RDI | Register::EDI)
}

fn constant(instruction: &Instruction) -> Option<u64> {
    match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
        Mnemonic::Mov => instruction.try_immediate(1).ok(),
        _ => None,
    }
}

impl Routine {
    /// Whether it starts as unoptimised code does, by setting up a frame pointer.
    pub fn keeps_frame_pointer(&self) -> bool {
        let sets = |at: &Instruction| (at.op0_register(), at.op1_register()) == (Register::RBP, Register::RSP);
        self.code.iter().take(3).any(|instruction| instruction.mnemonic() == Mnemonic::Mov && sets(instruction))
    }

    /// The first address that it takes.
    pub fn first_address_taken(&self) -> Option<u64> {
        self.code.iter().filter(|instruction| instruction.mnemonic() == Mnemonic::Lea).find_map(constant)
    }

    /// The offsets of the members that it loads into registers, each with the register's size.
    pub fn member_loads(&self) -> impl Iterator<Item = (u64, usize)> {
        let is_member = |at: &&Instruction| {
            (at.mnemonic(), at.op0_kind(), at.op1_kind()) == (Mnemonic::Mov, OpKind::Register, OpKind::Memory)
                && !matches!(at.memory_base(), Register::None | Register::RIP | Register::RSP)
        };
        let size = |at: &Instruction| if (Register::RAX..=Register::R15).contains(&at.op0_register()) { 8 } else { 4 };
        self.code.iter().filter(is_member).map(move |at| (at.memory_displacement64(), size(at)))
    }

    /// The calls that can be reached from an address without passing an instruction that `stays` rejects.
    pub fn calls_ahead(&self, from: u64, stays: impl Fn(u64) -> bool) -> Vec<CallSite> {
        let (mut pending, mut seen) = (vec![from], FxHashSet::default());
        while let Some(address) = pending.pop() {
            let Ok(index) = self.code.binary_search_by_key(&address, Instruction::ip) else { continue };
            let instruction = &self.code[index];
            if (address == from || stays(address)) && seen.insert(address) {
                pending.extend(is_branch(instruction).then(|| instruction.near_branch_target()));
                pending.extend((!ends_path(instruction)).then(|| instruction.next_ip()));
            }
        }
        self.calls.iter().filter(|call| seen.contains(&call.address)).copied().collect()
    }
}

impl Process {
    pub(super) fn instruction_at(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; MAX_INSTRUCTION_SIZE];
        address.checked_add(MAX_INSTRUCTION_SIZE as u64)?;
        self.target().read(address, &mut bytes).ok()?;
        Some(Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode()).filter(|it| !it.is_invalid())
    }

    /// Sees through the procedure linkage table.
    fn callee(&self, instruction: &Instruction) -> Option<Callee> {
        let through =
            |jump: &Instruction| jump.is_ip_rel_memory_operand().then(|| Callee::Through(jump.ip_rel_memory_address()));
        if instruction.op0_kind() != OpKind::NearBranch64 {
            return through(instruction);
        }
        let target = instruction.near_branch_target();
        let stub = self.instruction_at(target).and_then(|first| match first.mnemonic() {
            Mnemonic::Endbr64 => self.instruction_at(first.next_ip()),
            _ => Some(first),
        });
        stub.filter(|stub| stub.mnemonic() == Mnemonic::Jmp).as_ref().and_then(through).or(Some(Callee::At(target)))
    }

    /// The function whose symbol holds an address.
    pub fn routine_at(&self, address: u64) -> Option<Routine> {
        let (symbol, offset) = self.symbol_at(address).filter(|(symbol, _)| symbol.kind == SymbolKind::Function)?;
        let start = address.checked_sub(offset).filter(|_| symbol.size <= MAX_FUNCTION_SIZE)?;
        let (extent, mut bytes) = (start..start.checked_add(symbol.size)?, vec![0; symbol.size as usize]);
        self.target().read(start, &mut bytes).ok()?;
        let code: Vec<Instruction> = Decoder::with_ip(64, &bytes, start, DecoderOptions::NONE).into_iter().collect();
        let joins: FxHashSet<u64> = code.iter().filter(|it| is_branch(it)).map(|it| it.near_branch_target()).collect();

        let (mut calls, mut argument, mut is_join) = (Vec::new(), None, false);
        for instruction in &code {
            if joins.contains(&instruction.ip()) {
                (argument, is_join) = (None, true);
            }
            let stays = is_branch(instruction) && extent.contains(&instruction.near_branch_target());
            if matches!(instruction.mnemonic(), Mnemonic::Call | Mnemonic::Jmp) && !stays {
                let (address, end, is_tail) = (instruction.ip(), instruction.next_ip(), ends_path(instruction));
                let site = |callee| CallSite { address, end, callee, is_tail, argument, is_join };
                calls.extend(self.callee(instruction).map(site));
                (argument, is_join) = (None, false);
            } else if writes_first_argument(instruction) {
                argument = constant(instruction);
            }
        }
        Some(Routine { code, calls })
    }

    /// The call that returns to an address, in code that has no symbol.
    pub fn call_ending_at(&self, end: u64) -> Option<CallSite> {
        // A direct call, or one through a slot.
        [5, 6].into_iter().find_map(|size| {
            let call = self.instruction_at(end.checked_sub(size)?)?;
            let callee = self.callee(&call).filter(|_| call.mnemonic() == Mnemonic::Call && call.next_ip() == end)?;
            Some(CallSite { address: call.ip(), end, callee, is_tail: false, argument: None, is_join: false })
        })
    }
}
