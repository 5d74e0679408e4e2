//! A class's bases as the source has them: which a template does not see into, and what unrecorded ones may bring.

use offsight_grammar::{Span, cpp_tokens};
use offsight_source::{Declaration, DeclarationKind as Kind, Extent, Key, Outline, ScopeId, ScopeKind, Traits};

use super::key_of;
use crate::check::Checker;
use crate::check::find::{Found, LookupKind};
use crate::{Class, Outcome};

/// Past this many names, a class may derive from anything.
const MAX_BASE_NAMES: usize = 64;

/// Whether a base depends on a template's parameter.
#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    No,
    Unsure,
    Yes,
}

/// A member of a dependent base. Lookup passes over it, and it answers only if nothing else does.
pub(super) struct PassedOver {
    pub found: Found,
    /// The base may not be dependent after all.
    pub is_unsure: bool,
}

/// The words of a text that are not among template arguments.
fn outer_words(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_i32;
    cpp_tokens(text.as_bytes()).map(|token| &text[token.range]).filter(move |token| {
        depth += i32::from(*token == "<") - i32::from(*token == ">");
        depth <= 0 && token.starts_with(|c: char| c.is_alphabetic() || c == '_')
    })
}

/// Whether a class may have a direct or indirect base of this name. It goes by spelling.
fn may_derive_from(outline: &Outline, class: ScopeId, base: Key) -> bool {
    let (mut names, mut next) = (outer_words(outline.slice(outline.scope(class).clause)).collect::<Vec<_>>(), 0);
    while let Some(&name) = names.get(next) {
        if Key::of(name) == base || name == "decltype" {
            return true;
        }
        for own in outline.named(Key::of(name)) {
            let text = match (own.kind, own.inner()) {
                _ if names.len() > MAX_BASE_NAMES => return true,
                (Kind::Class, Some(inner)) => outline.scope(inner).clause,
                (Kind::Alias, _) if own.has(Traits::TYPEDEF) => own.specifiers,
                (Kind::Alias, _) => own.value,
                (Kind::TemplateParameter | Kind::Unsure, _) => return true,
                _ => continue,
            };
            for word in outer_words(outline.slice(text)).take(MAX_BASE_NAMES + 1) {
                if !names.contains(&word) {
                    names.push(word);
                }
            }
        }
        next += 1;
    }
    false
}

/// Whether a class whose bases the debug info does not lead to may have a member of this name.
pub(super) fn may_be_member(outline: &Outline, class: ScopeId, key: Key) -> bool {
    let has_bases = !outline.scope(class).clause.is_empty();
    let is_member = |own: &Declaration| {
        own.declares_name() && outline.scope(own.scope).kind == ScopeKind::Class && (has_bases || own.scope == class)
    };
    let has = |kind: Kind| outline.named(key).iter().any(|own| own.kind == kind);
    outline.named(key).iter().any(is_member)
        || has(Kind::Enumerator) && outline.named(Key::USING_ENUM).iter().any(is_member)
        // A base's own name is a member too.
        || has_bases && has(Kind::Class) && may_derive_from(outline, class, key)
}

/// What the text of a base shows. `class` is the name of the class that has it, and `scope` that class's.
fn dependence_of(outline: &Outline, class: &str, scope: ScopeId, base: Extent) -> Dependence {
    let text = outline.slice(base);
    let around: Vec<ScopeId> =
        outline.outwards(scope).skip(1).map(|(id, _)| id).filter(|id| outline.is_templated(*id)).collect();
    let (mut has_parameter, mut may_hide_one, mut may_drop_one) = (false, false, false);
    for token in cpp_tokens(text.as_bytes()) {
        let word = &text[token.range.clone()];
        let key = Key::of(word);
        may_hide_one |= word == class;
        may_drop_one |= outline.named(key).iter().any(|own| own.kind == Kind::Alias && own.has(Traits::TEMPLATE));
        // A word after `::` is not looked up in the template.
        if !text[..token.range.start].trim_end().ends_with("::")
            && let Some(own) = around.iter().find_map(|id| outline.declared_in(*id, key).first())
        {
            has_parameter |= own.kind == Kind::TemplateParameter;
            may_hide_one = true;
        }
    }
    match (has_parameter && !may_drop_one, may_hide_one) {
        (true, _) => Dependence::Yes,
        (_, true) => Dependence::Unsure,
        _ => Dependence::No,
    }
}

impl Checker<'_> {
    /// Whether the code at hand is kept from seeing into a direct base of its class.
    fn dependence(&self, outline: &Outline, class: Class, base: Class) -> Dependence {
        // A member that is specialised for one instance is no template, and sees all.
        let is_in_template = outline.is_templated(outline.scope_at(self.position().offset));
        let scope = self.class_definition(class).and_then(Declaration::inner);
        let Some(scope) = scope.filter(|scope| is_in_template && outline.is_templated(*scope)) else {
            return Dependence::No;
        };
        let (mut written, described) = (outline.bases(scope), class.bases(self.db));
        if let Some(at) =
            described.iter().position(|own| own.class == base).filter(|_| described.len() == written.len())
        {
            written = vec![written[at]];
        }
        let all = written.into_iter().map(|text| dependence_of(outline, class.name(self.db), scope, text));
        all.reduce(|a, b| if a == b { a } else { Dependence::Unsure }).unwrap_or(Dependence::No)
    }

    /// A member's type and a constant's value see only the members before them, and else an outer namesake.
    fn may_come_too_late(&self, outline: &Outline, member: &Declaration, key: Key) -> bool {
        let Some(context) = self.foreign_context().filter(|context| context.position < member.name) else {
            return false;
        };
        let is_earlier = |other: &Declaration| other.point <= context.position;
        let is_type = member.may_name_scope() && member.key != Key::USING_ENUM;
        (!context.is_function || is_type && !self.is_installed(outline, member))
            && outline.named(key).iter().any(is_earlier)
    }

    /// Unqualified lookup in a class around the stop.
    pub(super) fn find_around_member(
        &self,
        class: Class,
        name: &str,
        wanted: LookupKind,
        passed_over: &mut Option<PassedOver>,
        span: Span,
    ) -> Outcome<Option<Found>> {
        let (found, key) = (self.find_member(class, name, wanted, span)?, key_of(name));
        let Some(outline) = self.outline().filter(|_| !found.is_empty()) else { return Ok(None) };
        let query = offsight_source::Wanted::new(key, u32::MAX, wanted == LookupKind::Scopes);
        let scope = self.class_definition(class).and_then(Declaration::inner);
        let own = scope.map(|scope| outline.find_in(scope, query)).unwrap_or_default();
        if let Some(late) = own.iter().find(|own| self.may_come_too_late(outline, own, key)) {
            return Err(self.doubt_declaration(name, late, span));
        }
        let base = found.member_of.as_ref().and_then(|(_, path)| path.first()).filter(|_| own.is_empty());
        let dependence = base.map_or(Dependence::No, |base| self.dependence(outline, class, base.class));
        if dependence == Dependence::No {
            return Ok(Some(found));
        }
        // The member may hide one of a virtual base, which the template also reaches by another way.
        let has_it_too = |other: &crate::Base| {
            base.is_some_and(|base| base.class != other.class)
                && self.dependence(outline, class, other.class) != Dependence::Yes
                && !self.find_member(other.class, name, wanted, span).is_ok_and(|theirs| theirs.is_empty())
        };
        if class.bases(self.db).iter().any(has_it_too) {
            return Err(self.doubt(format!("a template may see `{name}` in only one of the bases that have it"), span));
        }
        passed_over.get_or_insert(PassedOver { found, is_unsure: false }).is_unsure |= dependence == Dependence::Unsure;
        Ok(None)
    }
}
