//! Lines of source, in pieces that the page colours.

use std::ops::Range;

use offsight_analysis::Explanation;
use offsight_session::Session;
use offsight_text::{Lexical, cpp_tokens};
use offsight_workspace::{FrameInfo, escape};
use serde::Serialize;

/// How many lines are shown on each side of the statement, and of any other frame's line.
const AROUND_STATEMENT: u32 = 5;
const AROUND_FRAME: u32 = 2;
const MAX_STATEMENT: usize = 60;
const KEYWORDS: &str = "auto bool break case catch char class const constexpr continue default delete do double else \
    enum false float for if inline int long namespace new noexcept nullptr operator private public return short signed \
    sizeof static struct switch template this throw true try typename union unsigned using virtual void volatile while";

#[derive(Serialize)]
pub(super) struct Excerpt {
    file: String,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    number: u32,
    is_current: bool,
    pieces: Vec<Piece>,
    /// What is wrong with the culprit, on the line where that ends.
    verdict: Option<String>,
}

#[derive(Serialize)]
struct Piece {
    text: String,
    /// A class of the style sheet, or nothing.
    kind: &'static str,
}

fn colour(text: &str, pieces: &mut Vec<Piece>) {
    let mut push = |text: &str, kind| match pieces.last_mut() {
        Some(last) if last.kind == kind => last.text += &escape(&text.replace('\t', "    ")),
        _ => pieces.push(Piece { text: escape(&text.replace('\t', "    ")), kind }),
    };
    let between = |text: &str| if text.trim_start().starts_with('/') { "comment" } else { "" };
    let mut done = 0;
    for token in cpp_tokens(text.as_bytes()) {
        let Some((gap, own)) = text.get(done..token.range.start).zip(text.get(token.range.clone())) else { continue };
        let kind = match token.kind {
            Lexical::Word if KEYWORDS.split_whitespace().any(|keyword| keyword == own) => "keyword",
            Lexical::Number => "number",
            Lexical::Quoted => "string",
            Lexical::Directive => "comment",
            _ => "",
        };
        push(gap, between(gap));
        push(own, kind);
        done = token.range.end;
    }
    push(&text[done..], between(&text[done..]));
}

impl Line {
    fn new(number: u32, text: &str, is_current: bool, mark: Option<Range<usize>>) -> Line {
        let mut pieces = Vec::new();
        match mark.and_then(|mark| Some([text.get(..mark.start)?, text.get(mark.clone())?, text.get(mark.end..)?])) {
            Some([before, marked, after]) => {
                colour(before, &mut pieces);
                pieces.push(Piece { text: escape(&marked.replace('\t', "    ")), kind: "culprit" });
                colour(after, &mut pieces);
            }
            None => colour(text, &mut pieces),
        }
        Line { number, is_current, pieces, verdict: None }
    }
}

/// Those of the lines that the file has.
fn plain_lines(session: &Session, frame: &FrameInfo, numbers: Range<u32>) -> Vec<Line> {
    let numbers = numbers.start.max(1)..numbers.end;
    let texts = frame.file.as_ref().and_then(|file| session.stop().source_lines(file, numbers.clone()));
    let line = |(text, number): (&String, u32)| Line::new(number, text, Some(number) == frame.line, None);
    texts.iter().flatten().zip(numbers).map(line).collect()
}

impl Excerpt {
    fn new(frame: &FrameInfo, lines: Vec<Line>) -> Option<Excerpt> {
        let file = format!("{}:{}", frame.file.as_ref()?.display(), frame.line?);
        (!lines.is_empty()).then(|| Excerpt { file: escape(&file), lines })
    }

    pub fn of_frame(session: &Session, frame: &FrameInfo) -> Option<Excerpt> {
        let numbers = frame.line?.saturating_sub(AROUND_FRAME)..frame.line?.saturating_add(AROUND_FRAME + 1);
        Excerpt::new(frame, plain_lines(session, frame, numbers))
    }

    pub fn of_statement(session: &Session, explanation: &Explanation) -> Option<Excerpt> {
        let (statement, culprit) = (explanation.statement.as_ref()?, explanation.culprit.as_ref());
        // The statement may be that of a frame which the user chose.
        let own = statement.line..statement.line.saturating_add(statement.text.lines().count() as u32);
        let is_at_it = |frame: &&FrameInfo| frame.line.is_some_and(|line| own.contains(&line));
        let frame = explanation.frame.iter().chain(&explanation.stack).find(is_at_it).or(explanation.frame.as_ref())?;
        let mut lines = plain_lines(session, frame, own.start.saturating_sub(AROUND_STATEMENT)..own.start);
        let (span, mut start) = (culprit.and_then(|culprit| culprit.operand.span.clone()).unwrap_or_default(), 0);
        for (whole, number) in statement.text.split_inclusive('\n').zip(own.clone()).take(MAX_STATEMENT) {
            let (text, from) = (whole.trim_end(), start);
            let mark = span.start.max(from) - from..span.end.min(from + text.len()).saturating_sub(from);
            let verdict = culprit.filter(|_| !mark.is_empty() && span.end <= from + whole.len());
            let line = Line::new(number, text, true, Some(mark).filter(|mark| !mark.is_empty()));
            lines.push(Line { verdict: verdict.map(|culprit| escape(&culprit.verdict)), ..line });
            start += whole.len();
        }
        lines.extend(plain_lines(session, frame, own.end..own.end.saturating_add(AROUND_STATEMENT)));
        Excerpt::new(frame, lines)
    }
}
