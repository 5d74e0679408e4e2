//! Whether a function that the debug info lacks could win a call.
//!
//! Deducing and substituting a template in full is the compiler's work. So each other declaration is given the best
//! conversions that it could possibly have. The choice stands if it beats those, and is otherwise in doubt.

use std::cmp::Ordering;

use offsight_grammar::{Cv, Expr, ExprKind, NoScope, Span, TypeId, cpp_tokens, parse_type};
use offsight_source::{
    DeclarationKind as Kind, Key, Outline, Parameter, ScopeKind, Signature, TemplateParameter, Traits,
};

use super::Written;
use crate::check::Checker;
use crate::check::find::Found;
use crate::check::implicit::Conversion;
use crate::check::modelled::Modelled;
use crate::check::operand::Operand;
use crate::check::overload::{Call, Callee, Form, Overload, Viable};
use crate::check::stand_in::entry_of;
use crate::check::standard::Rank;
use crate::class::described_layout;
use crate::models::{CONSTRUCTOR, CONVERSION};
use crate::types::Alias;
use crate::{Entry, Kind as TypeKind, Type, function};

/// A parameter's type without its reference and qualifiers, and those.
pub(super) fn peeled(pattern: &TypeId) -> (&TypeId, Cv, Option<bool>) {
    let (inner, reference) = match pattern {
        TypeId::Reference(inner) => (&**inner, Some(false)),
        TypeId::RvalueReference(inner) => (&**inner, Some(true)),
        other => (other, None),
    };
    match inner {
        TypeId::Qualified(cv, bare) => (bare, *cv, reference),
        bare => (bare, Cv::NONE, reference),
    }
}

fn is_bare(expr: &Expr, is_open: &dyn Fn(&str) -> bool) -> bool {
    match &expr.kind {
        ExprKind::Pack(inner) => is_bare(inner, is_open),
        _ => expr.identifier().is_some_and(is_open),
    }
}

/// Whether the call leaves a template's parameter to its default, which an instance may not have been made with.
fn takes_a_default(
    outline: &Outline,
    call: &Call<'_>,
    declaration: &offsight_source::Declaration,
    signature: &Signature,
) -> bool {
    let header = outline.template_of(declaration).and_then(|scope| outline.template_parameters(scope));
    let is_deduced = |name: &str| {
        let mentions = |own: &Parameter| cpp_tokens(own.ty.as_bytes()).any(|token| own.ty[token.range] == *name);
        signature.parameters.iter().any(mentions)
    };
    let mut open = header.iter().flatten().skip(call.explicit.as_ref().map_or(0, Vec::len));
    open.any(|own| own.has_default && own.name.as_deref().is_some_and(|name| !is_deduced(name)))
}

impl Checker<'_> {
    /// Whether a declaration is the library's own, which the model stands for.
    pub(super) fn is_stood_for_by(&self, outline: &Outline, written: &Written, model: &Modelled) -> bool {
        let path = outline.path(outline.namespace_around(written.declaration.scope));
        let is_of_its_class = model.class.is_some()
            && (written.class.is_some() || path.is_empty() && model.namespace.path(self.db).is_empty());
        let is_of_the_runtime = path.first().is_none_or(|top| top.starts_with("__") || *top == "std")
            && self.is_installed(outline, &written.declaration);
        is_of_its_class || is_of_the_runtime || self.shares_library(outline, written, model.namespace)
    }

    /// Whether every declaration of a name is of one kind.
    fn is_only(outline: &Outline, name: &str, kind: Kind) -> bool {
        let mut types = outline
            .named(Key::of(name))
            .iter()
            .filter(|own| own.may_name_scope() && own.kind != Kind::Using)
            .peekable();
        types.peek().is_some() && types.all(|own| own.kind == kind)
    }

    /// Whether the argument's class is, or may derive from, a class of this name.
    fn may_derive_from(&self, outline: &Outline, arg: &Operand, name: &str) -> bool {
        let db = self.db;
        let has_it = |class: crate::Class| class.subobjects(db).iter().any(|(own, _)| own.name(db) == name);
        arg.ty.class().is_some_and(|class| has_it(class) || self.has_unrecorded_bases(outline, class))
    }

    /// Whether the class or one of its bases is only declared in the debug info, and has bases in the source.
    fn has_unrecorded_bases(&self, outline: &Outline, class: crate::Class) -> bool {
        let has_bases = |own: &offsight_source::Declaration| {
            own.inner().is_some_and(|inner| !outline.scope(inner).clause.is_empty())
        };
        class.subobjects(self.db).iter().any(|(own, _)| {
            described_layout(self.db, *own).is_none() && self.class_definitions(*own).iter().any(has_bases)
        })
    }

    /// Bases that the debug info lacks may bring the functions of any namespace, and their friends.
    pub(in crate::check) fn doubt_unrecorded_associates(&self, name: &str, args: &[Operand], known: &[Callee]) {
        let (db, Some(outline)) = (self.db, self.own_outline()) else { return };
        let hides_bases = |arg: &&Operand| {
            let class = arg.ty.pointee(db).unwrap_or(arg.ty).class();
            class.is_some_and(|class| self.has_unrecorded_bases(outline, class))
        };
        let Some(arg) = args.iter().find(hides_bases) else { return };
        let is_missed = |own: &&offsight_source::Declaration| {
            own.kind == Kind::Function
                && (own.has(Traits::FRIEND)
                    || own.declares_name() && outline.scope(own.scope).kind == ScopeKind::Namespace)
                && !self.is_installed(outline, own)
                && !known.iter().filter_map(Callee::written).any(|other| other.declaration == **own)
        };
        if let Some(missed) = outline.named(Key::of(name)).iter().find(is_missed) {
            self.doubt_declaration(name, missed, arg.span);
        }
    }

    /// The argument, bound as well as a parameter of this form allows.
    fn at_best(&self, arg: &Operand, cv: Cv, reference: Option<bool>) -> Conversion {
        let to = match reference {
            Some(is_rvalue) => arg.ty.qualified(cv).reference(self.db, is_rvalue && !arg.is_lvalue()),
            None => arg.ty.decayed(self.db),
        };
        Conversion::new(Rank::Exact, to)
    }

    fn may_have_unrecorded_conversion(&self, outline: &Outline, arg: &Operand) -> bool {
        arg.ty.class().is_some_and(|class| {
            class.subobjects(self.db).iter().any(|(own, _)| self.unrecorded_special(*own, CONVERSION).is_some())
                || self.has_unrecorded_bases(outline, class)
        })
    }

    /// Whether a class operand may have a conversion function at all.
    pub(super) fn may_have_conversion(&mut self, outline: &Outline, arg: &Operand) -> bool {
        self.has_converters(arg) || self.may_have_unrecorded_conversion(outline, arg)
    }

    fn may_convert_unrecorded(&self, outline: &Outline, arg: &Operand, to: Type) -> bool {
        to.without_reference(self.db).class().is_some_and(|class| {
            // A model may have only some of its class's constructors.
            self.unrecorded_special(class, CONSTRUCTOR).is_some()
                || !self.modelled_members(class, CONSTRUCTOR).is_empty()
                || self.written_specials(class, CONSTRUCTOR).iter().any(|own| self.has_defaults(own))
        }) || self.may_have_unrecorded_conversion(outline, arg)
    }

    fn has_defaults(&self, written: &Written) -> bool {
        self.outline()
            .and_then(|outline| outline.signature(&written.declaration))
            .is_none_or(|own| own.parameters.iter().any(|own| own.default.is_some()))
    }

    /// The best conversion that a parameter could give an argument. `None` if it cannot take it at all.
    fn best_conversion(
        &mut self,
        outline: &Outline,
        written: &Written,
        parameter: &Parameter,
        arg: &Operand,
        open: &[TemplateParameter],
        call: &Call<'_>,
    ) -> Option<Conversion> {
        // A conversion by a constructor takes no second one.
        let (are_deduced, takes_user) = (call.explicit.is_none(), !matches!(call.form, Form::Converting));
        let is_open = |name: &str| open.iter().any(|own| own.name.as_deref() == Some(name));
        let by_user = Conversion::new(Rank::User, Type::VOID);
        let text = parameter.ty.replace("...", "");
        let Some(pattern) = parse_type(&text, &mut NoScope).ok().filter(|_| arg.items().is_none()) else {
            return Some(self.at_best(arg, Cv::NONE, Some(true)));
        };
        let (bare, cv, reference) = peeled(&pattern);
        let depends = cpp_tokens(text.as_bytes())
            .any(|token| is_open(&text[token.range.clone()]) || &text[token.range] == "auto");
        if !depends && let Some(to) = self.in_context(self.context_of(written), |checker| checker.written_type(&text)) {
            let to = if to.referent(self.db).is_some() { to } else { to.decayed(self.db) };
            let (known, doubt) = self.apart(|checker| checker.find_conversion(arg, to, takes_user));
            let class_of = |ty: Type| ty.pointee(self.db).unwrap_or(ty).without_reference(self.db).class();
            if known.as_ref().is_none_or(|known| known.rank == Rank::User)
                && class_of(to).and(class_of(arg.ty)).is_some_and(|class| self.has_unrecorded_bases(outline, class))
            {
                return Some(Conversion::new(Rank::Exact, to));
            }
            return known
                .or_else(|| (doubt.is_some() || self.may_convert_unrecorded(outline, arg, to)).then_some(by_user));
        }
        let is_class = arg.ty.class().is_some();
        match bare {
            TypeId::Named { name, .. }
                if !is_open(&name.last().identifier)
                    && Checker::is_only(outline, &name.last().identifier, Kind::Class) =>
            {
                let last = name.last();
                if !self.may_derive_from(outline, arg, &last.identifier) {
                    // Deduction takes no conversion.
                    let is_deduced = are_deduced && last.args.iter().flatten().any(|arg| is_bare(arg, &is_open));
                    return (!is_deduced).then_some(by_user);
                }
            }
            TypeId::Named { name, .. }
                if !depends
                    && Checker::is_only(outline, &name.last().identifier, Kind::Enum)
                    && !matches!(arg.ty.kind, TypeKind::Enum(own) if own.die(self.db).name() == Some(&name.last().identifier)) =>
            {
                return is_class.then_some(by_user);
            }
            TypeId::Pointer(_) | TypeId::Array(..)
                if !matches!(arg.ty.decayed(self.db).kind, TypeKind::Pointer(_)) && !arg.is_null_constant() =>
            {
                return is_class.then_some(by_user).filter(|_| !depends || !are_deduced);
            }
            // An alias, or an argument that is written out, may make it any reference.
            TypeId::Named { name, .. }
                if !name.identifier().is_some_and(is_open)
                    || call
                        .explicit
                        .iter()
                        .flatten()
                        .any(|own| own.ty().is_some_and(|ty| ty.referent(self.db).is_some())) =>
            {
                return Some(self.at_best(arg, Cv::NONE, Some(true)));
            }
            _ => {}
        }
        Some(self.at_best(arg, cv, reference))
    }

    /// The best conversions that a declaration could give a call's operands. `None` if it cannot be viable.
    pub(super) fn best_case(
        &mut self,
        outline: &Outline,
        call: &Call<'_>,
        written: &Written,
        signature: &Signature,
    ) -> Option<Vec<Conversion>> {
        let declaration = &written.declaration;
        let (object, args) = call.split(written.has_object());
        let is_excluded = matches!(call.form, Form::Converting)
            && declaration.has(Traits::EXPLICIT)
            && !outline.slice(declaration.specifiers).contains('(');
        let count = args.len()
            + usize::from(
                signature.is_constrained && object.is_some() && outline.slice(declaration.declarator).contains("this"),
            );
        (signature.takes(count) && !is_excluded && (signature.is_template || call.explicit.is_none())).then_some(())?;
        let header = outline
            .template_of(declaration)
            .filter(|_| declaration.has(Traits::TEMPLATE))
            .and_then(|scope| outline.template_parameters(scope));
        let (header, explicit) = (header.unwrap_or_default(), call.explicit.as_deref().unwrap_or_default());
        let is_mentioned = |name: &str| outline.words(declaration.declarator).contains(&name);
        let can_be_given = |(index, own): (usize, &TemplateParameter)| match explicit.get(index) {
            Some(given) => !own.is_type || given.ty().is_some(),
            None => own.is_pack || own.has_default || own.name.as_deref().is_some_and(is_mentioned),
        };
        (header.iter().enumerate().all(can_be_given)
            && (explicit.len() <= header.len() || header.iter().any(|own| own.is_pack) || header.is_empty()))
        .then_some(())?;
        let mut conversions = Vec::new();
        match (object, written.class.filter(|_| written.has_object() && count == args.len())) {
            (Some(object), Some(class)) => {
                conversions.push(self.object_conversion(call, object, class, signature.cv, signature.needs_rvalue)?)
            }
            (Some(object), None) => conversions.push(Conversion::identity(object)),
            (None, _) => {}
        }
        for (index, arg) in args.iter().enumerate() {
            let pack = signature.parameters.iter().position(|own| own.is_pack).filter(|at| *at <= index);
            conversions.push(match signature.parameters.get(pack.unwrap_or(index + count - args.len())) {
                Some(parameter) => {
                    let best = self.best_conversion(outline, written, parameter, arg, &header, call)?;
                    (best.rank != Rank::User || !matches!(call.form, Form::Converting)).then_some(best)?
                }
                None => Conversion { rank: Rank::Ellipsis, ..Conversion::identity(arg) },
            });
        }
        Some(conversions)
    }

    /// Whether the choice is certainly better than conversions that another function could at best have.
    pub(super) fn beats(&self, call: &Call<'_>, chosen: &Viable, theirs: &[Conversion], wins_a_tie: bool) -> bool {
        let db = self.db;
        let mut is_better = wins_a_tie;
        for (operand, (own, theirs)) in call.operands().zip(chosen.conversions.iter().zip(theirs)) {
            let adds_qualifiers = |conversion: &Conversion| {
                let to = conversion.to.without_reference(db).decayed(db);
                conversion.rank == Rank::Exact
                    && to.pointee(db).is_some()
                    && !to.same_unqualified(db, operand.ty.decayed(db))
            };
            match self.compare_conversions(operand, own, theirs) {
                Ordering::Greater => return false,
                Ordering::Equal if adds_qualifiers(own) && !adds_qualifiers(theirs) => return false,
                Ordering::Equal => {}
                Ordering::Less => is_better = true,
            }
        }
        is_better
    }

    pub(super) fn is_chosen(
        &mut self,
        outline: &Outline,
        chosen: &Viable,
        written: &Written,
        signature: &Signature,
    ) -> bool {
        match &chosen.target {
            Overload::Described(entry) | Overload::Uninstantiated(entry, _) => {
                self.corresponds(outline, written, signature, *entry)
            }
            Overload::Modelled(model, _) => self.is_stood_for_by(outline, written, model),
            Overload::Written(own) => {
                let params = self.parameter_types(&self.context_of(written), signature);
                self.redeclares(outline, own, written, signature, params.as_deref())
            }
            Overload::Builtin => false,
        }
    }

    /// Whether the call deduces the instance's own parameter types. Its debug info may not show the template's, and an
    /// instance takes more than would deduce it: `f(U &)` for `const int` takes any `int`.
    fn deduces_instance(
        &self,
        outline: &Outline,
        call: &Call<'_>,
        written: &Written,
        signature: &Signature,
        instance: Entry,
    ) -> bool {
        let (db, declaration) = (self.db, &written.declaration);
        let bound = crate::templates::bound_parameters(db, instance);
        if function::generic_parameters(db, instance).is_some()
            && !bound.is_empty()
            && !bound.iter().any(|own| own.in_pack)
        {
            return true;
        }
        let header = outline.template_of(declaration).and_then(|scope| outline.template_parameters(scope));
        let (header, given) = (header.unwrap_or_default(), call.explicit.as_ref().map_or(0, Vec::len));
        let is_open =
            |word: &str| word == "auto" || header.iter().skip(given).any(|own| own.name.as_deref() == Some(word));
        let params = function::function(db, instance).params.iter().zip(call.split(written.has_object()).1);
        params.enumerate().all(|(index, (param, arg))| {
            let pack = signature.parameters.iter().position(|own| own.is_pack).filter(|at| *at <= index);
            let Some(parameter) = signature.parameters.get(pack.unwrap_or(index)) else { return false };
            let words: Vec<&str> =
                cpp_tokens(parameter.ty.as_bytes()).map(|token| &parameter.ty[token.range]).collect();
            let keeps = |from: Cv, to: Cv| from == to || words.contains(&"const") && to == from.union(Cv::CONST);
            let forwards_lvalue = matches!(param.kind, TypeKind::Reference(_)) && parameter.ty.contains("&&");
            let binds_as_deduced =
                param.referent(db).is_none_or(|to| keeps(arg.ty.cv, to.cv) && (arg.is_lvalue() || !forwards_lvalue));
            let pointees = arg.ty.decayed(db).pointee(db).zip(param.without_reference(db).decayed(db).pointee(db));
            !words.iter().any(|word| is_open(word))
                || binds_as_deduced && pointees.is_none_or(|(from, to)| keeps(from.cv, to.cv))
        })
    }

    /// Doubts a choice that another declaration of the source could beat. `None` says that nothing seemed viable.
    pub(in crate::check) fn settle(&mut self, call: &Call<'_>, chosen: Option<&Viable>, callees: &[Callee]) {
        let Some(outline) = self.outline() else { return };
        let (mut is_declared, mut is_contested, mut is_late) = (false, false, true);
        // Debug info describes a function without showing whether this call could come to it.
        let (mut is_callable, mut may_be_unsatisfied) = (false, false);
        for conversion in chosen.iter().flat_map(|chosen| &chosen.conversions) {
            self.keep_doubt(conversion.doubt.clone());
        }
        let model = chosen
            .and_then(|chosen| if let Overload::Modelled(model, _) = &chosen.target { Some(model) } else { None });
        let has_stand_in = call.operands().any(|operand| operand.ty.alias.is_some_and(Alias::is_stand_in));
        for written in callees.iter().filter_map(Callee::written) {
            if model.is_some_and(|model| self.is_stood_for_by(outline, &written, model)) {
                continue;
            }
            let declaration = &written.declaration;
            let Some(signature) = outline.signature(declaration).filter(|_| declaration.kind == Kind::Function) else {
                self.doubt_declaration(call.name, declaration, call.span);
                continue;
            };
            if chosen.is_some_and(|chosen| self.is_chosen(outline, chosen, &written, &signature)) {
                (is_declared, is_late) = (true, is_late && written.is_late);
                let instance = chosen.and_then(entry_of).filter(|_| signature.is_template);
                is_callable |= instance.is_none_or(|instance| {
                    self.deduces_instance(outline, call, &written, &signature, instance)
                        && self.best_case(outline, call, &written, &signature).is_some()
                });
                may_be_unsatisfied |= signature.is_constrained
                    && instance.is_none()
                    && chosen.is_some_and(|chosen| !self.has_code(chosen));
                if signature.is_template
                    && (has_stand_in || instance.is_some() && takes_a_default(outline, call, declaration, &signature))
                {
                    self.doubt_declaration(call.name, declaration, call.span);
                }
                continue;
            }
            if has_stand_in && signature.takes(call.split(written.has_object()).1.len()) {
                self.doubt_declaration(call.name, declaration, call.span);
            }
            let Some(theirs) = self.best_case(outline, call, &written, &signature) else { continue };
            is_contested = true;
            let is_beaten = match chosen {
                Some(chosen) => {
                    let is_template = chosen.is_template && !matches!(chosen.target, Overload::Builtin);
                    self.beats(call, chosen, &theirs, !is_template && signature.is_template)
                }
                // An operator is rewritten or built in when none fits. One that needs a conversion would lose to that.
                None => {
                    theirs.iter().any(|conversion| conversion.rank >= Rank::User)
                        && matches!(call.form, Form::Operator)
                        && call.name != "operator,"
                        && call.args.len() == 2
                }
            };
            if !is_beaten {
                self.doubt(
                    format!(
                        "the `{}` of {} may be the one that this calls",
                        call.name,
                        outline.describe(declaration.name)
                    ),
                    call.span,
                );
            }
        }
        match chosen.map(|chosen| &chosen.target) {
            Some(Overload::Modelled(model, _)) if model.class.is_none() => {
                self.doubt_specialisations(outline, call, model)
            }
            Some(Overload::Described(entry))
                if !is_declared && is_contested && !function::function(self.db, *entry).is_implicit =>
            {
                self.doubt(
                    format!("`{}` may not be declared at this line", function::declarator(self.db, *entry)),
                    call.span,
                );
            }
            Some(Overload::Described(entry)) if is_declared && (!is_callable || may_be_unsatisfied && is_contested) => {
                let name = function::declarator(self.db, *entry);
                self.doubt(format!("only the compiler can tell whether this calls `{name}`"), call.span);
            }
            Some(_) if is_declared && is_late && is_contested => {
                self.doubt(
                    format!("which `{}` this calls depends on when the template looks for it", call.name),
                    call.span,
                );
            }
            _ => {}
        }
    }

    /// A program may specialise a library's template for its own types.
    fn doubt_specialisations(&self, outline: &Outline, call: &Call<'_>, model: &Modelled) {
        let top = model.namespace.path(self.db).first().map(String::as_str).filter(|top| *top == "std");
        let is_own = |own: &&offsight_source::Declaration| {
            own.kind == Kind::Function && own.has(Traits::SPECIALISATION) && !self.is_installed(outline, own)
        };
        for own in outline.named(Key::of(call.name)).iter().filter(|own| top.is_some() && is_own(own)) {
            if outline.path(own.scope).first().copied() == top || outline.words(own.declarator).first().copied() == top
            {
                self.doubt_declaration(call.name, own, call.span);
            }
        }
    }

    /// For the compiler, a name that only a dependent base or another unit has is left to argument-dependent lookup.
    pub(in crate::check) fn doubt_found_by_arguments(&mut self, name: &str, args: &[Operand], span: Span) {
        if args.iter().all(|arg| arg.ty.arithmetic().is_some() && !arg.ty.alias.is_some_and(Alias::is_stand_in)) {
            return;
        }
        let Some(outline) = self.own_outline().filter(|_| self.bound(name).is_none()) else { return };
        let is_free = |own: &offsight_source::Declaration| {
            own.kind == Kind::Function
                && (own.has(Traits::FRIEND)
                    || outline.scope(own.scope).kind == ScopeKind::Namespace && own.declares_name())
        };
        if !outline.named(Key::of(name)).iter().any(is_free) || !self.is_out_of_sight(outline, name) {
            return;
        }
        let (mut callees, args) = (Vec::new(), args.to_vec());
        self.add_by_arguments(name, &args, &mut callees);
        let call = Call { name, explicit: None, object: None, args, form: Form::Function, span };
        self.settle(&call, None, &callees);
    }

    /// A function's name stands for a value only if it is not overloaded.
    pub(in crate::check) fn doubt_overloads(&mut self, found: &Found, entry: Option<Entry>, name: &str, span: Span) {
        let Some(outline) = self.outline() else { return };
        for written in &found.written {
            let is_it = entry
                .zip(outline.signature(&written.declaration))
                .is_some_and(|(entry, signature)| self.corresponds(outline, written, &signature, entry));
            if !is_it {
                self.doubt_declaration(name, &written.declaration, span);
            }
        }
    }
}
