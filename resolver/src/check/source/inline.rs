//! Calls that the source completes: default arguments, and bodies of one `return`.

use std::sync::Arc;

use offsight_grammar::{Cv, Span};
use offsight_source::{Declaration, DeclarationKind as Kind, Extent, Outline, ScopeId, ScopeKind, Signature, Traits};

use super::overload::{WrittenFunction, are_spelled_alike, head_of};
use super::{Context, Written};
use crate::check::Checker;
use crate::check::inline::Binding;
use crate::check::operand::{Detail, Lets, Operand};
use crate::check::overload::{Call, Callee, Overload, Viable};
use crate::plan::any_step;
use crate::site::is_declared_in;
use crate::{Entry, Outcome, Realm, Step, Type, function};

impl Checker<'_> {
    /// The call and its conversions, with the default arguments that it leaves out.
    fn with_defaults<'c>(
        &mut self,
        call: &Call<'c>,
        chosen: &Viable,
        own: &WrittenFunction,
        callees: &[Callee],
    ) -> Option<(Call<'c>, Viable)> {
        let (outline, mut chosen) = (self.outline()?, chosen.clone());
        let mut call =
            Call { explicit: call.explicit.clone(), object: call.object.clone(), args: call.args.clone(), ..*call };
        let given = call.split(own.written.has_object()).1.len();
        // A definition leaves its default arguments to an earlier declaration.
        let mut declarations = vec![(own.written, own.signature.clone())];
        for other in callees.iter().filter_map(Callee::written).filter(|_| given < own.params.len()) {
            let Some(signature) = outline.signature(&other.declaration) else { continue };
            let params = self.parameter_types(&self.context_of(&other), &signature);
            if self.redeclares(outline, own, &other, &signature, params.as_deref()) {
                declarations.push((other, signature));
            }
        }
        for (index, param) in own.params.iter().enumerate().skip(given) {
            let (written, text) = declarations
                .iter()
                .find_map(|(written, signature)| Some((written, signature.parameters.get(index)?.default.clone()?)))?;
            self.require_certain(call.name, &written.declaration, call.span).ok()?;
            let (context, span) =
                (Context { bindings: own.context.bindings.clone(), ..self.context_of(written) }, call.span);
            let value = self.in_context(context, |checker| match text.as_str() {
                "{}" => Ok(Operand::list(Vec::new(), span)),
                _ => checker.written_value(&text, span),
            })?;
            let conversion = self.implicit(&value, *param, true)?;
            self.keep_doubt(conversion.doubt.clone());
            chosen.conversions.push(conversion);
            call.args.push(value);
        }
        Some((call, chosen))
    }

    /// Whether a call of a member without debug info may go to an override. One that overrides need not say so.
    fn may_be_virtual(&self, call: &Call<'_>, own: &WrittenFunction) -> bool {
        let (declaration, is_qualified) = (&own.written.declaration, self.qualified_call == Some(call.span));
        let may_override = |outline: &Outline| {
            !outline.scope(declaration.scope).clause.is_empty()
                && outline.named(declaration.key).iter().any(|other| other.has(Traits::VIRTUAL))
        };
        own.written.has_object()
            && !is_qualified
            && !own.signature.is_template
            && (declaration.has(Traits::VIRTUAL) || self.outline().is_some_and(may_override))
    }

    /// The result of a function whose symbol is its plain name, and which takes and gives only scalars. clang describes
    /// none that the unit only declares, such as the one behind `errno`.
    fn result_in_c_library(&mut self, own: &WrittenFunction) -> Option<Type> {
        let (outline, declaration) = (self.outline()?, &own.written.declaration);
        let is_only_declared = |other: &Declaration| {
            other.value.is_empty()
                && self.is_installed(outline, other)
                && !outline.slice(other.extent()).contains("asm")
                && !other.has(Traits::STATIC | Traits::INLINE | Traits::TEMPLATE)
        };
        let mut around = outline.outwards(outline.scope_at(declaration.name));
        let linkage = around.find(|(_, scope)| scope.kind == ScopeKind::Linkage)?.1.clause;
        let is_plain = self.realm() == Realm::Host
            && declaration.scope == ScopeId::GLOBAL
            && outline.slice(linkage).ends_with("\"C\"")
            && !outline.slice(declaration.specifiers).contains('"')
            && outline.declared_in(declaration.scope, declaration.key).iter().all(is_only_declared)
            && own.params.iter().all(|param| param.is_scalar());
        is_plain.then_some(())?;
        self.in_context(own.context.clone(), |checker| checker.written_type(&own.signature.result))
            .filter(|ty| ty.is_scalar())
    }

    pub(in crate::check) fn call_written(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        own: &WrittenFunction,
        callees: &[Callee],
    ) -> Outcome<Operand> {
        let (declaration, span) = (&own.written.declaration, call.span);
        self.require_certain(call.name, declaration, span)?;
        let Some((whole, converted)) = self.with_defaults(call, chosen, own, callees) else {
            return Err(self.doubt_declaration(call.name, declaration, span));
        };
        if let Some(entry) = own.entry {
            return self.call_entry(
                &whole,
                &Viable { target: Overload::Described(entry), ..converted },
                entry,
                callees,
            );
        }
        if let Some(result) = self.result_in_c_library(own)
            && let Some(called) = self.call_runtime(&whole, &converted, &own.params, result)
        {
            return Ok(called);
        }
        let result = self
            .definition_of(own, None)
            .filter(|_| !self.may_be_virtual(call, own))
            .and_then(|definition| self.inline_written(&whole, &converted, &definition, None));
        let missing = self.missing(call, chosen, None, result.as_ref().map_or(Type::VOID, |result| result.ty));
        match result {
            Some(result) => Ok(result.map(|step| Arc::new(Step::Modelled(missing, step)))),
            None => {
                let doubt = self.doubt_declaration(call.name, declaration, span);
                Err(missing.map_or(doubt, |missing| missing.diagnostic()))
            }
        }
    }

    /// The result of a function that the debug info describes, from its body in the source.
    pub(in crate::check) fn inline_described(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        entry: Entry,
        callees: &[Callee],
        has_code: bool,
    ) -> Option<Operand> {
        let (db, site) = (self.db, self.witness.site?);
        (!has_code || site.prefers_source(db)).then_some(())?;
        let (outline, described) = (self.outline()?, function::function(db, entry));
        let its_own = |written: Written| {
            let signature = outline.signature(&written.declaration)?;
            self.corresponds(outline, &written, &signature, entry).then_some((written, signature))
        };
        let declarations: Vec<_> = callees.iter().filter_map(Callee::written).filter_map(its_own).collect();
        // Debug info does not say which of two constraints holds, and only code shows that one does.
        let is_proven = declarations.len() == 1 && (has_code || described.is_template);
        (is_proven || declarations.iter().all(|(_, signature)| !signature.is_constrained)).then_some(())?;
        let (written, signature) = declarations.into_iter().next()?;
        let mut context = self.context_of(&written);
        if signature.is_template {
            let parameters = outline.template_parameters(outline.template_of(&written.declaration)?)?;
            let arguments: Vec<_> =
                crate::templates::complete_parameters(db, entry)?.iter().map(|own| own.argument.clone()).collect();
            context.bindings = super::template::bind_in_order(&parameters, &arguments);
        }
        let own = WrittenFunction { written, signature, context, params: described.params.clone(), entry: Some(entry) };
        let definition = self.definition_of(&own, Some(entry))?;
        // Another module may replace a function that is not inline.
        let is_inline =
            definition.written.declaration.has(Traits::INLINE | Traits::CONSTEXPR | Traits::STATIC | Traits::TEMPLATE);
        (is_inline || !has_code).then_some(())?;
        let result = Some(self.result_type(call, entry)).filter(|ty| !self.spell(*ty).contains("auto"));
        self.inline_written(call, chosen, &definition, result)
    }

    /// The declaration of a function that has its body, if that is one `return`.
    fn definition_of(&mut self, own: &WrittenFunction, entry: Option<Entry>) -> Option<WrittenFunction> {
        let (db, outline, declaration) = (self.db, self.outline()?, &own.written.declaration);
        if self.may_be_specialised(outline, &own.written)
            || outline.is_weak(declaration)
            || own.signature.parameters.iter().any(|parameter| parameter.is_pack)
        {
            return None;
        }
        if !declaration.value.is_empty() {
            return own.signature.returned.is_some().then(|| own.clone());
        }
        let is_its_definition = |other: &Declaration, signature: &Signature| {
            let qualifiers = outline.words(Extent { start: other.declarator.start, end: other.name });
            let is_in_its_scope = match own.written.class.filter(|_| own.written.is_member()) {
                Some(class) => {
                    let around = outline.outwards(declaration.scope).any(|(_, scope)| scope.home == other.scope);
                    let has_namesake = outline
                        .named(offsight_source::Key::of(class.name(db)))
                        .iter()
                        .filter(|own| own.kind == Kind::Class && own.inner().is_some())
                        .count()
                        > 1;
                    let is_on_its_line =
                        entry.is_some_and(|entry| is_declared_in(outline, head_of(other), &entry.die(db)));
                    other.has(Traits::QUALIFIED)
                        && around
                        && qualifiers.contains(&class.name(db))
                        && (!has_namesake || is_on_its_line)
                }
                None => !other.has(Traits::QUALIFIED) && other.scope == self.home_of(outline, declaration),
            };
            is_in_its_scope
                && !signature.is_template
                && signature.returned.is_some()
                && are_spelled_alike(&own.signature, signature)
        };
        let mut others = outline
            .named(declaration.key)
            .iter()
            .filter(|other| other.kind == Kind::Function && !other.value.is_empty())
            .take(256);
        let (other, signature) = others.find_map(|other| {
            outline.signature(other).filter(|own| is_its_definition(other, own)).map(|own| (other, own))
        })?;
        let mut defined = *other;
        defined.flags |= declaration.flags & Traits::STATIC;
        let written = Written {
            declaration: defined,
            class: own.written.class.filter(|_| own.written.is_member()),
            is_late: false,
        };
        let mut context = self.context_of(&written);
        if let Some((class, template)) = written.class.zip(outline.template_of(other)) {
            let name = Extent { start: other.declarator.start, end: other.name };
            let qualifiers = Checker::qualifiers(outline, name)?;
            context.bindings = self.deduce_from_name(
                qualifiers.trim_start_matches(['*', '&', ' ']),
                class,
                &outline.template_parameters(template)?,
            );
        }
        // An alias may mean another type where the definition stands.
        let is_same = match self.parameter_types(&context, &signature) {
            Some(params) => crate::types::same_parameters(db, &params, &own.params),
            None => written.class.is_some(),
        };
        is_same.then(|| WrittenFunction { written, signature, context, ..own.clone() })
    }

    /// A parameter is an object with a name, whatever its argument was.
    fn parameter_binding(&mut self, argument: Operand, ty: Type, lets: &mut Lets) -> Outcome<Operand> {
        let (target, span) = (ty.without_reference(self.db), argument.span);
        let is_bound = ty.referent(self.db).is_some()
            && argument.category != crate::check::operand::Category::Prvalue
            && argument.bits().is_none();
        let object = if is_bound || !target.is_scalar() {
            let argument = match target.class() {
                Some(class) => self.upcast(argument, class)?,
                None => argument,
            };
            let detail = argument.known().map_or(Detail::None, Detail::Known);
            Operand::lvalue(target, self.share(argument.step, lets), span).with(detail)
        } else {
            let value = self.rvalue(argument)?;
            let value = self.share(value.step, lets);
            let temporary = self.materialise(Operand::prvalue(target, value.clone(), span))?;
            Operand::lvalue(target, temporary.step, span).with(Detail::Held(value))
        };
        Ok(Operand { declared: Some(ty), ..object })
    }

    fn returned(&mut self, value: Operand, written: &str, described: Option<Type>, span: Span) -> Outcome<Operand> {
        let db = self.db;
        let ty = match (described, written.split_whitespace().collect::<String>().as_str()) {
            (Some(ty), _) => ty,
            (None, "auto" | "constauto") => value.ty.decayed(db),
            (None, "auto&") if value.is_lvalue() => value.ty.reference(db, false),
            (None, "constauto&") => value.ty.qualified(Cv::CONST).reference(db, false),
            (None, _) => self.written_type(written)?,
        };
        let converted = self.convert(value, ty)?;
        Ok(match ty.referent(db) {
            Some(target) => {
                let object = match target.class() {
                    Some(class) => self.upcast(converted, class)?,
                    None => self.materialise(converted)?,
                };
                self.result(ty, object.step, span)
            }
            None => Operand::prvalue(ty, self.rvalue(converted)?.step, span),
        })
    }

    /// An alias or a template's argument may bring a `const`.
    fn names_const_type(&mut self, own: &WrittenFunction, written: &str) -> bool {
        !written.ends_with(['&', '*'])
            && self
                .in_context(own.context.clone(), |checker| checker.written_type(written))
                .is_some_and(|ty| ty.cv.is_const)
    }

    /// `None` if the body needs something that only the compiler has.
    fn inline_written(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        own: &WrittenFunction,
        result: Option<Type>,
    ) -> Option<Operand> {
        let (outline, span, declaration): (&Outline, _, _) = (self.outline()?, call.span, &own.written.declaration);
        let is_plain =
            !call.form.constructs() && !own.signature.is_variadic && outline.doubt_in(declaration.extent()).is_none();
        // Only the compiler knows whether an instance that it never made would pass.
        let is_templated = own.signature.is_template || outline.is_templated(declaration.scope);
        let may_fail =
            own.entry.is_none() && is_templated && outline.slice(declaration.value).contains("static_assert");
        let body = own.signature.returned.as_ref().filter(|_| is_plain && !may_fail)?;
        // The body sees its own function.
        let (mut lets, mut context) = (Lets::default(), Context { position: declaration.point, ..own.context.clone() });
        let objects = usize::from(call.split(own.written.has_object()).0.is_some());
        for (index, (operand, conversion)) in call.operands().cloned().zip(&chosen.conversions).enumerate() {
            match (index.checked_sub(objects), own.written.class.filter(|_| own.written.has_object())) {
                (None, Some(class)) => {
                    let object = self.upcast(operand, class).ok()?;
                    let ty = Type::from(class).qualified(own.signature.cv);
                    context.this = Some(Operand::lvalue(ty, self.share(object.step, &mut lets), span));
                }
                (None, None) => drop(self.share(operand.step, &mut lets)),
                (Some(index), _) => {
                    let (parameter, mut ty) = (own.signature.parameters.get(index)?, *own.params.get(index)?);
                    let argument = self
                        .apply(operand, crate::check::implicit::Conversion { to: ty, ..conversion.clone() })
                        .ok()?;
                    // A parameter's own `const` is no part of the function's type.
                    let words = parameter.ty.rsplit(['*', '&', '>']).next().unwrap_or_default();
                    if words.split(' ').any(|word| word == "const")
                        || parameter.ty.starts_with("const ") && ty.pointee(self.db).is_none()
                        || self.names_const_type(own, &parameter.ty)
                    {
                        ty = ty.qualified(Cv::CONST);
                    }
                    let bound = self.parameter_binding(argument, ty, &mut lets).ok()?;
                    context.bindings.extend(parameter.name.clone().map(|name| (name, Binding::Value(bound))));
                }
            }
        }
        let value = self.in_context(context, |checker| {
            let value = checker.written_value(body, span)?;
            checker.returned(value, &own.signature.result, result, span)
        })?;
        // The real code would do what the plan can only refuse.
        if any_step(&value.step, |step| step.lacks_code() || matches!(step, Step::Refuse(..))) {
            return None;
        }
        // An argument stands for the parameter's copy of it, which a call could change, and which is of no derived class.
        let calls = any_step(&value.step, |step| matches!(step, Step::Call(_)));
        if own.params.iter().filter_map(|param| param.class()).any(|class| calls || class.has_vtable(self.db)) {
            return None;
        }
        (self.met_function, self.witness.has_inlined) = (true, true);
        Some(lets.around_operand(value))
    }
}
