//! What a macro most likely stands for, in a whole file that has not been preprocessed.

use super::Parser;
use super::tokens::Class;
use crate::{ScopeId, ScopeKind};

impl Parser<'_> {
    /// Skips words such as `__device__` in a lambda's head, and with `has_arguments` also `NAME(…)`.
    pub(super) fn after_macros(&self, mut at: usize, has_arguments: bool) -> usize {
        while self.guesses_macros && self.tokens.is_identifier(at) && self.tokens.at(at) != "requires" {
            at = if has_arguments && self.tokens.at(at + 1) == "(" { self.tokens.after(at + 1) } else { at + 1 };
        }
        at
    }

    /// A lambda whose captures are in a macro, as in `for_each(n, KOKKOS_LAMBDA(int i) { … })`.
    pub(super) fn macro_lambda(&mut self, name: usize, outer: ScopeId) -> Option<usize> {
        let next = self.tokens.after(name + 1);
        let body = next + usize::from(self.tokens.at(next) == "mutable");
        let is_operand = matches!(self.tokens.at(name.wrapping_sub(1)), "=" | "return" | "(" | ",");
        if !is_operand || self.tokens.at(name + 1) != "(" || self.tokens.at(body) != "{" {
            return None;
        }
        let scope = self.open_at(ScopeKind::Lambda, outer, name);
        self.parameters(name + 1, scope);
        let end = self.block(body, scope);
        Some(self.close(scope, end))
    }

    /// A statement that starts with a macro, as `FOR_EACH(item, list) use(item);` and `__shared__ T tile[16];` do.
    pub(super) fn macro_statement(&mut self, at: usize, end: usize, outer: ScopeId) -> Option<usize> {
        if !self.guesses_macros || !self.tokens.is_identifier(at) {
            return None;
        }
        if self.tokens.is_identifier(at + 1) && self.tokens.is_identifier(at + 2) {
            return Some(at + 1);
        }
        let next = self.tokens.after(at + 1);
        let is_word = self.tokens.is_identifier(next)
            || matches!(self.tokens.at(next), "if" | "for" | "while" | "do" | "switch" | "return");
        if self.tokens.at(at + 1) != "(" {
            return None;
        } else if matches!(self.tokens.class(next), Class::TypeWord | Class::Specifier) {
            return Some(next);
        } else if !is_word && self.tokens.at(next) != "{" {
            return None;
        } else if self.is_declaration(next, false) {
            // A declaration is no substatement, so the macro ends without a semicolon.
            return Some(next);
        }
        let scope = self.open_at(ScopeKind::Control, outer, at);
        let next = self.substatement(next, end, scope);
        Some(self.close(scope, next))
    }

    /// Reads the braces of a declaration whose head was not understood: as a namespace's, a class's or a function's.
    pub(super) fn guess_definition(&mut self, first: usize, end: usize, outer: ScopeId) -> Option<()> {
        let (mut head, mut at) = (Vec::new(), first);
        while at < end {
            if self.tokens.at(at) == "template" && self.tokens.at(at + 1) == "<" {
                at = self.tokens.after_angles(at + 1)?;
            }
            head.push(at);
            at = self.tokens.after(at);
        }
        head.truncate(head.iter().rposition(|at| self.tokens.at(*at) == "{")? + 1);
        let body = head.pop()?;
        let last = |words: &[&str]| head.iter().rposition(|at| words.contains(&self.tokens.at(*at)));
        let (keyword, parenthesis) = (last(&["namespace", "class", "struct", "union"]), last(&["("]));
        let extent = self.tokens.extent(first, self.tokens.after(body));
        if keyword > parenthesis || self.tokens.class(body.wrapping_sub(1)) == Class::Literal {
            let scope = self.open(ScopeKind::Class, outer, extent);
            self.declarations(body + 1, self.tokens.close(body), scope);
        } else if parenthesis.is_some() {
            // A constructor's initialisers follow its parameters.
            let colon =
                head.windows(2).position(|pair| (self.tokens.at(pair[0]), self.tokens.at(pair[1])) == ("(", ":"));
            let scope = self.open(ScopeKind::Function, outer, extent);
            for &open in &head[..colon.map_or(head.len(), |at| at + 1)] {
                if self.tokens.at(open) == "(" {
                    self.parameters(open, scope);
                }
            }
            self.block(body, scope);
        }
        Some(())
    }
}
