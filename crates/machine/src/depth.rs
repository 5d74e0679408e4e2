//! How much of the stack a function uses at an instruction, worked out from its code.

use std::ops::Range;

use crate::{Destination, Flow, Instruction, StackChange};

/// Distances in a frame, in bytes. One is `None` if it differs between calls or paths, as after `alloca`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Depth {
    /// To where the stack pointer was at the entry.
    pub sp_to_return: Option<i64>,
    /// These two are known only once the frame pointer is set.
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
        let without_frame = |depth: Depth| Depth { sp_to_return: depth.sp_to_return, ..Depth::default() };
        match instruction.stack {
            StackChange::None => self,
            StackChange::Grow(by) => self.grown(by),
            StackChange::SaveFrame => self.grown(Some(8)),
            StackChange::SetFrame => Depth { sp_to_frame: Some(0), frame_to_return: self.sp_to_return, ..self },
            StackChange::SetFrameAbove(above) => {
                let frame_to_return = self.sp_to_return.and_then(|size| size.checked_sub(above));
                Depth { sp_to_frame: Some(above), frame_to_return, ..self }
            }
            StackChange::LoseFrame(by) => without_frame(self.grown(by)),
            StackChange::FromFrame(below) => self.at_frame().grown(below),
            StackChange::RestoreFrame => without_frame(self.grown(Some(-8))),
            StackChange::Leave => without_frame(self.at_frame().grown(Some(-8))),
            StackChange::Switch => self.grown(None),
            StackChange::Unknown => Depth::default(),
        }
    }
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
        let after = merged.after(instruction);
        if let Some(target) = instruction.target().filter(|target| function.contains(target)) {
            pending.push((code.partition_point(|other| other.address < target), after));
        }
        if !instruction.ends_path() {
            pending.push((index + 1, after));
        }
    }
}

/// The frame before each instruction that a path from the function's start leads to.
pub fn depths(code: &[Instruction], function: &Range<u64>) -> Vec<Option<Depth>> {
    let mut known = vec![None; code.len()];
    spread(code, function, &mut known, 0, Depth { sp_to_return: Some(0), ..Depth::default() });
    known
}

/// The frame before the instruction that holds `address`. `code` has the function's instructions that shape it.
pub fn depth_at(code: &[Instruction], function: &Range<u64>, address: u64) -> Option<Depth> {
    let mut known = depths(code, function);
    let index = code.partition_point(|instruction| instruction.end <= address);
    if let Some(depth) = known.get(index)? {
        return Some(*depth);
    }
    // A `switch` or an exception leads here. Both start with the frame as it is in a call without stack arguments.
    let leaves = |instruction: &Instruction| {
        matches!(instruction.flow, Flow::Call(_) | Flow::Jump(Destination::Through(_) | Destination::Computed))
    };
    let in_body =
        code.iter().zip(&known).filter(|(instruction, _)| leaves(instruction)).filter_map(|(_, depth)| *depth);
    let body = in_body.filter(|depth| depth.sp_to_return != Some(0)).min_by_key(|depth| depth.sp_to_return)?;
    let start = code[..index].iter().rposition(Instruction::ends_path).map_or(0, |last| last + 1);
    spread(code, function, &mut known, start, body);
    known[index]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// At the last five bytes, which are a call.
    fn at_call(bytes: &[u8]) -> [Option<i64>; 2] {
        let mut code = crate::x86_64::MACHINE.instructions(bytes, 0);
        code.retain(Instruction::shapes_frame);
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
