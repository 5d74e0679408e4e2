//! Explains a function that is missing, or a call that matches none.

use std::sync::Arc;

use offsight_grammar::{Expr, Segment, Span};

use super::operand::{Detail, Operand};
use super::overload::{Call, Callee, Form, Overload, Viable};
use super::standard::Rank;
use super::{Checker, modelled};
use crate::class::described_layout;
use crate::diagnostic::nearest;
use crate::function::{self, Body};
use crate::models::ItemKind;
use crate::names::{self, Parent};
use crate::suggest::{Remedy, Suggestion};
use crate::templates::Argument;
use crate::{Class, Code, Diagnostic, Kind, Missing, Type};

const CONSTANTS_LEAVE_NO_TRACE: &str =
    "the debug info may leave out static members and enumerators that the program never uses";
const UNUSED_LEAVE_NO_TRACE: &str =
    "member templates, hidden friends and operator templates that the program never uses leave no trace in debug info";

impl Checker<'_> {
    pub(super) fn template_suffix(&self, args: Option<&[Argument]>) -> String {
        args.map(|args| format!("<{}>", args.iter().map(|arg| arg.spell(self.db)).collect::<Vec<_>>().join(", ")))
            .unwrap_or_default()
    }

    /// The scope and the full name of a candidate.
    fn full_name(&self, call: &Call<'_>, candidate: &Viable) -> (String, String) {
        let db = self.db;
        let (scope, name, is_member) = match &candidate.target {
            Overload::Described(entry) => {
                return (names::parent(db, *entry).qualifier(db), function::declarator(db, *entry));
            }
            Overload::Builtin => return (String::new(), format!("the built-in {}", call.name)),
            Overload::Written(own) => (
                own.written
                    .class
                    .filter(|_| own.written.is_member())
                    .map_or_else(|| Parent::Namespace(self.namespace_of_written(&own.written)), Parent::Class),
                format!("{}{}", call.name, self.template_suffix(call.explicit.as_deref())),
                own.written.is_member(),
            ),
            Overload::Uninstantiated(entry, args) => (
                names::parent(db, *entry),
                format!("{}{}", call.name, self.template_suffix(Some(args))),
                function::function(db, *entry).object.is_some(),
            ),
            Overload::Modelled(model, _) => {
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

    /// What the binary lacks of the chosen function, if anything. For a model, that is the `declared` one.
    pub(super) fn missing(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        declared: Option<&Viable>,
        result: Type,
    ) -> Option<Arc<Missing>> {
        let db = self.db;
        let actual = declared.unwrap_or(chosen);
        let (qualifier, mut name) = self.full_name(call, actual);
        let is_only_declared = |class: Class| class.entry(db).is_some() && described_layout(db, class).is_none();
        let by_wrapper = self.overload_or_wrapper(call);
        let (mut code, mut noun, mut remedy) = match &actual.target {
            Overload::Described(entry) => {
                let (own, owner, body) =
                    (function::function(db, *entry), function::owner(db, *entry), function::body(db, *entry));
                let is_templated = own.is_template || owner.is_some_and(|class| class.is_templated(db));
                let noun = [["function", "function template"], ["method", "template method"]]
                    [usize::from(owner.is_some())][usize::from(is_templated)];
                let remedy = match body == Body::Absent && is_templated && !own.is_template {
                    true => self.instantiation(call, *entry, &name),
                    // An overload would clash with a function that is no template.
                    false if owner.is_some() || !own.is_template => Remedy::Wrap,
                    false => by_wrapper,
                };
                (body.missing_code(), noun, remedy)
            }
            _ if matches!(chosen.target, Overload::Modelled(..)) && self.is_device_builtin(call) => return None,
            Overload::Uninstantiated(entry, args) => (
                Some(Code::NeverInstantiated),
                if function::owner(db, *entry).is_some() { "template method" } else { "function template" },
                self.other_instantiation(call, actual, *entry, args).unwrap_or(by_wrapper),
            ),
            Overload::Written(own) => (Some(Code::NeverInstantiated), own.noun(), Remedy::Wrap),
            // The C library's functions are no templates.
            Overload::Modelled(model, _) if model.class.is_none() && model.namespace.path(db).is_empty() => {
                return None;
            }
            // A class that is only declared here was instantiated elsewhere, and nothing tells which of its functions were.
            Overload::Modelled(model, _) if model.class.is_some_and(is_only_declared) => return None,
            Overload::Modelled(model, _) => (
                Some(Code::NeverInstantiated),
                if model.class.is_some() { "template method" } else { "function template" },
                by_wrapper,
            ),
            Overload::Builtin => return None,
        };
        let is_partial = modelled::is_proxy(db, result);
        if let Some(Detail::Partial(first)) = call.operands().next().map(|operand| &operand.detail) {
            (code, noun, remedy) = (Some(first.code), first.noun, Remedy::Wrap);
            name.clone_from(&first.name);
        }
        let remedy = if is_partial { Remedy::Wrap } else { remedy };
        let suggestion = self.suggestion(remedy, call, Some(chosen), &qualifier, result);
        let may_be_folded = call.form.constructs() && call.args.iter().all(|arg| arg.known().is_some());
        Some(Arc::new(Missing { code: code?, name, noun, span: call.span, suggestion, is_partial, may_be_folded }))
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
        if near.is_none() && is_called && (self.is_templated(ty) || member.args.is_some()) {
            let message = format!("`{owner}::{name}` was never instantiated, or does not exist");
            return Diagnostic::new(Code::NeverInstantiated, message, span).help(UNUSED_LEAVE_NO_TRACE);
        }
        let error = Diagnostic::new(Code::NoMember, format!("`{owner}` has no member `{name}`"), span);
        // Another class loses only enumerators, and a plain typo should not wait for the compiler.
        let may_be_constant = self.is_templated(ty) || name.contains(char::is_uppercase);
        match near {
            None if is_called => error.help(UNUSED_LEAVE_NO_TRACE),
            None if may_be_constant => error.help(CONSTANTS_LEAVE_NO_TRACE),
            near => error.did_you_mean(near),
        }
    }

    /// A call of a member that nothing declares.
    pub(super) fn no_method(
        &mut self,
        object: Operand,
        member: &Segment,
        args: &[Expr],
        span: Span,
    ) -> Box<Diagnostic> {
        let mut error = self.no_member(object.ty.unqualified(), member, true);
        if error.code != Code::NeverInstantiated || self.frame.is_some() {
            return error;
        }
        let explicit = member.args.as_ref().map(|args| self.template_arguments(args)).transpose();
        let (explicit, args) = match explicit.and_then(|explicit| Ok((explicit, self.arguments(args)?))) {
            Ok(operands) => operands,
            Err(error) => return error,
        };
        let call = Call { name: &member.identifier, explicit, object: Some(object), args, form: Form::Method, span };
        error.suggestions.push(self.guess(&call, Type::VOID));
        error.at(span)
    }

    fn guess(&self, call: &Call<'_>, result: Type) -> Suggestion {
        Suggestion { is_guess: true, ..self.suggestion(self.overload_or_wrapper(call), call, None, "", result) }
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
        error.suggestions.push(self.guess(call, receiver.unwrap_or(Type::VOID)));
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

    /// An instance that takes the operands, although deduction does not lead to it.
    fn undeduced_instance(&mut self, call: &Call<'_>, callees: &[Callee]) -> Option<Box<Diagnostic>> {
        let instances = self.frame.is_none().then(|| self.instances_taking(call, callees, 0))?;
        let is_exact = |instance: &Viable| instance.conversions.iter().all(|conversion| conversion.rank == Rank::Exact);
        let instance = instances.iter().find(|own| own.is_template && is_exact(own) && self.has_code(own))?;
        let message = format!(
            "the program has {}, but the debug info does not say whether this call leads to those template arguments",
            self.describe_target(call, instance)
        );
        Some(Diagnostic::new(Code::Unsupported, message, call.span).help("write the template arguments out"))
    }

    pub(super) fn no_overload(&mut self, call: &Call<'_>, callees: &[Callee]) -> Box<Diagnostic> {
        let db = self.db;
        let name = if let Form::Constructor(class) = call.form {
            self.spell(class.into())
        } else {
            format!("{}{}", call.name, self.template_suffix(call.explicit.as_deref()))
        };
        let args = self.listed(&call.args);
        let mut error =
            self.perhaps_uninstantiated(call, format!("`{name}({args})`"), format!("no `{name}` takes ({args})"));
        if error.code == Code::NeverInstantiated
            && let Some(refusal) = self.undeduced_instance(call, callees)
        {
            return refusal;
        }
        let entries: Vec<_> = callees.iter().filter_map(Callee::described).collect();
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
        if matches!(call.form, Form::Function) && entries.iter().any(|entry| function::owner(db, *entry).is_none()) {
            error
                .help
                .push("debug info leaves out the overloads of a free function that the program never uses".into());
        }
        let needs_change = |entry: &crate::Entry| {
            entry.tag(db) == gimli::DW_TAG_subprogram
                && function::function(db, *entry).object.is_some_and(|cv| !cv.is_const)
        };
        if call.object.as_ref().is_some_and(|object| object.ty.cv.is_const) && entries.iter().any(needs_change) {
            error.help.push("the object is `const`, unless it is a `mutable` member: debug info does not say".into());
        }
        let takes_more = |entry: &crate::Entry| {
            entry.tag(db) == gimli::DW_TAG_subprogram && function::function(db, *entry).params.len() > call.args.len()
        };
        if entries.iter().any(takes_more) {
            error.help("debug info does not record default arguments: write them out")
        } else {
            error
        }
    }
}
