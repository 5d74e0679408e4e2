//! Hover and inlay hints in a source file.

use std::ops::ControlFlow;
use std::path::Path;

use lsp_types::{CodeActionOrCommand, Command, Hover, InlayHint, Position, Range};
use offsight_session::Session;
use offsight_source::{Function, WrittenFile};
use offsight_workspace::escape;
use serde_json::json;

use super::stopped::{Meaning, SourceView, Stopped};
use crate::client::Client;
use crate::display::{self, Shown};
use crate::fault::Fault;
use crate::text::Text;

struct Mention {
    expression: String,
    range: Range,
    is_one_name: bool,
    meanings: Vec<Meaning>,
}

fn is_hidden(meaning: &Meaning) -> bool {
    matches!(meaning, Meaning::Local { is_hidden: true, .. })
}

fn source<'a>(path: &'a Path, text: &'a Text) -> Option<SourceView<'a>> {
    Some(SourceView { path, text, outline: WrittenFile::new(text.content())? })
}

impl<'a> SourceView<'a> {
    /// Does some work in the first frame that runs the function around a token.
    fn in_frame<T>(
        &'a self,
        token: usize,
        session: &mut Session,
        client: &Client,
        work: impl Fn(&mut Session, &Stopped<'a>) -> Option<T>,
    ) -> Result<Option<T>, Fault> {
        let Some(function) = self.outline.function_at(token) else { return Ok(None) };
        let found = self.visit_frames(session, client, |session, stopped| match stopped.function == function {
            true => ControlFlow::Break(work(session, &stopped)),
            false => ControlFlow::Continue(()),
        });
        Ok(found?.flatten())
    }

    /// The token at a position, or else the one before it.
    fn token_at(&self, position: Position) -> Option<usize> {
        let offset = self.text.offset(position);
        self.outline.token_from(offset + 1).checked_sub(1)
    }

    fn end_of(&self, token: usize) -> usize {
        self.outline.range(token).end
    }

    fn name_at(&self, position: Position) -> Option<usize> {
        self.token_at(position)
            .filter(|token| self.outline.is_name(*token) && self.text.offset(position) < self.end_of(*token))
    }

    /// The expression that ends in a name, with what each of its roots stands for in a frame.
    fn mention(&self, token: usize, stopped: &Stopped<'_>) -> Option<Mention> {
        let outline = &self.outline;
        let own = outline.is_unqualified(token).then(|| stopped.meaning(token)).flatten();
        let (tokens, meanings) = match own {
            Some(local @ Meaning::Local { declared, .. }) if declared == token => (token..=token, vec![local]),
            _ => {
                let chain = outline.chain(token)?;
                (chain.tokens, chain.roots.iter().map(|root| stopped.meaning(*root)).collect::<Option<_>>()?)
            }
        };
        let range = self.text.range(outline.range(*tokens.start()).start..self.end_of(token));
        let is_one_name = tokens == (token..=token);
        Some(Mention { expression: tokens.map(|at| outline.text(at)).collect(), range, is_one_name, meanings })
    }

    fn value(&self, token: usize, session: &mut Session, stopped: &Stopped<'_>) -> Option<Hover> {
        let Mention { expression, range, is_one_name, meanings } = self.mention(token, stopped)?;
        let shown = match meanings[..] {
            [Meaning::Local { index, is_hidden: true, .. }] if is_one_name => {
                Shown::local(session.locals().into_iter().nth(index)?)
            }
            _ if meanings.iter().any(is_hidden) => return None,
            _ => Shown::answer(session.inspect(&expression).and_then(|value| session.answer(&value))),
        };
        let mut remarks = Vec::new();
        match meanings.first() {
            Some(Meaning::Local { declared, .. }) if stopped.is_being_declared(*declared) => {
                remarks.push("The frame stands in this variable's declaration, so it may not be set yet.".into());
            }
            Some(Meaning::Local { .. }) => {}
            // Most such names are keywords, types and macros.
            _ if shown.value.is_err() => return None,
            _ => {}
        }
        let written = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        if session.executable().and_then(written).is_some_and(|built| Some(built) < written(self.path)) {
            remarks.push("This file is newer than the executable.".into());
        }
        remarks.push(offsight_report::text::place(session));
        Some(display::hover(&expression, &shown, &remarks, range))
    }
}

pub fn hover(
    path: &Path,
    text: &Text,
    position: Position,
    session: &mut Session,
    client: &Client,
) -> Result<Option<Hover>, Fault> {
    let Some(source) = source(path, text) else { return Ok(None) };
    let Some(token) = source.name_at(position) else { return Ok(None) };
    source.in_frame(token, session, client, |session, stopped| source.value(token, session, stopped))
}

/// The expression that ends under the cursor, if evaluating it in the session's frame gives what it means there.
pub fn expression_at(path: &Path, text: &Text, position: Position, session: &Session) -> Option<(String, Range)> {
    let source = source(path, text)?;
    let (token, stopped) = (source.name_at(position)?, source.stopped(session)?);
    source.outline.function_at(token).filter(|function| *function == stopped.function)?;
    let Mention { expression, range, meanings, .. } = source.mention(token, &stopped)?;
    (!meanings.iter().any(is_hidden)).then_some((expression, range))
}

/// Each local of each stopped function, at the end of the line that declares it.
pub fn hints(
    path: &Path,
    text: &Text,
    range: Range,
    session: &mut Session,
    client: &Client,
) -> Result<Vec<InlayHint>, Fault> {
    let Some(source) = source(path, text) else { return Ok(Vec::new()) };
    let (mut hints, mut done) = (Vec::new(), Vec::<Function>::new());
    let lines = range.start.line..=range.end.line;
    source.visit_frames(session, client, |session, stopped| {
        if done.contains(&stopped.function) {
            return ControlFlow::<()>::Continue(());
        }
        done.push(stopped.function);
        let is_wanted = |token: &usize| {
            lines.contains(&(source.line(*token) - 1))
                && !stopped.is_being_declared(*token)
                && matches!(stopped.meaning(*token), Some(Meaning::Local { .. }))
        };
        let variables = stopped.declarations.in_scope.iter();
        let tokens: Vec<_> = variables.map(|variable| stopped.token_of(variable).filter(is_wanted)).collect();
        let locals = if tokens.iter().any(Option::is_some) { session.locals() } else { Vec::new() };
        for (token, local) in tokens.into_iter().zip(locals).filter_map(|(token, local)| Some((token?, local))) {
            let (position, name) = (text.position(text.line(source.line(token) - 1).end), escape(&local.name));
            hints.push((token, display::hint(&format!("{name} "), &Shown::local(local), position)));
        }
        ControlFlow::Continue(())
    })?;
    hints.sort_by_key(|(token, _)| *token);
    Ok(hints.into_iter().map(|(_, hint)| hint).collect())
}

/// Offers to select the frame that runs the function under the cursor.
pub fn frame_action(
    path: &Path,
    text: &Text,
    position: Position,
    session: &mut Session,
    client: &Client,
) -> Result<Option<CodeActionOrCommand>, Fault> {
    let Some(source) = source(path, text) else { return Ok(None) };
    let (Some(token), selected) = (source.token_at(position), (session.thread(), session.frame().number)) else {
        return Ok(None);
    };
    source.in_frame(token, session, client, |session, stopped| {
        let (thread, frame) = (session.thread(), stopped.frame.number);
        let title = format!("Evaluate the watches in {}", offsight_report::text::place(session));
        let command =
            Command::new(title, "offsight.select".into(), Some(vec![json!({ "thread": thread, "frame": frame })]));
        ((thread, frame) != selected).then_some(command.into())
    })
}
