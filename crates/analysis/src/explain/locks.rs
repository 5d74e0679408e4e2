//! The locks' names, and the waits in sentences.

use std::sync::Arc;

use offsight_eval::{Evaluator, StackFrame};
use offsight_image::demangle_name;
use offsight_workspace::Context;

use super::statement::{Moment, Symptom, examine};
use super::wording::{counted, place};
use super::{Wait, WaitKind};

/// A name costs a search through the variables, and more than this do not fit on a screen.
const MAX_NAMED: usize = 12;
/// Members through which a guard or a waiting function refers to a lock that is not its own.
const REFERRERS: [&str; 6] = ["_M_device", "_M_pm", "__m_->", "__m_.__m_", "__t_", "_M_lock"];

/// The path up to the standard library's or glibc's own members, unless it leads through one of their variables.
fn own_name(path: &str) -> Option<String> {
    let inner = ["._M_", ".__", "->_M_", "->__"].iter().filter_map(|start| path.find(start)).min();
    let (name, rest) = path.split_at(inner.unwrap_or(path.len()));
    let is_foreign = name.starts_with("__") || name.starts_with("_M_") || REFERRERS.iter().any(|it| rest.contains(it));
    (!is_foreign).then(|| if rest.starts_with("->") { format!("*{name}") } else { name.into() })
}

fn name_from(context: &Context<'_>, frame: &StackFrame, address: u64) -> Option<String> {
    let evaluator = Evaluator::new(context.db, context.process, frame);
    let found = evaluator.ownership(address, None, evaluator.stack_slot(address).as_ref()).ok()?;
    let is_passed =
        |holder: &StackFrame| holder.is_library(context.db) || found.is_indirect && holder.number() != frame.number();
    own_name(&found.part.as_ref()?.path).filter(|_| !found.frame.as_ref().is_some_and(is_passed))
}

/// A global or an outer frame names a lock alike for all threads, and a parameter does not.
fn name(context: &Context<'_>, wait: &Wait) -> Option<String> {
    let (Context { db, process, .. }, address) = (*context, wait.address?);
    let symbol = process.symbol_at(address).map(|(symbol, offset)| (demangle_name(symbol.name), offset));
    let is_own = |frame: &StackFrame| frame.line().is_some() && !frame.is_library(db);
    let outermost = |thread: usize| process.frames(db, thread).take(256).filter(is_own).last();
    let threads = context.target().threads();
    let main = (0..threads.len()).min_by_key(|index| threads[*index].id);
    let mut frames = main.into_iter().chain([wait.thread - 1]).filter_map(outermost);
    frames.find_map(|frame| name_from(context, &frame, address)).or_else(|| match symbol {
        Some((name, 0)) => Some(name),
        Some((name, offset)) => Some(format!("{name} + {offset}")),
        None => {
            let frame = &Arc::new(process.default_frame(db, wait.thread - 1)?);
            let symptom = Symptom::Lock(address, String::new());
            Some(examine(&Context { frame, ..*context }, Moment::During, Some(&symptom)).culprit?.operand.expression)
        }
    })
}

pub(super) fn name_locks(context: &Context<'_>, waits: &mut [Wait]) {
    let mut names: Vec<(Option<u64>, Option<String>)> = Vec::new();
    for wait in waits.iter_mut().filter(|wait| wait.address.is_some()) {
        if names.len() < MAX_NAMED && names.iter().all(|(address, _)| *address != wait.address) {
            names.push((wait.address, name(context, wait)));
        }
        wait.name = names.iter().find(|(address, _)| *address == wait.address).and_then(|(_, name)| name.clone());
    }
}

/// Such as `is held by thread 2`.
pub(super) fn verdict(wait: &Wait) -> Option<String> {
    match wait.holder {
        _ if wait.is_abandoned => Some("is held by a thread that has exited".into()),
        Some(holder) if holder == wait.thread => Some("is held by the same thread".into()),
        holder => Some(format!("is held by thread {}", holder?)),
    }
}

fn sentence(group: &[&Wait], all: &[Wait]) -> String {
    let (wait, mut numbers) = (group[0], group.iter().take(6).map(|wait| wait.thread.to_string()).collect::<Vec<_>>());
    numbers.extend((group.len() > 6).then(|| format!("and {} more", group.len() - 6)));
    let who = if group.len() == 1 {
        format!("thread {} waits", wait.thread)
    } else {
        format!("threads {} wait", numbers.join(", "))
    };
    let kind = if wait.kind == WaitKind::Condition { "condition variable" } else { "lock" };
    let (address, has_namesake) =
        (wait.address.unwrap_or(0), all.iter().any(|it| it.name == wait.name && it.address != wait.address));
    let object = match &wait.name {
        Some(name) if has_namesake => format!("`{name}` at {address:#x}"),
        Some(name) => format!("`{name}`"),
        None => format!("the {kind} at {address:#x}"),
    };
    let what = match wait.kind {
        WaitKind::Join => format!("for thread {} to end", wait.holder.unwrap_or(0)),
        WaitKind::Condition => format!("on {object}"),
        _ => format!("for {object}{}", verdict(wait).map_or(String::new(), |verdict| format!(", which {verdict}"))),
    };
    format!("{who}{} {what}{}", place(wait.frame.as_ref()), if wait.is_timed { " (with a timeout)" } else { "" })
}

/// At most so many lines. Threads that wait alike share one.
pub(super) fn sentences(waits: &[Wait], most: usize) -> Vec<String> {
    let (mut groups, mut others): (Vec<Vec<&Wait>>, u64) = (Vec::new(), 0);
    let key = |wait: &Wait| (wait.kind, wait.name.clone().ok_or(wait.address), wait.holder, place(wait.frame.as_ref()));
    for wait in waits {
        match groups.iter().position(|group| key(group[0]) == key(wait) && !wait.is_in_cycle) {
            Some(index) => groups[index].push(wait),
            None if groups.len() < most => groups.push(vec![wait]),
            None => others += 1,
        }
    }
    let rest = (others > 0).then(|| format!("and {}, which --json lists", counted(others, "more thread")));
    groups.iter().map(|group| sentence(group, waits)).chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::own_name;

    #[test]
    fn a_lock_is_named_without_its_insides_and_not_after_its_guard() {
        let paths = [
            "bank.accounts[1].lock._M_mutex",
            "door->__data",
            "a.lock.__m_",
            "guard._M_device._M_mutex",
            "__mutex->__data",
        ];
        let names = paths.map(|path| own_name(path).unwrap_or_default());
        assert_eq!(names, ["bank.accounts[1].lock", "*door", "a.lock", "", ""]);
    }
}
