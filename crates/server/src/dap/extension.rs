//! What the protocol lacks, and the VS Code extension needs.

use std::ops::ControlFlow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lsp_types::{Position, Range};
use offsight_analysis::{Explanation, Scan, ScanError, ScanExports};
use offsight_report::json;
use offsight_workspace::{Error, Stop, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::failure::{Failure, Reply};
use super::program::Program;
use super::stacks::{OfThread, findings};
use crate::source;
use crate::text::Text;

/// A longer row of numbers has only its heat map.
const MAX_CURVE: u64 = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Expression {
    expression: String,
    frame_id: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    frame_id: i64,
    path: String,
    /// As the editor has it.
    text: String,
    line: u32,
    column: u32,
}

fn span(dialect: Dialect, Range { start, end }: Range) -> Value {
    let (line, end_line) = (dialect.line(start.line), dialect.line(end.line));
    let (column, end_column) = (dialect.column(start.character), dialect.column(end.character));
    json!({ "line": line, "column": column, "endLine": end_line, "endColumn": end_column })
}

/// Where the culprit is written.
fn culprit(dialect: Dialect, stop: &Stop, explanation: &Explanation) -> Option<Value> {
    let (statement, culprit) = explanation.statement.as_ref().zip(explanation.culprit.as_ref())?;
    let mut range = Text::new(statement.text.clone()).range(culprit.operand.span.clone()?);
    for position in [&mut range.start, &mut range.end] {
        position.line = position.line.saturating_add(statement.line.saturating_sub(1));
    }
    let mut location = span(dialect, range);
    location["path"] = json!(dialect.path(&stop.find_source(explanation.frame.as_ref()?.file.as_ref()?)?)?);
    location["message"] = json!(escape(&format!("`{}` {}", culprit.operand.expression, culprit.verdict)));
    Some(location)
}

pub fn explain(program: &mut Program, OfThread { thread_id }: OfThread) -> Reply {
    let (seen, explanation) = program.explain(thread_id)?;
    let mut answer = json!(json::Explanation::from(&explanation));
    answer["rank"] = json!(program.threads.member(&seen).and_then(|member| member.rank()));
    answer["text"] = json!(findings(&explanation));
    answer["mark"] = json!(culprit(program.dialect, seen.frame.stop(), &explanation));
    Ok(answer)
}

impl From<ScanError> for Failure {
    fn from(error: ScanError) -> Failure {
        match error {
            ScanError::Refused { diagnostic, .. } => diagnostic.into(),
            ScanError::Unusable(error) => error.into(),
            other => Error::new(other.to_string(), "try `table` in the debug console").into(),
        }
    }
}

/// What `table --stats --png` gives, and the numbers themselves if they are one short row.
pub fn plot(program: &mut Program, Expression { expression, frame_id }: Expression) -> Reply {
    let frame = program.frame_or_global(frame_id)?.frame;
    let mut session = program.session_at(&frame, true);
    let unusable = |error| Error::new(format!("cannot keep the picture: {error}"), "set TMPDIR to a folder with room");
    let folder = tempfile::tempdir().map_err(unusable)?;
    let (mut scan, file, mut exports) = (Scan::new(expression), folder.path().join("plot.png"), ScanExports::default());
    // Otherwise each thread would answer in its innermost frame that has the names.
    scan.frame = frame_id.map(|_| frame.info().number.to_string());
    (exports.histogram, exports.png) = (true, Some(file.clone()));
    let report = session.scan_numbers(&scan, &exports)?;
    let picture = STANDARD.encode(std::fs::read(file).map_err(unusable)?);
    let mut values = Vec::new();
    if report.domain.axes.len() == 1 && report.domain.count <= MAX_CURVE {
        session.scan_values(&scan, |_, cell| {
            values.push(cell.scalar.and_then(|digits| digits.parse::<f64>().ok()));
            ControlFlow::Continue(())
        })?;
    }
    Ok(json!({ "report": json::Report::from(&report), "picture": picture, "values": values }))
}

/// The expression that ends under a cursor, if it means there what it does at the frame's stop.
pub fn expression_at(program: &mut Program, Cursor { frame_id, path, text, line, column }: Cursor) -> Reply {
    let (dialect, frame) = (program.dialect, program.threads.frame(frame_id)?.frame);
    let session = program.session_at(&frame, false);
    let position = Position::new(dialect.line_index(line), dialect.column_index(column));
    let found = dialect.file(&path).and_then(|path| source::expression_at(&path, &Text::new(text), position, &session));
    Ok(found.map_or(json!({}), |(expression, range)| {
        let mut answer = span(dialect, range);
        answer["expression"] = json!(expression);
        answer
    }))
}
