//! `suggest` and `lower`: what a plain debugger needs to evaluate an expression.

use offsight_session::Session;
use offsight_workspace::escape;

use crate::{Line, Outcome, Status, Streams};

pub fn suggest(session: &mut Session, texts: &[&str], streams: &mut Streams<'_>) -> Outcome {
    let suggested = session.suggest(texts);
    suggested.refusals.iter().for_each(|(index, refusal)| streams.refusal(texts[*index], refusal));
    suggested.code.lines().try_for_each(|line| writeln!(streams.out, "{}", escape(line)))?;
    if !suggested.refusals.is_empty() {
        return Ok(Status::Refused);
    }
    if suggested.code.is_empty() {
        streams.remark("There is nothing to add: the binary has all the code that this needs.");
    }
    Ok(Status::Answered)
}

pub fn lower(session: &mut Session, line: &Line, streams: &mut Streams<'_>) -> Outcome {
    match line.expression().and_then(|text| session.lower(text)) {
        Ok(plain) => writeln!(streams.out, "{}", escape(&plain))?,
        Err(refusal) => {
            streams.refusal(&line.text, &refusal);
            return Ok(Status::Refused);
        }
    }
    Ok(Status::Answered)
}
