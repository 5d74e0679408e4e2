//! Output for programs.

use std::io::{self, Write};

use offsight::{Answer, Diagnostic, Error, FrameInfo, Local, ThreadInfo};
use serde_json::{Value, json};

/// JSON lets DEL and the C1 controls through, and terminals act on them.
pub fn escape_controls(json: String) -> String {
    let escaped = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    if json.contains(char::is_control) { json.chars().map(escaped).collect() } else { json }
}

/// One line, which is safe for a terminal.
pub fn write(out: &mut dyn Write, value: &Value) -> io::Result<()> {
    out.write_all((escape_controls(value.to_string()) + "\n").as_bytes())
}

pub fn write_line(value: &Value) -> io::Result<()> {
    write(&mut io::stdout(), value)
}

pub fn diagnostic(diagnostic: &Diagnostic) -> Value {
    let Diagnostic { code, message, span, suggestions, help, .. } = diagnostic;
    json!({ "code": code, "message": message, "span": [span.start, span.end], "suggestions": suggestions, "help": help })
}

pub fn refusal(expression: &str, refusal: &Diagnostic) -> Value {
    json!({ "expr": expression, "ok": false, "error": diagnostic(refusal) })
}

/// Adds a value and its type to an object, or why there is none.
pub fn outcome(mut object: Value, outcome: &Result<Answer, Box<Diagnostic>>) -> Value {
    object["ok"] = json!(outcome.is_ok());
    match outcome {
        Ok(answer) => {
            object["type"] = json!(answer.type_name);
            object["value"] = json!(answer.value);
            if let Some(scalar) = &answer.scalar {
                object["scalar"] = json!(scalar);
            }
        }
        Err(refusal) => object["error"] = diagnostic(refusal),
    }
    object
}

pub fn evaluation(expression: &str, answer: &Result<Answer, Box<Diagnostic>>, micros: u64) -> Value {
    let mut line = outcome(json!({ "expr": expression }), answer);
    let Ok(answer) = answer else { return line };
    line["via"] = json!(answer.via.name());
    line["basis"] = json!(answer.basis.name());
    line["micros"] = json!(micros);
    line["notes"] = answer.notes.iter().map(diagnostic).collect();
    line
}

pub fn thread(thread: &ThreadInfo) -> Value {
    json!({ "number": thread.number, "id": thread.id, "signal": thread.signal })
}

fn local(local: &Local) -> Value {
    match &local.value {
        Ok(value) => json!({ "name": local.name, "parameter": local.is_parameter, "ok": true, "value": value }),
        Err(refusal) => {
            json!({ "name": local.name, "parameter": local.is_parameter, "ok": false, "error": diagnostic(refusal) })
        }
    }
}

pub fn frame(frame: &FrameInfo, locals: Option<&[Local]>) -> Value {
    let mut object = json!({
        "number": frame.number,
        "pc": frame.pc.map(|pc| format!("{pc:#x}")),
        "function": frame.function,
        "file": frame.file.as_ref().map(|file| file.to_string_lossy()),
        "line": frame.line,
        "module": frame.module,
        "inlined": frame.is_inlined,
        "guessed": frame.is_guessed,
    });
    if !frame.folded.is_empty() {
        object["folded"] = json!(frame.folded);
    }
    if let Some(locals) = locals {
        object["locals"] = locals.iter().map(local).collect();
    }
    object
}

pub fn problem(error: &Error) -> Value {
    json!({ "cause": error.cause, "remedy": error.remedy })
}
