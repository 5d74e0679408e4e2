//! What happened to a process: a fault, an abort, a signal, or threads that cannot go on.

mod describe;
mod stack;

use offsight_machine::SignalInfo;
use offsight_workspace::{Context, Error};

use self::describe::describe;
use self::stack::Stack;
use super::fault::Interruption;
use super::finding::{Finding, plain_symbol};
use super::statement::Symptom;
use super::wording::{counted, signal_name};
use super::{Cause, Explanation, Wait, WaitKind, abort, locks, waits};

const DEEP: usize = 1000;
const MAX_WAIT_LINES: usize = 8;
const FAULTS: [u32; 4] = [SignalInfo::ILLEGAL, SignalInfo::BUS, SignalInfo::ARITHMETIC, SignalInfo::SEGMENTATION];
const SIGTRAP: u32 = 5;
const SIGSTOP: u32 = 19;

/// The first thing that went wrong. A handler may have raised the signal again, or have crashed itself.
fn find_cause(context: &Context<'_>, stack: &Stack, signal: Option<u32>) -> Option<Finding> {
    let frames = &stack.frames[..];
    let info = context.target().signal_info().filter(|info| stack.thread == 0 && signal == Some(info.number));
    let starts_call = |index: &usize| *index == 0 || !frames[index - 1].is_inlined();
    let interrupted = (0..frames.len()).rev().filter(starts_call).filter(|index| frames[*index].is_interrupted());
    interrupted.into_iter().find_map(|index| {
        let at = Interruption::new(context, frames, index)?;
        let reported = if index == 0 { info.and_then(|info| at.reported(info)) } else { at.handled(signal) };
        // A debugger does not say why its program stopped.
        let may_have_faulted = index > 0 || signal.map_or(context.is_hosted(), |signal| FAULTS.contains(&signal));
        // The kernel grows a stack at its first touch, so only a deep one is taken to have ended.
        let is_sure = |it: &Finding| it.cause != Cause::StackOverflow || signal.is_some() || stack.all.len() > DEEP;
        let found = reported
            .or_else(|| may_have_faulted.then(|| at.inferred(signal))?.filter(is_sure))
            .or_else(|| abort::aborted(context, frames, index))?;
        Some(if index > 0 { found.noting("a handler of the signal ran before the program stopped") } else { found })
    })
}

fn from_signal(context: &Context<'_>, stack: &Stack, signal: Option<u32>) -> Finding {
    let Some(signal) = signal.filter(|signal| ![SIGTRAP, SIGSTOP].contains(signal)) else {
        return Finding::new(Cause::None, "no fault: stopped", 0);
    };
    let is_raised =
        stack.frames.iter().take(4).any(|frame| matches!(plain_symbol(frame), "raise" | "gsignal" | "kill"));
    let sender =
        context.target().signal_info().filter(|info| info.code == SignalInfo::SI_USER && info.address as u32 != 0);
    let detail = match sender {
        _ if is_raised => Some("raised by the program".into()),
        sender => sender.map(|info| format!("sent by process {}", info.address as u32)),
    };
    let cause = if is_raised && signal == SignalInfo::ABORT { Cause::Abort } else { Cause::Signal };
    Finding { detail, ..Finding::new(cause, &signal_name(signal), 0) }
}

fn deadlock(context: &Context<'_>, stuck: &[Wait]) -> Explanation {
    let current = context.frame.thread().map(|index| index + 1);
    let wait = stuck.iter().find(|wait| Some(wait.thread) == current).unwrap_or(&stuck[0]);
    let (stack, mut finding) = (Stack::of(context, wait.thread - 1), Finding::new(Cause::Deadlock, "deadlock", 0));
    if let Some(own) = stack.own(0) {
        let lock = wait.address.zip(locks::verdict(wait)).filter(|_| wait.kind != WaitKind::Join);
        (finding.origin, finding.symptom) = (own, lock.map(|(address, verdict)| Symptom::Lock(address, verdict)));
    }
    let headline = format!("deadlock: {} can never go on", counted(stuck.len() as u64, "thread"));
    let summary = [headline].into_iter().chain(locks::sentences(stuck, MAX_WAIT_LINES)).collect::<Vec<_>>().join("\n");
    Explanation { summary, ..describe(context, stack, finding) }
}

pub(super) fn explain(context: &Context<'_>) -> Result<Explanation, Error> {
    let thread = context.frame.thread().unwrap_or(0);
    let (stack, signal) = (Stack::of(context, thread), context.target().threads().get(thread).and_then(|it| it.signal));
    let finding = find_cause(context, &stack, signal).unwrap_or_else(|| from_signal(context, &stack, signal));
    // A watchdog's `abort` or signal is only the messenger.
    if !matches!(finding.cause, Cause::None | Cause::Signal | Cause::Abort) {
        return Ok(describe(context, stack, finding));
    }
    let mut waits = waits::waits(context);
    let stuck = waits.iter().take_while(|wait| wait.is_in_cycle || wait.is_abandoned && !wait.is_timed).count();
    if finding.cause == Cause::Abort {
        waits.truncate(stuck);
    }
    locks::name_locks(context, &mut waits);
    let barriers = if finding.cause == Cause::Abort { Vec::new() } else { crate::barriers(context)? };
    let (mut explanation, told) = if stuck > 0 && finding.cause != Cause::Abort {
        (deadlock(context, &waits[..stuck]), stuck)
    } else if !barriers.is_empty() {
        (
            describe(
                context,
                stack,
                Finding {
                    cause: Cause::Barrier,
                    what: "not all threads have reached a barrier: stopped".into(),
                    ..finding
                },
            ),
            0,
        )
    } else {
        (describe(context, stack, finding), 0)
    };
    explanation.notes.extend(locks::sentences(&waits[told..], MAX_WAIT_LINES));
    Ok(Explanation { waits, barriers, ..explanation })
}
