//! What the user is told when the compiler was needed.

use std::sync::Arc;

use offsight_resolver::{Code, Diagnostic, ExpressionTokens, MAX_COMPILED_LENGTH, Outcome, Plan, Span};
use offsight_source::{Declaration, DeclarationKind, Key, Outline, Setting, Unavailable};

use crate::{Failure, Reach};

/// How the user's front end spells each setting.
pub(crate) struct Wording(pub fn(Setting) -> &'static str);

pub(crate) fn cancelled() -> Box<Diagnostic> {
    Diagnostic::new(Code::Cancelled, "the compilation was cancelled", Span::default())
}

/// What the binary lacked, now that the compiler has shown that it exists.
pub(crate) fn as_note(refusal: &Diagnostic, text: &str) -> Option<Diagnostic> {
    let is_guess = refusal.suggestions.iter().any(|suggestion| suggestion.is_guess());
    let message = match refusal.code {
        Code::BadModel => return Some(refusal.clone()),
        Code::NeverInstantiated if is_guess => {
            format!("what `{}` needs was never instantiated", text.get(refusal.span.range())?)
        }
        Code::NeverInstantiated | Code::InlinedEverywhere | Code::RemovedByLinker => refusal.message.clone(),
        _ => return None,
    };
    let suggestions = refusal.suggestions.iter().map(|guess| guess.clone().confirmed()).collect();
    Some(Diagnostic { suggestions, ..*Diagnostic::new(refusal.code, message, refusal.span) })
}

pub(crate) fn without_compiler(refusal: Box<Diagnostic>, reach: Reach, has_memory: bool) -> Box<Diagnostic> {
    match reach {
        _ if refusal.code != Code::NeedsCompiler => refusal,
        Reach::Cached => refusal.help("no compiler is started for this request; evaluate the expression"),
        _ if !has_memory => refusal.help("compiled code needs a core or a process"),
        _ => refusal.help("nothing is compiled for this request; evaluate the expression, with calls allowed"),
    }
}

/// For text that is not given to a compiler.
pub(crate) fn not_compilable(refusal: Box<Diagnostic>, text: &str) -> Box<Diagnostic> {
    if let Some(word) = ExpressionTokens::word_of_the_build(text) {
        let message = format!("`{word}` describes the program's own compilation, which the binary does not record");
        return Diagnostic::new(Code::Unsupported, message, refusal.span);
    }
    match text.len() > MAX_COMPILED_LENGTH && refusal.code.is_missing_code() {
        true => refusal.help(format!("it cannot be compiled, because it is longer than {MAX_COMPILED_LENGTH} bytes")),
        false => refusal,
    }
}

/// Those of the functions or the constructors of a name, after so many arguments.
pub(crate) fn default_arguments(outline: &Outline, name: &str, given: usize) -> Vec<String> {
    let named = outline.named(Key::of(name));
    let constructors =
        named.iter().filter_map(Declaration::inner).flat_map(|class| outline.declared_in(class, Key::CONSTRUCTOR));
    let functions = named.iter().chain(constructors).filter(|own| own.kind == DeclarationKind::Function);
    let signatures = functions.take(256).filter_map(|own| outline.signature(own));
    signatures.flat_map(|it| it.parameters.into_iter().skip(given)).filter_map(|parameter| parameter.default).collect()
}

/// A default argument such as `source_location::current()` would give the place of the generated code.
pub(crate) fn refuse_place_of_call(outline: &Outline, written: &ExpressionTokens) -> Outcome<()> {
    for (index, name) in written.words().filter(|(index, _)| matches!(written.token(index + 1), "(" | "{" | "<")) {
        for default in default_arguments(outline, name, 0) {
            if let Some(word) = ExpressionTokens::word_of_the_build(&default) {
                let message = format!(
                    "a default argument of `{name}` uses `{word}`, which describes the program's own compilation"
                );
                return Err(Diagnostic::new(Code::Unsupported, message, written.span(index)));
            }
        }
    }
    Ok(())
}

impl Wording {
    pub fn with_remedy(&self, mut refusal: Box<Diagnostic>) -> Box<Diagnostic> {
        refusal.help.extend(refusal.remedy.take().map(|remedy| remedy.text(self.0)));
        refusal
    }

    fn help_for(&self, Unavailable { cause, remedy }: Unavailable) -> String {
        format!("it cannot be compiled, because {cause}; {}", remedy.text(self.0))
    }

    /// The resolver's own words stay where they were right: they know the program's names better.
    pub fn explain(&self, resolved: Outcome<Arc<Plan>>, failure: Failure, text: &str) -> Outcome<Arc<Plan>> {
        use offsight_source::Failure as SourceFailure;
        Err(match (failure, resolved) {
            (Failure::Source(SourceFailure::Cancelled), _) => cancelled(),
            // The missing code may be on a path that is not taken.
            (Failure::Source(SourceFailure::Unavailable(missing)), Ok(plan)) => {
                return Ok(Arc::new(plan.with_help(vec![self.help_for(missing)])));
            }
            (Failure::Source(_), Err(refusal)) if refusal.nearest.is_some() => refusal,
            (Failure::Source(SourceFailure::Unavailable(missing)), Err(refusal)) => {
                refusal.help(self.help_for(missing))
            }
            (Failure::Source(changed), _) => {
                let Unavailable { cause, remedy } = changed.unavailable();
                Diagnostic::new(
                    Code::SourceChanged,
                    format!("this needs the source, but {cause}"),
                    Span::new(0, text.len()),
                )
                .help(remedy.text(self.0))
            }
            (Failure::IllFormed(message, span), Err(mut refusal))
                if matches!(refusal.code, Code::UnknownName | Code::NoMember | Code::IllFormed | Code::Ambiguous)
                    && span.start < refusal.span.end
                    && refusal.span.start < span.end =>
            {
                refusal.help.clear();
                if matches!(refusal.code, Code::IllFormed | Code::Ambiguous) {
                    refusal.help(format!("the compiler says: {message}"))
                } else {
                    refusal
                }
            }
            (Failure::IllFormed(message, span), _) => Diagnostic::new(Code::IllFormed, message, span),
            (Failure::Refused(refusal), _) => refusal,
        })
    }
}
