//! How much of the stack a function uses at an instruction, worked out from its code.

use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::code::is_jump;

fn writes(instruction: &Instruction, register: Register) -> bool {
    instruction.op0_kind() == OpKind::Register
        && instruction.op0_register() == register
        && !matches!(
            instruction.mnemonic(),
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push | Mnemonic::Call | Mnemonic::Jmp
        )
}

fn sets_frame_pointer(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && writes(instruction, Register::RBP)
        && instruction.op1_register() == Register::RSP
}

/// Whether the instruction bears on the stack pointer or on the flow of control.
pub(super) fn matters(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Push | Pop | Pushfq | Popfq | Leave | Enter | Call | Ret | Ud2 | Lfence | INVALID)
        || is_jump(instruction)
        || writes(instruction, Register::RSP)
        || sets_frame_pointer(instruction)
}

/// Distances in a frame, in bytes. One is `None` if it differs between calls or paths, as after `alloca`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Depth {
    pub sp_to_return: Option<i64>,
    /// These two are known only once rbp is the frame pointer.
    pub sp_to_frame: Option<i64>,
    pub frame_to_return: Option<i64>,
}

impl Depth {
    fn grown(self, by: Option<i64>) -> Depth {
        let grow = |distance: Option<i64>| distance?.checked_add(by?);
        Depth { sp_to_return: grow(self.sp_to_return), sp_to_frame: grow(self.sp_to_frame), ..self }
    }

    fn at_frame(self) -> Depth {
        Depth { sp_to_return: self.frame_to_return, sp_to_frame: Some(0), ..self }
    }

    fn merged(self, other: Depth) -> Depth {
        let same = |own: Option<i64>, other| own.filter(|_| own == other);
        Depth {
            sp_to_return: same(self.sp_to_return, other.sp_to_return),
            sp_to_frame: same(self.sp_to_frame, other.sp_to_frame),
            frame_to_return: same(self.frame_to_return, other.frame_to_return),
        }
    }

    fn after(self, instruction: &Instruction) -> Depth {
        let amount = instruction.try_immediate(1).ok().map(|bits| bits as i64);
        let below = (instruction.memory_displacement64() as i64).checked_neg();
        let base = Some(instruction.memory_base()).filter(|_| instruction.memory_index() == Register::None);
        let without_frame = |depth: Depth| Depth { sp_to_return: depth.sp_to_return, ..Depth::default() };
        match instruction.mnemonic() {
            Mnemonic::Push | Mnemonic::Pushfq => self.grown(Some(8)),
            Mnemonic::Pop if writes(instruction, Register::RBP) => without_frame(self.grown(Some(-8))),
            Mnemonic::Pop | Mnemonic::Popfq if !writes(instruction, Register::RSP) => self.grown(Some(-8)),
            Mnemonic::Leave => without_frame(self.at_frame().grown(Some(-8))),
            Mnemonic::Sub => self.grown(amount),
            Mnemonic::Add => self.grown(amount.and_then(i64::checked_neg)),
            Mnemonic::Lea if base == Some(Register::RSP) => self.grown(below),
            Mnemonic::Lea if base == Some(Register::RBP) => self.at_frame().grown(below),
            Mnemonic::Mov if sets_frame_pointer(instruction) => {
                Depth { sp_to_frame: Some(0), frame_to_return: self.sp_to_return, ..self }
            }
            Mnemonic::Mov if instruction.op1_register() == Register::RBP => self.at_frame(),
            Mnemonic::Enter | Mnemonic::INVALID => Depth::default(),
            _ if writes(instruction, Register::RSP) => self.grown(None),
            _ => self,
        }
    }
}

fn ends_path(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Ud2)
}

/// Follows every path from an instruction. A distance can only become unknown, so this ends.
fn spread(code: &[Instruction], function: &Range<u64>, known: &mut [Option<Depth>], from: usize, depth: Depth) {
    let mut pending = vec![(from, depth)];
    while let Some((index, depth)) = pending.pop() {
        let Some(instruction) = code.get(index) else { continue };
        let merged = known[index].map_or(depth, |earlier| earlier.merged(depth));
        if known[index].replace(merged) == Some(merged) {
            continue;
        }
        let (after, target) = (merged.after(instruction), instruction.near_branch_target());
        if is_jump(instruction) && function.contains(&target) {
            pending.push((code.partition_point(|other| other.ip() < target), after));
        }
        if !ends_path(instruction) {
            pending.push((index + 1, after));
        }
    }
}

/// The frame before each instruction that a path from the function's start leads to.
pub(super) fn depths(code: &[Instruction], function: &Range<u64>) -> Vec<Option<Depth>> {
    let mut known = vec![None; code.len()];
    spread(code, function, &mut known, 0, Depth { sp_to_return: Some(0), ..Depth::default() });
    known
}

/// The frame before the instruction that holds `address`. `code` has the function's instructions that [`matters`].
pub(super) fn depth_at(code: &[Instruction], function: &Range<u64>, address: u64) -> Option<Depth> {
    let mut known = depths(code, function);
    let index = code.partition_point(|instruction| instruction.next_ip() <= address);
    if let Some(depth) = known.get(index)? {
        return Some(*depth);
    }
    // A `switch` or an exception leads here. Both start with the frame as it is in a call without stack arguments.
    let leaves = |instruction: &Instruction| match instruction.mnemonic() {
        Mnemonic::Jmp => instruction.op0_kind() != OpKind::NearBranch64,
        other => other == Mnemonic::Call,
    };
    let in_body =
        code.iter().zip(&known).filter(|(instruction, _)| leaves(instruction)).filter_map(|(_, depth)| *depth);
    let body = in_body.filter(|depth| depth.sp_to_return != Some(0)).min_by_key(|depth| depth.sp_to_return)?;
    let start = code[..index].iter().rposition(ends_path).map_or(0, |last| last + 1);
    spread(code, function, &mut known, start, body);
    known[index]
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    /// At the last five bytes, which are a call.
    fn at_call(bytes: &[u8]) -> [Option<i64>; 2] {
        let code: Vec<_> = Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().filter(matters).collect();
        let depth = depth_at(&code, &(0..bytes.len() as u64), bytes.len() as u64 - 1).unwrap();
        [depth.sp_to_return, depth.sp_to_frame]
    }

    #[test]
    fn a_frame_has_a_size_unless_the_code_computes_it() {
        // push rbp; mov rbp, rsp; sub rsp, 32
        const ENTER: &[u8] = b"\x55\x48\x89\xe5\x48\x83\xec\x20";
        const CALL: &[u8] = b"\xe8\0\0\0\0";
        let with = |middle: &[u8]| at_call(&[ENTER, middle, CALL].concat());
        assert_eq!(with(b""), [Some(40), Some(32)]);
        // Two arguments on the stack.
        assert_eq!(with(b"\x6a\x01\x6a\x02"), [Some(56), Some(48)]);
        // An early return: je past; leave; ret
        assert_eq!(with(b"\x74\x02\xc9\xc3"), [Some(40), Some(32)]);
        // A handler after the return, which no jump leads to.
        assert_eq!(with(&[CALL, b"\xc9\xc3"].concat()), [Some(40), Some(32)]);
        // sub rsp, rax
        assert_eq!(with(b"\x48\x29\xc4"), [None, None]);
        // A loop of pushes.
        assert_eq!(with(b"\x50\x75\xfd"), [None, None]);
    }
}
