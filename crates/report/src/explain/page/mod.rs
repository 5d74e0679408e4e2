//! `explain --html`: one page that needs nothing else. It has no script, and the template escapes every text.

mod locals;
mod source;
mod stacks;

use std::io::{self, Write};

use minijinja::{AutoEscape, Environment};
use offsight_analysis::{Explanation, Launch, Operand, Wait};
use offsight_session::Session;
use offsight_workspace::escape;
use serde::Serialize;

use self::source::Excerpt;
use self::stacks::Stacks;
use super::launch;
use crate::{hang, names};

const TEMPLATE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");

#[derive(Serialize)]
struct Page {
    cause: String,
    is_fine: bool,
    /// The first sentence, without what it has in parentheses at its end.
    headline: String,
    details: Vec<String>,
    files: Vec<String>,
    warnings: Vec<String>,
    excerpt: Option<Excerpt>,
    values: Vec<Row>,
    notes: Vec<String>,
    kernel: Option<Kernel>,
    waits: Vec<Row>,
    barriers: String,
    stacks: Stacks,
    version: &'static str,
}

/// A row of a table.
#[derive(Serialize)]
struct Row {
    name: String,
    value: String,
    remark: String,
    is_marked: bool,
}

#[derive(Serialize)]
struct Kernel {
    heading: String,
    arguments: Vec<Row>,
    code: Vec<Row>,
}

fn values(explanation: &Explanation) -> Vec<Row> {
    let culprit = explanation.culprit.as_ref();
    let row = |operand: &Operand, remark: &str| {
        let own = culprit.filter(|culprit| culprit.operand.expression == operand.expression);
        let remark = escape(own.map_or(remark, |culprit| &culprit.verdict));
        Row { name: escape(&operand.expression), value: operand.value.clone(), remark, is_marked: own.is_some() }
    };
    let mut rows = Vec::new();
    if let Some(statement) = &explanation.statement {
        rows.extend(statement.values.iter().map(|operand| row(operand, "")));
        rows.extend(statement.changing.iter().map(|operand| row(operand, "now; the statement changes it")));
    }
    if !rows.iter().any(|row| row.is_marked) {
        rows.extend(culprit.map(|culprit| row(&culprit.operand, "")));
    }
    rows
}

fn kernel(launch: &Launch) -> Kernel {
    let arguments = launch.arguments.iter().flatten().enumerate().map(|(index, argument)| Row {
        name: index.to_string(),
        value: argument.value.clone(),
        remark: launch::declaration(argument, names::WIDTH / 3),
        is_marked: false,
    });
    let code = launch.code.iter().map(|line| Row {
        name: format!("{:#x}", line.address),
        value: escape(&line.text),
        remark: String::new(),
        is_marked: line.is_at_fault,
    });
    Kernel { heading: launch::heading(&launch.kernel), arguments: arguments.collect(), code: code.collect() }
}

fn wait(wait: &Wait) -> Row {
    let object = wait.name.clone().or(wait.address.map(|address| format!("{address:#x}")));
    let value = match (object, wait.holder) {
        (Some(object), Some(holder)) => format!("{object}, which thread {holder} holds"),
        (Some(object), None) if wait.is_abandoned => format!("{object}, whose holder has exited"),
        (Some(object), None) => object,
        (None, Some(holder)) => format!("the end of thread {holder}"),
        (None, None) => format!("a {}", wait.kind.name()),
    };
    let remark = wait.frame.as_ref().map(|frame| names::frame(frame, names::WIDTH / 2)).unwrap_or_default();
    Row { name: format!("thread {}", wait.thread), value: escape(&value), remark, is_marked: wait.is_in_cycle }
}

/// Parts a sentence from the parentheses that end it.
fn split_aside(sentence: &str) -> (&str, Option<&str>) {
    let start = offsight_text::find_outside(sentence, |rest| {
        rest.starts_with(" (") && offsight_text::group_length(&rest[1..]) == rest.len() - 1 && rest.ends_with(')')
    });
    (&sentence[..start], sentence.get(start + 2..sentence.len().saturating_sub(1)))
}

impl Page {
    fn of(session: &Session, explanation: &Explanation) -> io::Result<Page> {
        let mut sentences = explanation.summary.lines();
        let (headline, aside) = split_aside(sentences.next().unwrap_or_default());
        let message = explanation.message.as_deref().filter(|message| !explanation.summary.contains(message));
        let files = [session.executable(), session.stop().core()].into_iter().flatten();
        let mut warnings: Vec<String> = session.warnings().iter().map(|warning| escape(&warning.cause)).collect();
        if explanation.statement.as_ref().is_some_and(|statement| statement.rests_on_binary) {
            warnings
                .push("the statement's values rest on the binary alone, since its unit was not preprocessed".into());
        }
        let mut barriers = Vec::new();
        hang::write(&explanation.barriers, &mut barriers)?;
        Ok(Page {
            cause: explanation.cause.name().replace('-', " "),
            is_fine: explanation.cause == offsight_analysis::Cause::None,
            headline: escape(headline),
            details: aside.into_iter().chain(sentences).chain(message).map(escape).collect(),
            files: files.filter_map(|path| Some(escape(&path.file_name()?.to_string_lossy()))).collect(),
            warnings,
            excerpt: Excerpt::of_statement(session, explanation),
            values: values(explanation),
            notes: explanation.notes.iter().map(|note| escape(note)).collect(),
            kernel: explanation.launch.as_ref().map(kernel),
            waits: explanation.waits.iter().map(wait).collect(),
            barriers: String::from_utf8_lossy(&barriers).trim().into(),
            stacks: Stacks::of(session, explanation),
            version: env!("CARGO_PKG_VERSION"),
        })
    }
}

pub fn write(session: &Session, explanation: &Explanation, out: &mut dyn Write) -> io::Result<()> {
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    templates.add_global("style", minijinja::Value::from_safe_string(STYLE.into()));
    let page = templates.render_str(TEMPLATE, Page::of(session, explanation)?).map_err(io::Error::other)?;
    out.write_all(page.as_bytes())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_last_parentheses_are_an_aside() {
        let split = super::split_aside;
        assert_eq!(split("in f (x) at a:1 (thread (1,0))"), ("in f (x) at a:1", Some("thread (1,0)")));
        assert_eq!([split("in operator()"), split("")], [("in operator()", None), ("", None)]);
    }
}
