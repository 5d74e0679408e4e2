//! What filled a stack.

use offsight_eval::StackFrame;
use offsight_workspace::{Context, FrameInfo};
use rustc_hash::FxHashMap;

use super::finding::Finding;
use super::wording::{counted, function};

/// How many of the innermost frames are searched for a cycle.
const WINDOW: usize = 400;
/// A function that has fewer calls on the stack did not fill it.
const FEWEST_TURNS: usize = 8;
const MAX_NAMED: usize = 6;

/// Adds the cycle or the largest frame, and moves the origin to the call that matters.
pub(super) fn describe(context: &Context<'_>, frames: &[StackFrame], stack: &[FrameInfo], finding: &mut Finding) {
    let size = |frame: &StackFrame| {
        let top = frame.registers().word(context.process.machine.stack_pointer)?;
        Some((frame.cfa(context.process)?.checked_sub(top)?, frame.number()))
    };
    let sizes: Vec<(u64, usize)> =
        frames.iter().skip(finding.origin).filter(|frame| !frame.is_inlined()).filter_map(size).collect();
    let largest = sizes.iter().copied().max().filter(|(size, _)| *size >= 64 << 10);
    // A short recursion may only lead to the frame that does not fit.
    let outweighs_the_rest = largest.is_some_and(|(most, _)| {
        let others = sizes.iter().fold(0, |sum: u64, (size, _)| sum.saturating_add(*size)) - most;
        most > (others / sizes.len() as u64).saturating_mul(stack.len() as u64).max(others)
    });
    let inner =
        || stack.iter().skip(finding.origin).take(WINDOW).filter(|frame| !frame.is_library && frame.function.is_some());
    let mut counts = FxHashMap::<_, usize>::default();
    inner().for_each(|frame| *counts.entry(&frame.function).or_default() += 1);
    let mut repeated = inner().filter(|frame| counts[&frame.function] >= FEWEST_TURNS && !outweighs_the_rest);
    // The innermost may not have set its frame up.
    if let Some(first) = repeated.find(|it| frames.get(it.number).is_some_and(|frame| !frame.is_interrupted())) {
        let callers = repeated.take_while(|frame| frame.function != first.function);
        let mut names: Vec<String> = [first].into_iter().chain(callers).map(function).collect();
        names[1..].reverse();
        names.dedup();
        if names.len() > MAX_NAMED {
            names.splice(MAX_NAMED.., ["…".into()]);
        }
        let turns = stack.iter().filter(|frame| frame.function == first.function).count();
        finding.detail = Some(format!("{} deep", counted(stack.len() as u64, "frame")));
        finding.notes.push(format!(
            "the cycle is {} -> {}, with {}",
            names.join(" -> "),
            names[0],
            counted(turns as u64, "turn")
        ));
        finding.origin = first.number;
        return;
    }
    if let Some((size, number)) = largest {
        finding.notes.push(format!("the frame of {} takes {}", function(&stack[number]), counted(size, "byte")));
    }
}
