//! What cannot be asked where the host's copy of a kernel stands in for it.

use std::ops::Range;

use offsight_grammar::{CppToken, Lexical, cpp_tokens};
use offsight_resolver::{Code, Diagnostic, Outcome, Span};

use crate::Context;

pub(crate) const ADD_DEVICE_DWARF: &str =
    "build the device code with -g (nvcc: -G); for SPIR-V, open a core or a process that has run the kernel";

/// The operands of `sizeof`, `alignof` and `offsetof`. One without parentheses runs to the end.
fn measured(text: &str) -> Vec<Range<usize>> {
    const OPERATORS: [&str; 5] = ["sizeof", "alignof", "__alignof__", "_Alignof", "offsetof"];
    let tokens: Vec<CppToken> = cpp_tokens(text.as_bytes()).collect();
    let operand = |at: usize| {
        let (start, mut depth) = (tokens[at].range.end, 0);
        let Some([open, rest @ ..]) = tokens.get(at + 1..) else { return start..text.len() };
        let is_end = |token: &&CppToken| {
            match token.kind {
                Lexical::Symbol(b'(') => depth += 1,
                Lexical::Symbol(b')') => depth -= 1,
                _ => {}
            }
            depth < 0
        };
        match rest.iter().find(is_end).filter(|_| open.kind == Lexical::Symbol(b'(')) {
            Some(close) => open.range.end..close.range.start,
            None => start..text.len(),
        }
    };
    (0..tokens.len()).filter(|at| OPERATORS.contains(&&text[tokens[*at].range.clone()])).map(operand).collect()
}

impl Context<'_> {
    /// Where a host copy stands in for a kernel, refuses to measure a class, as the device may lay it out otherwise.
    /// `is_layout` says that the whole text is to be measured.
    pub(crate) fn refuse_hosts_layout(&self, text: &str, is_layout: bool) -> Outcome<()> {
        if self.stop.0.opened.host_copy.is_none() {
            return Ok(());
        }
        for operand in measured(text).into_iter().chain(is_layout.then_some(0..text.len())) {
            let mut ty = self.bind_for_type(&text[operand.clone()]).ok().map(|bound| bound.plan.ty);
            while let Some((element, _)) = ty.and_then(|ty| ty.without_reference(self.db).elements(self.db)) {
                ty = Some(element);
            }
            if ty.is_none_or(|ty| ty.without_reference(self.db).class().is_some()) {
                let message = "the device's layout of this is not known, and may differ from the host's";
                let span = Span::new(operand.start, operand.end);
                return Err(Diagnostic::new(Code::UnknownLayout, message, span).help(ADD_DEVICE_DWARF));
            }
        }
        Ok(())
    }
}
