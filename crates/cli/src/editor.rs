//! `repl` in a terminal: line editing, history and completion.

use std::cell::RefCell;
use std::path::PathBuf;

use etcetera::base_strategy::{BaseStrategy, Xdg};
use offsight_repl::{Leaving, Prompt};
use offsight_session::Session;
use offsight_workspace::Error;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::Validator;
use rustyline::{CompletionType, Config, Context, Editor, Helper};

use crate::{interrupt, repl};
use offsight_report::Failure;

const HISTORY_LENGTH: usize = 2000;

struct Completion<'a>(&'a RefCell<Session>);

impl Completer for Completion<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(offsight_repl::complete(&self.0.borrow(), &line[..cursor]))
    }
}

impl Hinter for Completion<'_> {
    type Hint = String;
}

impl Highlighter for Completion<'_> {}
impl Validator for Completion<'_> {}
impl Helper for Completion<'_> {}

/// `$XDG_STATE_HOME/offsight/history`, with its folder made.
fn history_file() -> Option<PathBuf> {
    let state = Xdg::new().ok()?.state_dir()?.join("offsight");
    offsight_image::create_private_folder(&state).ok().map(|()| state.join("history"))
}

pub fn interact(session: Session, mut prompt: Prompt) -> Result<Leaving, Failure> {
    let unusable =
        |error: ReadlineError| Error::new(format!("cannot use the terminal: {error}"), "pipe the commands in instead");
    let session = RefCell::new(session);
    let config = Config::builder().max_history_size(HISTORY_LENGTH).map_err(unusable)?;
    let config = config.auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor = Editor::<Completion<'_>, FileHistory>::with_config(config).map_err(unusable)?;
    editor.set_helper(Some(Completion(&session)));
    // History is a convenience: the prompt works without it.
    let history = history_file();
    let _ = history.as_ref().map(|file| editor.load_history(file));
    loop {
        match editor.readline("(offsight) ") {
            Ok(line) if line.trim().is_empty() || line.trim().starts_with("//") => {}
            Ok(line) => {
                let _ = history.as_ref().map(|file| editor.append_history(file));
                let line = line.as_bytes().into();
                let execute = |session: &mut Session| repl::execute(&mut prompt, session, &line);
                if interrupt::cancels(&mut session.borrow_mut(), execute)?.is_none() {
                    return Ok(prompt.leaving);
                }
            }
            Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => return Ok(prompt.leaving),
            Err(error) => return Err(unusable(error).into()),
        }
    }
}
