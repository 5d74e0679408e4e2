//! The launch that a thread is running in an optimised kernel, and as much of the work-item as is certain.
//!
//! Dimensions are the runtime's: 0 is the last of SYCL's.

use std::sync::{Arc, OnceLock};

use gimli::constants::*;
use offsight_image::{Die, Location};
use offsight_resolver::{Code, Diagnostic, Outcome};

use super::arguments::Arguments;
use super::turn::KernelCode;
use super::work_item::{
    GLOBAL_ID, GLOBAL_OFFSET, GLOBAL_SIZE, LOCAL_SIZE, LOCAL_SIZE_AS_RUN, Triple, id_slot, kernel_calls, triple,
    vector_length, volume,
};
use super::{UNOPTIMISED, unknown};
use crate::context::Context;
use crate::location::Environment;
use crate::unwind::PhysicalFrame;
use crate::{Process, memory, refusal};

pub(super) const UNVECTORISED: &str =
    "run the program with `CL_CONFIG_CPU_VECTORIZER_MODE=1`, which needs no rebuild, or build it with `-O0`";

pub(crate) struct Launch {
    pub(super) entry: Arc<PhysicalFrame>,
    /// The runtime's description of the launch, which follows the kernel's arguments.
    pub(super) record: u64,
    pub(super) dimensions: usize,
    pub(super) offset: Triple,
    pub(super) size: Triple,
    local_size: Triple,
    /// The runtime may join groups whose work-items never ask for theirs.
    local_size_as_run: Triple,
    group_as_run: Triple,
    turn: Option<Turn>,
    pub(super) arguments: OnceLock<Outcome<Arguments>>,
}

/// Work-items that run at once. They follow each other in dimension 0.
struct Turn {
    first: Triple,
    width: u64,
}

/// Without optimisation, each of an entry's variables has one place throughout. So does each parameter, but in a kernel
/// with sub-groups the runtime drops the places of some.
pub(super) fn is_optimised(entry: &Die<'_>) -> bool {
    let is_fixed = |variable: &Die<'_>| matches!(variable.location(DW_AT_location), Some(Location::Everywhere(_)));
    let has_list = |variable: &Die<'_>| matches!(variable.location(DW_AT_location), Some(Location::List(_)));
    let parameters: Vec<Die<'_>> = entry.children_with(|tag| tag == DW_TAG_formal_parameter).collect();
    let has_lost_all = !parameters.is_empty() && !parameters.iter().any(is_fixed);
    entry.flag(DW_AT_main_subprogram)
        && (has_lost_all
            || parameters.iter().any(has_list)
            || !entry.children_with(|tag| tag == DW_TAG_variable).all(|variable| is_fixed(&variable)))
}

impl Launch {
    /// `None` unless the call belongs to an optimised kernel.
    pub(super) fn of<'a>(process: &'a Process, call: &PhysicalFrame) -> Option<Outcome<&'a Launch>> {
        let (thread, _) = call.position.filter(|_| call.is_sycl())?;
        let read = || {
            let calls = kernel_calls(process, thread);
            is_optimised(&calls.last()?.scopes().next()?).then(|| Launch::read(process, &calls))
        };
        Some(process.threads[thread].launch.get_or_init(read).as_ref()?.as_ref().map_err(Clone::clone))
    }

    fn read(process: &Process, calls: &[Arc<PhysicalFrame>]) -> Outcome<Launch> {
        let no_record = || unknown("the optimised kernel has no record of its launch here").help(UNOPTIMISED);
        let (target, (entry, callees)) = (process.target(), calls.split_last().ok_or_else(no_record)?);
        let (module, address) = entry.loaded().zip(entry.address()).ok_or_else(no_record)?;
        let (start, bytes) = process.function_code(address)?;
        let (code, registers) = (KernelCode::new(process.machine, &bytes, start), &entry.state.registers);
        let slots = GLOBAL_ID.map(|name| id_slot(process, entry, name).map(|(address, _)| address));
        if !code.is_past_prologue(address, slots[0], registers) {
            return Err(no_record());
        }
        let thread_pointer = Context::new(process, entry).register(process.machine.thread_pointer)? as u64;
        let pointer = |name| {
            memory::word(target, process.emulated_thread_local(module, name, thread_pointer)?.ok_or_else(no_record)?)
        };
        let record = pointer("__pWorkDim")?;
        let dimensions = memory::word(target, record)?;
        let (requested, local_size_as_run) =
            (triple(target, record, LOCAL_SIZE)?, triple(target, record, LOCAL_SIZE_AS_RUN)?);
        if !(1..=3).contains(&dimensions) {
            return Err(no_record());
        }
        let mut launch = Launch {
            entry: entry.clone(),
            record,
            dimensions: dimensions as usize,
            offset: triple(target, record, GLOBAL_OFFSET)?,
            size: triple(target, record, GLOBAL_SIZE)?,
            local_size: if requested[0] == 0 { local_size_as_run } else { requested },
            local_size_as_run,
            group_as_run: triple(target, pointer("__pWGId")?, 0)?,
            turn: None,
            arguments: OnceLock::new(),
        };
        // A callee with a barrier has loops of its own.
        let has_barrier = |call: &Arc<PhysicalFrame>| call.address().is_none_or(|at| process.may_misplace_locals(at));
        let slots: Option<Vec<u64>> = slots[..launch.dimensions].iter().copied().collect();
        if let Some(slots) = slots.filter(|_| vector_length(entry).is_none() && !callees.iter().any(has_barrier))
            && let Some(width) = code.width(address, &slots, registers)
        {
            let mut first = [0; 3];
            for (id, slot) in first.iter_mut().zip(slots) {
                *id = memory::word(target, slot)?;
            }
            let is_in_group = |at: usize| first[at].wrapping_sub(launch.first_in_group(at)) < local_size_as_run[at];
            launch.turn = (0..launch.dimensions).all(is_in_group).then_some(Turn { first, width });
        }
        Ok(launch)
    }

    fn first_in_group(&self, dimension: usize) -> u64 {
        self.group_as_run[dimension]
            .wrapping_mul(self.local_size_as_run[dimension])
            .wrapping_add(self.offset[dimension])
    }

    /// Whether this call is known to run one work-item at a time.
    pub(super) fn is_scalar(&self, call: &PhysicalFrame) -> bool {
        let is_single = self.turn.as_ref().map_or(volume(self.size) == 1, |turn| turn.width == 1);
        vector_length(call).is_none() && (is_single || call.position != self.entry.position)
    }

    fn require_programs_shape(&self) -> Outcome<()> {
        if self.local_size != self.local_size_as_run && volume(self.local_size) == volume(self.local_size_as_run) {
            return Err(unknown("the runtime has reshaped the work-groups, so its ids are not the program's"));
        }
        Ok(())
    }

    /// The least and the greatest global id that is being run.
    fn running(&self, dimension: usize) -> Outcome<(u64, u64)> {
        self.require_programs_shape()?;
        let first = self.first_in_group(dimension);
        Ok(match &self.turn {
            _ if dimension >= self.dimensions => (0, 0),
            Some(Turn { first, width }) if dimension == 0 => (first[0], first[0].saturating_add(width - 1)),
            Some(turn) => (turn.first[dimension], turn.first[dimension]),
            None => (first, first.saturating_add(self.local_size_as_run[dimension].saturating_sub(1))),
        })
    }

    fn not_one(&self, (first, last): (u64, u64), dimension: usize) -> Box<Diagnostic> {
        let which = match self.dimensions {
            1 => format!("{first} to {last}"),
            count => format!("{first} to {last} of dimension {}", count - 1 - dimension),
        };
        match self.turn {
            Some(_) => {
                unknown(format!("the kernel is vectorised, and runs work-items {which} at once")).help(UNVECTORISED)
            }
            None => unknown(format!("the optimised code does not show which of work-items {which} it runs here"))
                .help(UNOPTIMISED),
        }
    }

    pub(super) fn global_id(&self, dimension: usize) -> Outcome<u64> {
        match self.running(dimension)? {
            (first, last) if first == last => Ok(first),
            several => Err(self.not_one(several, dimension)),
        }
    }

    pub(super) fn property(&self, name: &str, dimension: usize) -> Outcome<u64> {
        self.require_programs_shape()?;
        let (offset, local_size) = (self.offset[dimension], self.local_size[dimension].max(1));
        match name {
            "global_id" => self.global_id(dimension),
            "local_id" => Ok(self.global_id(dimension)?.wrapping_sub(offset) % local_size),
            "group_id" => {
                let (first, last) = self.running(dimension)?;
                let [group, last_group] = [first, last].map(|id| id.wrapping_sub(offset) / local_size);
                if group == last_group { Ok(group) } else { Err(self.not_one((first, last), dimension)) }
            }
            "global_size" => Ok(self.size[dimension]),
            "local_size" => Ok(local_size),
            "group_count" => Ok(self.size[dimension].div_ceil(local_size)),
            "global_offset" => Ok(offset),
            "sub_group_lane" | "sub_group_size" | "sub_group_id" => {
                Err(unknown("an optimised kernel keeps no record of its sub-groups").help(UNOPTIMISED))
            }
            _ => Err(refusal(Code::BadModel, format!("a work-item has no property `{name}`"))),
        }
    }
}
