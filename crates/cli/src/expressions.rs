//! `eval`, `suggest` and `lower`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use offsight_workspace::Basis;

use crate::arguments::Setting;
use crate::lines;
use crate::{interrupt, output};
use offsight_report::job::Evaluating;
use offsight_report::{Line, Outcome, Status, json, plain};

pub fn eval(setting: &Setting, as_json: bool, file: Option<&Path>, arguments: Vec<OsString>) -> Outcome {
    let lines = lines::gather(file, arguments)?;
    if let Some((job, place)) = setting.whole_job()? {
        let lines = lines.collect::<Result<Vec<Line>, _>>()?;
        let form = if as_json { Evaluating::Json } else { Evaluating::WithPlaces };
        return crate::job::answer(&job, |streams| offsight_report::job::evaluate(&job, &lines, &place, form, streams));
    }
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
    let status = output::to_streams(|streams| plain::suggest(&mut session, &texts, streams))?;
    Ok(if texts.len() < lines.len() { Status::Refused } else { status })
}

pub fn lower(setting: &Setting, argument: OsString) -> Outcome {
    let mut session = setting.open()?;
    output::aside(&offsight_report::text::place(&session));
    output::to_streams(|streams| plain::lower(&mut session, &argument.as_encoded_bytes().into(), streams))
}
