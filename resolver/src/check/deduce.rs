//! Template argument deduction, against a model's patterns or a mangled name's.

use offsight_grammar::{Cv, Expr, ExprKind, Name, TypeId};

use super::Checker;
use super::implicit::Conversion;
use super::inline::{Binding, Bindings, ModelScope};
use super::modelled::{self, Modelled, bad_model};
use super::operand::Operand;
use super::overload::{Call, Overload};
use super::standard::Rank;
use crate::templates::{self, Argument};
use crate::{Class, Entry, Kind, Outcome, Type, function, names};

/// The template parameters that are being deduced, and what is known of them so far.
pub(super) struct Deduction<'p> {
    pub is_parameter: &'p dyn Fn(&str) -> bool,
    pub bindings: Bindings,
}

impl Deduction<'_> {
    pub fn get(&self, name: &str) -> Option<&Binding> {
        self.bindings.iter().find(|(own, _)| own == name).map(|(_, binding)| binding)
    }

    fn mentions(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Name(name) => self.is_in_name(name),
            ExprKind::Type(ty) => self.depends(ty),
            ExprKind::Pack(inner) => self.mentions(inner),
            _ => false,
        }
    }

    fn is_in_name(&self, name: &Name) -> bool {
        name.segments.iter().any(|segment| {
            (self.is_parameter)(&segment.identifier) || segment.args.iter().flatten().any(|arg| self.mentions(arg))
        })
    }

    fn depends(&self, ty: &TypeId) -> bool {
        match ty {
            TypeId::Named { name, .. } => self.is_in_name(name),
            TypeId::Qualified(_, inner)
            | TypeId::Pointer(inner)
            | TypeId::Reference(inner)
            | TypeId::RvalueReference(inner) => self.depends(inner),
            TypeId::Array(inner, bound) => {
                self.depends(inner) || bound.as_ref().is_some_and(|bound| self.mentions(bound))
            }
            TypeId::Function { result, params, .. } => {
                self.depends(result) || params.iter().any(|param| self.depends(param))
            }
            TypeId::MemberPointer(class, inner) => self.is_in_name(class) || self.depends(inner),
            TypeId::Void | TypeId::Auto | TypeId::Arithmetic(_) => false,
        }
    }
}

/// The name that a template parameter declares: `T` or `Ts...`.
pub(super) fn parameter_name(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Pack(inner) => inner.identifier(),
        _ => expr.identifier(),
    }
}

impl Checker<'_> {
    fn bind(&self, deduction: &mut Deduction<'_>, name: &str, argument: Argument) -> bool {
        match deduction.get(name) {
            Some(Binding::Argument(known)) => known.same(self.db, &argument),
            Some(_) => false,
            None => {
                deduction.bindings.push((name.to_string(), Binding::Argument(argument)));
                true
            }
        }
    }

    /// Matches written template arguments against actual ones. Those that the pattern leaves out are ignored.
    pub(super) fn deduce_arguments(
        &mut self,
        patterns: &[Expr],
        actual: &[Argument],
        deduction: &mut Deduction<'_>,
    ) -> bool {
        for (index, pattern) in patterns.iter().enumerate() {
            let matches = match (
                &pattern.kind,
                parameter_name(pattern).filter(|name| (deduction.is_parameter)(name)),
                actual.get(index),
            ) {
                (ExprKind::Pack(_), Some(name), _) => {
                    let rest = actual.get(index..).unwrap_or_default();
                    deduction.bindings.push((name.to_string(), Binding::Arguments(rest.to_vec())));
                    true
                }
                (_, _, None) => false,
                (_, Some(name), Some(argument)) => self.bind(deduction, name, argument.clone()),
                (ExprKind::Type(ty), _, Some(Argument::Type(actual))) if deduction.depends(ty) => {
                    self.deduce_type(ty, *actual, deduction)
                }
                (ExprKind::Name(name), _, Some(Argument::Type(actual))) if deduction.is_in_name(name) => {
                    actual.class().is_some_and(|class| self.deduce_class(name, class, deduction))
                }
                (_, _, Some(argument)) => self
                    .template_arguments(std::slice::from_ref(pattern))
                    .is_ok_and(|written| matches!(&written[..], [only] if only.same(self.db, argument))),
            };
            if !matches {
                return false;
            }
        }
        true
    }

    fn deduce_class(&mut self, pattern: &Name, class: Class, deduction: &mut Deduction<'_>) -> bool {
        let db = self.db;
        let written = pattern
            .qualifiers()
            .iter()
            .map(|segment| segment.identifier.as_str())
            .filter(|name| !names::is_version_namespace(name))
            .collect::<Vec<_>>()
            .join("::");
        let actual = class.parent(db).namespace(db).written(db);
        let is_template = class.name(db) == pattern.last().identifier
            && match &self.frame {
                Some(frame) if written.is_empty() => {
                    frame.namespace.written(db).starts_with(&actual)
                        && (!actual.is_empty() || frame.namespace.path(db).is_empty())
                }
                _ => actual.ends_with(&written),
            };
        is_template
            && self.deduce_arguments(
                pattern.last().args.as_deref().unwrap_or_default(),
                modelled::arguments_of(db, class),
                deduction,
            )
    }

    fn deduce_type(&mut self, pattern: &TypeId, actual: Type, deduction: &mut Deduction<'_>) -> bool {
        let db = self.db;
        match (pattern, actual.kind) {
            _ if !deduction.depends(pattern) => {
                self.type_id(pattern, Default::default()).is_ok_and(|ty| ty.same_unqualified(db, actual))
            }
            (TypeId::Qualified(cv, inner), _) => {
                self.deduce_type(inner, Type { cv: actual.cv.without(*cv), ..actual }, deduction)
            }
            (TypeId::Named { name, .. }, _) => match name.identifier() {
                Some(parameter) => self.bind(deduction, parameter, Argument::Type(actual)),
                None => actual.class().is_some_and(|class| self.deduce_class(name, class, deduction)),
            },
            (TypeId::Pointer(inner), Kind::Pointer(to))
            | (TypeId::Reference(inner), Kind::Reference(to))
            | (TypeId::RvalueReference(inner), Kind::RvalueReference(to)) => {
                self.deduce_type(inner, to.get(db), deduction)
            }
            (TypeId::Array(inner, bound), Kind::Array(element, Some(count))) => {
                let bound = bound.as_deref().map_or(&[][..], std::slice::from_ref);
                self.deduce_type(inner, element.get(db).qualified(actual.cv), deduction)
                    && self.deduce_arguments(bound, &[Argument::Value(count.into(), Type::SIZE)], deduction)
            }
            _ => false,
        }
    }

    /// Deduces from one argument of a call. For a pattern such as `const Box<T> &`, gives the class that matched.
    pub(super) fn deduce_from_call(
        &mut self,
        pattern: &TypeId,
        arg: &Operand,
        deduction: &mut Deduction<'_>,
    ) -> Option<Option<Type>> {
        let db = self.db;
        let (inner, actual) = match pattern {
            TypeId::RvalueReference(inner)
                if arg.is_lvalue() && matches!(&**inner, TypeId::Named { name, .. } if name.identifier().is_some()) =>
            {
                (&**inner, arg.ty.reference(db, false))
            }
            TypeId::Reference(inner) | TypeId::RvalueReference(inner) => (&**inner, arg.ty),
            _ => (pattern, arg.ty.decayed(db)),
        };
        let (cv, bare) = if let TypeId::Qualified(cv, bare) = inner { (*cv, &**bare) } else { (Cv::NONE, inner) };
        let template = if let TypeId::Named { name, .. } = bare {
            Some(name).filter(|name| name.last().args.is_some())
        } else {
            None
        };
        let Some(template) = template else { return self.deduce_type(inner, actual, deduction).then_some(None) };
        let known = deduction.bindings.len();
        let (class, _) = actual.class()?.subobjects(db).iter().find(|(class, _)| {
            deduction.bindings.truncate(known);
            self.deduce_class(template, *class, deduction)
        })?;
        let matched = Type::from(*class).qualified(cv);
        Some(Some(match pattern {
            TypeId::Reference(_) | TypeId::RvalueReference(_) => {
                matched.reference(db, matches!(pattern, TypeId::RvalueReference(_)))
            }
            _ => matched,
        }))
    }

    /// The parameter types for these arguments. Parameters that were given explicitly are not deduced.
    fn deduce_parameters(
        &mut self,
        patterns: &[Option<&TypeId>],
        args: &[Operand],
        deduction: &mut Deduction<'_>,
    ) -> Option<Vec<Option<Type>>> {
        let mut matched = Vec::new();
        for (pattern, arg) in patterns.iter().zip(args) {
            let is_deduced = |pattern: &&TypeId| deduction.depends(pattern) && arg.items().is_none();
            matched.push(match pattern.filter(is_deduced) {
                Some(pattern) => self.deduce_from_call(pattern, arg, deduction)?,
                None => None,
            });
        }
        Some(matched)
    }

    /// For an instance of a function template: the instance that the call needs, and its parameter types.
    pub(super) fn deduce_described(
        &mut self,
        call: &Call<'_>,
        entry: Entry,
        args: &[Operand],
    ) -> Option<(Overload, Vec<Type>)> {
        let db = self.db;
        let (own, bound) = (function::function(db, entry), templates::bound_parameters(db, entry));
        let explicit = call.explicit.as_deref().unwrap_or_default();
        let is_given = explicit.len() <= bound.len()
            && explicit.iter().zip(bound).all(|(given, bound)| given.same(db, &bound.argument));
        let Some(patterns) = function::generic_parameters(db, entry)
            .as_ref()
            .filter(|_| !bound.is_empty() && !bound.iter().any(|bound| bound.in_pack))
        else {
            // Without the template's own signature, only an exact match is sure to deduce this instance.
            let is_exact = own.params.iter().zip(args).all(|(param, arg)| {
                self.implicit(arg, *param, false).is_some_and(|conversion| conversion.rank == Rank::Exact)
            });
            let is_determined = is_given && explicit.len() == bound.len() && !bound.is_empty();
            return (is_determined || is_given && is_exact && !own.params.is_empty())
                .then(|| (Overload::Described(entry), own.params.clone()));
        };
        let name = |index: usize| format!("__T{index}");
        let is_parameter = |name: &str| {
            name.strip_prefix("__T")
                .and_then(|index| index.parse::<usize>().ok())
                .is_some_and(|index| index >= explicit.len())
        };
        let bindings =
            explicit.iter().enumerate().map(|(index, given)| (name(index), Binding::Argument(given.clone()))).collect();
        let mut deduction = Deduction { is_parameter: &is_parameter, bindings };
        let patterns: Vec<Option<&TypeId>> = patterns.iter().map(Some).collect();
        let matched = self.deduce_parameters(&patterns, args, &mut deduction)?;
        let mut deduced = Vec::new();
        for (index, bound) in bound.iter().enumerate() {
            deduced.push(match deduction.get(&name(index)) {
                Some(Binding::Argument(argument)) => argument.clone(),
                _ if bound.is_default => bound.argument.clone(),
                _ => return None,
            });
        }
        if deduced.iter().zip(bound).all(|(deduced, bound)| deduced.same(db, &bound.argument)) {
            return Some((Overload::Described(entry), own.params.clone()));
        }
        let frame = ModelScope::of_namespace(names::Namespace::global(db), self.realm(), deduction.bindings, call.span);
        let params = self.in_frame(frame, |checker| {
            patterns
                .iter()
                .zip(matched)
                .map(|(pattern, matched)| matched.or_else(|| checker.type_id((*pattern)?, call.span).ok()))
                .collect::<Option<Vec<_>>>()
        })?;
        Some((Overload::Uninstantiated(entry, deduced), params))
    }

    /// The bindings and conversions for calling a model's function, if it takes these arguments.
    pub(super) fn deduce_modelled(
        &mut self,
        function: &Modelled,
        call: &Call<'_>,
        args: &[Operand],
        by_user: bool,
    ) -> Outcome<Option<(Bindings, Vec<Conversion>)>> {
        let signature = function.item.signature().map_err(|error| bad_model(error, call.span))?;
        let params = &signature.params;
        let required = params.iter().filter(|param| param.default.is_none() && !param.is_pack).count();
        if args.len() < required || args.len() > params.len() && !params.last().is_some_and(|last| last.is_pack) {
            return Ok(None);
        }
        let declared = signature.name.last().args.as_deref().unwrap_or_default();
        let Some(given) = bind_explicit(declared, call.explicit.as_deref().unwrap_or_default()) else {
            return Ok(None);
        };
        let open: Vec<&str> = declared.iter().skip(given.len()).filter_map(parameter_name).collect();
        let is_parameter = |name: &str| open.contains(&name);
        let patterns: Vec<Option<&TypeId>> =
            (0..args.len()).map(|index| params[index.min(params.len() - 1)].ty.as_ref()).collect();

        let mut frame = self.frame_of(function, call.span)?;
        frame.bindings.extend(given);
        self.in_frame(frame, |checker| {
            let mut deduction = Deduction { is_parameter: &is_parameter, bindings: Vec::new() };
            let Some(matched) = checker.deduce_parameters(&patterns, args, &mut deduction) else { return Ok(None) };
            for parameter in declared
                .iter()
                .filter(|parameter| {
                    parameter_name(parameter).is_some_and(|name| is_parameter(name) && deduction.get(name).is_none())
                })
                .collect::<Vec<_>>()
            {
                let (ExprKind::Pack(_), Some(name)) = (&parameter.kind, parameter_name(parameter)) else {
                    return Ok(None);
                };
                deduction.bindings.push((name.to_string(), Binding::Arguments(Vec::new())));
            }
            checker.bindings().extend(deduction.bindings);
            let bindings = checker.bindings().clone();
            let mut conversions = Vec::new();
            for ((pattern, matched), arg) in patterns.iter().zip(matched).zip(args) {
                let conversion = match (matched, pattern) {
                    (Some(ty), _) => checker.implicit(arg, ty, by_user),
                    (None, Some(pattern)) => {
                        checker.type_id(pattern, call.span).ok().and_then(|ty| checker.implicit(arg, ty, by_user))
                    }
                    (None, None) => arg.items().is_none().then(|| Conversion::identity(arg)),
                };
                let Some(conversion) = conversion else { return Ok(None) };
                conversions.push(conversion);
            }
            Ok(checker.is_enabled(function, args)?.then_some((bindings, conversions)))
        })
    }
}

/// Pairs declared template parameters with explicit arguments; `None` if there are too many.
pub(super) fn bind_explicit(declared: &[Expr], mut given: &[Argument]) -> Option<Bindings> {
    let mut bindings = Bindings::new();
    for parameter in declared {
        let Some((first, rest)) = given.split_first() else { break };
        let is_pack = matches!(parameter.kind, ExprKind::Pack(_));
        bindings.push((
            parameter_name(parameter)?.to_string(),
            if is_pack { Binding::Arguments(given.to_vec()) } else { Binding::Argument(first.clone()) },
        ));
        given = if is_pack { &[] } else { rest };
    }
    given.is_empty().then_some(bindings)
}
