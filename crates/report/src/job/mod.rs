//! A job's answers for people, with its members folded into ranges.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use offsight_ranks::{Fate, Gathered, Group, Job, JobExplanation, Located, Members, Name, Place, Problem, StackGroup};
use offsight_workspace::{Answer, Diagnostic, Error, Rest, escape};

use crate::stack::Listing;
use crate::{Line, Outcome, Status, Streams, explain, json, names, text};

const MAX_PROBLEMS: usize = 8;
const MAX_PLACES: usize = 4;
const MAX_REFUSALS: usize = 24;
const MAX_FATES: usize = 50;
const MAX_FRAMES: usize = 6;

pub type Evaluated = Result<Answer, Box<Diagnostic>>;

/// Text that may have several lines, and that may be from another machine.
fn printable(text: &str, indent: &str) -> String {
    text.lines().map(escape).collect::<Vec<_>>().join(&format!("\n{indent}"))
}

/// Names those who gave no answer, aside. The status is that of an answer which lacks them.
pub fn tell_problems(problems: &[Problem], streams: &mut Streams<'_>) -> Status {
    problems.iter().take(MAX_PROBLEMS).for_each(|problem| streams.warning(&problem.named()));
    if problems.len() > MAX_PROBLEMS {
        let cause = format!("{} more like these", problems.len() - MAX_PROBLEMS);
        streams.warning(&Error::new(cause, "`offsight explain --json` lists them all"));
    }
    if problems.iter().all(|problem| problem.is_warning) { Status::Answered } else { Status::Refused }
}

/// Says once why values rest on the binary alone.
pub(crate) fn tell_basis(why: Option<&Error>, streams: &mut Streams<'_>) {
    static IS_SAID: AtomicBool = AtomicBool::new(false);
    if let Some(why) = why.filter(|_| !IS_SAID.swap(true, Ordering::Relaxed)) {
        streams.remark(&format!("note: this rests on the binary alone, because {why}"));
    }
}

fn write_fate(fate: &Fate, members: &Members, out: &mut dyn Write) -> io::Result<()> {
    let count = if members.len() > 1 { format!(" ({})", members.len()) } else { String::new() };
    writeln!(out, "\n{}{count}: {}", members.label(), printable(&fate.summary, ""))?;
    let listing = Listing { current: fate.frame.as_ref().map(|frame| frame.number), ..Listing::default() };
    listing.rows(&fate.stack).iter().take(MAX_FRAMES).try_for_each(|row| listing.write_row(row, out))
}

pub fn write_explanation(answer: &JobExplanation, out: &mut dyn Write) -> io::Result<()> {
    match answer.explanation.clone() {
        Some(mut own) => {
            own.summary.clone_from(&answer.summary);
            explain::write(&own, out)?;
        }
        None => writeln!(out, "{}", printable(&answer.summary, ""))?,
    }
    if !answer.notes.is_empty() {
        writeln!(out)?;
    }
    answer.notes.iter().try_for_each(|note| writeln!(out, "{}", escape(note)))?;
    // The sentences are about the ranks.
    let others = answer.fates.iter().filter(|fate| !fate.members.others().is_empty());
    for fate in others.clone().take(MAX_FATES) {
        write_fate(fate, &fate.members.others().iter().cloned().map(Name::Other).collect(), out)?;
    }
    if let Some(more) = others.count().checked_sub(MAX_FATES).filter(|more| *more > 0) {
        writeln!(out, "\n… and {}, which --json lists", text::count(more, "more group"))?;
    }
    Ok(())
}

/// The text for people, in which those who gave no answer are named too.
pub fn write_whole_explanation(gathered: &Gathered<JobExplanation>, out: &mut dyn Write) -> io::Result<()> {
    write_explanation(&gathered.answer, out)?;
    let failures: Vec<&Problem> = gathered.problems.iter().filter(|problem| !problem.is_warning).collect();
    if !failures.is_empty() {
        writeln!(out)?;
    }
    failures.iter().take(MAX_FATES).try_for_each(|problem| writeln!(out, "not read: {problem}"))?;
    if failures.len() > MAX_FATES {
        writeln!(out, "… and {} more, which --json lists", failures.len() - MAX_FATES)?;
    }
    Ok(())
}

pub fn explain(job: &Job, is_json: bool, streams: &mut Streams<'_>) -> Outcome {
    let gathered = job.explain()?;
    match is_json {
        true => json::write(streams.out, &json::JobExplanation::from(&gathered))?,
        false => write_whole_explanation(&gathered, streams.out)?,
    }
    let untold: Vec<Problem> = gathered.problems.into_iter().filter(|it| is_json || it.is_warning).collect();
    tell_problems(&untold, streams);
    Ok(Status::Answered)
}

/// As in `ranks 0-3,5-7, thread 1`.
pub fn heading(group: &StackGroup) -> String {
    let numbers: Members = group.threads.iter().map(|number| *number as u32 & 0xff_ffff).collect();
    let who = match group.lanes {
        Some(lanes) => text::count(lanes, "lane") + if group.is_at_fault { " at fault" } else { "" },
        None => format!("thread{} {numbers}", if numbers.len() == 1 { "" } else { "s" }),
    };
    let signal = group.signal.map(|signal| format!(", stopped by {}", offsight_analysis::signal_name(signal)));
    format!("{}, {who}{}", group.members.label(), signal.unwrap_or_default())
}

pub fn write_stacks(groups: &[StackGroup], listing: Listing, out: &mut dyn Write) -> io::Result<()> {
    for (index, group) in groups.iter().enumerate() {
        writeln!(out, "{}{}", if index == 0 { "" } else { "\n" }, heading(group))?;
        if group.rest == Rest::Unread && group.members.len() * group.threads.len().max(1) > 1 {
            writeln!(out, "{}", crate::threads::PARTIAL)?;
        }
        let mut locals = group.frames.iter().zip(&group.locals);
        for row in listing.rows(&group.frames) {
            listing.write_row(&row, out)?;
            let own = locals.by_ref().take(row.frames().len()).flat_map(|(_, locals)| locals).collect::<Vec<_>>();
            for local in own.into_iter().filter(|_| row.frames().len() == 1) {
                writeln!(out, "        {}", escape(&text::local(local)))?;
            }
        }
    }
    Ok(())
}

pub fn threads(job: &Job, form: crate::threads::Form, streams: &mut Streams<'_>) -> Outcome {
    let Gathered { answer: groups, problems, .. } = job.stacks(form.has_locals)?;
    match form.is_json {
        true => groups.iter().try_for_each(|group| json::write(streams.out, &json::StackGroup::from(group)))?,
        false => write_stacks(&groups, form.listing, streams.out)?,
    }
    tell_problems(&problems, streams);
    Ok(Status::Answered)
}

/// Writes `label =`, and a line for each value. One that is refused is `?`. A single member's is on the first line.
pub fn write_values(label: &str, groups: &[Group<Evaluated>], rests: &[Rest], out: &mut dyn Write) -> io::Result<()> {
    if let [Group { members, value: Ok(answer) }] = groups
        && members.len() == 1
    {
        return writeln!(out, "{} = {}", escape(label), printable(&answer.value, ""));
    }
    writeln!(out, "{} =", escape(label))?;
    // Notes and types do not show, so they part no lines.
    let (mut lines, mut line_of) = (Vec::<(&str, Rest, Vec<&Members>)>::new(), HashMap::new());
    let mut variants = HashMap::<&str, usize>::new();
    for (Group { members, value }, rest) in groups.iter().zip(rests) {
        let text = value.as_ref().map_or("?", |answer| &answer.value);
        let index = *line_of.entry((text, rest)).or_insert(lines.len());
        if index == lines.len() {
            lines.push((text, *rest, Vec::new()));
            if matches!(rest, Rest::Equal(_)) {
                *variants.entry(text).or_default() += 1;
            }
        }
        lines[index].2.push(members);
    }
    for (text, rest, sets) in lines {
        let members = Members::union(sets);
        let remark = match rest {
            Rest::Unread if members.len() > 1 => "  (alike as far as shown)",
            Rest::Equal(_) if variants[text] > 1 => "  (differs in what is not shown)",
            _ => "",
        };
        writeln!(out, "  {members}: {}{remark}", printable(text, "  "))?;
    }
    Ok(())
}

fn write_places(places: &[Group<Located>], out: &mut dyn Write) -> io::Result<()> {
    for Group { members, value } in places.iter().take(MAX_PLACES) {
        let who = value.lane.map(|lane| lane.to_string()).or(value.thread.map(|thread| format!("thread {thread}")));
        let frame = names::frame(&value.frame, names::WIDTH / 2);
        writeln!(out, "{}, {}: {frame}", members.label(), who.as_deref().unwrap_or("no thread"))?;
    }
    if places.len() > MAX_PLACES {
        writeln!(out, "… and {}", text::count(places.len() - MAX_PLACES, "more place"))?;
    }
    Ok(())
}

/// Refusals of one kind often differ only in an address, so the first of each kind stands for all.
pub(crate) fn tell_refusals<'a>(
    refusals: impl Iterator<Item = (&'a Members, &'a str, &'a Diagnostic)>,
    streams: &mut Streams<'_>,
) {
    let mut kinds: Vec<(Vec<&Members>, &str, &Diagnostic)> = Vec::new();
    for (members, text, refusal) in refusals {
        match kinds
            .iter()
            .position(|(_, own, first)| (*own, first.code, &first.span) == (text, refusal.code, &refusal.span))
        {
            Some(index) => kinds[index].0.push(members),
            None if kinds.len() < MAX_REFUSALS => kinds.push((vec![members], text, refusal)),
            None => {}
        }
    }
    for (sets, text, refusal) in kinds {
        let members = Members::union(sets);
        let first = members.first().map(|name| name.label()).unwrap_or_default();
        streams.remark(&match members.len() {
            1 => format!("{first} has no value:"),
            _ => format!("{} have no value, starting with {first}:", members.label()),
        });
        streams.refusal(text, refusal);
    }
}

/// `eval`.
pub fn evaluate(job: &Job, lines: &[Line], place: &Place, form: Evaluating, streams: &mut Streams<'_>) -> Outcome {
    let mut status = Status::Answered;
    for (line, refusal) in lines.iter().filter_map(|line| Some((line, line.expression().err()?))) {
        streams.refusal(&line.text, &refusal);
        status = Status::Refused;
    }
    let texts: Vec<&str> = lines.iter().filter_map(|line| line.expression().ok()).collect();
    let Gathered { answer, problems, .. } = job.evaluate(&texts, place)?;
    if form == Evaluating::WithPlaces {
        write_places(&answer.places, streams.out)?;
    }
    for ((text, groups), rests) in texts.into_iter().zip(&answer.values).zip(&answer.rests) {
        if groups.iter().any(|group| group.value.is_err()) {
            status = Status::Refused;
        }
        if form == Evaluating::Json {
            let mut rows: Vec<(Name, &Evaluated)> =
                groups.iter().flat_map(|group| group.members.iter().map(|name| (name, &group.value))).collect();
            rows.sort_by(|(a, _), (b, _)| a.cmp(b));
            for (name, value) in rows {
                json::write(streams.out, &json::Of::new(&name, json::Evaluation::new(text, value, 0)))?;
            }
            continue;
        } else if groups.iter().any(|group| group.value.is_ok()) {
            write_values(text.trim(), groups, rests, streams.out)?;
        }
        for answer in groups.iter().filter_map(|group| group.value.as_ref().ok()).take(MAX_FATES) {
            streams.notes.write(&answer.notes, text, streams.has_colour, streams.out)?;
        }
        tell_refusals(groups.iter().filter_map(|it| Some((&it.members, text, &**it.value.as_ref().err()?))), streams);
    }
    if form != Evaluating::Json {
        tell_basis(answer.places.iter().find_map(|place| place.value.why_no_source.as_ref()), streams);
    }
    Ok(status.max(tell_problems(&problems, streams)))
}

/// How values are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evaluating {
    Json,
    WithPlaces,
    Plain,
}
