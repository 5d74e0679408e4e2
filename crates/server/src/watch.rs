//! A watch document: one expression a line, evaluated at the selected place.

use std::collections::{HashMap, HashSet};
use std::ops;
use std::path::PathBuf;

use lsp_types::{
    CodeAction, CodeActionKind, CodeActionOrCommand, Command, CompletionItem, DiagnosticSeverity, Hover, InlayHint,
    NumberOrString, Position, Range, TextEdit, Url, WorkspaceEdit,
};
use offsight_session::Session;
use offsight_workspace::{Diagnostic, escape};
use serde_json::json;

use super::display::{self, Shown};
use super::text::Text;

const MAX_ROWS: usize = 1000;
const UNIT_EXTENSIONS: [&str; 7] = ["cpp", "cc", "cxx", "c++", "C", "cu", "hip"];

#[derive(Default)]
pub struct Watch {
    rows: Vec<Row>,
    /// The version of the targets that the rows were evaluated at. There is none after an edit.
    pub evaluated_at: Option<u64>,
    /// The expressions for which the user asked for a compiler.
    pub to_compile: HashSet<String>,
}

struct Row {
    line: u32,
    bytes: ops::Range<usize>,
    shown: Shown,
}

/// `Session::evaluate` would fill the history with what is half typed, so it gets only the questions about types.
fn evaluate(session: &mut Session, expression: &str) -> Shown {
    Shown::answer(match session.inspect(expression) {
        Ok(value) => session.answer(&value),
        Err(refusal) if refusal.code == "ill-formed" => session.evaluate(expression),
        Err(refusal) => Err(refusal),
    })
}

impl Row {
    fn findings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.shown.value.as_ref().err().map(Box::as_ref).into_iter().chain(&self.shown.notes)
    }

    fn diagnostics(&self, text: &Text) -> impl Iterator<Item = lsp_types::Diagnostic> {
        let place = |offset: usize| (self.bytes.start + offset).min(self.bytes.end);
        self.findings().map(move |found| lsp_types::Diagnostic {
            range: text.range(place(found.span.start)..place(found.span.end)),
            severity: Some(if self.shown.value.is_ok() {
                DiagnosticSeverity::INFORMATION
            } else {
                DiagnosticSeverity::ERROR
            }),
            code: Some(NumberOrString::String(found.code.into())),
            source: Some("offsight".into()),
            message: found.help.iter().fold(found.to_string(), |message, help| message + "\nhelp: " + &escape(help)),
            ..Default::default()
        })
    }
}

impl Watch {
    /// Without a session, no line has a value or a diagnostic.
    pub fn evaluate(&mut self, text: &Text, session: Option<&mut Session>, may_compile: bool) {
        self.rows.clear();
        let Some(session) = session else { return };
        for (line, bytes) in (0..).zip(text.lines()) {
            let expression = text.content()[bytes.clone()].trim();
            if expression.is_empty() || expression.starts_with("//") {
                continue;
            }
            let start = bytes.end - text.content()[bytes.clone()].trim_start().len();
            let bytes = start..start + expression.len();
            if self.rows.len() == MAX_ROWS {
                let message = format!("a watch document may hold {MAX_ROWS} expressions; move the rest to another");
                let shown = Shown::answer(Err(Diagnostic::new("limit", message, 0..expression.len())));
                return self.rows.push(Row { line, bytes, shown });
            }
            session.allow_compiling(may_compile && self.to_compile.contains(expression));
            self.rows.push(Row { line, bytes, shown: evaluate(session, expression) });
        }
    }

    pub fn diagnostics(&self, text: &Text) -> Vec<lsp_types::Diagnostic> {
        self.rows.iter().flat_map(|row| row.diagnostics(text)).collect()
    }

    fn rows_in(&self, range: Range) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| (range.start.line..=range.end.line).contains(&row.line))
    }

    pub fn hints(&self, text: &Text, range: Range) -> Vec<InlayHint> {
        let answered = self.rows_in(range).filter(|row| row.shown.value.is_ok());
        answered.map(|row| display::hint("", &row.shown, text.position(row.bytes.end))).collect()
    }

    pub fn hover(&self, text: &Text, position: Position, session: &Session) -> Option<Hover> {
        let Row { bytes, shown, .. } = self.rows.iter().find(|row| row.line == position.line)?;
        let remarks = [offsight_report::text::place(session)];
        Some(display::hover(&text.content()[bytes.clone()], shown, &remarks, text.range(bytes.clone())))
    }

    /// For each line that lacks code: to add it to the source, and to compile it now.
    /// `read` gives the editor's URI for a file, and its text.
    pub fn actions(
        &self,
        (uri, text): (&Url, &Text),
        range: Range,
        session: &mut Session,
        may_compile: bool,
        read: impl Fn(&Url) -> Option<(Url, Text)>,
    ) -> Vec<CodeActionOrCommand> {
        let mut actions = Vec::new();
        for row in self.rows_in(range).filter(|row| row.findings().any(|found| !found.suggestions.is_empty())) {
            let expression = &text.content()[row.bytes.clone()];
            let mut fix = CodeAction {
                kind: Some(CodeActionKind::QUICKFIX),
                diagnostics: Some(row.diagnostics(text).collect()),
                ..Default::default()
            };
            if row.shown.value.is_err() && may_compile && !self.to_compile.contains(expression) {
                let title = format!("Compile what `{}` needs, and evaluate it", escape(expression));
                let arguments = vec![json!({ "uri": uri, "expression": expression })];
                let command = Some(Command::new(title.clone(), "offsight.compile".into(), Some(arguments)));
                actions.push(CodeAction { title, command, ..fix.clone() }.into());
            }
            let code: Vec<String> = session.suggest(&[expression]).code.lines().map(escape).collect();
            let unit = unit_source(session).and_then(|path| {
                let (uri, source) = read(&Url::from_file_path(&path).ok()?)?;
                Some((escape(&path.file_name()?.to_string_lossy()), source, uri))
            });
            let (file, edit) = match &unit {
                _ if code.is_empty() => continue,
                Some((_, source, _)) if source.content().replace('\r', "").contains(&code.join("\n")) => continue,
                Some((name, source, uri)) => {
                    fix.title = format!("Add the instantiation for `{}` to {name}", escape(expression));
                    (uri, insertion(source, source.content().len(), "", &code))
                }
                None => {
                    fix.title = format!("Show the instantiation for `{}` below it", escape(expression));
                    (uri, insertion(text, text.line(row.line).end, "// ", &code))
                }
            };
            fix.edit = Some(WorkspaceEdit::new(HashMap::from([(file.clone(), vec![edit])])));
            actions.push(fix.into());
        }
        actions
    }
}

/// The innermost file from the selected frame outwards that is compiled by itself. A header's end may come too early.
pub fn unit_source(session: &Session) -> Option<PathBuf> {
    let selected = session.frame();
    let callers = session.thread().and_then(|thread| session.frames(thread).ok()).into_iter().flatten();
    let mut files =
        [selected.file].into_iter().chain(callers.skip(selected.number).take(256).map(|it| it.file)).flatten();
    let unit =
        files.find(|file| file.extension().is_some_and(|it| UNIT_EXTENSIONS.iter().any(|known| it == *known)))?;
    std::path::absolute(session.find_source(&unit)?).ok()
}

/// Inserts lines after a line end of the text's own kind.
fn insertion(text: &Text, offset: usize, prefix: &str, lines: &[String]) -> TextEdit {
    let end = if text.content().contains("\r\n") { "\r\n" } else { "\n" };
    let new: String = lines.iter().map(|line| format!("{end}{prefix}{line}")).collect();
    TextEdit::new(text.range(offset..offset), if offset == text.content().len() { new + end } else { new })
}

pub fn complete(text: &Text, position: Position, session: &Session) -> Vec<CompletionItem> {
    let (start, cursor) = (text.line(position.line).start, text.offset(position));
    let before = text.content().get(start..cursor).filter(|before| !before.trim_start().starts_with("//"));
    let Some(completion) = before.map(|before| session.complete(before)) else { return Vec::new() };
    let range = text.range(start + completion.start..cursor);
    let item = |label: String| CompletionItem {
        text_edit: Some(TextEdit::new(range, label.clone()).into()),
        label,
        ..Default::default()
    };
    completion.candidates.iter().map(|name| item(escape(name))).collect()
}
