//! In optimised code, clang may give a constant a location list, which says nothing of the code that it leaves out.

use std::ops::Range;

use gimli::constants::*;
use offsight_image::{Constant, Die, Image, Location, Op};
use offsight_machine::{Flow, Instruction};

use super::code::instructions_of;
use super::function_of;

const MAX_RANGES: usize = 1024;

fn stated(ops: &[Op]) -> Option<u128> {
    match ops {
        [Op::Constant(bits, _), Op::StackValue] => Some(*bits),
        [Op::ImplicitValue(bytes)] => Some(Constant::Bytes(bytes.clone()).bits()),
        _ => None,
    }
}

/// The constant that a local's list gives, if it holds on every way through the function and for the rest of its block.
/// A variable that has that value only on one branch, or in one round of a loop, fails this.
pub(super) fn value_on_every_path(image: &Image, local: &Die<'_>) -> Option<u128> {
    let Location::List(list) = local.location(DW_AT_location)? else { return None };
    let scope = local.parent()?.ranges();
    let bits = stated(&list.first().filter(|_| list.len().max(scope.len()) <= MAX_RANGES)?.1)?;
    let is_uniform = list.iter().all(|(_, ops)| stated(ops) == Some(bits));
    let code = instructions_of(image, &function_of(local).filter(|_| is_uniform)?)?;
    let covered: Vec<Range<u64>> = list.iter().map(|(range, _)| range.clone()).collect();
    let is_in = |ranges: &[Range<u64>], at: &Instruction| ranges.iter().any(|range| range.contains(&at.address));
    let (mut pending, mut seen) = (vec![(0, false)], vec![[false; 2]; code.len()]);
    while let Some((at, was_covered)) = pending.pop() {
        let Some(instruction) = code.get(at) else { continue };
        if std::mem::replace(&mut seen[at][usize::from(was_covered)], true) {
            continue;
        }
        let is_covered = is_in(&covered, instruction);
        if was_covered && !is_covered && is_in(&scope, instruction) {
            return None;
        }
        let has_passed = was_covered || is_covered;
        let target = || code.binary_search_by_key(&instruction.target()?, |other| other.address).ok();
        // `None` is a way out of the function.
        let ways = match instruction.flow {
            Flow::Branch(_) => vec![Some(at + 1), target()],
            Flow::Jump(_) | Flow::Return => vec![target()],
            _ => vec![Some(at + 1)],
        };
        if ways.contains(&None) && !has_passed {
            return None;
        }
        pending.extend(ways.into_iter().flatten().map(|next| (next, has_passed)));
    }
    seen.iter().any(|[_, after_covered]| *after_covered).then_some(bits)
}
