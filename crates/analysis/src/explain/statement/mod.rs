//! The values of a statement's sub-expressions, and the one that explains a fault.
//!
//! `clauses` finds the statement in its file, `walk` evaluates its parts, and `suspects` holds them against the symptom.

mod clauses;
mod effects;
mod parse;
mod pointers;
mod suspects;
mod tokens;
mod walk;

use std::ops::Range;

use offsight_compile::Basis;
use offsight_grammar::{BinaryOp, ExprKind};
use offsight_image::Bytes;
use offsight_resolver::Kind;
use offsight_workspace::Context;

use self::effects::{Effects, Unsettled, collect_unsettled, operands, written};
use self::parse::{Parsed, parse};
use self::suspects::{Suspect, Suspects};
use self::tokens::Tokens;
use self::walk::{Part, Use, Walk};
use super::code::is_unoptimised;
use super::memory::Failed;
use super::{Culprit, Operand, StatementValues};

const MAX_FILE: usize = 16 << 20;
const MAX_STATEMENT: usize = 16 << 10;
const MAX_EXPRESSIONS: usize = 32;
/// Parts of the names of classes whose members tell a reader nothing.
const OPAQUE: [&str; 3] = ["stream", "mutex", "condition_variable"];

/// How far a frame is with its statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// None of it has run, as at a breakpoint.
    Before,
    /// Any of its side effects may have happened.
    During,
}

/// What went wrong, for a sub-expression to explain.
#[derive(Clone)]
pub(super) enum Symptom {
    /// The frame's own code could not access memory. Without an address, any access of memory that the program lacks
    /// explains it.
    Access {
        address: Option<u64>,
        is_write: Option<bool>,
    },
    /// A library's function that it called could not.
    AccessInCall(Failed),
    /// It called an address that has no code.
    Jump(u64),
    Division {
        divisor: i64,
        is_floating: bool,
    },
    /// `assert` failed.
    Assertion,
    /// A library checked an index.
    OutOfRange {
        is_thrown: bool,
    },
    FreedTwice,
    /// The allocator found no block's header before a pointer.
    NoBlock,
    /// It waits for the lock at this address, with this verdict.
    Lock(u64, String),
}

#[derive(Default)]
pub(super) struct Examined {
    pub statement: Option<StatementValues>,
    pub culprit: Option<Culprit>,
    /// The address of the access that failed, as the statement computes it.
    pub address: Option<u64>,
    /// Whether the culprit is a null pointer.
    pub is_null: bool,
    /// Without a culprit, words for the sub-expression that lies at the address.
    pub unblamed: Option<String>,
    pub notes: Vec<String>,
}

/// The same offsets, with `?` for each byte that is not UTF-8.
fn as_text(bytes: &[u8]) -> String {
    bytes.utf8_chunks().flat_map(|chunk| [chunk.valid(), &"???"[..chunk.invalid().len()]]).collect()
}

fn whole_lines(text: &str, bytes: Range<usize>) -> Range<usize> {
    let start = text[..bytes.start].rfind('\n').map_or(0, |at| at + 1);
    start..text[bytes.end..].find('\n').map_or(text.len(), |at| bytes.end + at)
}

impl Walk<'_> {
    /// Whether its value says more than its spelling, and is sure to be the statement's own.
    fn is_worth_showing(&self, part: &Part<'_>) -> bool {
        let Some(plan) = part.plan.as_ref().filter(|_| part.refusal.is_none()) else { return false };
        let is_base = |other: &Part<'_>| matches!(&other.expr.kind, ExprKind::Subscript(base, _) if std::ptr::eq(base.without_parens(), part.expr));
        let is_plain = match (&part.expr.kind, plan.ty.kind) {
            (ExprKind::Literal(_) | ExprKind::This | ExprKind::Cast(..) | ExprKind::List(_), _) | (_, Kind::Void) => {
                true
            }
            (_, Kind::Array(..)) if self.parts.iter().any(is_base) => true,
            (_, Kind::Class(_)) if OPAQUE.iter().any(|word| plan.ty.spell(self.context.db).contains(word)) => true,
            (ExprKind::Name(_), _) => false,
            // It is zero, or else it traps.
            (ExprKind::Binary(BinaryOp::Rem, _, divisor), _)
                if self.part(divisor).and_then(|it| self.show(it.value()?)).as_deref() == Some("-1") =>
            {
                true
            }
            _ => {
                plan.root.constant().is_some()
                    && operands(part.expr).iter().all(|it| matches!(it.kind, ExprKind::Literal(_)))
                    && !matches!(part.expr.kind, ExprKind::Call(..))
            }
        };
        !is_plain && matches!(part.usage, Use::Read | Use::Update) && written(part.expr).is_none()
    }

    fn list(&self, moment: Moment, declared: &[Unsettled], shown: &Range<usize>, statement: &mut StatementValues) {
        for part in self.parts.iter().filter(|part| self.is_worth_showing(part)) {
            let expression = self.spelling(part.expr);
            let is_target =
                part.usage == Use::Update && self.text(part.expr) == self.parsed.text[part.expr.span.range()];
            let is_listed = statement.values.iter().chain(&statement.changing).any(|it| it.expression == expression);
            if is_listed || part.is_unsettled && (!is_target || declared.iter().any(|name| name.is_in(&expression))) {
                continue;
            }
            // An enumerator is its own value.
            let value = part.value().and_then(|value| self.show(value));
            let Some(value) = value.filter(|value| value.rsplit("::").next() != expression.rsplit("::").next()) else {
                continue;
            };
            let list = if part.is_unsettled && moment == Moment::During {
                &mut statement.changing
            } else {
                &mut statement.values
            };
            list.push(Operand { expression, value, span: within(self.span(part.expr), shown) });
        }
    }
}

fn within(span: Range<usize>, shown: &Range<usize>) -> Option<Range<usize>> {
    (shown.start <= span.start && span.end <= shown.end).then(|| span.start - shown.start..span.end - shown.start)
}

impl Examined {
    fn blame(&mut self, suspect: Suspect, shown: &Range<usize>) {
        let Suspect { expression, value, verdict, span, note, is_null, address, .. } = suspect;
        let operand = Operand { expression, value, span: span.and_then(|span| within(span, shown)) };
        (self.culprit, self.is_null, self.address) = (Some(Culprit { operand, verdict }), is_null, address);
        self.notes.extend(note);
    }
}

fn examine_text(context: &Context<'_>, text: &str, moment: Moment, symptom: Option<&Symptom>) -> Option<Examined> {
    let number = context.frame.line()?.line;
    let start: usize = text.split_inclusive('\n').take(number.checked_sub(1)? as usize).map(str::len).sum();
    let line = whole_lines(text, start..start);
    let anchor = context.frame.column().checked_sub(1).map(|column| line.start + column as usize);
    let tokens = Tokens::new(text);
    let clauses = clauses::clauses(&tokens, line.clone(), anchor);
    let extents = clauses.iter().map(|clause| tokens.bytes(&clause.extent));
    let shown = whole_lines(text, extents.fold(line, |all, own| all.start.min(own.start)..all.end.max(own.end)));
    if shown.len() > MAX_STATEMENT || start == text.len() {
        return None;
    }

    let ranges = clauses.iter().flat_map(|clause| clause.expressions.iter().map(|range| (range, clause.deletes)));
    let (mut all, mut found): (Vec<(Parsed, bool)>, _) = (Vec::new(), Suspects::default());
    for (index, (range, deletes)) in ranges.enumerate() {
        let parsed = if index < MAX_EXPRESSIONS { parse(context, &tokens, range.clone(), 0) } else { Vec::new() };
        found.unknown += usize::from(parsed.is_empty());
        all.extend(parsed.into_iter().take(MAX_EXPRESSIONS).map(|parsed| (parsed, deletes)));
    }
    let names = clauses.iter().flat_map(|clause| &clause.declared);
    let declared: Vec<Unsettled> = names.map(|name| Unsettled { name: name.to_string(), is_member: false }).collect();
    let mut unsettled = declared.clone();
    all.iter().for_each(|(parsed, _)| collect_unsettled(&parsed.tree, all.len() == 1, &mut unsettled));

    let line = number - text[shown.start..start].matches('\n').count() as u32;
    let mut statement = StatementValues { line, text: text[shown.clone()].into(), ..StatementValues::default() };
    let has_writes = symptom.is_some() && unsettled.len() > declared.len();
    for effects in [Effects::Pending].into_iter().chain(has_writes.then_some(Effects::Done)) {
        // Both passes meet the same operations that are unknown.
        let unknown = found.unknown;
        for (parsed, deletes) in &all {
            let anchor = anchor.and_then(|anchor| anchor.checked_sub(parsed.start));
            let (parts, basis, unsettled) = (Vec::new(), Basis::Source, &unsettled[..]);
            let mut walk = Walk { context, parsed, effects, unsettled, anchor, parts, basis, is_complete: true };
            walk.visit(&parsed.tree, Use::Read, clauses.len() == 1 && !parsed.is_piece);
            symptom.inspect(|symptom| walk.gather(symptom, *deletes && !parsed.is_piece, &mut found));
            if effects == Effects::Pending {
                walk.list(moment, &declared, &shown, &mut statement);
                statement.rests_on_binary |= walk.basis == Basis::Binary;
            }
        }
        if effects == Effects::Done {
            found.unknown = unknown.max(found.unknown - unknown);
        }
    }

    let mut examined = Examined::default();
    if statement.rests_on_binary
        && let Some(why) = context.handle(context.frame.clone()).why_no_source()
    {
        examined.notes.push(format!("note: the values rest on the binary alone, because {why}"));
    }
    let unblamed = found.unblamed.take();
    match found.culprit(is_unoptimised(context)) {
        Some(suspect) => examined.blame(suspect, &shown),
        None => examined.unblamed = unblamed,
    }
    Some(Examined { statement: Some(statement), ..examined })
}

pub(super) fn examine(context: &Context<'_>, moment: Moment, symptom: Option<&Symptom>) -> Examined {
    let file = match context.checked_source() {
        Some(Ok(file)) => Bytes::map(&file).ok().filter(|file| file.len() <= MAX_FILE),
        Some(Err(why)) => {
            return Examined {
                notes: vec![format!("note: the statement is not shown, because {why}")],
                ..Examined::default()
            };
        }
        None => None,
    };
    file.and_then(|file| examine_text(context, &as_text(&file), moment, symptom)).unwrap_or_default()
}

/// The statement that the context's frame is at, if its source is there. Nothing is compiled, and nothing is called.
pub fn statement_values(context: &Context<'_>, moment: Moment) -> Option<StatementValues> {
    examine(context, moment, None).statement
}
