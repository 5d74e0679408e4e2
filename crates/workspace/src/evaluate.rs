//! From the text of an expression to its value, its suggestions or its plain C.

use std::sync::Arc;

use offsight_compile::{Purpose, Reach};
use offsight_eval::{Format, Saved, Value, describe, escape};
use offsight_resolver::{self as resolver, Code, Kind, Outcome, Plan, Query, Span};

use crate::bind::Bound;
use crate::prefix::{self, Prefix};
use crate::{Basis, Context, Diagnostic, Severity, Update, adopt, variables};

/// A larger object leaves the history when the program runs, so that the history stays small.
const MAX_HISTORY_COPY: u64 = 16 << 10;

/// The costliest source that an answer needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Via {
    /// The language's own operators, members and casts.
    Builtin,
    /// What a library's specification says a type does.
    Model,
    /// A small declaration of the source, such as an inline function of one `return`.
    Source,
    /// A function of the program, run on a private copy of its memory.
    Call,
    /// Code that the binary lacks, instantiated by the program's compiler.
    Compiled,
}

impl From<resolver::Via> for Via {
    fn from(via: resolver::Via) -> Via {
        match via {
            resolver::Via::Builtin => Via::Builtin,
            resolver::Via::Model => Via::Model,
            resolver::Via::Source => Via::Source,
            resolver::Via::Call => Via::Call,
            resolver::Via::Compiled => Via::Compiled,
        }
    }
}

impl Via {
    /// `builtin`, `model`, `source`, `call` or `compiled`.
    pub fn name(self) -> &'static str {
        match self {
            Via::Builtin => "builtin",
            Via::Model => "model",
            Via::Source => "source",
            Via::Call => "call",
            Via::Compiled => "compiled",
        }
    }
}

/// The value of an expression.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// Its C++ type, unescaped.
    pub type_name: String,
    /// The text for people, with control characters escaped. It describes the type if a type was asked for.
    pub value: String,
    /// For arithmetic, enum and pointer results: a decimal integer, or a `double` in digits that round-trip.
    pub scalar: Option<String>,
    /// Where the operations came from.
    pub via: Via,
    /// The declarations that its names were looked up in.
    pub basis: Basis,
    /// Code that the binary lacks, and other things to know.
    pub notes: Vec<Diagnostic>,
    /// The `N` of `$N`, under which the history keeps the value.
    pub history: Option<usize>,
}

/// What [`Frame::suggest`](crate::Frame::suggest) found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Suggested {
    /// C++ for the end of a source file. It is empty if the binary lacks nothing.
    pub code: String,
    /// The expressions that could not be resolved, by their index.
    pub refusals: Vec<(usize, Box<Diagnostic>)>,
}

/// The ways to finish a name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completion {
    /// The offset from which a candidate replaces the text.
    pub start: usize,
    /// Whole names.
    pub candidates: Vec<String>,
}

impl Context<'_> {
    /// See [`Frame::evaluate`](crate::Frame::evaluate).
    pub fn evaluate(&self, text: &str) -> Result<(Answer, Option<Update>), Box<Diagnostic>> {
        let _timed = tracing::info_span!("evaluate", text).entered();
        let (prefix, offset) = self.prefix(text)?;
        let expression = &text[offset..];
        let is_value = matches!(prefix, Prefix::Value(_));
        let bound = if is_value { self.bind(expression) } else { self.bind_for_type(expression) };
        let is_layout = matches!(prefix, Prefix::Layout);
        let bound = bound.and_then(|bound| self.refuse_hosts_layout(expression, is_layout).map(|()| bound));
        let answered = bound.and_then(|bound| match prefix {
            Prefix::Value(format) if bound.plan.query != Query::Type => match self.run_bound(&bound, format, offset) {
                Err(refusal) if refusal.code == Code::UnknownLayout && bound.plan.checks_fit() => {
                    self.run_without_models(expression, format, offset).map_err(|_| refusal)
                }
                outcome => outcome,
            },
            Prefix::Layout => Ok((self.type_answer(&bound, describe(self.db, bound.plan.ty)), None)),
            _ => Ok((self.type_answer(&bound, escape(&bound.plan.ty.spell(self.db))), None)),
        });
        answered.map_err(|refusal| self.refusal(refusal, text, offset))
    }

    /// See [`Frame::suggest`](crate::Frame::suggest).
    pub fn suggest<S: AsRef<str>>(&self, expressions: &[S]) -> Suggested {
        let (mut suggestions, mut refusals) = (Vec::new(), Vec::new());
        for (index, text) in expressions.iter().enumerate() {
            match self.suggestions_for(text.as_ref()) {
                Ok(found) => suggestions.extend(found),
                Err(refusal) => refusals.push((index, refusal)),
            }
        }
        Suggested { code: resolver::suggestion_block(&suggestions), refusals }
    }

    fn suggestions_for(&self, text: &str) -> Result<Vec<resolver::Suggestion>, Box<Diagnostic>> {
        let (_, offset) = self.prefix(text)?;
        let expression = text[offset..].trim_start();
        self.inputs(expression)
            .and_then(|(inputs, _)| resolver::suggest(self.db, self.frame.scope(self.db), expression, &inputs))
            .map_err(|refusal| self.refusal(refusal, text, text.len() - expression.len()))
    }

    /// See [`Frame::lower`](crate::Frame::lower).
    pub fn lower(&self, text: &str) -> Result<String, Box<Diagnostic>> {
        let (plan, offset) = self.resolve(text)?;
        resolver::lower(self.db, self.frame.scope(self.db), &plan)
            .map_err(|refusal| self.refusal(refusal, text, offset))
    }

    /// See [`Frame::complete`](crate::Frame::complete).
    pub fn complete(&self, before_cursor: &str) -> Completion {
        let last = variables::names_in(before_cursor).last();
        if let Some((start, prefix)) = last.filter(|(start, name)| start + 1 + name.len() == before_cursor.len()) {
            let names = self.variables.named.keys().filter(|name| name.starts_with(prefix));
            return Completion { start, candidates: names.map(|name| format!("${name}")).collect() };
        }
        let offset = prefix::split(before_cursor).map_or(0, |(_, offset)| offset);
        let text = &before_cursor[offset..];
        let (inputs, _) = self.inputs(text).unwrap_or_default();
        let found = resolver::complete(self.db, self.frame.scope(self.db), text, &inputs);
        Completion { start: offset + found.start, candidates: found.candidates }
    }

    pub(crate) fn prefix(&self, text: &str) -> Result<(Prefix, usize), Box<Diagnostic>> {
        if self.stop.is_over() {
            return Err(Diagnostic::new(Code::Stale.text(), "this frame is from an earlier stop", 0..text.len()));
        }
        self.process.proceed().map_err(|refusal| self.refusal(refusal, text, 0))?;
        Ok(match prefix::split(text)? {
            // The program may have a variable called `ptype`.
            (Prefix::TypeName | Prefix::Layout, _) if self.bind_for(text, Purpose::Type, Reach::Cached).is_ok() => {
                (Prefix::Value(None), 0)
            }
            split => split,
        })
    }

    /// Whether the text asks for a type, and not for a value.
    pub fn asks_for_type(&self, text: &str) -> Result<bool, Box<Diagnostic>> {
        let (prefix, offset) = self.prefix(text)?;
        Ok(!matches!(prefix, Prefix::Value(_))
            || self.bind_without_compiling(&text[offset..]).is_ok_and(|bound| bound.plan.query == Query::Type))
    }

    fn resolve(&self, text: &str) -> Result<(Arc<Plan>, usize), Box<Diagnostic>> {
        let (_, offset) = self.prefix(text)?;
        self.bind_without_compiling(&text[offset..])
            .map(|bound| (bound.plan, offset))
            .map_err(|refusal| self.refusal(refusal, text, offset))
    }

    fn type_answer(&self, Bound { plan, basis, .. }: &Bound, value: String) -> Answer {
        Answer {
            type_name: plan.ty.spell(self.db),
            value,
            scalar: None,
            via: Via::from(plan.via),
            basis: *basis,
            notes: Vec::new(),
            history: None,
        }
    }

    /// For an object that turned out not to fit its model, such as a sparse tensor.
    fn run_without_models(
        &self,
        expression: &str,
        format: Option<Format>,
        offset: usize,
    ) -> Outcome<(Answer, Option<Update>)> {
        let frame = &Arc::new(self.frame.without_models(self.db));
        let context = Context { frame, ..*self };
        context.run_bound(&context.bind(expression)?, format, offset)
    }

    fn run_bound(
        &self,
        Bound { plan, values, basis }: &Bound,
        format: Option<Format>,
        offset: usize,
    ) -> Outcome<(Answer, Option<Update>)> {
        let evaluator = self.evaluator();
        let value = evaluator
            .run(plan, &values.iter().collect::<Vec<_>>())
            .map_err(|refusal| with_suggestions(refusal, plan))?;
        let answer = self.value_answer((plan, *basis), &value, format, offset)?;
        if let Query::Assign(name) = &plan.query {
            return Ok((answer, Some(Update::Named(name.clone(), evaluator.save(&value)?))));
        } else if plan.ty.kind == Kind::Void {
            return Ok((answer, None));
        }
        // Only a host's core or process is the same at every place, and for the whole session.
        let is_small = || value.ty().size(self.db).is_some_and(|size| size <= MAX_HISTORY_COPY);
        let copy = if self.stop.0.opened.host.is_none() && is_small() { evaluator.save(&value).ok() } else { None };
        Ok((answer, Some(Update::History(copy.map_or(value, Saved::into_value), self.frame.clone()))))
    }

    pub(crate) fn value_answer(
        &self,
        (plan, basis): (&Plan, Basis),
        value: &Value,
        format: Option<Format>,
        offset: usize,
    ) -> Outcome<Answer> {
        let evaluator = self.evaluator();
        Ok(Answer {
            type_name: plan.ty.spell(self.db),
            value: evaluator.show(value, format)?,
            scalar: evaluator.scalar(value),
            via: Via::from(plan.via),
            basis,
            notes: notes_of(plan, value, self.options().brief, offset),
            history: None,
        })
    }

    /// A refusal of the expression that starts at `offset` in the user's text, with what the stop adds to it.
    pub fn refusal(&self, mut refusal: Box<resolver::Diagnostic>, text: &str, offset: usize) -> Box<Diagnostic> {
        let expression = &text[offset..];
        // A length that was written out after `@` may have moved what follows it.
        if refusal.span == Span::default() || expression.get(refusal.span.range()).is_none() {
            refusal.span = Span::new(0, expression.len());
        }
        let is_dollar = expression.as_bytes().get(refusal.span.start as usize) == Some(&b'$');
        if matches!(refusal.code, Code::UnknownName | Code::NotInScope | Code::IncompleteType) && !is_dollar {
            self.blame_debug_info(&mut refusal);
        } else if refusal.code == Code::NoDebugInfo {
            self.blame_frame(&mut refusal);
        }
        // A name such as `round` is also the C library's, and then the mistake is another.
        if matches!(refusal.code, Code::UnknownName | Code::NotInScope | Code::NoDebugInfo | Code::IllFormed) {
            self.name_frame_with(&expression[refusal.span.range()], &mut refusal);
        }
        self.blame_changed_file(&mut refusal);
        self.blame_missing_library(&mut refusal);
        Box::new(adopt(*refusal, Severity::Error, offset))
    }
}

pub(crate) fn notes_of(plan: &Plan, value: &Value, is_brief: bool, offset: usize) -> Vec<Diagnostic> {
    let missing = plan.missing.iter().filter(|_| !is_brief).map(|missing| *missing.diagnostic());
    let own = value.notes().iter().filter(|note| !is_brief || !note.code.names_missing_function());
    missing.chain(own.cloned()).map(|note| adopt(note, Severity::Note, offset)).collect()
}

/// A run stops at the first function that has no code, but the user needs to add them all.
pub(crate) fn with_suggestions(mut refusal: Box<resolver::Diagnostic>, plan: &Plan) -> Box<resolver::Diagnostic> {
    if !refusal.suggestions.is_empty() && !plan.missing.is_empty() {
        refusal.suggestions.clear();
        for missing in &plan.missing {
            if !refusal.suggestions.contains(&missing.suggestion) {
                refusal.suggestions.push(missing.suggestion.clone());
            }
        }
    }
    refusal
}
