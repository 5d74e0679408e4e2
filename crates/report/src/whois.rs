//! What an address is, in sentences.

use std::io::Write;
use std::path::Path;

use offsight_analysis::{Identity, IdentityKind};
use offsight_session::Session;
use offsight_workspace::{Diagnostic, Error, escape};

use crate::{Outcome, Status, text};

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

pub fn write_outcome(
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
        _ => format!("{} into ", text::count(*offset as usize, "byte")),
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

pub fn write_mappings(session: &Session, out: &mut dyn Write) -> Outcome {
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
    let widths: [usize; 7] = std::array::from_fn(|column| text::widest(rows.iter().map(|row| &row[column])));
    for row in &rows {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        writeln!(out, "{}", cells.trim_end())?;
    }
    Ok(Status::Answered)
}
