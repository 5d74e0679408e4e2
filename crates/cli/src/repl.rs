//! `repl`, on the standard streams.

use std::io::{self, IsTerminal};
use std::path::Path;

use offsight_repl::Prompt;
use offsight_report::{Line, Outcome, Status};
use offsight_session::Session;

use crate::{editor, interrupt, lines, output};

pub fn run(mut session: Session) -> Outcome {
    offsight_repl::write_place(&session, &mut io::stdout())?;
    if io::stdin().is_terminal() {
        return editor::interact(session, Prompt::default()).map(|_| Status::Answered);
    }
    let (mut status, mut prompt) = (Status::Answered, Prompt::default());
    for line in lines::gather(Some(Path::new("-")), Vec::new())? {
        let line = line?;
        let Some(next) = interrupt::ends(&mut session, |session| execute(&mut prompt, session, &line))? else { break };
        status = status.max(next);
    }
    Ok(status)
}

/// `None` means that the user leaves.
pub fn execute(prompt: &mut Prompt, session: &mut Session, line: &Line) -> io::Result<Option<Status>> {
    output::to_streams(|streams| prompt.execute(session, line, streams))
}
