//! What the source adds to a class's debug info: unused members, `mutable` and using-declarations.

use offsight_grammar::{Arithmetic, Span, cpp_tokens};
use offsight_source::{Declaration, DeclarationKind as Kind, Extent, Key, Outline, ScopeId, ScopeKind, Traits};

use super::base::may_be_member;
use super::lookup::{is_of_kind, without_hidden_types};
use super::{Written, key_of};
use crate::check::Checker;
use crate::check::find::{Found, LookupKind};
use crate::class::described_layout;
use crate::site::definitions;
use crate::{Class, Entry, Type, function};

/// No real class holds more classes than this.
const MAX_PARTS: usize = 4096;

/// Whether a class's body has a member that is a built-in type or one name, and then a colon and a number.
fn may_have_unnamed_bits(body: &str) -> bool {
    let words: Vec<&str> = cpp_tokens(body.as_bytes()).map(|token| &body[token.range]).collect();
    let is_unnamed = |before: &str, last: &str| {
        Arithmetic::from_keywords(last).is_some()
            || matches!(before, ";" | "{" | ":" | "::") && last != "default"
            || last == ","
    };
    words
        .windows(4)
        .any(|it| it[2] == ":" && it[3].starts_with(|c: char| c.is_ascii_digit()) && is_unnamed(it[0], it[1]))
}

impl<'a> Checker<'a> {
    fn definitions_of(&self, entry: Option<Entry>) -> &'a [Declaration] {
        let site = self.outline().and(self.witness.site);
        site.zip(entry).map_or(&[], |(site, entry)| definitions(self.db, site.unit(self.db), entry))
    }

    pub(super) fn class_definitions(&self, class: Class) -> &'a [Declaration] {
        let defined = described_layout(self.db, class).as_ref().and_then(|layout| layout.definition);
        self.definitions_of(defined.or(class.entry(self.db)))
    }

    pub(super) fn class_definition(&self, class: Class) -> Option<&'a Declaration> {
        if let [only] = self.class_definitions(class) { Some(only) } else { None }
    }

    pub(super) fn is_defined_by(&self, class: Class, scope: ScopeId) -> bool {
        self.class_definitions(class).iter().any(|own| own.inner() == Some(scope))
    }

    /// Whether the source has the text of a class and its bases, so that no other unit can add a member of this name.
    pub(in crate::check) fn has_all_members_in_source(&self, class: Class, name: &str) -> bool {
        // The compiler declares some operators and the destructor by itself.
        self.own_outline().is_some()
            && !name.starts_with("operator")
            && !name.starts_with('~')
            && class.subobjects(self.db).iter().all(|(own, _)| self.class_definition(*own).is_some())
    }

    /// Adds what the class's text declares to what its debug info does.
    pub(in crate::check) fn add_written_members(
        &self,
        class: Class,
        name: &str,
        wanted: LookupKind,
        found: &mut Found,
    ) {
        let Some(outline) = self.own_outline().filter(|_| found.modelled.is_empty() && found.implied.is_none()) else {
            return;
        };
        let (query, span) =
            (offsight_source::Wanted::new(key_of(name), u32::MAX, wanted == LookupKind::Scopes), Span::default());
        if outline.named(query.key).is_empty() {
            return;
        }
        let unclear =
            || format!("the debug info does not show which `{name}` the class `{}` has", self.spell(class.into()));
        // Where the debug info only declares the class, nothing else would show what it has.
        let may_have_it = |own: &Declaration| {
            described_layout(self.db, class).is_none()
                && class.entry(self.db).is_some()
                && own.kind == Kind::Class
                && own.inner().is_some_and(|scope| may_be_member(outline, scope, query.key))
        };
        let scope = match self.class_definitions(class) {
            [only] => only.inner().unwrap_or(ScopeId::GLOBAL),
            [] => {
                let is_unread = |own: &Declaration| {
                    own.kind == Kind::Unsure
                        && outline
                            .named(Key::of(class.name(self.db)))
                            .iter()
                            .any(|other| other.kind == Kind::Unsure && other.point == own.point)
                };
                let namesakes = outline.named(Key::of(class.name(self.db)));
                if outline.named(query.key).iter().any(is_unread) || namesakes.iter().any(may_have_it) {
                    self.doubt(unclear(), span);
                }
                return;
            }
            several => {
                let mut members =
                    several.iter().filter_map(Declaration::inner).flat_map(|scope| outline.find_in(scope, query));
                if members.any(|own| found.field.is_none() || own.has(Traits::MUTABLE))
                    || several.iter().any(may_have_it)
                {
                    self.doubt(unclear(), span);
                }
                return;
            }
        };
        let declarations = without_hidden_types(outline.find_in(scope, query));
        if found.field.is_some() && found.member_of.is_none() {
            found.is_mutable = declarations.iter().any(|own| own.has(Traits::MUTABLE));
            return;
        }
        if declarations.is_empty() {
            if described_layout(self.db, class).is_none() && may_be_member(outline, scope, query.key) {
                self.doubt(
                    format!(
                        "the debug info does not define `{}`, whose bases may have a `{name}`",
                        self.spell(class.into())
                    ),
                    span,
                );
            }
            return;
        }
        let has_using = declarations.iter().any(|own| own.kind == Kind::Using);
        found.entries.retain(|entry| has_using || declarations.iter().any(|own| is_of_kind(own, entry.tag(self.db))));
        // An own function hides an imported one with its parameters, even from a call that only defaults would allow.
        let count = |own: &Declaration| outline.signature(own).map(|signature| signature.parameters.len());
        let may_be_hidden = |imported: &Written| {
            outline.signature(&imported.declaration).is_some_and(|theirs| {
                theirs.parameters.iter().any(|own| own.default.is_some())
                    && declarations
                        .iter()
                        .any(|own| own.kind == Kind::Function && count(own) == Some(theirs.parameters.len()))
            })
        };
        for declaration in declarations.iter().copied() {
            let written = Written { declaration: *declaration, class: Some(class), is_late: false };
            match self.imported_member(outline, &written, name, wanted) {
                Some(imported)
                    if imported.written.iter().any(|own| own.declaration.kind == Kind::Function)
                        || !imported.modelled.is_empty() =>
                {
                    found.written.extend(imported.written.iter().any(may_be_hidden).then_some(written));
                    found.entries.extend(imported.entries);
                    found.modelled.extend(imported.modelled);
                    found.written.extend(imported.written);
                }
                Some(imported) => return *found = imported,
                None => found.written.push(written),
            }
        }
        if has_using {
            self.hide_imported_getters(outline, class, found);
        }
    }

    /// Without parameters, it is certain which imported functions the class's own hide.
    fn hide_imported_getters(&self, outline: &Outline, class: Class, found: &mut Found) {
        let qualifiers = |written: &Written| {
            let signature = outline.signature(&written.declaration).filter(|_| written.has_object())?;
            let is_plain = !(signature.is_template || signature.is_constrained || signature.is_variadic);
            (is_plain && signature.parameters.is_empty()).then_some((signature.cv, signature.needs_rvalue))
        };
        let is_own = |written: &Written| written.class == Some(class);
        let hiding: Vec<_> = found.written.iter().filter(|own| is_own(own)).filter_map(qualifiers).collect();
        found.written.retain(|other| is_own(other) || qualifiers(other).is_none_or(|theirs| !hiding.contains(&theirs)));
        found.entries.retain(|entry| {
            let is_imported = function::owner(self.db, *entry).is_some_and(|owner| !owner.same(self.db, class));
            if entry.tag(self.db) != gimli::DW_TAG_subprogram || !is_imported {
                return true;
            }
            let other = function::function(self.db, *entry);
            let is_hidden = other.object.is_some_and(|cv| hiding.contains(&(cv, other.needs_rvalue)));
            other.is_template || other.variadic || !other.params.is_empty() || !is_hidden
        });
    }

    /// Any chain of using-declarations ends at this base, whatever its aliases stand for.
    fn only_base_declaring(&self, outline: &Outline, class: Class, name: &str) -> Option<Class> {
        let mut only = None;
        for (base, _) in class.subobjects(self.db).iter().skip(1) {
            let scope = self.class_definition(*base)?.inner()?;
            described_layout(self.db, *base).as_ref()?;
            let is_own = |own: &Declaration| own.declares_name() && own.kind != Kind::Using;
            if outline.declared_in(scope, key_of(name)).iter().any(is_own) && only.replace(*base).is_some() {
                return None;
            }
        }
        only
    }

    /// What `using Base::name` names.
    fn imported_member(&self, outline: &Outline, using: &Written, name: &str, wanted: LookupKind) -> Option<Found> {
        let (declaration, class) = (&using.declaration, using.class?);
        (declaration.kind == Kind::Using && declaration.key != Key::USING_ENUM).then_some(())?;
        let qualifier = outline.one_line(Extent { start: declaration.value.start, end: declaration.name });
        let find = |checker: &mut Checker<'_>| {
            // `using enum` declares names that it does not spell.
            let is_spelled =
                outline.named(Key::USING_ENUM).iter().all(|own| outline.scope(own.scope).kind != ScopeKind::Class);
            let base = match checker.only_base_declaring(outline, class, name).filter(|_| is_spelled) {
                Some(only) => Some(only),
                None => checker.written_type(qualifier.trim_end_matches([':', ' ']))?.class(),
            };
            let path =
                base.and_then(|base| class.paths_to(checker.db, base).first().copied().filter(|path| !path.is_empty()));
            let Some((base, path)) = base.zip(path) else { return Ok(None) };
            let mut found = checker.find_member(base, name, wanted, Span::default())?;
            let onward = found.member_of.take().map_or_else(Vec::new, |(_, onward)| onward);
            Ok((!found.is_empty()).then(|| Found { member_of: Some((class, [path, &onward].concat())), ..found }))
        };
        self.helper().in_context(self.context_of(using), find).flatten()
    }

    /// Whether a class around the stop, or one of its bases, has a field or a method of this name.
    pub(in crate::check) fn may_need_object(&self, name: &str) -> bool {
        let has_it = |class: Class| {
            let (found, _) =
                self.helper().apart(|own| own.find_member(class, name, LookupKind::Anything, Span::default()));
            found.is_ok_and(|found| {
                let is_method = |own: &Written| own.declaration.kind == Kind::Function && own.has_object();
                found.field.is_some() || found.written.iter().any(is_method)
            })
        };
        self.classes_around().into_iter().flat_map(|class| class.subobjects(self.db)).any(|(class, _)| has_it(*class))
    }

    /// The class's constructors, or its conversion functions, as the source has them.
    pub(in crate::check) fn written_specials(&self, class: Class, name: &str) -> Vec<Written> {
        let Some(outline) = self.own_outline() else { return Vec::new() };
        let scopes = self.class_definitions(class).iter().filter_map(Declaration::inner);
        let all = scopes.flat_map(|scope| outline.declared_in(scope, key_of(name))).filter(|own| own.declares_name());
        all.map(|own| Written { declaration: *own, class: Some(class), is_late: false }).collect()
    }

    /// A constructor or conversion function of the class that the debug info may lack: a template, or an inherited one.
    pub(in crate::check) fn unrecorded_special(&self, class: Class, name: &str) -> Option<Declaration> {
        if !self.modelled_members(class, name).is_empty() {
            return None;
        }
        let is_undescribed = described_layout(self.db, class).is_none();
        let mut all = self.written_specials(class, name).into_iter().map(|own| own.declaration);
        // clang leaves out a member whose result is deduced, until it is used.
        let is_deduced = |own: &Declaration| {
            own.key == Key::CONVERSION
                && self.outline().is_some_and(|outline| outline.slice(own.declarator).contains("auto"))
        };
        all.find(|own| is_undescribed || is_deduced(own) || own.kind != Kind::Function || own.has(Traits::TEMPLATE))
    }

    /// Whether a conversion function that is no template, and whose result fits exactly, beats all unrecorded ones.
    /// A template loses a tie, but it may add fewer qualifiers to the object.
    pub(in crate::check) fn beats_conversion_templates(&self, from: Type, adds_const: bool) -> bool {
        let Some((outline, class)) = self.own_outline().zip(from.class()) else { return false };
        let is_beaten = |own: &Written| {
            outline.signature(&own.declaration).is_some_and(|signature| {
                let is_recorded = !signature.is_template && !signature.result.contains("auto");
                is_recorded
                    || signature.is_template
                        && signature.needs_rvalue.is_none()
                        && (signature.cv.is_const || !adds_const)
            })
        };
        class.subobjects(self.db).iter().all(|(own, _)| {
            described_layout(self.db, *own).is_some()
                && self.written_specials(*own, crate::models::CONVERSION).iter().all(is_beaten)
        })
    }

    pub(in crate::check) fn doubt_conversion_templates(&self, from: Type, span: Span) {
        for (class, _) in from.class().map_or(&[][..], |class| class.subobjects(self.db)) {
            if let Some(template) = self.unrecorded_special(*class, crate::models::CONVERSION) {
                self.doubt_declaration("operator", &template, span);
            }
        }
    }

    /// A template may be a better way to copy, and makes a class no aggregate.
    pub(in crate::check) fn doubt_constructor_templates(&self, class: Class, span: Span) {
        if let Some(template) = self.unrecorded_special(class, crate::models::CONSTRUCTOR) {
            self.doubt_declaration(class.name(self.db), &template, span);
        }
    }

    /// Braces prefer a constructor that takes an `initializer_list`, whatever else fits.
    pub(in crate::check) fn doubt_list_constructor_templates(&self, class: Class, span: Span) {
        let Some(outline) =
            self.own_outline().filter(|_| self.modelled_members(class, crate::models::CONSTRUCTOR).is_empty())
        else {
            return;
        };
        let takes_list =
            |own: &Declaration| own.has(Traits::TEMPLATE) && outline.slice(own.declarator).contains("initializer_list");
        if let Some(own) =
            self.written_specials(class, crate::models::CONSTRUCTOR).iter().find(|own| takes_list(&own.declaration))
        {
            self.doubt_declaration(class.name(self.db), &own.declaration, span);
        }
    }

    /// Whether an enum's underlying type was written out.
    pub(in crate::check) fn has_fixed_type(&self, entry: Entry, span: Span) -> bool {
        let fixed = self.definitions_of(Some(entry)).iter().map(|own| !own.specifiers.is_empty()).collect::<Vec<_>>();
        if fixed.contains(&true) && fixed.contains(&false) {
            self.doubt("the debug info does not show which of the enums on one line this is".into(), span);
        }
        fixed.contains(&true)
    }

    /// Packing leaves no trace where no member ends up misaligned.
    pub(in crate::check) fn doubt_packing(&self, ty: Type, span: Span) {
        let is_given = |site: crate::Site| {
            site.unit(self.db).switches(self.db).as_ref().is_some_and(|it| it.contains("-fpack-struct"))
        };
        let packs = self.has_flag(|flags| flags.packs) || self.witness.site.is_some_and(is_given);
        if packs && ty.innermost(self.db).class().is_some() {
            self.doubt("the unit packs its classes, which debug info does not record".into(), span);
        }
        let (mut pending, mut seen) = (vec![ty], Vec::new());
        while let Some(part) = pending.pop().filter(|_| self.own_outline().is_some() && seen.len() < MAX_PARTS) {
            let Some(class) = part.innermost(self.db).class().filter(|class| !seen.contains(class)) else { continue };
            seen.push(class);
            let is_packed = |own: &Declaration| {
                let has_packed_member =
                    || self.outline().is_some_and(|outline| outline.slice(own.value).contains("packed"));
                own.has(Traits::PACKED) || has_packed_member()
            };
            if self.class_definitions(class).iter().any(is_packed) {
                self.doubt(format!("`{}` is packed, which debug info does not record", self.spell(class.into())), span);
            }
            pending.extend(class.layout(self.db).into_iter().flat_map(|layout| layout.parts()));
        }
    }

    /// Whether a bit-field without a name, which debug info omits, may align the type. The layout or the source shows one.
    pub(in crate::check) fn has_unnamed_bits(&self, ty: Type) -> bool {
        let (db, realm, mut pending, mut seen) = (self.db, self.realm(), vec![ty], Vec::new());
        let counts = realm.machine(db).data.aligns_to_unnamed_bits;
        while let Some(part) = pending.pop().filter(|_| counts && seen.len() < MAX_PARTS) {
            let Some(class) = part.innermost(db).class().filter(|class| !seen.contains(class)) else { continue };
            seen.push(class);
            let Some(layout) = class.layout(db) else { continue };
            let is_written = match (self.own_outline(), self.class_definitions(class)) {
                (Some(outline), written) if !written.is_empty() => {
                    written.iter().any(|own| may_have_unnamed_bits(outline.slice(own.value)))
                }
                _ => class.has_gap(db),
            };
            if is_written {
                return true;
            }
            pending.extend(layout.parts());
        }
        false
    }

    /// `alignof(x)` is the alignment of the declaration, and an operand has only a type.
    pub(in crate::check) fn doubt_own_alignment(&self, name: &str, span: Span) {
        let Some(outline) = self.own_outline() else { return };
        let is_special = |own: &&Declaration| {
            own.kind == Kind::Variable
                && (outline.has_type_attribute(own) || outline.scope(own.scope).flags.contains(Traits::PACKED))
        };
        if let Some(own) = outline.named(Key::of(name)).iter().find(is_special) {
            self.doubt(format!("the `{name}` of {} has an alignment of its own", outline.describe(own.name)), span);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bit_field_without_a_name_is_seen_in_the_text() {
        let bodies = ["{ char a; int :0; }", "{ char a; uint32_t : 3; }", "{ int a : 3; public: Word b : 2; }"];
        assert_eq!(bodies.map(super::may_have_unnamed_bits), [true, true, false]);
    }
}
