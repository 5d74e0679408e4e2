//! Finds the current work-item's copy of a local, where debug info may point at another's.
//!
//! A function with a barrier runs a whole group in one frame. Its locals live in a save area with one record for
//! each work-item, and the stack slot that locates a local is updated only when the code uses it.

use offsight_image::{Op, base_name};
use offsight_resolver::{Outcome, Variable};

use super::work_item::{GLOBAL_ID, stated_id};
use super::{WorkItem, WorkItemLoops, unknown};
use crate::memory;
use crate::run::Runner;

pub(crate) enum Correction {
    At(u64),
    /// The variable is a word, and this work-item's copy would hold this.
    Holds(u64),
}

struct SaveArea {
    start: u64,
    stride: u64,
    records: u64,
    current: u64,
}

impl SaveArea {
    /// The same place in the current work-item's record, if the address is in any record.
    fn rebase(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.start).filter(|offset| offset / self.stride < self.records)?;
        self.start.checked_add(self.current)?.checked_add(offset % self.stride)
    }
}

/// `address` is where `ops` locate a local of a kernel's function.
pub(crate) fn correct(runner: &Runner<'_>, variable: &Variable, ops: &[Op], address: u64) -> Outcome<Correction> {
    let (process, call, name) = (runner.process, &*runner.frame.call, variable.name.as_str());
    let size = variable.ty.size(runner.db).unwrap_or(0);
    let is_indirect = matches!(ops.last(), Some(Op::Deref(..)));
    // A kernel's arguments are the same for all work-items.
    let is_uniform = name.starts_with("_arg_");
    let loops = match WorkItemLoops::of(process, call) {
        Err(_) if is_uniform && !is_indirect => None,
        loops => loops?,
    };
    if is_indirect
        && !is_uniform
        && let Some(stated) = stated_id(process, call).filter(|stated| stated.is_per_lane)
        && stated.id != WorkItem::of(process, call)?.global_id
    {
        return Err(unknown("this frame has moved on to another lane of the sub-group")
            .help("choose the innermost frame of the kernel"));
    }
    let Some(loops) = loops.filter(|_| is_indirect || !is_uniform) else { return Ok(Correction::At(address)) };

    let item = WorkItem::of(process, call)?;
    if let Some(dimension) = GLOBAL_ID.iter().position(|id| *id == name) {
        return Ok(Correction::Holds(item.global_id[dimension]));
    }
    // Only the innermost function with a barrier is in the middle of a turn. Its callers have finished their loops.
    let running =
        item.calls.iter().find_map(|call| WorkItemLoops::of(process, call).transpose()).transpose()?.unwrap_or(loops);
    let current = memory::word(process.target(), running.cursor)?;
    let is_consistent =
        running.stride == loops.stride && item.turn().and_then(|turn| turn.checked_mul(loops.stride)) == Some(current);
    let start = item
        .save_area
        .filter(|_| is_consistent)
        .ok_or_else(|| unknown("the work-item's record of its locals cannot be identified"))?;
    let area = SaveArea { start, stride: loops.stride, records: item.group_size(), current };

    if let Some(own) = area.rebase(address) {
        return Ok(Correction::At(own));
    }
    if !is_indirect
        && std::ptr::eq(running, loops)
        && loops.is_set_in_this_turn(address..address.saturating_add(size), call.address().unwrap_or(0))
    {
        return Ok(Correction::At(address));
    }
    // Every work-item has its own copy of the kernel's closure, at the same place in its record.
    if !is_indirect
        && name == "this"
        && call.scopes().next().is_some_and(|function| function.name().map(base_name) == Some("operator()"))
        && let Some(own) = area.rebase(memory::word(process.target(), address)?)
    {
        return Ok(Correction::Holds(own));
    }
    if is_uniform || !is_indirect && runner.local(variable).is_some_and(|die| runner.is_uniform(&die)) {
        return Ok(Correction::At(address));
    }
    Err(unknown("the group's work-items share its place, and another may have overwritten it since the barrier")
        .help("stop before the barrier, or use the variable after it"))
}

#[cfg(test)]
mod tests {
    use super::SaveArea;

    #[test]
    fn an_address_in_any_record_moves_to_the_current_one() {
        let area = SaveArea { start: 0x1000, stride: 100, records: 4, current: 200 };
        assert_eq!([0x1000 + 8, 0x1000 + 308].map(|address| area.rebase(address)), [Some(0x1000 + 208); 2]);
        assert_eq!([0xfff, 0x1000 + 400].map(|address| area.rebase(address)), [None; 2]);
    }
}
