//! C++ that the grammar leaves to the compiler. Where none can be asked, the text is still no syntax error.

use offsight_resolver::{Code, Diagnostic, ExpressionTokens, Outcome, Span};

/// The first such construct, by its name in a sentence.
pub(crate) fn beyond_the_grammar(written: &ExpressionTokens) -> Option<(&'static str, Span)> {
    let is_cast = |at: usize| at > 0 && written.token(at - 1) == ")";
    (0..written.tokens.len()).find_map(|at| {
        let name = match (written.token(at), written.token(at + 1)) {
            _ if written.is_in_lambda(at) => "a lambda",
            ("(", "{") => "a statement expression",
            ("requires", _) => "`requires`",
            ("new", _) => "`new`",
            ("delete", _) => "`delete`",
            ("throw", _) => "`throw`",
            ("co_await" | "co_yield", _) => "suspending a coroutine",
            ("typeid", _) => "`typeid`",
            ("?", ":") if written.token(at + 2) != ":" => "`?:` without a middle operand",
            ("{", _) if is_cast(at) => "a compound literal",
            _ => return None,
        };
        Some((name, written.span(at)))
    })
}

/// For a syntax error. `plan` resolves a single word. A cast or a template's arguments do not parse if their name is unknown.
pub(crate) fn reword<T>(refusal: Box<Diagnostic>, text: &str, plan: impl Fn(&str) -> Outcome<T>) -> Box<Diagnostic> {
    let Some(written) = ExpressionTokens::new(text) else { return refusal };
    if let Some((name, span)) = beyond_the_grammar(&written) {
        let needs = Diagnostic::new(Code::NeedsCompiler, format!("{name} needs the compiler"), span);
        return Box::new(Diagnostic { help: refusal.help, ..*needs });
    }
    let could_be_type = |at: usize| ["<", ")", "*", "&", "{", ">", ","].contains(&written.token(at + 1));
    let mut words = written.words().take_while(|(at, _)| written.span(*at).start <= refusal.span.start);
    let unknown = words.find_map(|(at, word)| {
        (could_be_type(at) && written.is_unqualified(at) && !word.starts_with('$')).then_some(())?;
        plan(word).err().filter(|miss| miss.code == Code::UnknownName).map(|miss| miss.at(written.span(at)))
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
