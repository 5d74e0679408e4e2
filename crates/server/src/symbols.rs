//! The requests about functions and kernels, by name or by line.

use lsp_types::{Position, Range, SymbolKind, TextDocumentPositionParams, Url};
use offsight_session::Session;
use offsight_symbols::{Location, Role};
use offsight_workspace::escape;
use serde::Deserialize;
use serde_json::json;

use super::fault::{Reply, problems};
use super::{Place, Server, source};
use offsight_report::json;

const MAX_SYMBOLS: usize = 128;

#[derive(Deserialize)]
pub struct Query {
    query: String,
    #[serde(flatten)]
    place: Place,
}

pub fn resolve(server: &mut Server, Query { query, place }: Query) -> Reply {
    let found = server.at(&place, |session| Ok(session.locate(&query)?))?;
    Ok(json!({
        "locations": json::list::<_, json::Location>(&found.locations),
        "nextLine": found.next_line,
        "miss": found.miss.as_ref().map(json::Problem::from),
        "near": found.near,
        "warnings": problems(&found.warnings),
    }))
}

/// There is none if the source file is not on this machine.
fn in_source(session: &Session, location: &Location) -> Option<lsp_types::Location> {
    let path = session.find_source(location.file.as_ref()?)?.canonicalize().ok()?;
    let start = Position::new(location.line?.checked_sub(1)?, 0);
    Some(lsp_types::Location::new(Url::from_file_path(path).ok()?, Range::new(start, start)))
}

pub fn search(server: &mut Server, Query { query, .. }: Query) -> Reply {
    let Some(session) = server.targets.for_editor() else { return Ok(json!([])) };
    let symbol = |location: &Location| {
        Some(json!({
            "name": escape(&format!("{}{}", location.name, location.parameters.as_deref().unwrap_or_default())),
            "kind": SymbolKind::FUNCTION,
            "containerName": escape(&format!("{} for {}", location.role.as_str(), location.arch)),
            "location": in_source(session, location)?,
        }))
    };
    let symbols = session.locator().search(&query, MAX_SYMBOLS).iter().filter_map(symbol).collect();
    server.client.proceed().map(|()| symbols)
}

/// The functions and kernels in the binary that have the name of a call.
pub fn definition(server: &mut Server, params: TextDocumentPositionParams) -> Reply {
    let name = server.editor.text(&params.text_document.uri).and_then(|text| source::callee(&text, params.position));
    let Some((name, session)) = name.zip(server.targets.for_editor()) else { return Ok(json!([])) };
    let mut found = session.locate(&name).map(|found| found.locations).unwrap_or_default();
    found.retain(|location| location.role != Role::Stub);
    // An inlined copy starts anywhere in the function.
    if found.iter().any(|location| location.inlined_into.is_none()) {
        found.retain(|location| location.inlined_into.is_none());
    }
    found.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    found.dedup_by(|a, b| (&a.file, a.line) == (&b.file, b.line));
    let places: Vec<_> = found.iter().filter_map(|location| in_source(session, location)).take(MAX_SYMBOLS).collect();
    server.client.proceed().map(|()| json!(places))
}
