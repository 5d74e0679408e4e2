//! A job on this machine.

use std::collections::HashMap;

use offsight_ranks::{Gathered, Job, JobExplanation, Name, Problem, StackGroup};
use offsight_workspace::{Error, Frame, FrameInfo, Stop};

use super::connection::Connection;
use super::failure::Failure;

const MAX_WARNINGS: usize = 10;
/// How many of its innermost frames tell a group's stack from others.
const COMPARED: usize = 64;
/// How many frames of a runtime may lie inside those.
const MAX_INSIDE: usize = 256;

pub struct Ranks {
    pub job: Job,
    /// From before live ranks were held, since ranks that cannot move look stuck.
    pub explained: Gathered<JobExplanation>,
    stops: HashMap<Name, Stop>,
}

pub fn warn(connection: &Connection, warnings: &[Error]) {
    warnings.iter().take(MAX_WARNINGS).for_each(|warning| connection.say(&format!("warning: {warning}\n")));
    if let Some(more @ 1..) = warnings.len().checked_sub(MAX_WARNINGS) {
        connection.say(&format!("warning: {more} more like these; `offsight doctor` lists them all\n"));
    }
}

/// Explains a job, and tells the console who gave no answer.
pub fn survey(job: &Job, connection: &Connection) -> Result<Gathered<JobExplanation>, Failure> {
    let canceller = job.canceller();
    connection.on_cancel(move || canceller.cancel());
    connection.proceed()?;
    let explained = job.explain()?;
    warn(
        connection,
        &job.warnings().into_iter().chain(explained.problems.iter().map(Problem::named)).collect::<Vec<_>>(),
    );
    Ok(explained)
}

/// Whether a frame's thread has a group's stack. The group lacks what is inside a call of MPI, and renames that call.
pub fn is_like(group: &StackGroup, frame: &Frame) -> bool {
    let Some(number) = frame.thread().filter(|number| group.lanes.is_some() || group.threads.contains(number)) else {
        return false;
    };
    let skipped = usize::from(group.frames.len() > 1 && group.frames[0].is_library);
    let wanted = &group.frames[skipped..group.frames.len().min(COMPARED)];
    let own = frame.stop().frames(number).into_iter().flatten().take(MAX_INSIDE + COMPARED);
    let own: Vec<FrameInfo> = own.map(|frame| frame.info()).collect();
    let is_same = |(a, b): (&FrameInfo, &FrameInfo)| a.function == b.function && (a.is_library || a.line == b.line);
    let runtime = own.iter().take_while(|frame| frame.is_library).count();
    wanted.is_empty() || own.windows(wanted.len()).take(runtime + 1).any(|run| run.iter().zip(wanted).all(is_same))
}

/// A signal may have stopped a thread that MPI keeps for itself.
pub fn starting_frame(stop: &Stop) -> Frame {
    let mut homes = stop.threads().into_iter().filter_map(|thread| stop.thread(thread.number).ok());
    homes.find(|frame| !frame.info().is_library).unwrap_or_else(|| stop.frame())
}

impl Ranks {
    /// Holds every live rank, so that the groups stay true.
    pub fn open(job: Job, connection: &Connection) -> Result<(Ranks, Vec<StackGroup>), Failure> {
        let (explained, mut stops) = (survey(&job, connection)?, HashMap::new());
        for member in job.members()?.iter().filter(|_| job.is_live()) {
            connection.proceed()?;
            stops.extend(job.stop(&member.name).ok().map(|stop| (member.name.clone(), stop)));
        }
        let groups = job.stacks(false)?.answer;
        Ok((Ranks { job, explained, stops }, groups))
    }

    pub fn stop(&mut self, member: &Name) -> Result<Stop, Error> {
        if !self.stops.contains_key(member) {
            self.stops.insert(member.clone(), self.job.stop(member)?);
        }
        Ok(self.stops[member].clone())
    }

    pub fn stops(&self) -> impl Iterator<Item = &Stop> {
        self.stops.values()
    }

    /// A frame of the member's thread or lane that is in a group.
    pub fn thread_like(&mut self, member: &Name, group: &StackGroup) -> Result<Frame, Error> {
        let stop = self.stop(member)?;
        let candidates: Vec<Frame> = if stop.is_gpu() {
            let lanes = stop.lane_groups()?.into_iter().filter(|it| it.is_at_fault == group.is_at_fault);
            lanes
                .filter_map(|it| {
                    Some(stop.seen_from(Some(it.first.grid), it.first.block, it.first.thread).ok()?.frame())
                })
                .collect()
        } else {
            group.threads.iter().filter_map(|number| stop.thread(*number).ok()).collect()
        };
        let gone = || Error::new(format!("{} has no such thread any more", member.label()), "open the job again");
        candidates.into_iter().find(|frame| is_like(group, frame)).ok_or_else(gone)
    }
}
