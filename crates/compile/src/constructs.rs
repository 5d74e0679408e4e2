//! C++ that the grammar leaves to the compiler. Where none can be asked, the text is still no syntax error.

use offsight_resolver::{Code, Diagnostic, Outcome, Phrase, Span};

/// The first such construct, by its name in a sentence.
pub(crate) fn beyond_the_grammar(phrase: &Phrase) -> Option<(&'static str, Span)> {
    let is_cast = |at: usize| at > 0 && phrase.token(at - 1) == ")";
    (0..phrase.tokens.len()).find_map(|at| {
        let name = match (phrase.token(at), phrase.token(at + 1)) {
            _ if phrase.is_in_lambda(at) => "a lambda",
            ("(", "{") => "a statement expression",
            ("requires", _) => "`requires`",
            ("new", _) => "`new`",
            ("delete", _) => "`delete`",
            ("throw", _) => "`throw`",
            ("co_await" | "co_yield", _) => "suspending a coroutine",
            ("typeid", _) => "`typeid`",
            ("?", ":") if phrase.token(at + 2) != ":" => "`?:` without a middle operand",
            ("{", _) if is_cast(at) => "a compound literal",
            _ => return None,
        };
        Some((name, phrase.span(at)))
    })
}

/// `plan` resolves a single word. A cast or a template's arguments do not parse if their name is unknown.
pub(crate) fn reword<T>(refusal: Box<Diagnostic>, text: &str, plan: impl Fn(&str) -> Outcome<T>) -> Box<Diagnostic> {
    if refusal.code != Code::Syntax {
        return refusal;
    }
    let Some(phrase) = Phrase::new(text) else { return refusal };
    if let Some((name, span)) = beyond_the_grammar(&phrase) {
        let needs = Diagnostic::new(Code::NeedsCompiler, format!("{name} needs the compiler"), span);
        return Box::new(Diagnostic { help: refusal.help, ..*needs });
    }
    let could_be_type = |at: usize| ["<", ")", "*", "&", "{", ">", ","].contains(&phrase.token(at + 1));
    let mut words = phrase.words().take_while(|(at, _)| phrase.span(*at).start <= refusal.span.start);
    let unknown = words.find_map(|(at, word)| {
        (could_be_type(at) && phrase.is_unqualified(at) && !word.starts_with('$')).then_some(())?;
        plan(word).err().filter(|miss| miss.code == Code::UnknownName).map(|miss| miss.at(phrase.span(at)))
    });
    match unknown {
        Some(mut miss) if miss.nearest.is_none() => {
            miss.help.extend(refusal.help);
            miss
        }
        Some(miss) => miss,
        None => refusal,
    }
}
