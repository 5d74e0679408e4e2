//! Every thread of a host, or every lane of a GPU. The expression is resolved once for each distinct stack.

use std::ops::Range;
use std::sync::Arc;

use offsight_eval::{Evaluator, Process, StackFrame};
use offsight_resolver::{Code, Db, Outcome, Plan};
use offsight_sweep::{Collect, Findings, Question};
use rustc_hash::FxHashMap;

use super::job::{Job, Places};
use super::prepare::{Preparer, is_about_scope, refusal};
use super::text::ScanText;
use super::{Scan, ScanDomain, ScanError, ScanKind, ScanPlace, ScanRun};
use offsight_workspace::{Error, FrameInfo};

/// A kernel, a block and a thread. The coordinates go from z to x, so that lanes sort in their natural order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId {
    pub grid: usize,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

pub struct Member {
    /// Among the target's threads, or the GPU's lanes.
    pub index: usize,
    /// Only a lane has one.
    pub lane_id: Option<LaneId>,
    stack: usize,
}

struct Resolved {
    frame: StackFrame,
    info: FrameInfo,
    question: Question,
}

pub struct ThreadSet {
    pub members: Vec<Member>,
    /// The `blockDim` of each kernel.
    pub block_dims: Vec<[u32; 3]>,
    stacks: Vec<Outcome<Resolved>>,
}

fn reversed([a, b, c]: [u32; 3]) -> [u32; 3] {
    [c, b, a]
}

fn no_frames() -> Box<offsight_resolver::Diagnostic> {
    refusal(Code::Corrupt, "this thread's stack cannot be read")
}

impl ThreadSet {
    /// The longest run from a member on, of at most `most` places.
    pub fn run_at(&self, at: usize, most: u64) -> ScanRun {
        let Member { index, lane_id, stack } = self.members[at];
        let Some(lane_id @ LaneId { grid, block, thread: [z, y, x] }) = lane_id else {
            let frame = self.stacks[stack].as_ref().ok().map(|resolved| resolved.info.clone());
            return ScanRun { first: ScanPlace::Thread { number: index + 1, frame }, count: 1 };
        };
        let follows = |(member, x): &(&Member, u32)| member.lane_id == Some(LaneId { thread: [z, y, *x], ..lane_id });
        let count = self.members[at..].iter().zip(x..=u32::MAX).take(most as usize).take_while(follows).count();
        ScanRun { first: ScanPlace::Lane { grid, block: reversed(block), thread: [x, y, z] }, count: count as u64 }
    }

    /// Fails only if the work is cancelled.
    pub fn ask(&self, db: &dyn Db, process: &Process, members: Range<usize>, wanted: Collect) -> Outcome<Findings> {
        let mut findings = Findings::new(wanted);
        for member in &self.members[members] {
            process.proceed()?;
            let Resolved { frame, question, .. } = match &self.stacks[member.stack] {
                Ok(resolved) => resolved,
                Err(refusal) => {
                    findings.refuse(refusal.clone());
                    continue;
                }
            };
            let mut ask_in = |process: &Process, frame: &StackFrame| {
                let evaluator = Evaluator::new(db, process, frame);
                findings.add(&evaluator, evaluator.run(&question.plan, &question.inputs.iter().collect::<Vec<_>>()));
            };
            if member.lane_id.is_none() {
                ask_in(process, frame);
            } else if let Some(lane) = process.for_lane(member.index)
                && let Some(frame) = lane.frame_like(frame)
            {
                ask_in(&lane, &frame);
            } else {
                findings.refuse(no_frames());
            }
        }
        process.proceed().map(|()| findings)
    }
}

impl Preparer<'_> {
    /// `refused_here` is why the expression has no plan in the current thread.
    pub(super) fn over_threads(
        &mut self,
        scan: &Scan,
        source: ScanText,
        wanted: Collect,
        refused_here: Option<ScanError>,
    ) -> Result<Job, ScanError> {
        let process = self.process.clone();
        let (mut members, mut stacks) = (Vec::new(), Vec::new());
        let _task = process.monitor.start("resolving the expression in each stack", None);
        let kind = if let Some(gpu) = process.target().gpu() {
            let mut known = FxHashMap::default();
            for lane in (0..gpu.lane_count()).filter_map(|index| gpu.lane(index)) {
                process.proceed().map_err(|cancelled| source.error(&self.context(), cancelled))?;
                let stack = *known.entry(gpu.stack(lane.index)).or_insert_with(|| {
                    stacks.push(process.for_lane(lane.index).ok_or_else(no_frames).and_then(|lane| {
                        self.process = Arc::new(lane);
                        self.resolve_in_thread(0, scan, &source, wanted)
                    }));
                    stacks.len() - 1
                });
                let lane_id =
                    LaneId { grid: lane.grid + 1, block: reversed(lane.block), thread: reversed(lane.thread) };
                members.push(Member { index: lane.index, lane_id: Some(lane_id), stack });
            }
            members.sort_by_key(|member| member.lane_id);
            ScanKind::Lanes
        } else {
            let is_own = |index: &usize| {
                process.default_frame(self.db, *index).is_some_and(|it| it.line().is_some() && !it.is_library(self.db))
            };
            let mut indices: Vec<usize> = (0..process.target().threads().len()).collect();
            if scan.skips_library_threads && indices.len() > 1 && indices.iter().any(is_own) {
                indices.retain(is_own);
            }
            for index in indices {
                process.proceed().map_err(|cancelled| source.error(&self.context(), cancelled))?;
                stacks.push(self.resolve_in_thread(index, scan, &source, wanted));
                members.push(Member { index, lane_id: None, stack: stacks.len() - 1 });
            }
            ScanKind::Threads
        };

        let Some(ty) = stacks.iter().flatten().map(|resolved| resolved.question.plan.ty).next() else {
            let refusals = || stacks.iter().filter_map(|stack| stack.as_ref().err());
            let telling = refusals().find(|refusal| !is_about_scope(refusal));
            return Err(telling
                .map(|refusal| source.error(&self.context(), refusal.clone()))
                .or(refused_here)
                .unwrap_or_else(|| {
                    Error::new(
                        "there are no threads to go through",
                        "give indices with --for 'i in 0..n', or name an array",
                    )
                    .into()
                }));
        };
        let type_name = ty.unqualified().spell(self.db);
        for stack in stacks.iter_mut().filter(|_| wanted == Collect::Numbers) {
            let own = stack.as_ref().map_or(ty, |resolved| resolved.question.plan.ty);
            if own.representation(self.db) != ty.representation(self.db) {
                let message = format!("this is a `{}` here, but a `{type_name}` in other threads", own.spell(self.db));
                *stack = Err(refusal(Code::IllFormed, message).help("convert it, or name one function with --frame"));
            }
        }
        let plans: Vec<Arc<Plan>> = stacks.iter().flatten().map(|resolved| resolved.question.plan.clone()).collect();
        let domain = ScanDomain { kind, count: members.len() as u64, axes: Vec::new(), frame: None, type_name };
        let block_dims = process.target().gpu().iter().flat_map(|gpu| gpu.grids()).map(|grid| grid.block_dim).collect();
        let places = Places::Threads(ThreadSet { members, block_dims, stacks });
        Ok(Job::new(
            domain,
            source,
            wanted,
            places,
            &plans.iter().map(Arc::as_ref).collect::<Vec<_>>(),
            self.context().options().brief,
        ))
    }

    fn resolve_in_thread(
        &mut self,
        thread: usize,
        scan: &Scan,
        source: &ScanText,
        wanted: Collect,
    ) -> Outcome<Resolved> {
        let (db, process) = (self.db, &self.process);
        let frame = match &scan.frame {
            Some(frame) => match frame.parse() {
                Ok(number) => process.frames(db, thread).nth(number),
                Err(_) => process.frame_named(db, thread, frame),
            }
            .ok_or_else(|| refusal(Code::NotInScope, format!("this thread has no frame `{frame}`")))?,
            None => {
                let innermost = process.default_frame(db, thread).ok_or_else(no_frames)?;
                self.innermost_resolving(innermost, &[(source, &[])])
            }
        };
        self.frame = Arc::new(frame.clone());
        let question = self.single_question((source, &[]), self.process.target().gpu().is_some(), wanted)?;
        Ok(Resolved { info: self.context().frame_info(&self.frame), frame, question })
    }
}
