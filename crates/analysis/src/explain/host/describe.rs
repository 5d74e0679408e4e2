//! Puts a cause in the terms of the user's frame.

use std::sync::Arc;

use offsight_resolver::{Native, Plan, Step, Type};
use offsight_workspace::Context;

use super::stack::Stack;
use crate::IdentityKind;
use crate::explain::code::is_unoptimised;
use crate::explain::finding::Finding;
use crate::explain::memory::{Failed, is_near_null, is_unmapped};
use crate::explain::statement::{Examined, Moment, Symptom, examine};
use crate::explain::wording::{one_line, place};
use crate::explain::{Cause, Culprit, Explanation, overflow, trace};

const MAX_CALLERS: usize = 3;

/// The symptom as the user's frame has it, if the frames further in leave that clear.
fn symptom_at(stack: &Stack, finding: &Finding, own: usize) -> Option<Symptom> {
    let between = stack.all.get(finding.origin..own)?;
    let is_in_libraries = !(finding.origin..own).any(|index| stack.is_written(index));
    let is_direct = || between.iter().all(|frame| frame.line.is_none() || frame.module != stack.all[own].module);
    match finding.symptom.clone().filter(|_| !finding.has_moved_on && !stack.all[own].is_guessed)? {
        symptom if between.is_empty() => Some(symptom),
        Symptom::Access { address, is_write } if is_in_libraries => {
            Some(Symptom::AccessInCall(Failed { address: address?, is_write }))
        }
        symptom @ Symptom::OutOfRange { .. } if is_in_libraries => Some(symptom),
        symptom @ (Symptom::Assertion | Symptom::FreedTwice | Symptom::NoBlock)
            if between.iter().all(|it| it.is_library) && is_direct() =>
        {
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

/// A bad `this` is the caller's doing.
fn in_caller(context: &Context<'_>, stack: &Stack, own: usize, address: u64) -> Option<String> {
    let mut callers = (own + 1..stack.frames.len()).filter(|index| stack.is_written(*index)).take(MAX_CALLERS);
    let symptom = Symptom::AccessInCall(Failed { address, is_write: None });
    callers.find_map(|index| {
        let frame = &Arc::new(stack.frames[index].clone());
        let culprit = examine(&Context { frame, ..*context }, Moment::During, Some(&symptom)).culprit?;
        let Culprit { operand, verdict } = Some(culprit).filter(|it| it.operand.expression != "this")?;
        Some(format!("`{}` {verdict}{}", operand.expression, place(stack.all.get(index))))
    })
}

/// What `whois` knows of an address.
fn whereabouts(context: &Context<'_>, address: u64, wants_guess: bool) -> Vec<String> {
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
        Err(_) if !wants_guess => Vec::new(),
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

pub(super) fn describe(context: &Context<'_>, stack: Stack, mut finding: Finding) -> Explanation {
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
            true => {
                !is_near_null(*address)
                    && examined.culprit.is_none()
                    && examined.unblamed.is_none()
                    && examined.statement.is_some()
            }
            false => true,
        };
        let address = finding.address.filter(|_| explanation.cause == Cause::BadAddress).filter(is_worth_asking);
        notes.splice(
            ..0,
            address.into_iter().flat_map(|address| whereabouts(context, address, examined.culprit.is_none())),
        );
        notes.extend(examined.unblamed.filter(|_| examined.culprit.is_none()).into_iter().chain(examined.notes));
        if let Some(address) =
            finding.address.filter(|_| examined.culprit.as_ref().is_some_and(|it| it.operand.expression == "this"))
        {
            notes.extend(in_caller(context, &stack, own, address));
        }
        (explanation.statement, explanation.culprit) = (examined.statement, examined.culprit);
        (explanation.frame, explanation.work_item) = (Some(context.frame_info(frame)), work_item(context));
    }
    let item = explanation.work_item.as_ref().map(|id| format!("work-item {id:?}"));
    let who: Vec<String> =
        [format!("thread {}", stack.thread + 1)].into_iter().chain(item).chain(finding.detail).collect();
    let headline = format!("{}{} ({})", finding.what, place(explanation.frame.as_ref()), who.join(", "));
    let summary = [headline].into_iter().chain(finding.message.as_deref().map(one_line)).collect::<Vec<_>>().join("\n");
    Explanation { summary, message: finding.message, address: finding.address, notes, stack: stack.all, ..explanation }
}
