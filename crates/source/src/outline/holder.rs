//! The coarse shape of a unit, for compiling it again: where code can go, and what need not be compiled.

use super::Outline;
use super::records::{DeclarationKind, Extent, ScopeId, ScopeKind, Traits};
use crate::parse::tokens::Tokens;

/// The declaration at namespace scope that holds a stop.
pub struct Holder<'a> {
    pub end: u32,
    /// What opens each namespace around it, without the brace, outermost first.
    pub openings: Vec<&'a str>,
    /// It is a function of a namespace and no template, and the stop is in no lambda or class inside it.
    pub is_plain_function: bool,
}

/// A function whose code the program has, unless the linker dropped it.
pub struct Body {
    /// What can be left out.
    pub extent: Extent,
    /// A `;` takes its place. A qualified name cannot be declared again, so there the head goes too.
    pub stays_declared: bool,
}

fn is_at_namespace_level(kind: ScopeKind) -> bool {
    matches!(kind, ScopeKind::Namespace | ScopeKind::Linkage)
}

impl Outline {
    pub fn holder(&self, offset: u32) -> Option<Holder<'_>> {
        let from = self.scope_at(offset);
        let inner: Vec<_> = self
            .outwards(from)
            .map(|(_, scope)| scope)
            .take_while(|scope| !is_at_namespace_level(scope.kind))
            .collect();
        let (outermost, mut end) = inner.last().map(|scope| (scope, scope.extent.end))?;
        if matches!(outermost.kind, ScopeKind::Class | ScopeKind::Lambda) {
            let rest = Extent { start: end, end: end.saturating_add(1 << 16).min(self.text.len() as u32) };
            let tokens = Tokens::new(
                &self.text,
                Extent { end: self.text.floor_char_boundary(rest.end as usize) as u32, ..rest },
            );
            let semicolon = Some(tokens.find_outside(0, &[";"])).filter(|at| tokens.at(*at) == ";")?;
            end = tokens.end_before(semicolon + 1);
        }
        let around = self
            .outwards(from)
            .skip(inner.len())
            .filter(|(id, scope)| *id != ScopeId::GLOBAL && !scope.clause.is_empty());
        let mut openings: Vec<&str> = around.map(|(_, scope)| self.slice(scope.clause)).collect();
        openings.reverse();
        let is_statement = |kind| matches!(kind, ScopeKind::Block | ScopeKind::Control | ScopeKind::Region);
        // Compilers look names up differently in a namespace that is reopened outside its inline one.
        let skips_inline = |scope: &super::Scope| {
            scope.kind == ScopeKind::Namespace
                && scope.clause.is_empty()
                && self.scope(scope.home).flags.contains(Traits::INLINE)
        };
        // Nor need the same words open the same namespace again, if not all is known of it.
        let is_unknown = |scope: &super::Scope| {
            scope.kind == ScopeKind::Namespace
                && self.declared_in(scope.home, super::records::Key::DIRECTIVE).iter().any(|own| own.inner().is_none())
        };
        let is_plain_function = outermost.kind == ScopeKind::Function
            && !self.outwards(from).any(|(_, scope)| is_unknown(scope))
            && !self.outwards(from).any(|(_, scope)| skips_inline(scope))
            && !outermost.flags.contains(Traits::QUALIFIED)
            && !self.is_templated(from)
            && inner[..inner.len() - 1].iter().all(|scope| is_statement(scope.kind));
        Some(Holder { end, openings, is_plain_function })
    }

    /// The functions from an offset on that other units can call, in the order of the text.
    pub fn bodies_from(&self, offset: u32) -> Vec<Body> {
        let needs_body = Traits::INLINE
            | Traits::CONSTEXPR
            | Traits::STATIC
            | Traits::AUTO
            | Traits::TEMPLATE
            | Traits::SPECIALISATION;
        let mut bodies = Vec::new();
        for own in self.declarations.iter().filter(|own| own.kind == DeclarationKind::Function && own.start >= offset) {
            let is_shared = self.scope(own.scope).kind == ScopeKind::Namespace
                && !own.has(needs_body)
                && !self.path(own.scope).contains(&"");
            // An earlier declaration may have made it `static`, `inline` or `constexpr`.
            let is_plain =
                || !self.declared_in(own.scope, own.key).iter().any(|other| other.has(needs_body - Traits::TEMPLATE));
            if own.inner().is_some() && is_shared && is_plain() {
                let stays_declared = !own.has(Traits::QUALIFIED);
                bodies.push(Body { extent: if stays_declared { own.value } else { own.extent() }, stays_declared });
            }
        }
        bodies.sort_by_key(|body| body.extent.start);
        bodies
    }

    /// Where the first file that passes the test has its first brace.
    fn first_brace(&self, is_wanted: impl Fn(&super::File) -> bool) -> u32 {
        let mut marks = self
            .marks
            .iter()
            .enumerate()
            .filter(|(_, mark)| self.files.get(mark.file as usize).is_some_and(&is_wanted));
        let found = marks.find(|(index, mark)| {
            self.text.get(mark.offset as usize..self.end_of_mark(*index)).is_some_and(|text| text.contains('{'))
        });
        found.map_or(self.text.len() as u32, |(_, mark)| mark.offset)
    }

    /// How much of the text can be precompiled for a stop. Few lengths are chosen, so that stops share them.
    pub fn preamble(&self, source: &std::path::Path, stop: u32) -> u32 {
        let limits = [
            self.first_brace(|file| file.path == source),
            self.first_brace(|file| file.was_read && !file.is_installed),
        ];
        limits.into_iter().find(|limit| *limit <= stop).map_or(0, |limit| self.boundary_before(limit))
    }

    /// The end of the last namespace or linkage block at the top level that closes before an offset.
    fn boundary_before(&self, limit: u32) -> u32 {
        let is_closed = |scope: &&super::Scope| {
            is_at_namespace_level(scope.kind) && scope.parent == ScopeId::GLOBAL && scope.extent.end <= limit
        };
        let before = &self.scopes[..self.scopes.partition_point(|scope| scope.extent.start < limit)];
        before.iter().rfind(is_closed).map_or(0, |scope| scope.extent.end)
    }

    /// A directive that says where the text from an offset on came from.
    pub fn marker_at(&self, offset: u32) -> String {
        match self.place(offset) {
            Some((file, line)) => {
                format!("\n# {line} {}{}\n", crate::paths::quoted(&file.path), if file.is_system { " 3" } else { "" })
            }
            None => String::new(),
        }
    }
}
