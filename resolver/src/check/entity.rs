//! From a written name to the one thing that it means.

use gimli::constants::*;
use offsight_grammar::{Name, NameKind, Segment, Span};

use super::find::{Found, Implied, LookupKind};
use super::inline::Binding;
use super::operand::{Category, Detail, Operand};
use super::source::found_for_binding;
use super::{Checker, Term};
use crate::diagnostic::ill_formed;
use crate::names::{self, Namespace, Parent};
use crate::stack::deeper;
use crate::storage::variable_for;
use crate::templates::{self, Argument};
use crate::{Code, Diagnostic, Entry, Outcome, Step, Storage, Type, Use, function, plan};

#[derive(Clone)]
pub(super) enum Entity {
    Term(Term),
    Namespace(Namespace),
    /// A non-static data member, real or modelled, which still needs its object.
    Field(Found),
    /// Functions, or a class template without arguments, whose deduction guides they are.
    Functions(Found),
}

/// A member's entry is a static one here, since fields are found in layouts.
fn is_variable_tag(tag: DwTag) -> bool {
    matches!(tag, DW_TAG_variable | DW_TAG_member | DW_TAG_formal_parameter)
}

fn is_value_tag(tag: DwTag) -> bool {
    is_variable_tag(tag) || matches!(tag, DW_TAG_enumerator | DW_TAG_template_value_parameter)
}

impl Checker<'_> {
    /// The parser also asks about readings that it then drops, so a doubt does not count here.
    pub(super) fn name_kind(&mut self, name: &Name) -> NameKind {
        self.apart(|checker| checker.kind_of(name)).0
    }

    fn kind_of(&mut self, name: &Name) -> NameKind {
        let found = self.find_name(name, LookupKind::Anything, None);
        let is_template = |entry: &Entry| templates::is_instance(self.db, *entry);
        match found {
            _ if name.last().decltype_operand().is_some() => NameKind::Type,
            Ok(Found { implied: Some(Implied::Pack(elements)), .. }) => match elements.first() {
                Some(Found { implied: Some(Implied::Argument(Argument::Type(_))), .. }) => NameKind::Type,
                _ => NameKind::Value,
            },
            Ok(found) if name.last().args.is_some() || !found.entries.iter().any(is_template) => {
                match self.interpret(found, name, LookupKind::Anything) {
                    Ok(Entity::Term(Term::Type(_))) => NameKind::Type,
                    Ok(Entity::Term(Term::Value(_)) | Entity::Field(_)) => NameKind::Value,
                    _ => NameKind::Other,
                }
            }
            _ => NameKind::Other,
        }
    }

    /// Looks up the last segment. After `.` or `->`, `object` is the class to look in first.
    pub(super) fn find_name(&mut self, name: &Name, wanted: LookupKind, object: Option<Type>) -> Outcome<Found> {
        let last = name.last();
        let span = self.locate(last.span);
        if last.decltype_operand().is_some() {
            return Ok(Found::default());
        }
        let bound = self.bound(&last.identifier).filter(|_| !name.is_qualified() && object.is_none());
        if let Some(found) = bound.as_ref().and_then(found_for_binding) {
            return Ok(found);
        }
        let mut found = match (self.qualifier(name, object)?, object) {
            (Some(Entity::Namespace(namespace)), _) => self.find_in_namespace(namespace, &last.identifier, wanted),
            (Some(Entity::Term(Term::Type(ty))), _) | (None, Some(ty)) => {
                self.find_in_type(ty, &last.identifier, wanted, span)?
            }
            (None, None) => self.find_unqualified(&last.identifier, wanted, false, span)?,
            (Some(_), _) => {
                return ill_formed(
                    "only a class, an enum or a namespace can come before `::`",
                    self.locate(name.span()),
                );
            }
        };
        // With arguments, a class's own name means its template.
        if let (Some(Implied::Argument(Argument::Type(own))), Some(_), Some(_)) =
            (&found.implied, &found.member_of, &last.args)
            && let Some(Parent::Namespace(namespace)) = own.class().map(|class| class.parent(self.db))
        {
            found = self.find_in_namespace(namespace, &last.identifier, wanted);
        }
        Ok(found)
    }

    /// What the name's qualifiers name, if it has any.
    pub(super) fn qualifier(&mut self, name: &Name, object: Option<Type>) -> Outcome<Option<Entity>> {
        if name.qualifiers().is_empty() {
            return Ok(name.global.then(|| Entity::Namespace(Namespace::global(self.db))));
        }
        if name.segments.len() > offsight_grammar::MAX_NESTING {
            return Err(Diagnostic::new(Code::Limit, "the name has too many qualifiers", self.locate(name.span())));
        }
        let outer = Name { global: name.global, segments: name.qualifiers().to_vec() };
        let in_object = object
            .filter(|_| !outer.is_qualified())
            .map(|_| self.find_name(&outer, LookupKind::Scopes, object))
            .transpose()?;
        let found = match in_object.filter(|found| !found.is_empty()) {
            Some(found) => found,
            None => deeper(|| self.find_name(&outer, LookupKind::Scopes, None))?,
        };
        self.interpret(found, &outer, LookupKind::Scopes).map(Some)
    }

    pub(super) fn entity(&mut self, name: &Name, wanted: LookupKind) -> Outcome<Entity> {
        match name.identifier().and_then(|identifier| self.bound(identifier)) {
            Some(Binding::Value(operand)) => return Ok(Entity::Term(Term::Value(operand))),
            Some(Binding::Values(_) | Binding::Arguments(_)) if self.frame.is_some() => {
                return ill_formed(format!("the pack `{name}` needs `...` or a subscript"), self.locate(name.span()));
            }
            _ => {}
        }
        let found = self.find_name(name, wanted, None)?;
        self.refuse_if_unseen(name, &found)?;
        if let Some(identifier) = name.identifier() {
            self.refuse_if_a_scope_was_lost(&found, identifier, name.span())?;
        }
        self.interpret(found, name, wanted)
    }

    pub(super) fn name(&mut self, name: &Name) -> Outcome<Term> {
        let span = self.locate(name.span());
        match self.entity(name, LookupKind::Anything)? {
            Entity::Term(term) => Ok(term),
            Entity::Namespace(_) => ill_formed(format!("`{name}` is a namespace"), span),
            Entity::Field(found) => self.implicit_field(found, name, span).map(Term::Value),
            Entity::Functions(found) => self
                .only_function(&found, name, span)
                .and_then(|entry| self.function_value(entry, span))
                .map(Term::Value),
        }
    }

    pub(super) fn argument_term(&self, argument: Argument, span: Span) -> Outcome<Term> {
        match argument {
            Argument::Type(ty) => Ok(Term::Type(ty)),
            Argument::Value(bits, ty) => Ok(Term::Value(Operand::constant(ty, bits, span))),
            Argument::Other(text) => Err(Diagnostic::new(
                Code::Unsupported,
                format!("the debug info gives the template argument `{text}` only by name"),
                span,
            )),
        }
    }

    pub(super) fn interpret(&mut self, found: Found, name: &Name, wanted: LookupKind) -> Outcome<Entity> {
        let (db, last, span) = (self.db, name.last(), self.locate(name.span()));
        if let Some(operand) = last.decltype_operand() {
            return self.decltype(operand).map(|ty| Entity::Term(Term::Type(ty)));
        }
        if let Some(entity) = self.interpret_written(&found, name, span)? {
            return Ok(entity);
        }
        let is_runtimes = |entry: &Entry| entry.module(db).role(db) == crate::Role::Runtime;
        if self.witness.site.is_none() && !found.entries.is_empty() && found.entries.iter().all(is_runtimes) {
            self.refuse_other_blocks(name, span)?;
        }
        let tag = |entry: &Entry| entry.tag(db);
        let is_value = |entry: &Entry| is_value_tag(tag(entry));
        let modelled_term = found.modelled.iter().any(|item| !item.item.is_function());
        let is_template = found.entries.iter().any(|entry| templates::is_instance(db, *entry));
        if last.args.is_some() && (found.field.is_some() || !is_template && found.entries.iter().any(is_value)) {
            self.data_members.push(last.span.start);
            return ill_formed(format!("`{}` is not a template", last.identifier), span);
        }
        if found.field.is_some()
            || found.modelled.first().is_some_and(|item| item.item.kind == crate::models::ItemKind::Field)
        {
            return Ok(Entity::Field(found));
        }
        if modelled_term && (found.entries.is_empty() || is_template) {
            return self.modelled_term(&found.modelled, last, span).map(Entity::Term);
        }
        let declares_function = found.entries.iter().any(|entry| tag(entry) == DW_TAG_subprogram);
        let has_functions = declares_function || !modelled_term && !found.modelled.is_empty();
        let names_class = found.modelled_class_in.is_some() || !found.entries.is_empty() && !declares_function;
        let values: Vec<Entry> = found.entries.iter().copied().filter(is_value).collect();
        if !values.is_empty() {
            let values = if is_template { self.named_instances(&values, last, span)? } else { values };
            return self.value_entry(&values, name, span).map(Entity::Term);
        }
        if has_functions && (!names_class || last.args.is_none() && is_template) {
            return Ok(Entity::Functions(found));
        }
        if let Some(entry) = found.entries.iter().find(|entry| tag(entry) == DW_TAG_namespace) {
            return Ok(Entity::Namespace(Namespace::opened_by(db, &entry.die(db))));
        }
        if is_template || found.entries.is_empty() && found.modelled_class_in.is_some() {
            return match last.args.is_none() && has_functions {
                true => Ok(Entity::Functions(found)),
                false => self.instance(&found, name, span).map(|ty| Entity::Term(Term::Type(ty))),
            };
        }
        if !found.entries.is_empty() {
            return self.type_entry(&found.entries, name, span).map(|ty| Entity::Term(Term::Type(ty)));
        }
        match found.implied {
            Some(Implied::Argument(argument)) => self.argument_term(argument, span).map(Entity::Term),
            Some(Implied::Enumerator(ty, value)) => Ok(Entity::Term(Term::Value(Operand::constant(ty, value, span)))),
            Some(Implied::Constant(local, bits)) => {
                Ok(Entity::Term(Term::Value(self.constant_local(local, bits, span))))
            }
            Some(Implied::Index(slot)) => Ok(Entity::Term(Term::Value(self.input(slot, span)))),
            Some(Implied::Namespace(namespace)) => Ok(Entity::Namespace(namespace)),
            Some(Implied::Pack(elements)) => self.pack_entity(&elements, name, span),
            Some(Implied::InOuterFrame { variable, function }) => {
                let variable = crate::variable(db, variable).clone();
                let (ty, step) = (variable.ty, Step::OuterVariable { variable, function, span });
                Ok(Entity::Term(Term::Value(self.object_at(ty, step.into(), Category::Lvalue, span))))
            }
            None => self.last_resort(name, wanted, span),
        }
    }

    fn type_entry(&mut self, entries: &[Entry], name: &Name, span: Span) -> Outcome<Type> {
        if name.last().args.is_some() {
            return ill_formed(format!("`{}` is not a template", name.last().identifier), span);
        }
        let types: Vec<Type> = entries.iter().map(|entry| self.type_named_by(*entry)).collect();
        match types.iter().find(|other| !other.same(self.db, types[0])) {
            Some(other)
                if other.size(self.db) != types[0].size(self.db)
                    || other.class().is_some()
                    || other.spell_for_source(self.db) != types[0].spell_for_source(self.db) =>
            {
                Err(self.ambiguous(entries, name, span))
            }
            _ => Ok(types[0]),
        }
    }

    fn ambiguous(&self, entries: &[Entry], name: &Name, span: Span) -> Box<Diagnostic> {
        let describe = |entry: &Entry| match entry.die(self.db).declared_at() {
            Some(at) => format!("`{}` at {}:{}", entry.spell(self.db), at.file.display(), at.line),
            None => format!("`{}`", entry.spell(self.db)),
        };
        let listed: Vec<String> = entries.iter().take(4).map(describe).collect();
        Diagnostic::new(Code::Ambiguous, format!("`{name}` is ambiguous: it may be {}", listed.join(", or ")), span)
    }

    fn value_entry(&mut self, entries: &[Entry], name: &Name, span: Span) -> Outcome<Term> {
        let db = self.db;
        let mut entries = entries.to_vec();
        if entries.len() > 1 {
            // Another unit's `static` is only a convenience, where nothing else has the name.
            let is_visible = |entry: &Entry| {
                entry.die(db).is_external()
                    || self.scope.home(db).is_some_and(|home| {
                        (home.module, home.unit) == (entry.module(db), entry.die(db).declaration().id().unit)
                    })
            };
            if entries.iter().any(is_visible) {
                entries.retain(is_visible);
            }
            let first = entries[0];
            let value = |entry: Entry| entry.die(db).inherited(|die| die.constant(DW_AT_const_value));
            // The names of `width<1>` and `width<1L>` are alike, and their symbols are not.
            let symbol = |entry: Entry| entry.die(db).linkage_name().filter(|_| templates::is_instance(db, entry));
            let is_same = |other: &Entry| {
                names::identity(db, *other) == names::identity(db, first)
                    && symbol(*other).zip(symbol(first)).is_none_or(|(a, b)| a == b)
                    && (other.die(db).is_external()
                        || (other.module(db), other.id(db).unit) == (first.module(db), first.id(db).unit)
                        || value(first).is_some() && value(*other) == value(first))
            };
            if !entries.iter().all(is_same) && !matches!(names::parent(db, first), Parent::Block(_)) {
                return Err(self.ambiguous(&entries, name, span));
            }
        }
        let Some(&entry) = entries.first() else { return Err(self.never_instantiated(name, span)) };
        if is_variable_tag(entry.tag(db)) {
            // Not even its type is known, if only other modules declare it.
            let user = self.scope.user_of(db, entry);
            if user != entry.module(db)
                && let Storage::Unknown(why) = &variable_for(db, entry, user).storage
            {
                return Err(why.clone().at(span));
            }
            return Ok(Term::Value(self.variable(entry, span)));
        }
        let die = entry.die(db);
        match die.tag() {
            DW_TAG_template_value_parameter => {
                self.argument_term(templates::argument_of(db, entry.module(db), &die), span)
            }
            _ => {
                let ty = die.parent().map_or(Type::INT, |parent| self.type_named_by(entry.sibling(db, &parent)));
                let bits = die.constant(DW_AT_const_value).map(|value| self.representation(ty).wrap(value.bits()));
                bits.map(|bits| Term::Value(Operand::constant(ty, bits, span))).ok_or_else(|| {
                    Diagnostic::new(Code::OptimisedOut, format!("`{name}` has no value in the debug info"), span)
                })
            }
        }
    }

    pub(super) fn variable(&mut self, entry: Entry, span: Span) -> Operand {
        let variable = variable_for(self.db, entry, self.scope.user_of(self.db, entry));
        let mut operand =
            self.object_at(variable.ty, Step::Variable(variable.clone(), span).into(), Category::Lvalue, span);
        if variable.ty.referent(self.db).is_some() {
            operand.declared = crate::scope::type_behind_reference(self.db, entry).or(operand.declared);
        }
        if let crate::Kind::Array(_, None) = variable.ty.without_reference(self.db).kind
            && let Some((holder, is_last_index)) = crate::storage::length_of(self.db, entry)
        {
            let size = crate::Scalar::U64;
            let stored = plan::load_word(Step::Variable(holder, span).into(), span);
            let extra = plan::constant(is_last_index.into());
            return operand.with(Detail::Length(plan::binary(
                offsight_grammar::BinaryOp::Add,
                size,
                stored,
                extra,
                span,
            )));
        }
        // Another module's constant says nothing of the copy that is used here.
        let is_folded = variable.ty.cv.is_const
            && (variable.module == entry.module(self.db)
                || self.scope.user_of(self.db, entry) == entry.module(self.db));
        let known =
            variable.constant(self.db).or_else(|| is_folded.then(|| crate::storage::constant_value(self.db, entry))?);
        if known.is_some() && !variable.ty.cv.is_const {
            self.products.note_propagated(span);
        }
        operand.with(known.map_or(Detail::None, Detail::Known))
    }

    /// The segment's template arguments, and those of `entries` that are instances for them.
    pub(super) fn instances(
        &mut self,
        entries: &[Entry],
        segment: &Segment,
        span: Span,
    ) -> Outcome<(Vec<Argument>, Vec<Entry>)> {
        let Some(args) = &segment.args else {
            return ill_formed(format!("`{}` is a template, and needs its arguments", segment.identifier), span);
        };
        let args = self.template_arguments(args)?;
        let matching = templates::instances_for(self.db, entries, &args);
        Ok((args, matching))
    }

    fn named_instances(&mut self, entries: &[Entry], segment: &Segment, span: Span) -> Outcome<Vec<Entry>> {
        let (args, matching) = self.instances(entries, segment, span)?;
        if let Some(instance) = matching.first() {
            self.doubt_instance(*instance, &args, span);
        }
        Ok(matching)
    }

    pub(super) fn never_instantiated(&self, name: &Name, span: Span) -> Box<Diagnostic> {
        let error = Diagnostic::new(
            Code::NeverInstantiated,
            format!("`{name}` was never instantiated, so the debug info does not describe it"),
            span,
        );
        error.help("use it once in the program; if it has default template arguments, try writing them out")
    }

    pub(super) fn only_function(&mut self, found: &Found, name: &Name, span: Span) -> Outcome<Entry> {
        let mut entries = self.distinct_functions(&found.entries);
        if name.last().args.is_some() {
            entries = self.named_instances(&entries, name.last(), span)?;
        }
        match entries[..] {
            [only] if name.last().args.is_some() || !function::function(self.db, only).is_template => {
                self.doubt_overloads(found, Some(only), &name.last().identifier, span);
                Ok(only)
            }
            [] | [_] => {
                self.doubt_overloads(found, None, &name.last().identifier, span);
                ill_formed(format!("`{name}` is a function or a template, and needs its arguments"), span)
            }
            _ => Err(self.ambiguous(&entries, name, span)),
        }
    }

    pub(super) fn function_value(&mut self, entry: Entry, span: Span) -> Outcome<Operand> {
        let step = match function::code(self.db, entry, self.scope.user_of(self.db, entry), Use::Address) {
            Ok(function::Body::At(module, address)) => Step::Address(module, address).into(),
            Err(why) => Step::Refuse(why.at(span), None).into(),
            _ => {
                let error = Diagnostic::new(
                    Code::NeverInstantiated,
                    format!(
                        "`{}` has no code in the binary, so it has no address",
                        function::declarator(self.db, entry)
                    ),
                    span,
                );
                Step::Refuse(error, None).into()
            }
        };
        Ok(Operand::lvalue(function::function(self.db, entry).ty(self.db), step, span))
    }

    pub(super) fn this(&mut self, span: Span) -> Outcome<Operand> {
        let db = self.db;
        let missing =
            || Diagnostic::new(Code::IllFormed, "there is no `this` here", span).because(crate::Cause::NoThis);
        if let Some(frame) = &self.frame {
            let object = frame.this.clone().ok_or_else(missing)?;
            return Ok(Operand::prvalue(object.ty.pointer(db), object.step, span));
        }
        if let Some(context) = self.foreign_context() {
            let object = context.this.clone().ok_or_else(missing)?;
            return Ok(Operand::prvalue(object.ty.pointer(db), object.step, span));
        }
        if let Some(unseen) = self.scope.unseen(db) {
            return Err(unseen.refusal("`this` is not known").at(span));
        }
        let (parameter, class) =
            self.scope.object(db).ok_or_else(|| self.dropped_this(span).unwrap_or_else(missing))?;
        let object = match class.is_closure(db) {
            true => self.find_capture("this").ok_or_else(missing).and_then(|found| self.captured(found, span))?,
            false => self.variable(parameter, span),
        };
        match object.ty.class() {
            // `[*this]` holds a copy.
            Some(_) => Ok(Operand::prvalue(object.ty.pointer(db), plan::member(object.step, 0, None), span)),
            None => self.rvalue(object),
        }
    }
}
