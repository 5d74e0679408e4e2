//! The requests that take expressions.

use std::time::Instant;

use serde::Deserialize;

use super::fault::Reply;
use super::{Place, Server};
use crate::json;

#[derive(Deserialize)]
pub struct Expression {
    expression: String,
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
