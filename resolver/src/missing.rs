//! A function that an expression needs, and that has no code in the binary.

use offsight_grammar::Span;

use crate::function::Body;
use crate::suggest::Suggestion;
use crate::{Code, Diagnostic};

#[derive(Clone, Debug, PartialEq)]
pub struct Missing {
    pub(crate) code: Code,
    /// Its full name, with its parameters.
    pub(crate) name: String,
    /// What it is, such as "template method".
    pub(crate) noun: &'static str,
    pub(crate) span: Span,
    pub suggestion: Suggestion,
    /// It yields a proxy, so the operation that follows speaks for both.
    pub(crate) is_partial: bool,
    /// It constructs from constants, which a compiler may do without any code.
    pub(crate) may_be_folded: bool,
}

impl Body {
    /// Why the function cannot be called, if its code is not in the binary.
    pub(crate) fn missing_code(self) -> Option<Code> {
        match self {
            Body::At(..) | Body::Unbound => None,
            Body::InlinedEverywhere => Some(Code::InlinedEverywhere),
            Body::RemovedByLinker => Some(Code::RemovedByLinker),
            Body::Absent => Some(Code::NeverInstantiated),
        }
    }
}

impl Missing {
    pub fn diagnostic(&self) -> Box<Diagnostic> {
        let Missing { name, noun, .. } = self;
        let message = match self.code {
            Code::InlinedEverywhere => format!("`{name}` was inlined everywhere, so it has no code of its own"),
            Code::RemovedByLinker => format!("`{name}` was compiled, and then removed by the linker as unused"),
            _ if self.may_be_folded && noun.contains("template") => {
                format!("`{name}` is a {noun} that was never instantiated, or ran only at compile time")
            }
            _ if noun.contains("template") => format!("`{name}` is a {noun} that was never instantiated"),
            _ => format!(
                "`{name}` is a {noun} that was never emitted: it is inline and unused, or defined in no loaded module"
            ),
        };
        let mut diagnostic = Diagnostic::new(self.code, message, self.span);
        diagnostic.suggestions.push(self.suggestion.clone());
        diagnostic
    }
}
