//! `oexplain`, `owhere`, `otable`, `owhois` and `othreads`, which show what the command line would.

use std::path::PathBuf;

use offsight_session::Session;
use offsight_workspace::Error;
use serde::Deserialize;
use serde_json::json;

use crate::bounded::Bounded;
use crate::fault::{Fault, Reply};
use offsight_report::{Failure, Notes, Status, explain, scan, threads, whois};

#[derive(Deserialize)]
pub struct Command {
    name: String,
    /// The debugger's working directory, for the files that the command writes.
    directory: PathBuf,
}

pub fn run(session: &mut Session, text: &str, Command { name, directory }: Command) -> Reply {
    std::env::set_current_dir(&directory).map_err(|error| {
        Error::new(format!("cannot enter `{}`: {error}", directory.display()), "change the debugger's directory")
    })?;
    let (mut out, mut aside) = (Bounded::default(), Vec::new());
    let outcome = match name.as_str() {
        "where" | "table" => {
            let notes = &mut Notes::default();
            let streams = &mut scan::Streams { out: &mut out, aside: &mut aside, has_colour: false, notes };
            scan::answer_line(session, &format!("{name} {text}"), streams)
        }
        "explain" => explain::answer(session, &mut out),
        "whois" => {
            whois::write(session, text, &mut out, |text, refusal| aside.extend(refusal.render(text, false).bytes()))
        }
        "threads" => threads::list(session, threads::Form::default(), &mut out),
        _ => return Err(Fault::invalid_params(format!("there is no command `{name}`"))),
    };
    let problem = match outcome {
        Ok(Status::Answered | Status::Refused) => String::from_utf8_lossy(&aside).into_owned(),
        Err(Failure::Output(error)) => error.to_string(),
        Err(Failure::Unusable(error)) => return Err(error.into()),
    };
    Ok(json!({ "text": out.text(), "problem": problem }))
}
