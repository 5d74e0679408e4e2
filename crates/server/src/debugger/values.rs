//! `oprint`, its completion, and gdb's xmethods.

use super::bridge::Bridge;
use offsight_workspace::{Diagnostic, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::wire::{WireType, WireValue};
use super::{Open, Outcome};

/// As many as the history of `offsight repl` holds.
const MAX_KEPT: usize = 4096;

#[derive(Deserialize)]
pub struct Keep {
    number: u64,
}

#[derive(Deserialize)]
pub struct Method {
    class: WireType,
    name: String,
}

pub fn evaluate(open: &mut Open, bridge: &mut Bridge<'_>, text: &str) -> Outcome {
    let (answer, value) = bridge.evaluate(text)?;
    let note = |note: &Diagnostic| json!({ "text": format!("note[{}]: {note}", note.code), "hasSuggestions": !note.suggestions.is_empty() });
    let notes: Vec<Value> = answer.notes.iter().map(note).collect();
    let reply = json!({
        "text": answer.value,
        "typeName": escape(&answer.type_name),
        "notes": notes,
        "isValue": value.is_some(),
        "value": value.as_ref().and_then(|value| bridge.share(value)).map(WireValue::from),
        "assigns": value.as_ref().and_then(offsight_workspace::Value::assigned),
    });
    open.last = value;
    Ok(reply)
}

/// Keeps the result of the `evaluate` just before.
pub fn keep(open: &mut Open, bridge: &Bridge<'_>, Keep { number }: Keep) -> Value {
    if open.kept.len() == MAX_KEPT {
        open.kept.pop_front();
    }
    open.kept.extend(open.last.take().and_then(|value| bridge.keep(&value)).map(|kept| (number, kept)));
    json!({})
}

pub fn suggest(bridge: &mut Bridge<'_>, text: &str) -> Outcome {
    let mut suggested = bridge.0.suggest(&[text]);
    let lines: Vec<String> = suggested.code.lines().map(escape).collect();
    suggested.refusals.pop().map_or_else(|| Ok(json!({ "code": lines.join("\n") })), |(_, refusal)| Err(refusal))
}

pub fn complete(bridge: &Bridge<'_>, text: &str) -> Value {
    let mut found = bridge.0.complete(text);
    found.candidates.retain(|name| !name.contains(char::is_control));
    json!({ "typed": text.get(found.start..).unwrap_or_default(), "candidates": found.candidates })
}

pub fn method(bridge: &Bridge<'_>, Method { class, name }: Method) -> Value {
    let is_modelled = bridge.is_modelled(&class.into(), &name);
    json!({ "isKnown": is_modelled.is_some(), "isModelled": is_modelled == Some(true) })
}

/// An editor evaluates through xmethods whatever the mouse rests on, so this starts no compiler.
pub fn apply(bridge: &mut Bridge<'_>, text: &str) -> Outcome {
    bridge.0.allow_compiling(false);
    let value = bridge.0.inspect(text)?;
    let shared = bridge.share(&value).or_else(|| bridge.share_as_array(&value));
    Ok(json!({ "value": shared.map(WireValue::from) }))
}

pub fn type_of(bridge: &mut Bridge<'_>, text: &str) -> Value {
    json!({ "type": bridge.type_of(text).map(WireType::from) })
}

pub fn tuple(bridge: &mut Bridge<'_>, text: &str) -> Outcome {
    let value = bridge.0.inspect(text)?;
    let elements = bridge.tuple(&value).map(|all| all.into_iter().map(WireValue::from).collect::<Vec<_>>());
    Ok(json!({ "elements": elements }))
}
