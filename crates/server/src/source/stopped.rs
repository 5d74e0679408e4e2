//! A stopped frame, matched with the function in the source that it runs.

use std::ops::ControlFlow;
use std::path::Path;

use offsight_session::Session;
use offsight_source::{Function, WrittenFile};
use offsight_workspace::{Declaration, Declarations, FrameInfo};

use crate::client::Client;
use crate::fault::Fault;
use crate::text::Text;

const MAX_THREADS: usize = 1024;
const MAX_FRAMES: usize = 256;

pub struct SourceView<'a> {
    pub path: &'a Path,
    pub text: &'a Text,
    pub outline: WrittenFile<'a>,
}

pub struct Stopped<'a> {
    source: &'a SourceView<'a>,
    pub function: Function,
    pub frame: FrameInfo,
    pub declarations: Declarations,
    /// The token at which the frame stands.
    stop: usize,
}

/// What a name in the source stands for in a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A local by its index, with the token that declares it. If it is hidden, its name means another at the stop.
    Local { index: usize, declared: usize, is_hidden: bool },
    /// A capture, a member or a global: whatever the name means at the stop.
    Outer,
}

impl<'a> SourceView<'a> {
    /// From 1, as in debug info.
    pub fn line(&self, token: usize) -> u32 {
        self.text.line_of(self.outline.range(token).start) + 1
    }

    fn first_token_from(&self, line: u32) -> usize {
        self.outline.token_from(self.text.line(line.saturating_sub(1)).start)
    }

    /// Visits the frames that stand in this file: the selected one, the rest of its thread, then the other threads.
    /// The session is at each in turn, and is left at the last.
    pub fn visit_frames<T>(
        &'a self,
        session: &mut Session,
        client: &Client,
        mut visit: impl FnMut(&mut Session, Stopped<'a>) -> ControlFlow<T>,
    ) -> Result<Option<T>, Fault> {
        let Some(selected) = session.thread() else { return Ok(None) };
        let mut attempt = |session: &mut Session| visit(session, self.stopped(session)?).break_value();
        if let Some(found) = attempt(session) {
            return Ok(Some(found));
        }
        let others = session.threads().into_iter().map(|thread| thread.number).filter(|number| *number != selected);
        for thread in [selected].into_iter().chain(others).take(MAX_THREADS) {
            client.proceed()?;
            let is_here =
                |frame: &FrameInfo| frame.file.as_ref().is_some_and(|it| it.file_name() == self.path.file_name());
            let frames: Vec<FrameInfo> = session.frames(thread)?.take(MAX_FRAMES).filter(is_here).collect();
            for frame in frames {
                session.select_thread(thread)?;
                session.select_frame(frame.number)?;
                if let Some(found) = attempt(session) {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// The session's frame, if it stands in this file.
    pub fn stopped(&'a self, session: &Session) -> Option<Stopped<'a>> {
        if session.source_path()?.canonicalize().ok()? != self.path.canonicalize().ok()? {
            return None;
        }
        let (frame, declarations) = (session.frame(), session.declarations());
        let (line, name) = (frame.line?, frame.function.as_deref()?);
        let is_call_operator = name.contains("operator()");
        let fits = |function: &&Function| {
            let heading = self.line(function.first)..=self.line(function.open);
            (*heading.start()..=self.line(function.close)).contains(&line)
                && (is_call_operator || !function.is_lambda)
                // g++ gives a lambda no line.
                && declarations.function_line.map_or(function.is_lambda, |line| heading.contains(&line))
        };
        let fitting: Vec<&Function> = self.outline.functions().filter(fits).collect();
        let innermost = **fitting.last()?;
        // On the first or the last line of a lambda, the frame could as well be that of the lambda around it.
        let is_inside = self.line(innermost.open) < line && line < self.line(innermost.close);
        let function = (fitting.len() == 1 || is_inside).then_some(innermost)?;
        let mut rest = self.first_token_from(line).max(function.open)..function.close;
        let stop = rest.find(|at| self.outline.function_at(*at) == Some(function)).unwrap_or(function.close);
        Some(Stopped { source: self, function, frame, declarations, stop })
    }
}

impl Stopped<'_> {
    fn is_own(&self, token: usize) -> bool {
        self.source.outline.function_at(token) == Some(self.function)
    }

    /// The function's own tokens on a line.
    fn tokens_on(&self, line: Option<u32>) -> impl Iterator<Item = usize> {
        let start = |line| self.source.first_token_from(line);
        line.map_or(0..0, |line| start(line)..start(line.saturating_add(1))).filter(|at| self.is_own(*at))
    }

    /// The token that declares a variable of the debug info. There is none if a macro hides it, or if there are two.
    pub fn token_of(&self, variable: &Declaration) -> Option<usize> {
        let outline = &self.source.outline;
        let named = self
            .tokens_on(variable.line)
            .filter(|at| outline.text(*at) == variable.name && outline.is_unqualified(*at));
        let named: Vec<usize> = named.collect();
        match named.iter().filter(|at| outline.declares(**at)).collect::<Vec<_>>()[..] {
            // As in `int (*row)[3]`, or in a macro's arguments.
            [] => named.first().copied().filter(|at| matches!(outline.before(*at), "*" | "&" | "(" | ",")),
            [only] => Some(*only),
            _ => None,
        }
    }

    /// The stop is in the variable's declaration, so it may hold what was on the stack before.
    pub fn is_being_declared(&self, declared: usize) -> bool {
        let end = self.source.outline.declaration_end(declared);
        declared > self.function.open && self.source.line(end) >= self.source.line(self.stop)
    }

    /// g++ describes a lambda's captures as its locals too, and gives a line to one such as `[twice = 2 * n]`.
    fn is_declared_inside(&self, variable: &Declaration, name: &str) -> bool {
        let outline = &self.source.outline;
        let mut captures = self.function.first..self.function.start;
        let is_capture =
            |at| outline.text(at) == name && outline.declares(at) && variable.line == Some(self.source.line(at));
        variable.name == name && variable.line.is_some() && !captures.any(is_capture)
    }

    /// The innermost declaration of a name that a token sees, by the source and by the debug info.
    fn declaration_seen(&self, name: &str, from: usize) -> Option<usize> {
        let outline = &self.source.outline;
        let outermost = outline.functions().find(|it| it.start <= self.function.start && from <= it.close);
        let written = (outermost.unwrap_or(&self.function).start..=from)
            .filter(|at| outline.text(*at) == name && outline.declares(*at));
        let Declarations { in_scope, elsewhere, .. } = &self.declarations;
        let described = in_scope.iter().chain(elsewhere).filter(|variable| self.is_declared_inside(variable, name));
        let described = described.flat_map(|variable| match self.token_of(variable) {
            Some(token) => vec![token],
            // Any name on its line may be the macro that declares it.
            None => self.tokens_on(variable.line).filter(|at| outline.is_name(*at)).collect(),
        });
        written.chain(described).filter(|at| *at <= from && from <= outline.scope_end(*at)).max()
    }

    /// There is none if the name means something that this frame does not have, or if that is in doubt.
    pub fn meaning(&self, token: usize) -> Option<Meaning> {
        let (outline, locals) = (&self.source.outline, &self.declarations.in_scope);
        let name = outline.text(token);
        if outline.redefines(name) || !self.is_own(token) {
            return None;
        }
        let declared = self.declaration_seen(name, token);
        if let Some(declared) = declared.filter(|declared| *declared > self.function.start) {
            let index = locals.iter().position(|local| local.name == name && self.token_of(local) == Some(declared))?;
            let is_hidden = locals[index + 1..].iter().any(|later| later.name == name)
                || self.declaration_seen(name, self.stop).is_some_and(|at_stop| at_stop > declared);
            return Some(Meaning::Local { index, declared, is_hidden });
        }
        let is_same_at_stop = declared == self.declaration_seen(name, self.stop)
            && !locals.iter().any(|local| self.is_declared_inside(local, name))
            && outline.imports(token, name) == outline.imports(self.stop, name);
        (token > self.function.open && is_same_at_stop).then_some(Meaning::Outer)
    }
}
