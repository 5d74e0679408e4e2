//! `repl` in a terminal: line editing, history and completion.

use std::cell::RefCell;
use std::io;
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
use offsight_report::{Failure, Line, Status};

const HISTORY_LENGTH: usize = 2000;

/// What the lines are typed to.
pub trait Dialogue {
    /// The offset from which each candidate replaces the text, and the candidates.
    fn complete(&mut self, text: &str) -> (usize, Vec<String>);
    /// `None` means that the user leaves.
    fn execute(&mut self, line: &Line) -> io::Result<Option<Status>>;
}

impl Dialogue for (Session, Prompt) {
    fn complete(&mut self, text: &str) -> (usize, Vec<String>) {
        offsight_repl::complete(&self.0, text)
    }

    fn execute(&mut self, line: &Line) -> io::Result<Option<Status>> {
        interrupt::cancels(&mut self.0, |session| repl::execute(&mut self.1, session, line))
    }
}

struct Completion<'a>(&'a RefCell<dyn Dialogue>);

impl Completer for Completion<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.0.borrow_mut().complete(&line[..cursor]))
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

pub fn interact(session: Session, prompt: Prompt) -> Result<Leaving, Failure> {
    converse((session, prompt)).map(|(_, prompt)| prompt.leaving)
}

/// Gives the dialogue back when the user leaves.
pub fn converse<D: Dialogue + 'static>(dialogue: D) -> Result<D, Failure> {
    let unusable =
        |error: ReadlineError| Error::new(format!("cannot use the terminal: {error}"), "pipe the commands in instead");
    let dialogue = RefCell::new(dialogue);
    let config = Config::builder().max_history_size(HISTORY_LENGTH).map_err(unusable)?;
    let config = config.auto_add_history(true).completion_type(CompletionType::List).build();
    let mut editor = Editor::<Completion<'_>, FileHistory>::with_config(config).map_err(unusable)?;
    editor.set_helper(Some(Completion(&dialogue)));
    // History is a convenience: the prompt works without it.
    let history = history_file();
    let _ = history.as_ref().map(|file| editor.load_history(file));
    loop {
        match editor.readline("(offsight) ") {
            Ok(line) if line.trim().is_empty() || line.trim().starts_with("//") => {}
            Ok(line) => {
                let _ = history.as_ref().map(|file| editor.append_history(file));
                if dialogue.borrow_mut().execute(&line.as_bytes().into())?.is_none() {
                    break;
                }
            }
            Err(ReadlineError::Interrupted) => {}
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(unusable(error).into()),
        }
    }
    drop(editor);
    Ok(dialogue.into_inner())
}
