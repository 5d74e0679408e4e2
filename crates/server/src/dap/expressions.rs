//! `evaluate` and `completions`.

use lsp_types::Position;
use offsight_report::Streams;
use offsight_resolver::Code;
use offsight_session::{Session, enter};
use offsight_workspace::{Answer, Diagnostic, Value, escape};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::failure::Reply;
use super::program::Program;
use super::variables::{Describer, ValueFormat};
use super::{console, instantiation};
use crate::text::Text;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluation {
    expression: String,
    frame_id: Option<i64>,
    #[serde(default)]
    context: String,
    #[serde(default)]
    format: ValueFormat,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Beginning {
    text: String,
    frame_id: Option<i64>,
    line: Option<u32>,
    column: u32,
}

/// A question about a type has no value to take apart, and neither has an object that does not fit its model.
fn answer(session: &Session, text: &str) -> Result<(Answer, Option<Value>), Box<Diagnostic>> {
    enter(session, |context| match context.inspect(text).and_then(|value| Ok((value.answer()?, Some(value)))) {
        Err(refusal) if [Code::IllFormed.text(), Code::UnknownLayout.text()].contains(&refusal.code) => {
            Ok((context.evaluate(text)?.0, None))
        }
        outcome => outcome,
    })
}

/// A watch has no room for notes, so the console gets each once.
fn remark_on(program: &mut Program, session: &Session, text: &str, answer: &Answer) {
    let (mut out, mut aside) = (Vec::new(), Vec::new());
    let notes = &mut program.console.notes;
    // Nothing fails to write to memory.
    notes.write(&answer.notes, text, false, &mut out).ok();
    Streams { out: &mut out, aside: &mut aside, has_colour: false, notes }.basis(session, answer.basis);
    if !out.is_empty() || !aside.is_empty() {
        program.connection.say(&String::from_utf8_lossy(&[out, aside].concat()));
    }
}

/// Only the console runs commands, so nothing else can write a file. Nothing else sets a `$` variable either.
pub fn evaluate(program: &mut Program, Evaluation { expression, frame_id, context, format }: Evaluation) -> Reply {
    if context == "repl" {
        return console::execute(program, &expression, frame_id);
    }
    let (seen, is_hover) = (program.frame_or_global(frame_id)?, context == "hover");
    let session = program.session_at(&seen.frame, !is_hover);
    let outcome = answer(&session, &expression);
    let findings = outcome.as_ref().map_or_else(|refusal| std::slice::from_ref(&**refusal), |(it, _)| &it.notes);
    if !is_hover && findings.iter().any(|found| !found.suggestions.is_empty()) {
        instantiation::offer(program, &seen.frame, &expression);
    }
    let (answer, value) = outcome.map_err(|mut refusal| {
        if is_hover && program.may_compile && refusal.names_missing_code() {
            refusal.help.insert(0, "a hover starts no compiler, so add it as a watch".into());
        }
        refusal
    })?;
    if !is_hover {
        remark_on(program, &session, &expression, &answer);
    }
    Ok(match value {
        Some(value) => Describer { program, seen: &seen, format }.value("result", &value, &Ok(answer)),
        None => json!({ "result": answer.value, "variablesReference": 0 }),
    })
}

pub fn complete(program: &mut Program, Beginning { text, frame_id, line, column }: Beginning) -> Reply {
    let (dialect, text) = (program.dialect, Text::new(text));
    let cursor = Position::new(line.map_or(0, |line| dialect.line_index(line)), dialect.column_index(column));
    let before = text.content().get(text.line(cursor.line).start..text.offset(cursor)).unwrap_or_default();
    console::follow(program, frame_id)?;
    let own = program.console.session().map(|session| session.place());
    let frame = own.map_or_else(|| program.frame_or_global(frame_id).map(|seen| seen.frame), Ok)?;
    let session = program.session_at(&frame, false);
    let (start, candidates) = offsight_repl::complete(&session, before);
    let units = |text: &str| text.encode_utf16().count() as u32;
    let (kept, replaced) = before.split_at(before.floor_char_boundary(start));
    let (start, length) = (dialect.completion_start(units(kept)), units(replaced));
    let item = |name: &String| json!({ "label": escape(name), "start": start, "length": length });
    Ok(json!({ "targets": candidates.iter().map(item).collect::<Json>() }))
}
