//! The names that can stand at a place: for completion, and for "did you mean".

use offsight_grammar::{ExprKind, Span, parse_expression};

use super::entity::Entity;
use super::find::LookupKind;
use super::{Checker, Term, modelled};
use crate::names::{Namespace, Parent};
use crate::{Db, Input, Kind, Scope, Type, enumeration, lookup, members, scope};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    /// Where the word that the candidates replace starts.
    pub start: usize,
    pub candidates: Vec<String>,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Where the postfix expression that ends `text` starts.
fn operand_start(text: &str) -> usize {
    let mut depth = 0;
    for (at, c) in text.char_indices().rev() {
        match c {
            '>' if text[..at].ends_with('-') => {}
            '-' if text[at..].starts_with("->") => {}
            ')' | ']' | '}' => depth += 1,
            '>' if depth > 0 || text[at + 1..].is_empty() || text[at + 1..].starts_with(['(', ':', '{']) => depth += 1,
            '(' | '[' | '{' | '<' if depth > 0 => depth -= 1,
            _ if depth > 0 || is_word(c) || ".:$".contains(c) => {}
            _ => return at + c.len_utf8(),
        }
    }
    0
}

/// Completes the name or member that ends `text`.
pub fn complete(db: &dyn Db, scope: Scope, text: &str, inputs: &[Input]) -> Completion {
    let before = text.trim_end_matches(is_word);
    let mut checker = Checker::of_text(db, scope, "", inputs);
    let accessor = [".", "->", "::"].into_iter().find_map(|accessor| Some((accessor, before.strip_suffix(accessor)?)));
    let mut candidates = match accessor {
        _ if before.ends_with('$') => inputs.iter().map(|input| input.name.clone()).collect(),
        Some((accessor, owner)) => checker.names_after(&owner[operand_start(owner)..], accessor).unwrap_or_default(),
        None => checker.visible_names(),
    };
    let typed = &text[before.len()..];
    // Reserved names come only when asked for.
    candidates.retain(|name| {
        name.starts_with(typed) && name.chars().all(is_word) && (!typed.is_empty() || !name.starts_with('_'))
    });
    candidates.sort();
    candidates.dedup();
    Completion { start: before.len(), candidates }
}

impl Checker<'_> {
    fn names_after(&mut self, owner: &str, accessor: &str) -> Option<Vec<String>> {
        if owner.is_empty() {
            return (accessor == "::").then(|| self.names_in_namespace(Namespace::global(self.db)));
        }
        let expr = parse_expression(owner, self).ok()?;
        if let (ExprKind::Name(name), "::") = (&expr.kind, accessor) {
            return match self.entity(name, LookupKind::Scopes).ok()? {
                Entity::Namespace(namespace) => Some(self.names_in_namespace(namespace)),
                Entity::Term(Term::Type(ty)) => Some(self.member_names(ty)),
                _ => None,
            };
        }
        let mut object = self.value(&expr).ok()?;
        if accessor == "->" {
            object = self.arrow_target(object, Span::default()).ok()?;
        }
        Some(self.member_names(object.ty))
    }

    pub(super) fn member_names(&self, ty: Type) -> Vec<String> {
        let db = self.db;
        let mut names = Vec::new();
        match ty.kind {
            Kind::Enum(entry) => names.extend(enumeration(db, entry).enumerators.iter().map(|(name, _)| name.as_str())),
            Kind::Class(class) => {
                for (class, _) in class.subobjects(db) {
                    names.extend(members::field_names(db, *class));
                    names.extend(
                        members::own_members(db, *class)
                            .keys()
                            .map(String::as_str)
                            .filter(|name| *name != class.name(db)),
                    );
                    let sections = if self.is_raw(*class) { &[][..] } else { modelled::sections_of(db, *class) };
                    let items = sections.iter().flat_map(|applied| {
                        applied.section.layouts.iter().map(|(_, items)| items).chain([&applied.section.items])
                    });
                    names.extend(
                        items
                            .flat_map(|items| items.iter())
                            .filter(|(key, items)| !items[0].is_private() && *key != "Self")
                            .map(|(key, _)| key.as_str()),
                    );
                }
            }
            _ => {}
        }
        let mut names: Vec<String> = names.into_iter().map(String::from).collect();
        names.sort();
        names
    }

    pub(super) fn names_in_namespace(&self, namespace: Namespace) -> Vec<String> {
        let mut names = modelled::names_in(self.db, namespace);
        names.extend(
            self.scope
                .home(self.db)
                .into_iter()
                .flat_map(|home| lookup::names_in(self.db, home, namespace))
                .map(String::from),
        );
        names
    }

    /// Innermost first.
    pub(super) fn visible_names(&self) -> Vec<String> {
        let db = self.db;
        if let Some(frame) = &self.frame {
            return frame
                .bindings
                .iter()
                .map(|(name, _)| name.clone())
                .chain(frame.class.into_iter().flat_map(|class| self.member_names(class.into())))
                .collect();
        }
        let mut names = Vec::new();
        for block in self.scope.blocks(db).iter().rev() {
            let mut own: Vec<String> = scope::block(db, *block).names.keys().cloned().collect();
            own.sort();
            names.extend(own);
        }
        if let Some((_, closure)) = self.scope.object(db).filter(|(_, class)| class.is_closure(db)) {
            names
                .extend(self.member_names(closure.into()).iter().map(|name| name.trim_start_matches("__").to_string()));
        }
        for scope in self.scope.enclosing(db) {
            match scope {
                Parent::Namespace(namespace) => names.extend(self.names_in_namespace(*namespace)),
                Parent::Class(class) if !class.is_closure(db) => names.extend(self.member_names((*class).into())),
                _ => {}
            }
        }
        names
    }
}
