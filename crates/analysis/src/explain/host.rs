//! What happened to a process: finds the cause, and puts it in the terms of the user's frame.

use std::sync::Arc;

use offsight_eval::StackFrame;
use offsight_machine::SignalInfo;
use offsight_resolver::{Native, Plan, Step, Type};
use offsight_workspace::{Context, Error, FrameInfo};

use super::code::is_unoptimised;
use super::fault::Interruption;
use super::finding::{Finding, plain_symbol};
use super::memory::{Failed, is_near_null, is_unmapped};
use super::statement::{Examined, Moment, Symptom, examine};
use super::wording::{counted, place, signal_name};
use super::{Cause, Explanation, Wait, WaitKind, abort, locks, overflow, trace, waits};
use crate::IdentityKind;

/// The frames that are searched for a cause.
const MAX_FRAMES: usize = 1024;
const MAX_WAIT_LINES: usize = 8;
const FAULTS: [u32; 4] = [SignalInfo::ILLEGAL, SignalInfo::BUS, SignalInfo::ARITHMETIC, SignalInfo::SEGMENTATION];
const SIGTRAP: u32 = 5;
const SIGSTOP: u32 = 19;

/// One thread's stack.
struct Stack {
    thread: usize,
    /// The innermost.
    frames: Vec<StackFrame>,
    all: Vec<FrameInfo>,
}

impl Stack {
    fn of(context: &Context<'_>, thread: usize) -> Stack {
        let mut stack = Stack { thread, frames: Vec::new(), all: Vec::new() };
        let is_wanted = |_: &StackFrame| !context.process.monitor.is_cancelled();
        for frame in context.process.frames(context.db, thread).take_while(is_wanted) {
            stack.all.push(context.frame_info(&frame));
            stack.frames.extend(Some(frame).filter(|frame| frame.number() < MAX_FRAMES));
        }
        stack
    }

    /// The innermost frame of the user's from `origin` on, or else the one that says most.
    fn own(&self, origin: usize) -> Option<usize> {
        let outwards = || self.all.iter().take(self.frames.len()).skip(origin);
        let own = outwards().find(|frame| !frame.is_library && frame.line.is_some());
        let found = own.or_else(|| outwards().find(|frame| !frame.is_library && frame.module.is_some()));
        found.or(outwards().next()).or(self.all.first()).map(|frame| frame.number)
    }
}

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
        let found = reported
            .or_else(|| may_have_faulted.then(|| at.inferred(signal))?)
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

/// The symptom as the user's frame has it, if the frames further in leave that clear.
fn symptom_at(stack: &Stack, finding: &Finding, own: usize) -> Option<Symptom> {
    let between = stack.all.get(finding.origin..own)?;
    let is_in_libraries = between.iter().all(|frame| frame.is_library || frame.line.is_none());
    let is_direct = || between.iter().all(|frame| frame.line.is_none() || frame.module != stack.all[own].module);
    match finding.symptom.clone().filter(|_| !finding.has_moved_on && !stack.all[own].is_guessed)? {
        symptom if between.is_empty() => Some(symptom),
        Symptom::Access { address, is_write } if is_in_libraries => {
            Some(Symptom::AccessInCall(Failed { address: address?, is_write }))
        }
        symptom @ Symptom::OutOfRange { .. } if is_in_libraries => Some(symptom),
        symptom @ (Symptom::Assertion | Symptom::Freed(_)) if between.iter().all(|it| it.is_library) && is_direct() => {
            Some(symptom)
        }
        _ => None,
    }
}

fn examine_frame(context: &Context<'_>, symptom: Option<&Symptom>) -> Examined {
    let mut examined = examine(context, Moment::During, symptom);
    // In optimised code, a register may stand for another variable than the statement's.
    let may_trace = examined.culprit.is_none() && (examined.statement.is_none() || is_unoptimised(context));
    if let Some((mut culprit, is_null)) =
        symptom.filter(|_| may_trace).and_then(|symptom| trace::trace(context, symptom))
    {
        let mut values = examined.statement.iter().flat_map(|statement| &statement.values);
        culprit.operand.span =
            values.find(|it| it.expression == culprit.operand.expression).and_then(|it| it.span.clone());
        (examined.culprit, examined.is_null) = (Some(culprit), is_null);
    }
    examined
}

/// What `whois` knows of an address.
fn whereabouts(context: &Context<'_>, address: u64) -> Vec<String> {
    match crate::whois::identify(context, address, None) {
        Ok(found) => {
            let name =
                if found.kind == IdentityKind::Region { found.name.clone() } else { format!("`{}`", found.name) };
            let region =
                found.region.filter(|region| *region != found.name).map_or(String::new(), |it| format!(", in {it}"));
            vec![format!("{address:#x} is in {name}{region}")]
        }
        Err(_) if let Some(file) = context.target().mapped_file(address) => {
            vec![format!("{address:#x} is in the mapping of `{}`", file.display())]
        }
        Err(_) => {
            let ownership = context.evaluator().ownership(address, None, None).unwrap_or_default();
            let part = ownership.part.map(|part| format!("`{}` would be at {address:#x}", part.path));
            part.or(ownership
                .nearby
                .map(|it| format!("{address:#x} is in `{}[{}]`, if `{0}` points to that many", it.pointer, it.index)))
                .into_iter()
                .collect()
        }
    }
}

/// The global id, in as many dimensions as the launch uses.
fn work_item(context: &Context<'_>) -> Option<Vec<u64>> {
    let frame = context.frame;
    context.process.module_at(frame.pc()?).filter(|(_, loaded)| loaded.has_cpu_kernels())?;
    let property = |name: &str, dimension: u128| {
        let step =
            Step::Native(Native::WorkItem(name.into()), vec![Arc::new(Step::Constant(dimension))], Default::default());
        context.evaluator().probe(&Plan::of_step(Type::LONG, Arc::new(step)), &[]).word
    };
    // The runtime's first dimension is SYCL's last.
    let used = (0..3).rfind(|dimension| property("global_size", *dimension) > Some(1)).unwrap_or(0);
    (0..=used).rev().map(|dimension| property("global_id", dimension)).collect()
}

fn describe(context: &Context<'_>, stack: Stack, mut finding: Finding) -> Explanation {
    if finding.cause == Cause::StackOverflow {
        overflow::describe(context, &stack.frames, &stack.all, &mut finding);
    }
    let mut explanation =
        Explanation { cause: finding.cause, thread: Some(stack.thread + 1), ..Explanation::default() };
    let mut notes = std::mem::take(&mut finding.notes);
    if let Some(own) = stack.own(finding.origin) {
        let is_chosen = context.frame.thread() == Some(stack.thread)
            && (own + 1..stack.frames.len()).contains(&context.frame.number())
            && context
                .process
                .default_frame(context.db, stack.thread)
                .is_some_and(|it| it.number() != context.frame.number());
        let has_faulted = finding.is_fault && stack.frames[own].pc() == stack.frames[finding.origin].pc();
        let frame = &match is_chosen {
            true => context.frame.clone(),
            false => Arc::new(if has_faulted { stack.frames[own].faulted() } else { stack.frames[own].clone() }),
        };
        let context = &Context { frame, ..*context };
        let examined = match finding.has_moved_on && !is_chosen {
            true => Examined::default(),
            false => examine_frame(context, symptom_at(&stack, &finding, own).filter(|_| !is_chosen).as_ref()),
        };
        if examined.is_null && finding.cause == Cause::BadAddress {
            (explanation.cause, finding.what) = (Cause::NullPointer, "null pointer".into());
        }
        // Searching the variables of a huge program takes its whole index, so a plain crash goes without.
        let is_worth_asking = |address: &u64| match is_unmapped(context, *address) {
            true => !is_near_null(*address) && examined.culprit.is_none() && examined.statement.is_some(),
            false => true,
        };
        let address = finding.address.filter(|_| explanation.cause == Cause::BadAddress).filter(is_worth_asking);
        notes.splice(..0, address.into_iter().flat_map(|address| whereabouts(context, address)));
        notes.extend(examined.notes);
        (explanation.statement, explanation.culprit) = (examined.statement, examined.culprit);
        (explanation.frame, explanation.work_item) = (Some(context.frame_info(frame)), work_item(context));
    }
    let item = explanation.work_item.as_ref().map(|id| format!("work-item {id:?}"));
    let who: Vec<String> =
        [format!("thread {}", stack.thread + 1)].into_iter().chain(item).chain(finding.detail).collect();
    let headline = format!("{}{} ({})", finding.what, place(explanation.frame.as_ref()), who.join(", "));
    let summary = [headline]
        .into_iter()
        .chain(finding.message.as_deref().map(super::wording::one_line))
        .collect::<Vec<_>>()
        .join("\n");
    Explanation { summary, message: finding.message, address: finding.address, notes, stack: stack.all, ..explanation }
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
