//! The source's functions as candidates: which entry each one is, and those that have no entry or have default arguments.

use offsight_grammar::{NoScope, TypeId, parse_type};
use offsight_source::{Declaration, DeclarationKind as Kind, Extent, Outline, ScopeId, Signature, Traits};

use super::local::is_block;
use super::lookup::may_have_c_linkage;
use super::template::bind_in_order;
use super::{Context, Written};
use crate::check::Checker;
use crate::check::deduce::Deduction;
use crate::check::implicit::Conversion;
use crate::check::inline::Binding;
use crate::check::overload::{Call, Callee, Form, Overload, Viable};
use crate::names::{self, Parent};
use crate::site::{is_declared_in, namespace_of};
use crate::types::same_parameters;
use crate::{Entry, Outcome, Realm, Type, function, lookup};

/// A function of the source that a call can be made to.
#[derive(Clone)]
pub(in crate::check) struct WrittenFunction {
    pub written: Written,
    pub(super) signature: Signature,
    pub(super) context: Context,
    pub params: Vec<Type>,
    /// Its debug info, if it has any. Then the call needs default arguments.
    pub entry: Option<Entry>,
}

pub(super) fn head_of(declaration: &Declaration) -> Extent {
    Extent { start: declaration.start, end: declaration.declarator.end }
}

pub(super) fn have_one_shape(a: &Signature, b: &Signature) -> bool {
    (a.parameters.len(), a.cv, a.needs_rvalue, a.is_template)
        == (b.parameters.len(), b.cv, b.needs_rvalue, b.is_template)
}

/// Whether two declarations spell their parameters' types alike.
pub(super) fn are_spelled_alike(a: &Signature, b: &Signature) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    have_one_shape(a, b) && a.parameters.iter().zip(&b.parameters).all(|(a, b)| squeezed(&a.ty) == squeezed(&b.ty))
}

impl WrittenFunction {
    pub fn noun(&self) -> &'static str {
        [["function", "function template"], ["method", "template method"]][usize::from(self.written.is_member())]
            [usize::from(self.signature.is_template)]
    }
}

impl Written {
    pub fn is_member(&self) -> bool {
        self.class.is_some() && !self.declaration.has(Traits::FRIEND)
    }

    pub(super) fn has_object(&self) -> bool {
        self.is_member()
            && !self.declaration.has(Traits::STATIC)
            && self.declaration.key != offsight_source::Key::CONSTRUCTOR
    }
}

/// Whether a pattern deduces in no other way than `T`, `const T &` or `T *` do.
fn is_simple(pattern: &TypeId, is_parameter: &dyn Fn(&str) -> bool) -> bool {
    match pattern {
        TypeId::Qualified(_, inner)
        | TypeId::Reference(inner)
        | TypeId::RvalueReference(inner)
        | TypeId::Pointer(inner) => is_simple(inner, is_parameter),
        TypeId::Named { name, .. } => name.identifier().is_some_and(is_parameter),
        _ => false,
    }
}

impl Checker<'_> {
    pub(in crate::check) fn namespace_of_written(&self, written: &Written) -> names::Namespace {
        let own = |outline: &Outline| namespace_of(self.db, outline, self.home_of(outline, &written.declaration));
        self.outline().map_or(names::Namespace::global(self.db), own)
    }

    /// The namespace that a function belongs to. A block declares into that of the stopped function.
    pub(super) fn home_of(&self, outline: &Outline, function: &Declaration) -> ScopeId {
        match is_block(outline.scope(function.scope).kind) {
            true => self.namespace_around(outline, function.scope),
            false => outline.namespace_around(function.scope),
        }
    }

    /// If either the source or the debug info makes a function private to its unit, the entry must be this unit's.
    fn may_be_linked_to(&self, outline: &Outline, function: &Declaration, signature: &Signature, entry: Entry) -> bool {
        let (db, namespace) = (self.db, self.home_of(outline, function));
        let Some(home) = self.scope.home(db).filter(|_| self.realm() == Realm::Host) else { return true };
        let is_own = || {
            let (parent, name) = (names::parent(db, entry).namespace(db), &function::function(db, entry).name);
            (home.module, home.unit) == (entry.module(db), entry.die(db).declaration().id().unit)
                || lookup::in_unit(db, home, parent, name).contains(&entry)
        };
        // Only the first declaration need say `static`.
        let makes_it_static = |other: &Declaration| {
            other.has(Traits::STATIC)
                && outline.signature(other).is_some_and(|theirs| are_spelled_alike(signature, &theirs))
        };
        let is_private = || {
            names::private_unit(db, entry).is_some()
                || outline.declared_in(namespace, function.key).iter().any(makes_it_static)
        };
        is_own() || !is_private()
    }

    pub(super) fn parameter_types(&mut self, context: &Context, signature: &Signature) -> Option<Vec<Type>> {
        let db = self.db;
        let types = |checker: &mut Self| {
            signature
                .parameters
                .iter()
                .map(|own| Ok(checker.written_type(&own.ty)?.decayed(db)))
                .collect::<Outcome<Vec<_>>>()
        };
        self.in_context(context.clone(), types)
    }

    /// Whether an entry describes the function that a declaration declares, or an instance of it.
    pub(super) fn corresponds(
        &mut self,
        outline: &Outline,
        written: &Written,
        signature: &Signature,
        entry: Entry,
    ) -> bool {
        let (db, declaration) = (self.db, &written.declaration);
        let (own, die) = (function::function(db, entry), entry.die(db));
        let has_its_shape = signature.is_template == own.is_template
            && (signature.parameters.len() == own.params.len() || signature.parameters.iter().any(|own| own.is_pack))
            && (signature.cv, signature.needs_rvalue) == (own.object.unwrap_or_default(), own.needs_rvalue);
        let is_in_its_scope = || match (names::parent(db, entry), written.class.filter(|_| written.is_member())) {
            (Parent::Class(owner), Some(class)) => owner.same(db, class),
            (Parent::Namespace(namespace), None) => {
                let is_same = namespace == namespace_of(db, outline, self.home_of(outline, declaration))
                    || die.linkage_name().is_none() && die.is_external() && may_have_c_linkage(outline, declaration)
                    || self.is_on_gpu();
                is_same && self.may_be_linked_to(outline, declaration, signature, entry)
            }
            _ => false,
        };
        if !has_its_shape || !is_in_its_scope() {
            return false;
        }
        let functions = outline.named(declaration.key).iter().filter(|other| other.kind == Kind::Function);
        let first = functions.clone().position(|other| other.scope >= declaration.scope).unwrap_or(0);
        let siblings: Vec<&Declaration> =
            functions.clone().skip(first).take_while(|other| other.scope == declaration.scope).collect();
        let is_alike = |other: &Declaration, test: fn(&Signature, &Signature) -> bool| {
            outline.signature(other).is_some_and(|theirs| test(signature, &theirs))
        };
        let on_its_line = |other: &Declaration| is_declared_in(outline, head_of(other), &die);
        if on_its_line(declaration)
            && !siblings
                .iter()
                .any(|other| *other != declaration && on_its_line(other) && is_alike(other, have_one_shape))
        {
            // Each instance of a class has its own copy of a friend.
            if written.is_member() || written.class.is_none() || signature.is_template {
                return true;
            }
        }
        if declaration.key == offsight_source::Key::CONVERSION {
            return false;
        }
        if !signature.is_template
            && let Some(params) = self.parameter_types(&self.context_of(written), signature)
        {
            return same_parameters(db, &params, &own.params) && signature.is_variadic == own.variadic;
        }
        // g++ gives a function the line of its definition.
        let is_the_only_one = written.is_member()
            && siblings.iter().all(|other| *other == declaration || !is_alike(other, have_one_shape));
        is_the_only_one
            || functions.filter(|other| *other != declaration || !signature.is_template).take(256).any(|other| {
                let is_twin = siblings.contains(&other) && written.is_member() && other != declaration;
                !is_twin
                    && !other.has(Traits::SPECIALISATION)
                    && on_its_line(other)
                    && is_alike(other, are_spelled_alike)
                    && self.have_one_header(outline, declaration, other)
            })
    }

    /// The declaration of a conversion function.
    pub(in crate::check) fn written_conversion(&mut self, entry: Entry) -> Option<Callee> {
        let (outline, class) = self.witness.site.and_then(|_| self.outline()).zip(function::owner(self.db, entry))?;
        let all = self.written_specials(class, crate::models::CONVERSION);
        let is_it = |own: &Written| {
            outline
                .signature(&own.declaration)
                .is_some_and(|signature| self.corresponds(outline, own, &signature, entry))
        };
        all.into_iter().find(is_it).map(Callee::Written)
    }

    /// Templates with one list of parameters may differ in a constraint, in their header or their result.
    fn have_one_header(&self, outline: &Outline, a: &Declaration, b: &Declaration) -> bool {
        let is_plain = |own: &Declaration| {
            !["enable_if", "requires", "decltype"].iter().any(|word| outline.slice(head_of(own)).contains(word))
        };
        let header = |own: &Declaration| {
            outline.template_of(own).and_then(|scope| outline.template_parameters(scope)).unwrap_or_default()
        };
        let kinds = |own: &Declaration| {
            header(own).iter().map(|parameter| (parameter.is_type, parameter.is_pack)).collect::<Vec<_>>()
        };
        a == b || !a.has(Traits::TEMPLATE) || is_plain(a) && is_plain(b) && kinds(a) == kinds(b)
    }

    /// The context of the instance that a call needs, if the template is so simple that deduction cannot go wrong.
    fn deduced_context(
        &mut self,
        outline: &Outline,
        call: &Call<'_>,
        written: &Written,
        signature: &Signature,
    ) -> Option<Context> {
        let parameters = outline.template_parameters(outline.template_of(&written.declaration)?)?;
        let (explicit, args) = (call.explicit.as_deref().unwrap_or_default(), call.split(written.has_object()).1);
        let is_plain = parameters.iter().all(|own| own.is_type && !own.is_pack && !own.has_default)
            && explicit.iter().all(|arg| arg.ty().is_some());
        (is_plain && explicit.len() <= parameters.len() && !self.may_be_specialised(outline, written)).then_some(())?;
        let is_open = |name: &str| parameters[explicit.len()..].iter().any(|own| own.name.as_deref() == Some(name));
        let mut deduction = Deduction { is_parameter: &is_open, bindings: bind_in_order(&parameters, explicit) };
        for (parameter, arg) in signature.parameters.iter().zip(args) {
            let pattern = parse_type(&parameter.ty, &mut NoScope).ok()?;
            if offsight_grammar::cpp_tokens(parameter.ty.as_bytes()).any(|token| is_open(&parameter.ty[token.range])) {
                (is_simple(&pattern, &is_open)
                    && arg.items().is_none()
                    && arg.ty.alias.is_none_or(|alias| !alias.is_stand_in()))
                .then_some(())?;
                self.deduce_from_call(&pattern, arg, &mut deduction)?;
            }
        }
        let is_complete = parameters.iter().all(|own| {
            own.name.as_deref().is_some_and(|name| matches!(deduction.get(name), Some(Binding::Argument(_))))
        });
        is_complete.then(|| Context { bindings: deduction.bindings, ..self.context_of(written) })
    }

    fn written_viable(
        &mut self,
        outline: &Outline,
        call: &Call<'_>,
        written: &Written,
        signature: Signature,
        entry: Option<Entry>,
    ) -> Option<Viable> {
        let is_converting = matches!(call.form, Form::Converting);
        let is_usable = !(signature.is_constrained
            || signature.is_variadic
            || is_converting && written.declaration.has(Traits::EXPLICIT));
        (is_usable && (signature.is_template || call.explicit.is_none())).then_some(())?;
        let context = if signature.is_template {
            self.deduced_context(outline, call, written, &signature)?
        } else {
            self.context_of(written)
        };
        let params = match entry {
            Some(entry) => function::function(self.db, entry).params.clone(),
            None => self.parameter_types(&context, &signature)?,
        };
        let (object, args) = call.split(written.has_object());
        let mut conversions = Vec::new();
        match (object, written.class.filter(|_| written.has_object())) {
            (Some(object), Some(class)) => {
                conversions.push(self.object_conversion(call, object, class, signature.cv, signature.needs_rvalue)?)
            }
            (Some(object), None) => conversions.push(Conversion::identity(object)),
            (None, Some(_)) => return None,
            (None, None) => {}
        }
        for (arg, param) in args.iter().zip(&params) {
            conversions.push(self.implicit(arg, *param, !is_converting)?);
        }
        let is_template = signature.is_template;
        Some(Viable {
            target: Overload::Written(WrittenFunction { written: *written, signature, context, params, entry }.into()),
            conversions,
            is_template,
        })
    }

    /// Drops the candidates that the source does not declare at this point, and adds those that only it has.
    pub(in crate::check) fn reconcile(
        &mut self,
        call: &Call<'_>,
        callees: &[Callee],
        described: &[Entry],
        viable: &mut Vec<Viable>,
    ) {
        let all: Vec<Written> = callees.iter().filter_map(Callee::written).collect();
        let Some(outline) = self.witness.site.and_then(|_| self.outline()).filter(|_| !all.is_empty()) else { return };
        let models: Vec<_> = viable
            .iter()
            .filter_map(|own| if let Overload::Modelled(model, _) = &own.target { Some(model.clone()) } else { None })
            .collect();
        let (mut declared, mut is_complete) = (Vec::new(), true);
        for written in &all {
            if models.iter().any(|model| self.is_stood_for_by(outline, written, model)) {
                continue;
            }
            let Some(signature) =
                outline.signature(&written.declaration).filter(|_| written.declaration.kind == Kind::Function)
            else {
                is_complete = false;
                continue;
            };
            let count = call.split(written.has_object()).1.len();
            if !signature.takes(count) {
                continue;
            }
            let entries: Vec<Entry> = described
                .iter()
                .copied()
                .filter(|entry| self.corresponds(outline, written, &signature, *entry))
                .collect();
            declared.extend(&entries);
            let entry = entries.first().copied().filter(|_| !signature.is_template);
            let has_instance =
                |own: &Viable| matches!(own.target, Overload::Described(entry) if entries.contains(&entry));
            if count >= signature.parameters.len() && entry.is_some()
                || signature.is_template && viable.iter().any(has_instance)
            {
                continue;
            }
            let Some(candidate) = self.written_viable(outline, call, written, signature, entry) else {
                // Without its parameters' types, it may be an entry that nothing else accounts for.
                is_complete &= !entries.is_empty();
                continue;
            };
            viable.retain(|own| !matches!(own.target, Overload::Uninstantiated(entry, _) if entries.contains(&entry)));
            match viable.iter_mut().find(|other| self.are_one_function(other, &candidate)) {
                Some(other) if !self.has_body(other) && self.has_body(&candidate) => *other = candidate,
                Some(_) => {}
                None => viable.push(candidate),
            }
        }
        let is_foreign = |own: &Viable| match own.target {
            Overload::Described(entry) | Overload::Uninstantiated(entry, _) => {
                !declared.contains(&entry) && function::owner(self.db, entry).is_none()
            }
            _ => false,
        };
        // Where nothing that is declared here fits, another unit's function still answers.
        if !viable.iter().all(is_foreign) && is_complete {
            viable.retain(|own| !is_foreign(own));
        }
    }

    fn has_body(&self, candidate: &Viable) -> bool {
        matches!(&candidate.target, Overload::Written(own) if own.signature.returned.is_some())
    }

    /// A function may be declared more than once.
    fn are_one_function(&self, a: &Viable, b: &Viable) -> bool {
        let (Overload::Written(a), Overload::Written(b)) = (&a.target, &b.target) else { return false };
        self.outline().is_some_and(|outline| self.redeclares(outline, a, &b.written, &b.signature, Some(&b.params)))
    }

    pub(super) fn redeclares(
        &self,
        outline: &Outline,
        own: &WrittenFunction,
        other: &Written,
        signature: &Signature,
        params: Option<&[Type]>,
    ) -> bool {
        let (a, b) = (&own.written.declaration, &other.declaration);
        let is_in_one_scope =
            !own.written.is_member() && !other.is_member() && self.home_of(outline, a) == self.home_of(outline, b);
        let has_its_types = match signature.is_template {
            true => are_spelled_alike(&own.signature, signature) && self.have_one_header(outline, a, b),
            false => {
                have_one_shape(&own.signature, signature)
                    && params.is_some_and(|params| same_parameters(self.db, params, &own.params))
            }
        };
        a == b && own.written.class.zip(other.class).is_none_or(|(a, b)| a.same(self.db, b))
            || is_in_one_scope && has_its_types
    }
}
