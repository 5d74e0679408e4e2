//! A statement's lines, with a mark under the culprit and the values below.

use std::io::{self, Write};
use std::ops::Range;

use offsight_analysis::{Culprit, Operand, StatementValues};
use offsight_workspace::escape;

use crate::text::count;

const MAX_LINES: usize = 7;
const MAX_VALUES: usize = 10;
const WIDTH: usize = 112;

fn shown(text: &str) -> String {
    escape(&text.replace('\t', "    "))
}

fn width(text: &str) -> usize {
    text.chars().count()
}

/// The start of the text, in at most so many columns.
pub(super) fn head(text: &str, most: usize) -> String {
    match width(text) > most {
        true => text.chars().take(most.saturating_sub(1)).chain(['…']).collect(),
        false => text.into(),
    }
}

fn tail(text: &str, most: usize) -> String {
    match width(text).checked_sub(most) {
        Some(excess @ 1..) => ['…'].into_iter().chain(text.chars().skip(excess + 1)).collect(),
        _ => text.into(),
    }
}

/// A line that fits, and the columns of the marked bytes in it.
fn fitted(line: &str, mark: Option<Range<usize>>) -> (String, Option<Range<usize>>) {
    let parts = mark.and_then(|mark| Some([line.get(..mark.start)?, line.get(mark.clone())?, line.get(mark.end..)?]));
    let Some([before, marked, after]) = parts.map(|parts| parts.map(shown)) else {
        return (head(&shown(line), WIDTH), None);
    };
    let marked = head(&marked, WIDTH / 2);
    let room = WIDTH - width(&marked);
    let before = tail(&before, room - width(&after).min(room / 3));
    let start = width(&before);
    (format!("{before}{marked}{}", head(&after, room - start)), Some(start..start + width(&marked)))
}

/// Says whether the culprit was marked.
fn write_lines(statement: &StatementValues, culprit: Option<&Culprit>, out: &mut dyn Write) -> io::Result<bool> {
    let span = culprit.and_then(|culprit| culprit.operand.span.clone());
    let (mut lines, mut start) = (Vec::new(), 0);
    for whole in statement.text.split_inclusive('\n') {
        let line = whole.trim_end();
        // A mark under the first line of a longer culprit would point at one of its operands.
        let mark = span.as_ref().filter(|span| start <= span.start && span.end <= start + line.len());
        lines.push((line, mark.map(|span| span.start - start..span.end - start)));
        start += whole.len();
    }
    let marked = lines.iter().position(|(_, mark)| mark.is_some());
    let before = span.and_then(|span| statement.text.get(..span.start)).unwrap_or_default();
    let first = before.matches('\n').count().saturating_sub(MAX_LINES / 2).min(lines.len().saturating_sub(MAX_LINES));
    let gutter = (statement.line as usize + (first + MAX_LINES).min(lines.len()).saturating_sub(1)).to_string().len();
    for (index, (line, mark)) in lines.into_iter().enumerate().skip(first).take(MAX_LINES) {
        let (text, columns) = fitted(line, mark);
        writeln!(out, "{}", format!("{:>gutter$} | {text}", statement.line as usize + index).trim_end())?;
        if let Some((columns, culprit)) = columns.zip(culprit) {
            let (blanks, carets) = (" ".repeat(columns.start), "^".repeat(columns.len()));
            writeln!(out, "{:gutter$} | {blanks}{carets} {}", "", escape(&culprit.verdict))?;
        }
    }
    Ok(marked.is_some())
}

pub(super) fn write_culprit(culprit: &Culprit, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "     `{}` {}", head(&escape(&culprit.operand.expression), WIDTH), escape(&culprit.verdict))
}

fn write_value(operand: &Operand, remark: &str, out: &mut dyn Write) -> io::Result<()> {
    let expression = head(&escape(&operand.expression), WIDTH / 2);
    writeln!(out, "     {}{remark}", head(&format!("{expression} = {}", operand.value), WIDTH - remark.len()))
}

/// The lines and their values. Of too many, those nearest to the culprit stay.
pub fn write_statement(statement: &StatementValues, culprit: Option<&Culprit>, out: &mut dyn Write) -> io::Result<()> {
    let is_marked = write_lines(statement, culprit, out)?;
    culprit.filter(|_| !is_marked).map_or(Ok(()), |culprit| write_culprit(culprit, out))?;
    let is_culprit = |operand: &Operand| culprit.is_some_and(|it| it.operand.expression == operand.expression);
    let at = statement.values.iter().position(is_culprit).unwrap_or(0);
    let is_told = culprit.is_some_and(|Culprit { operand, verdict, .. }| {
        verdict.contains(&operand.value) || ["nullptr", "0", "false"].contains(&&*operand.value)
    });
    let values =
        statement.values.iter().filter(|operand| !(is_told && is_culprit(operand))).map(|operand| (operand, ""));
    let changing = statement.changing.iter().map(|operand| (operand, " now; the statement changes it"));
    let all: Vec<_> = values.chain(changing).collect();
    let first = at.saturating_sub(MAX_VALUES / 2).min(all.len().saturating_sub(MAX_VALUES));
    all.iter().skip(first).take(MAX_VALUES).try_for_each(|(operand, remark)| write_value(operand, remark, out))?;
    match all.len().saturating_sub(MAX_VALUES) {
        0 => Ok(()),
        more => writeln!(out, "     and {}, which --json lists", count(more, "more value")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_stays_under_its_text_in_a_long_line_with_controls() {
        let line = format!("\t{}\x1b p->next {}", "é".repeat(300), "x".repeat(300));
        let start = line.find("p->").unwrap();
        let (text, columns) = fitted(&line, Some(start..start + 7));
        let columns = columns.unwrap();
        assert_eq!(text.chars().skip(columns.start).take(columns.len()).collect::<String>(), "p->next");
        assert!(width(&text) <= WIDTH && !text.contains('\x1b'));
    }
}
