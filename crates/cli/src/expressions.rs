//! `eval`, `suggest` and `lower`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use offsight_session::Session;
use offsight_workspace::{Basis, escape};

use crate::arguments::Setting;
use crate::lines;
use crate::{interrupt, output};
use offsight_report::{Line, Outcome, Status, json};

pub fn eval(setting: &Setting, as_json: bool, file: Option<&Path>, arguments: Vec<OsString>) -> Outcome {
    let lines = lines::gather(file, arguments)?;
    let mut session = setting.open()?;
    if !as_json {
        writeln!(io::stdout(), "{}", offsight_report::text::place(&session))?;
    }
    let (mut status, mut basis) = (Status::Answered, Basis::Source);
    for line in lines {
        let line = line?;
        let started = Instant::now();
        let outcome =
            line.expression().and_then(|text| interrupt::ends(&mut session, |session| session.evaluate(text)));
        let micros = started.elapsed().as_micros() as u64;
        basis = outcome.iter().map(|answer| answer.basis).fold(basis, Basis::max);
        match &outcome {
            _ if as_json => json::write(&mut io::stdout(), &json::Evaluation::new(&line.text, &outcome, micros))?,
            Ok(answer) => output::answer(line.text.trim(), &line.text, answer)?,
            Err(refusal) => output::refusal(&line.text, refusal),
        }
        if outcome.is_err() {
            status = Status::Refused;
        }
    }
    if !as_json {
        output::basis(&session, basis);
    }
    Ok(status)
}

pub fn suggest(setting: &Setting, file: Option<&Path>, arguments: Vec<OsString>) -> Outcome {
    let lines = lines::gather(file, arguments)?.collect::<Result<Vec<Line>, _>>()?;
    let mut session = setting.open()?;
    output::aside(&offsight_report::text::place(&session));
    let readable =
        lines.iter().filter_map(|line| line.expression().map_err(|refusal| output::refusal(&line.text, &refusal)).ok());
    let texts: Vec<&str> = readable.collect();
    let status = print_suggestions(&mut session, &texts)?;
    Ok(if texts.len() < lines.len() { Status::Refused } else { status })
}

pub fn print_suggestions(session: &mut Session, texts: &[&str]) -> Outcome {
    let suggested = session.suggest(texts);
    suggested.refusals.iter().for_each(|(index, refusal)| output::refusal(texts[*index], refusal));
    suggested.code.lines().try_for_each(|line| writeln!(io::stdout(), "{}", escape(line)))?;
    if !suggested.refusals.is_empty() {
        return Ok(Status::Refused);
    }
    if suggested.code.is_empty() {
        output::aside("There is nothing to add: the binary has all the code that this needs.");
    }
    Ok(Status::Answered)
}

pub fn lower(setting: &Setting, argument: OsString) -> Outcome {
    let mut session = setting.open()?;
    output::aside(&offsight_report::text::place(&session));
    print_lowered(&mut session, &argument.as_encoded_bytes().into())
}

pub fn print_lowered(session: &mut Session, line: &Line) -> Outcome {
    match line.expression().and_then(|text| session.lower(text)) {
        Ok(plain) => writeln!(io::stdout(), "{}", escape(&plain))?,
        Err(refusal) => {
            output::refusal(&line.text, &refusal);
            return Ok(Status::Refused);
        }
    }
    Ok(Status::Answered)
}
