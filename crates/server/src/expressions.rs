//! The requests that take expressions.

use std::time::Instant;

use offsight_session::Session;
use offsight_workspace::{Child, Diagnostic};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fault::Reply;
use super::stacks::Page;
use super::{Place, Server};
use offsight_report::json;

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
    if let Some(whole) = server.whole_job(&place)? {
        return server.ask(&whole, |whole| whole.evaluate(&expression));
    }
    server.at(&place, |session| {
        let started = Instant::now();
        let outcome = session.evaluate(&expression);
        Ok(json!(json::Evaluation::new(&expression, &outcome, started.elapsed().as_micros() as u64)))
    })
}

#[derive(Serialize)]
struct Part<'a> {
    name: &'a str,
    #[serde(flatten)]
    shown: json::Shown<'a>,
    children: u64,
}

fn child(Child { name, value, .. }: Child) -> Value {
    let children = value.as_ref().ok().and_then(|value| value.children(0..0).ok()).map_or(0, |parts| parts.total);
    let answer = value.and_then(|value| value.answer());
    json!(Part { name: &name, shown: json::Shown::from(&answer), children })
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
    let children: Value = parts.items.into_iter().map(child).collect();
    Ok(json!({ "expr": request.expression, "ok": true, "total": parts.total, "children": children }))
}

pub fn children(server: &mut Server, request: Children) -> Reply {
    server.at(&request.place, |session| {
        Ok(page_of(session, &request)
            .unwrap_or_else(|refusal| json!(json::Refusal::new(&request.expression, &refusal))))
    })
}

pub fn complete(server: &mut Server, Beginning { text, place }: Beginning) -> Reply {
    let completion = server.at(&place, |session| Ok(session.complete(&text)))?;
    Ok(json!({ "start": completion.start, "candidates": completion.candidates }))
}

pub fn suggest(server: &mut Server, Expressions { expressions, place }: Expressions) -> Reply {
    let suggested = server.at(&place, |session| Ok(session.suggest(&expressions)))?;
    let refusals =
        suggested.refusals.iter().map(|(index, refusal)| json!(json::Refusal::new(&expressions[*index], refusal)));
    Ok(json!({ "code": suggested.code, "refusals": refusals.collect::<Value>() }))
}

pub fn lower(server: &mut Server, Expression { expression, place }: Expression) -> Reply {
    Ok(match server.at(&place, |session| Ok(session.lower(&expression)))? {
        Ok(plain) => json!({ "expr": expression, "ok": true, "plain": plain }),
        Err(refusal) => json!(json::Refusal::new(&expression, &refusal)),
    })
}

pub fn whois(server: &mut Server, Expression { expression, place }: Expression) -> Reply {
    server.at(&place, |session| Ok(json!(json::Whois::new(&expression, &session.whois(&expression)))))
}
