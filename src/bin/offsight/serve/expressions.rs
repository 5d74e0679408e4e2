//! The requests that take expressions.

use std::time::Instant;

use offsight::{Child, Diagnostic, Session};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::Reply;
use super::stacks::Page;
use super::{Place, Server};
use crate::json;

#[derive(Deserialize)]
pub struct Expression {
    expression: String,
    #[serde(flatten)]
    place: Place,
}

#[derive(Deserialize)]
pub struct Expressions {
    expressions: Vec<String>,
    #[serde(flatten)]
    place: Place,
}

#[derive(Deserialize)]
pub struct Beginning {
    text: String,
    #[serde(flatten)]
    place: Place,
}

/// A part is named by the way to it, so the server keeps nothing that a client would have to release.
#[derive(Deserialize)]
pub struct Children {
    expression: String,
    #[serde(default)]
    path: Vec<u64>,
    #[serde(flatten)]
    page: Page,
    #[serde(flatten)]
    place: Place,
}

pub fn evaluate(server: &mut Server, Expression { expression, place }: Expression) -> Reply {
    server.at(&place, |session| {
        let started = Instant::now();
        let outcome = session.evaluate(&expression);
        Ok(json::evaluation(&expression, &outcome, started.elapsed().as_micros() as u64))
    })
}

fn child(session: &Session, Child { name, value, .. }: Child) -> Value {
    let count = value.as_ref().ok().and_then(|value| session.children(value, 0..0).ok()).map_or(0, |parts| parts.total);
    let mut object = json::outcome(json!({ "name": name }), &value.and_then(|value| session.answer(&value)));
    object["children"] = json!(count);
    object
}

fn page_of(session: &mut Session, request: &Children) -> Result<Value, Box<Diagnostic>> {
    let mut value = session.inspect(&request.expression)?;
    for index in &request.path {
        let mut parts = session.children(&value, *index..index.saturating_add(1))?;
        let message = || format!("the path names child {index} of a value that has {}", parts.total);
        let missing = || Diagnostic::new("out-of-range", message(), 0..request.expression.len());
        value = parts.items.pop().ok_or_else(missing)?.value?;
    }
    let parts = session.children(&value, request.page.range())?;
    let children: Value = parts.items.into_iter().map(|part| child(session, part)).collect();
    Ok(json!({ "expr": request.expression, "ok": true, "total": parts.total, "children": children }))
}

pub fn children(server: &mut Server, request: Children) -> Reply {
    server.at(&request.place, |session| {
        Ok(page_of(session, &request).unwrap_or_else(|refusal| json::refusal(&request.expression, &refusal)))
    })
}

pub fn complete(server: &mut Server, Beginning { text, place }: Beginning) -> Reply {
    let completion = server.at(&place, |session| Ok(session.complete(&text)))?;
    Ok(json!({ "start": completion.start, "candidates": completion.candidates }))
}

pub fn suggest(server: &mut Server, Expressions { expressions, place }: Expressions) -> Reply {
    let suggested = server.at(&place, |session| Ok(session.suggest(&expressions)))?;
    let refusals = suggested.refusals.iter().map(|(index, refusal)| json::refusal(&expressions[*index], refusal));
    Ok(json!({ "code": suggested.code, "refusals": refusals.collect::<Value>() }))
}

pub fn lower(server: &mut Server, Expression { expression, place }: Expression) -> Reply {
    Ok(match server.at(&place, |session| Ok(session.lower(&expression)))? {
        Ok(plain) => json!({ "expr": expression, "ok": true, "plain": plain }),
        Err(refusal) => json::refusal(&expression, &refusal),
    })
}

pub fn whois(server: &mut Server, Expression { expression, place }: Expression) -> Reply {
    server.at(&place, |session| Ok(crate::whois::json(session, &expression)))
}
