//! From the text of an expression to its value, its suggestions or its plain C.

use std::sync::Arc;

use offsight_compile::{Purpose, Reach};
use offsight_eval::{Evaluator, Format, Saved, Value, describe, escape};
use offsight_resolver::{self as resolver, Code, Kind, Outcome, Plan, Query, Span};

use crate::bind::Bound;
use crate::request::{self, Request};
use crate::{Basis, Diagnostic, Session, Severity, variables};

/// A larger object leaves the history when the program runs, so that the history stays small.
const MAX_HISTORY_COPY: u64 = 16 << 10;

/// The costliest source that an answer needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Via {
    pub(crate) fn of(via: resolver::Via) -> Via {
        match via {
            resolver::Via::Builtin => Via::Builtin,
            resolver::Via::Model => Via::Model,
            resolver::Via::Source => Via::Source,
            resolver::Via::Call => Via::Call,
            resolver::Via::Compiled => Via::Compiled,
        }
    }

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
#[derive(Clone, Debug, PartialEq, Eq)]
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

/// What [`Session::suggest`] found.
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

impl Session {
    /// Evaluates an expression at the current place.
    ///
    /// `$name = …` keeps a value, and `$1`, `$` and `$$` name earlier results. A format such as `/x` may come
    /// first. `whatis X` gives the type of an expression without evaluating it, and `ptype X` its layout.
    pub fn evaluate(&mut self, text: &str) -> Result<Answer, Box<Diagnostic>> {
        let (request, offset) = self.request(text)?;
        let expression = &text[offset..];
        let is_value = matches!(request, Request::Value(_));
        let bound = if is_value { self.bind(expression) } else { self.bind_for_type(expression) };
        let is_layout = matches!(request, Request::Layout);
        let bound = bound.and_then(|bound| self.refuse_hosts_layout(expression, is_layout).map(|()| bound));
        let answered = bound.and_then(|bound| match request {
            Request::Value(format) if bound.plan.query != Query::Type => self.run_bound(&bound, format, offset),
            Request::Layout => Ok(self.type_answer(&bound, describe(&self.db, bound.plan.ty))),
            _ => Ok(self.type_answer(&bound, escape(&bound.plan.ty.spell(&self.db)))),
        });
        answered.map_err(|refusal| self.refusal(refusal, text, offset))
    }

    /// The C++ to add to the program so that a plain debugger can evaluate these expressions.
    pub fn suggest<S: AsRef<str>>(&mut self, expressions: &[S]) -> Suggested {
        let (mut suggestions, mut refusals) = (Vec::new(), Vec::new());
        for (index, text) in expressions.iter().enumerate() {
            match self.suggestions_for(text.as_ref()) {
                Ok(found) => suggestions.extend(found),
                Err(refusal) => refusals.push((index, refusal)),
            }
        }
        Suggested { code: resolver::suggestion_block(&suggestions), refusals }
    }

    fn suggestions_for(&mut self, text: &str) -> Result<Vec<resolver::Suggestion>, Box<Diagnostic>> {
        let (_, offset) = self.request(text)?;
        let expression = text[offset..].trim_start();
        self.inputs(expression)
            .and_then(|(inputs, _)| resolver::suggest(&self.db, self.frame.scope(&self.db), expression, &inputs))
            .map_err(|refusal| self.refusal(refusal, text, text.len() - expression.len()))
    }

    /// The same expression as plain C over members, for any debugger's watch window.
    pub fn lower(&mut self, text: &str) -> Result<String, Box<Diagnostic>> {
        let (plan, offset) = self.resolve(text)?;
        resolver::lower(&self.db, self.frame.scope(&self.db), &plan)
            .map_err(|refusal| self.refusal(refusal, text, offset))
    }

    /// The names and members that can continue the text before a cursor.
    pub fn complete(&self, before_cursor: &str) -> Completion {
        let last = variables::names_in(before_cursor).last();
        if let Some((start, prefix)) = last.filter(|(start, name)| start + 1 + name.len() == before_cursor.len()) {
            let names = self.variables.named.keys().filter(|name| name.starts_with(prefix));
            return Completion { start, candidates: names.map(|name| format!("${name}")).collect() };
        }
        let offset = request::split(before_cursor).map_or(0, |(_, offset)| offset);
        let text = &before_cursor[offset..];
        let (inputs, _) = self.inputs(text).unwrap_or_default();
        let found = resolver::complete(&self.db, self.frame.scope(&self.db), text, &inputs);
        Completion { start: offset + found.start, candidates: found.candidates }
    }

    pub(crate) fn request(&mut self, text: &str) -> Result<(Request, usize), Box<Diagnostic>> {
        self.process.proceed().map_err(|refusal| self.refusal(refusal, text, 0))?;
        Ok(match request::split(text)? {
            // The program may have a variable called `ptype`.
            (Request::TypeName | Request::Layout, _) if self.bind_for(text, Purpose::Type, Reach::Cached).is_ok() => {
                (Request::Value(None), 0)
            }
            split => split,
        })
    }

    fn resolve(&mut self, text: &str) -> Result<(Arc<Plan>, usize), Box<Diagnostic>> {
        let (_, offset) = self.request(text)?;
        self.bind_without_compiling(&text[offset..])
            .map(|bound| (bound.plan, offset))
            .map_err(|refusal| self.refusal(refusal, text, offset))
    }

    fn type_answer(&self, Bound { plan, basis, .. }: &Bound, value: String) -> Answer {
        Answer {
            type_name: plan.ty.spell(&self.db),
            value,
            scalar: None,
            via: Via::of(plan.via),
            basis: *basis,
            notes: Vec::new(),
            history: None,
        }
    }

    fn run_bound(
        &mut self,
        Bound { plan, values, basis }: &Bound,
        format: Option<Format>,
        offset: usize,
    ) -> Outcome<Answer> {
        let evaluator = Evaluator::new(&self.db, &self.process, &self.frame);
        let value = evaluator
            .run(plan, &values.iter().collect::<Vec<_>>())
            .map_err(|refusal| with_suggestions(refusal, plan))?;
        let mut answer = self.value_answer(&evaluator, (plan, *basis), &value, format, offset)?;
        if let Query::Assign(name) = &plan.query {
            self.variables.named.insert(name.clone(), evaluator.save(&value)?);
        } else if plan.ty.kind != Kind::Void {
            // Only a host's core or process is the same at every place, and for the whole session.
            let is_small = || value.ty().size(&self.db).is_some_and(|size| size <= MAX_HISTORY_COPY);
            let copy = (self.opened.stop.is_none() && is_small()).then(|| evaluator.save(&value).ok()).flatten();
            let value = copy.map_or(value, Saved::into_value);
            answer.history = Some(self.variables.remember(value, self.frame.clone()));
        }
        Ok(answer)
    }

    pub(crate) fn value_answer(
        &self,
        evaluator: &Evaluator<'_>,
        (plan, basis): (&Plan, Basis),
        value: &Value,
        format: Option<Format>,
        offset: usize,
    ) -> Outcome<Answer> {
        let missing = plan.missing.iter().filter(|_| !self.options.brief).map(|missing| *missing.diagnostic());
        let own = value.notes().iter().filter(|note| !self.options.brief || !note.code.names_missing_function());
        let notes = missing.chain(own.cloned());
        Ok(Answer {
            type_name: plan.ty.spell(&self.db),
            value: evaluator.show(value, format)?,
            scalar: evaluator.scalar(value),
            via: Via::of(plan.via),
            basis,
            notes: notes.map(|note| Diagnostic::adopt(note, Severity::Note, offset)).collect(),
            history: None,
        })
    }

    pub(crate) fn refusal(&self, mut refusal: Box<resolver::Diagnostic>, text: &str, offset: usize) -> Box<Diagnostic> {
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
        self.blame_changed_file(&mut refusal);
        Box::new(Diagnostic::adopt(*refusal, Severity::Error, offset))
    }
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

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use crate::{Options, Session};

    /// Any executable will do for expressions that name nothing in it.
    fn session() -> Session {
        Session::open_executable(&std::env::current_exe().unwrap(), &Options::default()).unwrap()
    }

    fn values(session: &mut Session, texts: &[&str]) -> Vec<String> {
        let value =
            |text: &&str| session.evaluate(text).map_or_else(|refusal| refusal.code.into(), |answer| answer.value);
        texts.iter().map(value).collect()
    }

    #[test]
    fn the_history_numbers_values_but_not_refusals_or_types() {
        let texts = ["10", "1 / 0", "whatis 1L", "20", "$$ + $", "$1 + $$1", "$9"];
        assert_eq!(
            values(&mut session(), &texts),
            ["10", "division-by-zero", "long", "20", "30", "30", "unknown-name"]
        );
    }

    #[test]
    fn a_variable_takes_the_type_of_its_latest_value() {
        let mut session = session();
        let texts = ["$n = 3", "$n / 2", "$n = 3.0", "$n / 2", "whatis $n = 1", "$n = 1 / 0", "whatis $n"];
        assert_eq!(values(&mut session, &texts), ["3", "1", "3", "1.5", "int", "division-by-zero", "double"]);
        assert_eq!(session.complete("1 + $").candidates, ["$n"]);
    }

    #[test]
    fn a_format_changes_the_text_alone_and_spans_count_it() {
        let mut session = session();
        let answer = session.evaluate("/x 255").unwrap();
        assert_eq!((answer.value.as_str(), answer.scalar.as_deref()), ("0xff", Some("255")));
        assert_eq!(session.evaluate("/x 1 + $7").unwrap_err().span, 7..9);
        assert_eq!(session.evaluate("/xx 1").unwrap_err().span, 0..3);
    }

    #[test]
    fn a_repeated_expression_runs_no_query_and_values_outlive_revisions() {
        let mut session = session();
        session.evaluate("$kept = 6 * 7").unwrap();
        session.evaluate("$kept + 1").unwrap();
        let before = session.queries_run();
        assert_eq!(values(&mut session, &["$kept + 1"]), ["43"]);
        assert_eq!(session.queries_run(), before);
        for number in 1..=crate::bind::PLANS_PER_REVISION + 10 {
            assert_eq!(session.evaluate(&number.to_string()).unwrap().history, Some(number as usize + 2));
        }
        assert_eq!(values(&mut session, &["$kept", "$4000", "$1"]), ["42", "3998", "unknown-name"]);
    }
}
