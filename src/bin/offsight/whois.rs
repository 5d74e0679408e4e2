//! `whois`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use offsight::{Diagnostic, Error, Identity, IdentityKind, Mapping, Session, escape};
use serde_json::{Value, json};

use crate::arguments::Setting;
use crate::lines::Line;
use crate::output::hex;
use crate::{Outcome, Status, json, output};

const EXAMPLES: &str = "\
Examples:
  offsight whois --core core '&data[6]'
  offsight whois --core core --frame main 0x7ffc3b2a1c40
  offsight whois --core core --mappings";

/// Say what an address is: a variable, an element, a function, a stack or an OpenMP mapping
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Write a line of JSON
    #[arg(long)]
    json: bool,
    /// List the live mappings of OpenMP's `target`, a line for each
    #[arg(long, conflicts_with = "address")]
    mappings: bool,
    /// A pointer, an integer, an array or a function
    #[arg(value_name = "ADDRESS-EXPR", required_unless_present = "mappings")]
    address: Option<OsString>,
    #[command(flatten)]
    setting: Setting,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let (mut session, out) = (self.setting.open()?, &mut io::stdout());
        let Some(address) = self.address else {
            if !self.json {
                return write_mappings(&session, out);
            }
            session.mappings()?.iter().try_for_each(|mapping| json::write_line(&mapping_json(mapping)))?;
            return Ok(Status::Answered);
        };
        let line = Line::from(address.as_encoded_bytes());
        let outcome = line.expression().and_then(|text| session.whois(text));
        if self.json {
            json::write_line(&outcome_json(&line.text, &outcome))?;
            return Ok(if outcome.is_ok() { Status::Answered } else { Status::Refused });
        }
        writeln!(out, "{}", output::place(&session))?;
        write_outcome(&line.text, &outcome, out, output::refusal)
    }
}

/// Answers what follows `whois` on a line: an expression, or `--mappings`.
pub fn write(
    session: &mut Session,
    text: &str,
    out: &mut dyn Write,
    refuse: impl FnOnce(&str, &Diagnostic),
) -> Outcome {
    match text.trim() {
        "" => Err(Error::new("`whois` needs an address", "write `whois &x`, or `whois --mappings`").into()),
        "--mappings" => write_mappings(session, out),
        text => write_outcome(text, &session.whois(text), out, refuse),
    }
}

fn write_outcome(
    text: &str,
    outcome: &Result<Identity, Box<Diagnostic>>,
    out: &mut dyn Write,
    refuse: impl FnOnce(&str, &Diagnostic),
) -> Outcome {
    match outcome {
        Ok(identity) => sentences(identity).iter().try_for_each(|line| writeln!(out, "{}", escape(line)))?,
        Err(refusal) => refuse(text, refusal),
    }
    Ok(if outcome.is_ok() { Status::Answered } else { Status::Refused })
}

fn source(file: Option<&Path>, line: Option<u32>) -> Option<String> {
    file.zip(line).map(|(file, line)| format!("{}:{line}", file.display()))
}

fn sentences(identity: &Identity) -> Vec<String> {
    let Identity { address, name, offset, kind, .. } = identity;
    let what = match kind {
        IdentityKind::Region => name.clone(),
        IdentityKind::Mapping if identity.mapping.as_ref().is_some_and(|it| it.name.is_none()) => name.clone(),
        IdentityKind::Mapping | IdentityKind::Function | IdentityKind::Symbol => {
            format!("the {} `{name}`", kind.name())
        }
        _ => format!("`{name}`"),
    };
    let relation = match offset {
        0 if *kind == IdentityKind::Region => "in ".into(),
        0 => String::new(),
        _ => format!("{} into ", output::count(*offset as usize, "byte")),
    };
    let of_type = identity.type_name.as_ref().map_or(String::new(), |name| format!(", of type `{name}`"));
    let mut details = Vec::new();
    details.extend(identity.part.as_ref().map(|part| format!("it is `{part}`")));
    let verb = if *kind == IdentityKind::Function { "at" } else { "declared at" };
    details.extend(source(identity.file.as_deref(), identity.line).map(|place| format!("{verb} {place}")));
    if let Some((mapping, other)) = identity.mapping.as_ref().and_then(|it| Some((it, it.counterpart(*address)?))) {
        details.push(match mapping.host.contains(address) {
            true => format!("on the host; device {} has it at {other:#x}", mapping.device),
            false => format!("on device {}; the host has it at {other:#x}", mapping.device),
        });
    }
    if let Some(frame) = &identity.frame {
        let thread = identity.thread.map_or(String::new(), |number| format!("thread {number}, "));
        let role = if *kind == IdentityKind::Element { "reached from" } else { "in" };
        let function = frame.function.as_ref().or(frame.module.as_ref()).map_or("??", String::as_str);
        details.push(format!("{role} {thread}frame {}: {function}", frame.number));
    }
    details.extend(identity.region.iter().filter(|region| *region != name).map(|region| format!("in {region}")));
    details.extend(identity.notes.iter().map(|note| format!("note: {note}")));
    let details = details.iter().map(|detail| format!("  {detail}"));
    [format!("{address:#x} is {relation}{what}{of_type}")].into_iter().chain(details).collect()
}

fn write_mappings(session: &Session, out: &mut dyn Write) -> Outcome {
    let mappings = session.mappings()?;
    if mappings.is_empty() {
        writeln!(out, "nothing is mapped")?;
        return Ok(Status::Answered);
    }
    let mut rows =
        vec![["device", "host", "on device", "bytes", "references", "name", "declared at"].map(String::from)];
    rows.extend(mappings.iter().map(|mapping| {
        [
            mapping.device.to_string(),
            format!("{:#x}", mapping.host.start),
            format!("{:#x}", mapping.on_device.start),
            (mapping.host.end - mapping.host.start).to_string(),
            mapping.references.map_or("for good".into(), |count| count.to_string()),
            escape(mapping.name.as_deref().unwrap_or("??")),
            escape(&source(mapping.file.as_deref(), mapping.line).unwrap_or_default()),
        ]
    }));
    let widths: [usize; 7] = std::array::from_fn(|column| output::widest(rows.iter().map(|row| &row[column])));
    for row in &rows {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", cells.trim_end())?;
    }
    Ok(Status::Answered)
}

fn mapping_json(mapping: &Mapping) -> Value {
    json!({
        "name": mapping.name, "file": mapping.file.as_ref().map(|file| file.to_string_lossy()), "line": mapping.line,
        "device": mapping.device, "host_address": hex(mapping.host.start), "device_address": hex(mapping.on_device.start),
        "size": mapping.host.end - mapping.host.start, "references": mapping.references,
    })
}

fn outcome_json(text: &str, outcome: &Result<Identity, Box<Diagnostic>>) -> Value {
    let identity = match outcome {
        Ok(identity) => identity,
        Err(refusal) => {
            let error = json::diagnostic(refusal);
            return json!({ "expr": text, "ok": false, "name": null, "file": null, "line": null, "error": error });
        }
    };
    let mapping = identity.mapping.as_ref().map(|mapping| {
        let mut object = mapping_json(mapping);
        object["side"] = json!(if mapping.host.contains(&identity.address) { "host" } else { "device" });
        object["counterpart"] = json!(mapping.counterpart(identity.address).map(hex));
        object["part"] = json!(identity.part);
        object
    });
    json!({
        "expr": text, "ok": true, "name": identity.name,
        "file": identity.file.as_ref().map(|file| file.to_string_lossy()), "line": identity.line,
        "address": hex(identity.address), "kind": identity.kind.name(), "offset": identity.offset,
        "type": identity.type_name, "region": identity.region, "thread": identity.thread,
        "frame": identity.frame.as_ref().map(|frame| json::frame(frame, None)),
        "mapping": mapping, "notes": identity.notes,
    })
}

/// The line that `whois --json` writes.
pub fn json(session: &mut Session, text: &str) -> Value {
    outcome_json(text, &session.whois(text))
}

/// The lines that `whois --mappings --json` writes, as an array.
pub fn mappings_json(session: &Session) -> Result<Value, Error> {
    Ok(session.mappings()?.iter().map(mapping_json).collect())
}
