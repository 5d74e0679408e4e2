//! Which work-item a thread is running.
//!
//! Dimensions are the runtime's: 0 is the last of SYCL's.

use std::sync::Arc;

use gimli::constants::*;
use offsight_image::Op;
use offsight_resolver::{Code, Outcome};

use super::{Launch, UNOPTIMISED, unknown};
use crate::context::Context;
use crate::location::{self, Environment, Piece, Place};
use crate::unwind::PhysicalFrame;
use crate::{Process, Target, memory, refusal};

/// The artificial locals that hold the global id.
pub(super) const GLOBAL_ID: [&str; 3] = ["__ocl_dbg_gid0", "__ocl_dbg_gid1", "__ocl_dbg_gid2"];

// Indices of three words each, in the runtime's description of a launch.
pub(super) const GLOBAL_OFFSET: u64 = 1;
pub(super) const GLOBAL_SIZE: u64 = 4;
pub(super) const LOCAL_SIZE: u64 = 7;
const GROUP_COUNT: u64 = 13;
pub(super) const LOCAL_SIZE_AS_RUN: u64 = 21;

pub(super) type Triple = [u64; 3];

pub(crate) struct WorkItem {
    /// The kernel's calls, innermost first.
    pub(super) calls: Vec<Arc<PhysicalFrame>>,
    pub(super) global_id: Triple,
    local_id: Triple,
    group_id: Triple,
    global_offset: Triple,
    global_size: Triple,
    local_size: Triple,
    group_count: Triple,
    /// The lane, if sub-groups are emulated.
    pub(super) lane: Option<u64>,
    sub_group_size: Option<u64>,
    /// Where the group's work-items keep their locals across barriers.
    pub(super) save_area: Option<u64>,
}

/// What a call takes the global id to be.
pub(super) struct StatedId {
    pub id: Triple,
    /// Whether the function loops over a sub-group's lanes. It then reaches its locals through pointers.
    pub is_per_lane: bool,
}

/// Where a call keeps one of [`GLOBAL_ID`], and whether it reaches that through a pointer.
pub(super) fn id_slot(process: &Process, call: &PhysicalFrame, name: &str) -> Option<(u64, bool)> {
    let mut locals = call.scopes().next()?.children_with(|tag| tag == DW_TAG_variable);
    let location = locals.find(|local| local.name() == Some(name))?.location(DW_AT_location)?;
    let ops = location.at(call.file_address()?)?;
    match location::pieces(ops, &Context::new(process, call)).next()? {
        Piece { place: Place::Memory(address), bits: None, .. } => {
            Some((address, matches!(ops.last(), Some(Op::Deref(..)))))
        }
        _ => None,
    }
}

pub(super) fn stated_id(process: &Process, call: &PhysicalFrame) -> Option<StatedId> {
    let mut stated = StatedId { id: [0; 3], is_per_lane: false };
    for (name, id) in GLOBAL_ID.into_iter().zip(&mut stated.id) {
        let (address, is_indirect) = id_slot(process, call, name)?;
        (*id, stated.is_per_lane) = (memory::word(process.target(), address).ok()?, is_indirect);
    }
    Some(stated)
}

/// The calls of the kernel that a thread runs, innermost first.
pub(super) fn kernel_calls(process: &Process, thread: usize) -> Vec<Arc<PhysicalFrame>> {
    process.calls(thread).skip_while(|call| !call.is_device()).take_while(|call| call.is_device()).collect()
}

pub(super) fn triple(target: &dyn Target, array: u64, at: u64) -> Outcome<Triple> {
    let [x, y, z] = [0, 1, 2].map(|dimension| memory::word_at(target, array, at + dimension));
    Ok([x?, y?, z?])
}

/// The size in the name of a function that stands for a whole sub-group, such as `_ZGVbN8vv_f`.
pub(super) fn vector_length(call: &PhysicalFrame) -> Option<u64> {
    let rest = call.symbol()?.strip_prefix("_ZGV")?.get(2..)?;
    rest[..rest.find(|c: char| !c.is_ascii_digit())?].parse().ok().filter(|size| *size > 0)
}

impl WorkItem {
    pub(super) fn of<'a>(process: &'a Process, call: &PhysicalFrame) -> Outcome<&'a WorkItem> {
        let (thread, _) = call.position.ok_or_else(|| memory::no_process("a work-item"))?;
        if !call.is_device() {
            return Err(unknown("this frame is not in a kernel, so it has no work-item")
                .help("choose a kernel's frame with `--thread` and `--frame`"));
        }
        if Launch::of(process, call).is_some() {
            return Err(unknown("the optimised kernel does not show which work-item's copy this is").help(UNOPTIMISED));
        }
        process.threads[thread].work_item.get_or_init(|| WorkItem::read(process, thread)).as_ref().map_err(Clone::clone)
    }

    fn read(process: &Process, thread: usize) -> Outcome<WorkItem> {
        let target = process.target();
        let calls = kernel_calls(process, thread);
        let no_state = || unknown("the kernel keeps no record of its work-item").help(UNOPTIMISED);
        let entry = calls.last().ok_or_else(no_state)?;
        let (module, thread_pointer) = (
            entry.loaded().ok_or_else(no_state)?,
            Context::new(process, entry).register(process.machine.thread_pointer)? as u64,
        );
        let variable = |name| process.emulated_thread_local(module, name, thread_pointer)?.ok_or_else(no_state);
        let triple = |array, at| triple(target, array, at);
        let (mut local_id, base) = (triple(variable("__LocalIds")?, 0)?, triple(variable("__BaseGlbId")?, 0)?);
        let launch = memory::word(target, variable("__pWorkDim")?)?;
        let (local_size, as_run) = (triple(launch, LOCAL_SIZE)?, triple(launch, LOCAL_SIZE_AS_RUN)?);
        if as_run != local_size && volume(as_run) == volume(local_size) {
            return Err(unknown("the runtime has reshaped the work-groups, so its ids are not the program's"));
        }

        // The runtime's local id is that of a sub-group's first lane. Only a function that loops over the lanes knows better.
        let stated: Vec<StatedId> = calls.iter().filter_map(|call| stated_id(process, call)).collect();
        let (per_lane, sub_group_size) =
            (stated.iter().find(|stated| stated.is_per_lane), calls.iter().find_map(|call| vector_length(call)));
        let lane = per_lane.map(|stated| stated.id[0].wrapping_sub(base[0]).wrapping_sub(local_id[0]));
        local_id[0] = local_id[0].wrapping_add(lane.unwrap_or(0));
        let global_id = [0, 1, 2].map(|at| base[at].wrapping_add(local_id[at]));
        let is_confirmed = per_lane.or(stated.first()).is_some_and(|stated| stated.id == global_id);
        let has_lane = sub_group_size.is_none_or(|size| lane.is_some_and(|lane| lane < size));
        if !is_confirmed || !has_lane || (0..3).any(|at| local_id[at] >= local_size[at].max(1)) {
            return Err(unknown("the kernel's debug info does not confirm which work-item this is")
                .help("build the kernel with `-g -O0`, and stop in its body"));
        }
        Ok(WorkItem {
            global_id,
            local_id,
            group_id: triple(memory::word(target, variable("__pWGId")?)?, 0)?,
            global_offset: triple(launch, GLOBAL_OFFSET)?,
            global_size: triple(launch, GLOBAL_SIZE)?,
            local_size,
            group_count: triple(launch, GROUP_COUNT)?,
            lane,
            sub_group_size,
            save_area: variable("__pSpecialBuf").and_then(|pointer| memory::word(target, pointer)).ok(),
            calls,
        })
    }

    pub(super) fn group_size(&self) -> u64 {
        volume(self.local_size)
    }

    /// The position within the group of the run of `width` work-items that this one belongs to.
    fn run_index(&self, width: u64) -> u64 {
        let row = self.local_id[2].wrapping_mul(self.local_size[1]).wrapping_add(self.local_id[1]);
        row.wrapping_mul(self.local_size[0].div_ceil(width)).wrapping_add(self.local_id[0] / width)
    }

    /// How many turns of the group's loop came before this work-item's.
    pub(super) fn turn(&self) -> Option<u64> {
        Some(self.run_index(if self.lane.is_some() { self.sub_group_size? } else { 1 }))
    }
}

pub(super) fn volume(size: Triple) -> u64 {
    size.into_iter().fold(1, |volume, extent| volume.saturating_mul(extent.max(1)))
}

pub(crate) fn property(process: &Process, call: &PhysicalFrame, name: &str, dimension: u128) -> Outcome<u64> {
    let at = usize::try_from(dimension).ok().filter(|at| *at < 3);
    let at = || at.ok_or_else(|| refusal(Code::OutOfRange, "the kernel has no such dimension"));
    if let Some(launch) = Launch::of(process, call) {
        return launch?.property(name, at()?);
    }
    let item = WorkItem::of(process, call)?;
    let pick = |values: Triple| Ok(values[at()?]);
    let no_sub_group =
        || unknown("the kernel has no sub-group collective, so its code does not show the sub-groups' size");
    match name {
        "global_id" => pick(item.global_id),
        "local_id" => pick(item.local_id),
        "group_id" => pick(item.group_id),
        "global_size" => pick(item.global_size),
        "local_size" => pick(item.local_size),
        "group_count" => pick(item.group_count),
        "global_offset" => pick(item.global_offset),
        "sub_group_lane" => item.lane.ok_or_else(no_sub_group),
        "sub_group_size" => item.sub_group_size.ok_or_else(no_sub_group),
        "sub_group_id" => item.sub_group_size.map(|size| item.run_index(size)).ok_or_else(no_sub_group),
        _ => Err(refusal(Code::BadModel, format!("a work-item has no property `{name}`"))),
    }
}
