//! Explains a function that is missing, or a call that matches none.

use std::sync::Arc;

use offsight_grammar::{Cv, Segment, Span};

use super::operand::{Detail, Operand};
use super::overload::{Call, Callee, Form, Target, Viable};
use super::{Checker, modelled};
use crate::diagnostic::nearest;
use crate::function::{self, Body};
use crate::models::ItemKind;
use crate::names::{self, Parent};
use crate::spell::declaration;
use crate::suggest::{Remedy, Suggestion, Wrapper, parameter_name};
use crate::templates::Argument;
use crate::{Code, Diagnostic, Kind, Missing, Realm, Type};

const UNUSED_LEAVE_NO_TRACE: &str =
    "member templates, hidden friends and operator templates that the program never uses leave no trace in debug info";

fn verb(name: &str) -> String {
    let symbol = name.strip_prefix("operator").unwrap_or(name);
    let known = [
        ("[]", "at"),
        ("()", "call"),
        ("->", "arrow"),
        ("+", "plus"),
        ("-", "minus"),
        ("*", "star"),
        ("/", "divide"),
        ("%", "modulo"),
        ("==", "equal"),
        ("!=", "differ"),
        ("<", "less"),
        ("Self", "make"),
    ];
    match known.iter().find(|(own, _)| *own == symbol) {
        Some((_, word)) => word.to_string(),
        None if symbol.starts_with(' ') => "convert".into(),
        None if name.chars().all(|c| c.is_alphanumeric() || c == '_') => name.to_string(),
        None => "operator".into(),
    }
}

impl Checker<'_> {
    fn template_suffix(&self, args: Option<&[Argument]>) -> String {
        args.map(|args| format!("<{}>", args.iter().map(|arg| arg.spell(self.db)).collect::<Vec<_>>().join(", ")))
            .unwrap_or_default()
    }

    /// The type under which a wrapper takes the operand.
    fn passed_as(&self, operand: &Operand, as_const: bool) -> String {
        let ty = operand.ty;
        match ty.kind {
            Kind::Class(_) if as_const || !operand.is_lvalue() => ty.qualified(Cv::CONST).reference(self.db, false),
            Kind::Class(_) => ty.reference(self.db, false),
            _ => ty.decayed(self.db),
        }
        .spell_for_source(self.db)
    }

    fn wrapper(&self, call: &Call<'_>, chosen: Option<&Viable>, qualifier: &str, result: Type) -> Wrapper {
        let (mut params, mut names) = (Vec::new(), Vec::new());
        for (index, operand) in call.operands().enumerate() {
            if let (Detail::Partial(first), 0) = (&operand.detail, index) {
                params.clone_from(&first.suggestion.wrapper.params);
                names.push(first.suggestion.wrapper.body.clone());
                continue;
            }
            let typed = chosen
                .and_then(|chosen| chosen.conversions.get(index)?.built.as_ref())
                .filter(|_| operand.items().is_some());
            let ty = self.passed_as(typed.unwrap_or(operand), matches!(call.form, Form::Operator));
            let is_written = operand.span != call.span;
            names.push(parameter_name(params.len()));
            params
                .push((ty, self.text.get(operand.span.range()).filter(|_| is_written).unwrap_or("*this").to_string()));
        }
        let name = format!("{}{}", call.name, self.template_suffix(call.explicit.as_deref()));
        let symbol = call.name.trim_start_matches("operator");
        let body = match (call.form, &names[..]) {
            (Form::Operator, [only]) => format!("{symbol}{only}"),
            (Form::Operator, _) => names.join(&format!(" {symbol} ")),
            (Form::Method, [object, rest @ ..]) if symbol == "[]" => format!("{object}[{}]", rest.join(", ")),
            (Form::Method, [object, rest @ ..]) if symbol == "()" => format!("{object}({})", rest.join(", ")),
            (Form::Method, [object, rest @ ..]) => format!("{object}.{name}({})", rest.join(", ")),
            (Form::Conversion(ty), _) => format!("static_cast<{}>({})", ty.spell_for_source(self.db), names.join(", ")),
            (Form::Constructor(_) | Form::Converting, _) => {
                format!("{}({})", result.spell_for_source(self.db), names.join(", "))
            }
            _ => format!("{qualifier}{name}({})", names.join(", ")),
        };
        Wrapper { verb: verb(call.name), params, body }
    }

    fn suggestion(&self, remedy: Remedy, wrapper: Wrapper) -> Suggestion {
        Suggestion { remedy, wrapper, in_kernel: self.scope.realm(self.db) != Realm::Host }
    }

    /// The scope and the full name of a candidate.
    fn full_name(&self, call: &Call<'_>, candidate: &Viable) -> (String, String) {
        let db = self.db;
        let (scope, name, is_member) = match &candidate.target {
            Target::Described(entry) => {
                return (names::parent(db, *entry).qualifier(db), function::declarator(db, *entry));
            }
            Target::Builtin => return (String::new(), format!("the built-in {}", call.name)),
            Target::Uninstantiated(entry, args) => (
                names::parent(db, *entry),
                format!("{}{}", call.name, self.template_suffix(Some(args))),
                function::function(db, *entry).object.is_some(),
            ),
            Target::Modelled(model, _) => {
                let class = model.class.filter(|_| model.item.kind != ItemKind::Friend);
                let own =
                    class.filter(|_| call.name == crate::models::CONSTRUCTOR).map_or(call.name, |class| class.name(db));
                let is_member = class.is_some() && model.item.kind == ItemKind::Function && own == call.name;
                (
                    class.map_or(Parent::Namespace(model.namespace), Parent::Class),
                    format!("{own}{}", self.template_suffix(call.explicit.as_deref())),
                    is_member,
                )
            }
        };
        let skipped = call.operands().count() - call.split(is_member).1.len();
        let param = |(operand, conversion): (&Operand, &super::implicit::Conversion)| {
            if conversion.to.kind == Kind::Void { self.passed_as(operand, true) } else { self.spell(conversion.to) }
        };
        let params: Vec<String> = call.operands().zip(&candidate.conversions).skip(skipped).map(param).collect();
        let qualifier = scope.qualifier(db);
        let full = format!("{qualifier}{name}({})", params.join(", "));
        (qualifier, full)
    }

    pub(super) fn describe_target(&self, call: &Call<'_>, candidate: &Viable) -> String {
        format!("`{}`", self.full_name(call, candidate).1)
    }

    /// What the binary lacks of the chosen function, if anything. For a model, that is the function that it stands for.
    pub(super) fn missing(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        callees: &[Callee],
        result: Type,
    ) -> Option<Arc<Missing>> {
        let db = self.db;
        let described: Vec<Callee> =
            callees.iter().filter(|callee| matches!(callee, Callee::Described(_))).cloned().collect();
        let declared = self.viable(call, &described).ok().and_then(|viable| self.best(call, viable).ok()?);
        // A declaration that needs more conversion than the model did is another overload than the compiler's choice.
        let declared = declared.filter(|declared| {
            declared
                .conversions
                .iter()
                .zip(&chosen.conversions)
                .all(|(theirs, ours)| theirs.rank <= ours.rank.max(super::standard::Rank::Conversion(0)))
        });
        let actual = declared.as_ref().unwrap_or(chosen);
        let (qualifier, mut name) = self.full_name(call, actual);
        let is_operator = matches!(call.form, Form::Operator);
        let by_wrapper = if is_operator { Remedy::Overload(call.name.to_string()) } else { Remedy::Wrap };
        let (mut code, mut noun, mut remedy) = match &actual.target {
            Target::Described(entry) => {
                let (own, owner, body) =
                    (function::function(db, *entry), function::owner(db, *entry), function::body(db, *entry));
                let is_templated = own.is_template || owner.is_some_and(|class| class.is_templated(db));
                let noun = [["function", "function template"], ["method", "template method"]]
                    [usize::from(owner.is_some())][usize::from(is_templated)];
                let is_ordinary = matches!(call.form, Form::Method | Form::Function | Form::Operator)
                    && !own.is_template
                    && !matches!(own.result.kind, Kind::Opaque(_));
                let remedy = match body == Body::Absent && is_templated && is_ordinary {
                    true => Remedy::Instantiate(declaration(own.result.spell_for_source(db), &name)),
                    false if owner.is_some() => Remedy::Wrap,
                    false => by_wrapper,
                };
                (body.missing_code(), noun, remedy)
            }
            Target::Uninstantiated(entry, _) => (
                Some(Code::NeverInstantiated),
                if function::owner(db, *entry).is_some() { "template method" } else { "function template" },
                by_wrapper,
            ),
            // The C library's functions are no templates.
            Target::Modelled(model, _) if model.class.is_none() && model.namespace.path(db).is_empty() => return None,
            Target::Modelled(model, _) => (
                Some(Code::NeverInstantiated),
                if model.class.is_some() { "template method" } else { "function template" },
                by_wrapper,
            ),
            Target::Builtin => return None,
        };
        let is_partial = modelled::is_proxy(db, result);
        if let Some(Detail::Partial(first)) = call.operands().next().map(|operand| &operand.detail) {
            (code, noun, remedy) = (Some(first.code), first.noun, Remedy::Wrap);
            name.clone_from(&first.name);
        }
        let suggestion = self.suggestion(
            if is_partial { Remedy::Wrap } else { remedy },
            self.wrapper(call, Some(chosen), &qualifier, result),
        );
        Some(Arc::new(Missing { code: code?, name, noun, span: call.span, suggestion, is_partial }))
    }

    fn is_templated(&self, ty: Type) -> bool {
        ty.class().is_some_and(|class| class.subobjects(self.db).iter().any(|(class, _)| class.is_templated(self.db)))
    }

    pub(super) fn no_member(&mut self, ty: Type, member: &Segment, is_called: bool) -> Box<Diagnostic> {
        let (span, name, owner) = (self.locate(member.span), &member.identifier, self.spell(ty.unqualified()));
        if ty.class().is_some_and(|class| class.layout(self.db).is_none()) {
            return self.incomplete(ty, span);
        }
        let near = nearest(name, self.member_names(ty));
        if near.is_none() && is_called && self.is_templated(ty) {
            let mut error = Diagnostic::new(
                Code::NeverInstantiated,
                format!("`{owner}::{name}` was never instantiated, or does not exist"),
                span,
            )
            .help(UNUSED_LEAVE_NO_TRACE);
            let written = self.text.get(member.span.range()).unwrap_or(name);
            let wrapper = Wrapper {
                verb: verb(name),
                params: vec![(ty.reference(self.db, false).spell_for_source(self.db), "OBJECT".into())],
                body: format!("a.{written}()"),
            };
            error.suggestions.push(self.suggestion(Remedy::Wrap, wrapper).text());
            return error;
        }
        let error = Diagnostic::new(Code::NoMember, format!("`{owner}` has no member `{name}`"), span);
        if near.is_none() && is_called { error.help(UNUSED_LEAVE_NO_TRACE) } else { error.did_you_mean(near) }
    }

    fn listed(&self, operands: &[Operand]) -> String {
        operands
            .iter()
            .map(|operand| if operand.items().is_some() { "{…}".into() } else { self.spell(operand.ty) })
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// A template's function may exist without being declared. Any other call that matches nothing is ill-formed.
    fn perhaps_uninstantiated(&self, call: &Call<'_>, subject: String, ill_formed: String) -> Box<Diagnostic> {
        let receiver = if let Form::Constructor(class) = call.form { Some(class.into()) } else { None };
        let candidates: Vec<Type> = if matches!(call.form, Form::Operator) {
            call.operands().map(|operand| operand.ty).collect()
        } else {
            receiver.or(call.object.as_ref().map(|object| object.ty)).into_iter().collect()
        };
        if let Some(ty) = candidates.iter().find(|ty| ty.class().is_some_and(|class| class.layout(self.db).is_none())) {
            return self.incomplete(*ty, call.span);
        }
        if self.frame.is_some() || !candidates.iter().any(|ty| self.is_templated(*ty)) {
            return Diagnostic::new(Code::IllFormed, ill_formed, call.span);
        }
        let mut error = Diagnostic::new(
            Code::NeverInstantiated,
            format!("{subject} was never instantiated, or does not exist"),
            call.span,
        )
        .help(UNUSED_LEAVE_NO_TRACE);
        let remedy =
            if matches!(call.form, Form::Operator) { Remedy::Overload(call.name.to_string()) } else { Remedy::Wrap };
        error
            .suggestions
            .push(self.suggestion(remedy, self.wrapper(call, None, "", receiver.unwrap_or(Type::VOID))).text());
        error
    }

    pub(super) fn no_operator(&self, name: &str, operands: &[Operand], span: Span) -> Box<Diagnostic> {
        let (form, object, args) = match (name, operands) {
            ("operator bool", [object]) => (Form::Conversion(Type::BOOL), Some(object.clone()), Vec::new()),
            ("operator[]" | "operator()" | "operator->", [object, rest @ ..]) => {
                (Form::Method, Some(object.clone()), rest.to_vec())
            }
            _ => (Form::Operator, None, operands.to_vec()),
        };
        let subject = format!("`{name}` for ({})", self.listed(operands));
        self.perhaps_uninstantiated(
            &Call { name, explicit: None, object, args, form, span },
            subject.clone(),
            format!("there is no {subject}"),
        )
    }

    pub(super) fn no_overload(&self, call: &Call<'_>, callees: &[Callee]) -> Box<Diagnostic> {
        let db = self.db;
        let name = if let Form::Constructor(class) = call.form {
            self.spell(class.into())
        } else {
            format!("{}{}", call.name, self.template_suffix(call.explicit.as_deref()))
        };
        let args = self.listed(&call.args);
        let mut error =
            self.perhaps_uninstantiated(call, format!("`{name}({args})`"), format!("no `{name}` takes ({args})"));
        let entries: Vec<_> = callees
            .iter()
            .filter_map(|callee| if let Callee::Described(entry) = callee { Some(*entry) } else { None })
            .collect();
        let mut known: Vec<String> =
            self.distinct_functions(&entries).iter().take(6).map(|entry| function::declarator(db, *entry)).collect();
        if known.is_empty() {
            known = callees
                .iter()
                .filter_map(
                    |callee| if let Callee::Modelled(model) = callee { Some(model.item.head.clone()) } else { None },
                )
                .take(6)
                .collect();
        }
        error.help.extend((!known.is_empty()).then(|| format!("the candidates include `{}`", known.join("`, `"))));
        let takes_more = |entry: &crate::Entry| {
            entry.die(db).tag() == gimli::DW_TAG_subprogram
                && function::function(db, *entry).params.len() > call.args.len()
        };
        if entries.iter().any(takes_more) {
            error.help("debug info does not record default arguments: write them out")
        } else {
            error
        }
    }
}
