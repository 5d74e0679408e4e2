//! A function's body: its blocks, what they declare, its lambdas and its OpenMP regions.

use super::Parser;
use super::tokens::{Class, Tokens};
use crate::outline::records::Statement;
use crate::{Declaration, DeclarationKind as Kind, Extent, Key, ScopeId, ScopeKind, Traits};

/// OpenMP's directives that apply to no statement.
const STAND_ALONE: &[&str] = &[
    "allocate",
    "barrier",
    "cancel",
    "cancellation",
    "declare",
    "depobj",
    "enter",
    "error",
    "exit",
    "flush",
    "interop",
    "nothing",
    "requires",
    "scan",
    "taskwait",
    "taskyield",
    "threadprivate",
];

impl Parser<'_> {
    pub(super) fn block(&mut self, open: usize, outer: ScopeId) -> usize {
        let end = self.tokens.close(open);
        let (scope, mut at) = (self.open_at(ScopeKind::Block, outer, open), open + 1);
        while at < end {
            at = self.statement(at, end, scope);
        }
        self.tables.statements.push(Statement { offset: self.tokens.end_before(end), scope });
        self.close(scope, end + 1)
    }

    fn after_labels(&self, mut at: usize) -> usize {
        loop {
            let word = self.tokens.after_attributes(at);
            at = match self.tokens.at(word) {
                "case" => {
                    let mut colon = self.tokens.find_outside(word, &[":", "?", ";"]);
                    while self.tokens.at(colon) == "?" {
                        colon = self
                            .tokens
                            .find_outside(self.tokens.find_outside(colon, &[":", ";"]) + 1, &[":", "?", ";"]);
                    }
                    colon + 1
                }
                text if self.tokens.at(word + 1) == ":" && (text == "default" || self.tokens.is_identifier(word)) => {
                    word + 2
                }
                _ => return at,
            };
        }
    }

    fn statement(&mut self, first: usize, end: usize, scope: ScopeId) -> usize {
        let at = self.after_labels(first);
        if at >= end {
            return at;
        }
        // A pragma stays with the statement that it is for.
        self.tables.statements.push(Statement { offset: self.tokens.end_before(at), scope });
        self.or_unsure(at, end, scope, |parser| {
            let directives = &parser.tokens.directives;
            let own = &directives[directives.partition_point(|(next, _)| *next < at)..];
            let own: Vec<Extent> =
                own.iter().take_while(|(next, _)| *next == at).take(16).map(|(_, extent)| *extent).collect();
            let known = parser.tables.scopes.len();
            let inner =
                own.into_iter().fold(scope, |outer, directive| parser.region(directive, outer, at).unwrap_or(outer));
            let regions = known..parser.tables.scopes.len();
            let next = parser.unlabelled(parser.tokens.after_attributes(at), end, inner)?;
            regions.for_each(|region| _ = parser.close(ScopeId(region as u32), next));
            Some(next)
        })
    }

    /// Opens the region of an OpenMP directive, with the variables that its clauses copy. `statement` is the token after it.
    fn region(&mut self, directive: Extent, outer: ScopeId, statement: usize) -> Option<ScopeId> {
        let words = Tokens::new(self.tokens.text, Extent { start: directive.start + 1, ..directive });
        let is_region = (words.at(0), words.at(1)) == ("pragma", "omp")
            && !STAND_ALONE.contains(&words.at(2))
            && !(words.at(2) == "target" && matches!(words.at(3), "enter" | "exit" | "update"));
        let scope = is_region.then(|| self.open(ScopeKind::Region, outer, directive))?;
        self.scope(scope).clause = directive;
        let (mut at, mut loops, mut is_simd) = (2, 1, false);
        while at < words.len() {
            let (clause, mut first, mut end) = (words.at(at), at + 2, words.close(at + 1));
            if matches!(clause, "parallel" | "task" | "taskloop" | "teams")
                || clause == "target" && words.at(at + 1) != "data"
            {
                self.scope(scope).flags |= Traits::OUTLINED;
            }
            is_simd |= clause == "simd";
            if clause == "collapse" {
                loops = words.at(first).parse().unwrap_or(1);
            }
            if words.at(at + 1) == "("
                && (clause.ends_with("private") && clause != "copyprivate"
                    || clause.ends_with("reduction")
                    || clause == "linear")
            {
                // `reduction(+ : sum)` has its list after the colon, and `linear(i : 2)` before it.
                if let Some(colon) = std::iter::successors(Some(first), |at| Some(words.after(*at)))
                    .take_while(|at| *at < end)
                    .find(|at| words.at(*at) == ":")
                {
                    if clause == "linear" { end = colon } else { first = colon + 1 }
                }
                for (name, _) in words.split_commas(first, end) {
                    let word = words.extent(name, name + 1);
                    let own = self.plain(Kind::Private, scope, 0);
                    let key = Key::of(words.at(name));
                    let is_of_task = clause == "in_reduction"
                        || clause == "reduction" && (2..at).any(|it| words.at(it) == "taskloop");
                    self.declare(Declaration {
                        key,
                        flags: if is_of_task || words.at(name + 1) == "[" { Traits::PARTIAL } else { Traits::empty() },
                        name: word.start,
                        start: word.start,
                        declarator: word,
                        point: directive.end,
                        ..own
                    });
                }
            }
            at = words.after(at);
        }
        if is_simd {
            self.declare_counters(statement, loops, scope);
        }
        Some(scope)
    }

    /// A `simd` loop has its own copy of a counter that is declared outside, and is given the original as well.
    fn declare_counters(&mut self, mut at: usize, loops: u8, region: ScopeId) {
        for _ in 0..loops {
            if self.tokens.at(at) != "for" {
                return;
            } else if self.tokens.is_identifier(at + 2) && self.tokens.at(at + 3) == "=" {
                self.declare(self.plain(Kind::Private, region, at + 2));
            }
            at = self.tokens.after(at + 1);
            at += usize::from(self.tokens.at(at) == "{");
        }
    }

    /// The statement after `else` or `do`, or after a condition.
    pub(super) fn substatement(&mut self, at: usize, end: usize, scope: ScopeId) -> usize {
        if self.tokens.at(at) == "{" {
            return self.statement(at, end, scope);
        }
        let start = self.tokens.end_before(at);
        let own = self.open(ScopeKind::Control, scope, Extent { start, end: start });
        let next = self.statement(at, end, own);
        self.close(own, next)
    }

    /// Reads what stands in the parentheses of an `if`, `for`, `while` or `switch`.
    fn condition(&mut self, open: usize, scope: ScopeId) -> Option<usize> {
        (self.tokens.at(open) == "(").then_some(())?;
        let (mut at, close) = (open + 1, self.tokens.close(open));
        let second = self.tokens.find_outside(at, &[";"]) + 1;
        while at < close {
            let end = self.tokens.find_outside(at, &[";"]);
            // A `for` with two parts has a range in the second, and no condition.
            let is_condition = match self.tokens.at(open - 1) {
                "for" => at > second || at == second && end < close,
                _ => end >= close,
            };
            if self.tokens.at(at) == "using" {
                self.declaration(at, scope)?;
            } else if self.is_declaration(at, is_condition) {
                let known = self.tables.declarations.len();
                let colon = self.simple_declaration(at, at, scope, Traits::empty())?;
                // The variable of a range-for is not in scope in the range.
                let point = self.tokens.end_before(end);
                let own = self.tables.declarations[known..].iter_mut().filter(|own| own.scope == scope && colon < end);
                own.for_each(|own| own.point = point);
                self.expression(colon, end, scope);
            } else {
                self.expression(at, end, scope);
            }
            at = end + 1;
        }
        Some(close + 1)
    }

    pub(super) fn handlers(&mut self, mut at: usize, outer: ScopeId) -> Option<usize> {
        while self.tokens.at(at) == "catch" {
            let (scope, body) = (self.open_at(ScopeKind::Control, outer, at), self.tokens.after(at + 1));
            (self.tokens.at(body) == "{").then_some(())?;
            self.parameters(at + 1, scope);
            at = self.block(body, scope);
            self.close(scope, at);
        }
        Some(at)
    }

    fn unlabelled(&mut self, at: usize, end: usize, scope: ScopeId) -> Option<usize> {
        match self.tokens.at(at) {
            ";" => Some(at + 1),
            "{" => Some(self.block(at, scope)),
            word @ ("if" | "for" | "while" | "switch") => {
                let own = self.open_at(ScopeKind::Control, scope, at);
                let open = at + 1 + usize::from(matches!(self.tokens.at(at + 1), "constexpr" | "co_await" | "!"));
                let body = if self.tokens.at(open) == "consteval" { open + 1 } else { self.condition(open, own)? };
                let mut next = self.substatement(body, end, own);
                if word == "if" && self.tokens.at(next) == "else" {
                    next = self.substatement(next + 1, end, own);
                }
                Some(self.close(own, next))
            }
            "do" => {
                let own = self.open_at(ScopeKind::Control, scope, at);
                let keyword = self.substatement(at + 1, end, own);
                self.close(own, keyword);
                self.expression_statement(keyword, scope)
            }
            "try" if self.tokens.at(at + 1) == "{" => {
                let next = self.block(at + 1, scope);
                self.handlers(next, scope)
            }
            "using" | "namespace" | "static_assert" => self.declaration(at, scope),
            _ if let Some(next) = self.macro_statement(at, end, scope) => Some(next),
            _ if self.is_declaration(at, false) => self.declaration(at, scope),
            word => {
                // Written as `DECLARE(x);`, it may be anything.
                if self.is_raw
                    && self.tokens.is_identifier(at)
                    && !word.contains(char::is_lowercase)
                    && matches!(self.tokens.at(at + 1), "(" | ";")
                {
                    self.scope(scope).flags |= Traits::UNSURE;
                }
                self.expression_statement(at, scope)
            }
        }
    }

    fn expression_statement(&mut self, first: usize, scope: ScopeId) -> Option<usize> {
        let mut end = first;
        while !matches!(self.tokens.at(end), "" | ";" | ")" | "]" | "}") {
            // Only a macro can stand before a block in this way.
            if self.is_raw
                && self.tokens.at(end) == "{"
                && end == self.tokens.after(first + 1)
                && self.tokens.at(first + 1) == "("
            {
                return None;
            }
            end = self.tokens.after(end);
        }
        self.expression(first, end, scope);
        (self.tokens.at(end) == ";" || self.tokens.at(end).is_empty()).then_some(end + 1)
    }

    /// Whether a statement or a condition declares something. A condition that does has an initialiser.
    pub(super) fn is_declaration(&self, first: usize, is_condition: bool) -> bool {
        let tokens = &self.tokens;
        let first = tokens.after_attributes(first + usize::from(tokens.at(first) == "__extension__"));
        if tokens.class(first) == Class::Specifier || matches!(tokens.at(first), "class" | "struct" | "union" | "enum")
        {
            return true;
        }
        let Some(specifiers) = tokens.specifiers(first, Some("")).filter(|specifiers| specifiers.has_type) else {
            return false;
        };
        let next = specifiers.end;
        if specifiers.flags.contains(Traits::AUTO) {
            return !matches!(tokens.at(next), "(" | "{");
        }
        let Some(declarator) = tokens.declarator(next, true) else { return false };
        let (follower, is_keyword) = (tokens.at(declarator.end), tokens.class(first) == Class::TypeWord);
        match tokens.at(next) {
            _ if is_condition => {
                matches!(follower, "=" | "{") && declarator.parameters.is_none() && tokens.at(next) != "("
            }
            _ if tokens.is_identifier(next) => true,
            // `T (*f)(int)` and `T (&a)[3]`, unlike the call `f(*p)`.
            "(" => {
                let has_suffix = matches!(tokens.at(tokens.after(next)), "(" | "[");
                (is_keyword || has_suffix)
                    && (matches!(tokens.at(next + 1), "*" | "&") || tokens.at(next + 2) == "::")
                    && matches!(follower, "=" | ";" | "," | "{")
            }
            // As an expression, `a * b;` would do nothing. `a && f(x);` and `archive & x;` do.
            "&" | "&&" if !is_keyword && follower == ";" => false,
            _ => matches!(follower, "=" | ";" | "," | "{" | ":"),
        }
    }

    /// Finds the lambdas and the blocks inside an expression.
    pub(super) fn expression(&mut self, first: usize, end: usize, scope: ScopeId) {
        if self.depth >= super::MAX_DEPTH {
            return self.file_unsure(first, end, scope);
        }
        let mut at = first;
        while at < end && self.tokens.fuel.get() > 0 {
            let before = at.wrapping_sub(1);
            let inner = match self.tokens.at(at) {
                "[" if self.tokens.at(at + 1) == "[" => Some(self.tokens.after(at)),
                "[" if at == first
                    || !self.tokens.is_identifier(before)
                        && !matches!(self.tokens.at(before), "]" | "delete" | "operator") =>
                {
                    self.deeper(|parser| parser.lambda(at, scope))
                }
                "{" if self.tokens.at(before) == "(" && self.tokens.at(self.tokens.close(at) - 1) == ";" => {
                    self.deeper(|parser| Some(parser.block(at, scope)))
                }
                _ if self.guesses_macros && self.tokens.is_identifier(at) => {
                    self.deeper(|parser| parser.macro_lambda(at, scope))
                }
                _ => None,
            };
            at = inner.unwrap_or(at + 1);
        }
    }

    fn lambda(&mut self, open: usize, outer: ScopeId) -> Option<usize> {
        let angles = self.tokens.after(open);
        let mut at = if self.tokens.at(angles) == "<" { self.tokens.after_angles(angles)? } else { angles };
        if self.tokens.at(at) == "requires" {
            at = self.tokens.after_constraint(at + 1)?;
        }
        let parameters = self.after_macros(self.tokens.after_attributes(at), false);
        at = if self.tokens.at(parameters) == "(" { self.tokens.after(parameters) } else { parameters };
        loop {
            at = self.after_macros(self.tokens.after_attributes(at), true);
            at = match self.tokens.at(at) {
                "noexcept" | "throw" if self.tokens.at(at + 1) == "(" => self.tokens.after(at + 1),
                "mutable" | "constexpr" | "consteval" | "static" | "noexcept" => at + 1,
                _ => break,
            };
        }
        let tail = self.tokens.function_tail(at)?;
        // `new (place) T[n]{…}` and `(T)[…]` aside, a subscript is never followed by a brace.
        (self.tokens.at(tail.end) == "{").then_some(())?;
        let scope = self.open_at(ScopeKind::Lambda, outer, open);
        for (first, end) in self.tokens.split_commas(open + 1, self.tokens.close(open)) {
            let Some(name) = (first..end).take(3).find(|at| self.tokens.is_identifier(*at)) else { continue };
            if matches!(self.tokens.at(name + 1), "=" | "{" | "(") {
                let flags = if self.tokens.at(name - 1) == "..." {
                    Traits::PARAMETER | Traits::PACK
                } else {
                    Traits::PARAMETER
                };
                let point = self.tokens.start(angles);
                self.declare(Declaration { flags, point, ..self.plain(Kind::Variable, scope, name) });
                self.expression(name + 1, end, scope);
            }
        }
        if self.tokens.at(angles) == "<" {
            self.scope(scope).flags |= Traits::TEMPLATE;
            self.or_unsure(angles, parameters, scope, |parser| parser.template_parameters(angles, scope));
        }
        if self.tokens.at(parameters) == "(" {
            if (parameters..self.tokens.after(parameters)).any(|at| self.tokens.at(at) == "auto") {
                self.scope(scope).flags |= Traits::TEMPLATE;
            }
            self.parameters(parameters, scope);
        }
        let end = self.block(tail.end, scope);
        Some(self.close(scope, end))
    }
}
