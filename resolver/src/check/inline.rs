//! Checks a model's code in place of the call that uses it.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Expr, ExprKind, Segment, Span};

use super::deduce::bind_explicit;
use super::modelled::{Modelled, bad_model};
use super::operand::{Lets, Operand};
use super::{Checker, Term};
use crate::diagnostic::ill_formed;
use crate::models::{self, ItemKind};
use crate::names::Namespace;
use crate::templates::Argument;
use crate::types::{Alias, Text};
use crate::{Class, Code, Db, Diagnostic, Node, Outcome, Realm, Requirement, Step, Type};

/// How deep models may call each other.
const MAX_MODEL_DEPTH: u32 = 64;

#[derive(Clone)]
pub(super) enum Binding {
    Argument(Argument),
    Arguments(Vec<Argument>),
    Value(Operand),
    Values(Vec<Operand>),
}

/// Only template arguments are kept in the database, so only they need comparing.
impl PartialEq for Binding {
    fn eq(&self, other: &Binding) -> bool {
        match (self, other) {
            (Binding::Argument(a), Binding::Argument(b)) => a == b,
            (Binding::Arguments(a), Binding::Arguments(b)) => a == b,
            _ => false,
        }
    }
}

/// A later name hides an earlier one.
pub(super) type Bindings = Vec<(String, Binding)>;

/// What names mean inside a model.
#[derive(Clone)]
pub(super) struct ModelScope {
    pub realm: Realm,
    pub namespace: Namespace,
    pub class: Option<Class>,
    /// Always an lvalue.
    pub this: Option<Operand>,
    /// The call's object was not one.
    pub is_on_temporary: bool,
    pub bindings: Bindings,
    /// The user's call.
    pub span: Span,
    depth: u32,
}

impl ModelScope {
    pub fn of_namespace(namespace: Namespace, realm: Realm, bindings: Bindings, span: Span) -> ModelScope {
        ModelScope { realm, namespace, class: None, this: None, is_on_temporary: false, bindings, span, depth: 0 }
    }

    pub fn of_class(db: &dyn Db, class: Class, bindings: &[(String, Binding)], span: Span) -> ModelScope {
        let mut bindings = bindings.to_vec();
        bindings.push(("Self".into(), Binding::Argument(Argument::Type(class.into()))));
        ModelScope {
            class: Some(class),
            ..ModelScope::of_namespace(class.parent(db).namespace(db), class.realm(db), bindings, span)
        }
    }
}

impl Checker<'_> {
    pub(super) fn bound(&self, name: &str) -> Option<Binding> {
        let bindings = match &self.frame {
            Some(frame) => &frame.bindings,
            None => &self.witness.context.as_ref()?.bindings,
        };
        bindings.iter().rfind(|(own, _)| own == name).map(|(_, binding)| binding.clone())
    }

    /// The bindings of the model code that is being checked.
    pub(super) fn bindings(&mut self) -> &mut Bindings {
        &mut self.frame.as_mut().expect("only model code binds names").bindings
    }

    pub(super) fn in_frame<T>(&mut self, mut frame: ModelScope, work: impl FnOnce(&mut Self) -> T) -> T {
        frame.depth = self.frame.as_ref().map_or(0, |outer| outer.depth + 1);
        let outer = self.frame.replace(frame);
        let result = work(self);
        self.frame = outer;
        result
    }

    /// Checks `code`. A mistake in it is reported with the model's file and line.
    fn in_code<T>(&mut self, code: &models::Code, check: impl FnOnce(&mut Self, &Expr) -> Outcome<T>) -> Outcome<T> {
        let span = self.locate(Span::default());
        if self.frame.as_ref().is_some_and(|frame| frame.depth > MAX_MODEL_DEPTH) {
            return Err(bad_model(
                code.error(format!("models call each other more than {MAX_MODEL_DEPTH} deep")),
                span,
            ));
        }
        check(self, code.expr().map_err(|error| bad_model(error, span))?).map_err(|error| match error.code {
            Code::UnknownName | Code::NoMember | Code::IllFormed | Code::Ambiguous | Code::NeverInstantiated => {
                bad_model(code.error(error.message), span)
            }
            _ => error,
        })
    }

    pub(super) fn in_model<T>(
        &mut self,
        frame: ModelScope,
        code: &models::Code,
        check: impl FnOnce(&mut Self, &Expr) -> Outcome<T>,
    ) -> Outcome<T> {
        self.in_frame(frame, |checker| checker.in_code(code, check))
    }

    pub(super) fn frame_of(&self, modelled: &Modelled, span: Span) -> Outcome<ModelScope> {
        match modelled.class {
            Some(class)
                if modelled.layout_is_unknown
                    && class.layout(self.db).is_none_or(|layout| layout.definition.is_none()) =>
            {
                Err(self.incomplete(class.into(), span))
            }
            Some(class) if modelled.layout_is_unknown => {
                let message = format!(
                    "`{}` has none of the layouts that its model in {} knows",
                    self.spell(class.into()),
                    modelled.item.body.file
                );
                Err(Diagnostic::new(Code::UnknownLayout, message, span)
                    .help("its members still work; `ptype` lists them, and a model of your own can name them"))
            }
            Some(class) => Ok(ModelScope::of_class(self.db, class, &modelled.bindings, span)),
            None => Ok(ModelScope::of_namespace(modelled.namespace, self.realm(), Vec::new(), span)),
        }
    }

    /// A condition that must be constant.
    pub(super) fn truth(&mut self, expr: &Expr) -> Outcome<bool> {
        let condition = self.value(expr).and_then(|value| self.condition(value))?;
        condition.constant().map_or_else(
            || ill_formed("this condition must be constant", self.locate(expr.span)),
            |truth| Ok(truth != 0),
        )
    }

    /// Binds the function's parameters in the current frame.
    fn bind_parameters(&mut self, function: &Modelled, args: &[Operand]) -> Outcome<()> {
        let span = self.locate(Span::default());
        for (index, param) in
            function.item.signature().map_err(|error| bad_model(error, span))?.params.iter().enumerate()
        {
            let binding = match (args.get(index), &param.default, &param.ty) {
                _ if param.is_pack => Binding::Values(args.get(index..).unwrap_or_default().to_vec()),
                (Some(arg), ..) => Binding::Value(Operand { declared: None, ..arg.clone() }),
                (None, Some(default), Some(ty)) => {
                    let (value, ty) = (self.value(default)?, self.type_id(ty, span)?);
                    Binding::Value(self.convert(value, ty)?)
                }
                (None, Some(default), None) => Binding::Value(self.value(default)?),
                (None, None, _) => continue,
            };
            self.bindings().push((param.name.clone(), binding));
        }
        Ok(())
    }

    /// Whether the item's `when` holds, in the current frame and for these arguments.
    pub(super) fn is_enabled(&mut self, function: &Modelled, args: &[Operand]) -> Outcome<bool> {
        let Some(when) = &function.item.when else { return Ok(true) };
        self.bind_parameters(function, args)?;
        self.in_code(when, Self::truth)
    }

    /// An alias or a constant, which may be a template.
    pub(super) fn modelled_term(&mut self, candidates: &[Modelled], segment: &Segment, span: Span) -> Outcome<Term> {
        let args = segment.args.as_ref().map(|args| self.template_arguments(args)).transpose()?.unwrap_or_default();
        for modelled in candidates.iter().filter(|modelled| !modelled.item.is_function()) {
            let declared = modelled
                .item
                .signature()
                .map_err(|error| bad_model(error, span))?
                .name
                .last()
                .args
                .as_deref()
                .unwrap_or_default();
            let Some(given) = bind_explicit(declared, &args).filter(|given| given.len() == declared.len()) else {
                continue;
            };
            let mut frame = self.frame_of(modelled, span)?;
            frame.bindings.extend(given);
            let term = self.in_frame(frame, |checker| {
                checker.is_enabled(modelled, &[])?.then(|| checker.in_code(&modelled.item.body, Self::term)).transpose()
            })?;
            match term {
                Some(Term::Type(ty)) if modelled.class.is_none() && args.is_empty() && !modelled.item.is_private() => {
                    let name = format!(
                        "{}{}",
                        crate::names::Parent::Namespace(modelled.namespace).qualifier(self.db),
                        modelled.item.name
                    );
                    return Ok(Term::Type(ty.aliased(Alias::Modelled(Text::new(self.db, name)))));
                }
                Some(term) => return Ok(term),
                None => {}
            }
        }
        ill_formed(format!("`{}` does not take these template arguments", segment.identifier), span)
    }

    pub(super) fn modelled_field(&mut self, field: &Modelled, object: Operand, span: Span) -> Outcome<Operand> {
        self.inline(field, None, Some(object), Vec::new(), span)
    }

    pub(super) fn modelled_conversion_type(&mut self, function: &Modelled, span: Span) -> Option<Type> {
        let frame = self.frame_of(function, span).ok()?;
        self.in_frame(frame, |checker| {
            checker
                .is_enabled(function, &[])
                .ok()?
                .then(|| checker.type_id(&function.item.converts_to().ok()?, span).ok())?
        })
    }

    /// The function's body, over arguments that are already converted.
    pub(super) fn inline(
        &mut self,
        function: &Modelled,
        bindings: Option<Bindings>,
        object: Option<Operand>,
        args: Vec<Operand>,
        span: Span,
    ) -> Outcome<Operand> {
        let (mut frame, mut lets) = (self.frame_of(function, span)?, Lets::default());
        frame.bindings = bindings.unwrap_or(frame.bindings);
        if let (Some(object), Some(class), ItemKind::Function | ItemKind::Field) =
            (object, function.class, function.item.kind)
        {
            let object = self.upcast(object, class)?;
            frame.is_on_temporary = !object.is_lvalue();
            frame.this = Some(Operand {
                mark: object.mark,
                ..Operand::lvalue(object.ty, self.share(object.step, &mut lets), span)
            });
        }
        let args: Vec<Operand> = args.into_iter().map(|arg| self.share_operand(arg, &mut lets)).collect();
        let result = self.in_frame(frame, |checker| {
            checker.bind_parameters(function, &args)?;
            let mut result = checker.in_code(&function.item.body, Self::value)?;
            if let Some(requires) = &function.item.requires {
                let step = checker.in_code(requires, |checker, expr| {
                    checker.require(expr, &function.item.name, function.item.otherwise.as_deref(), result.step.clone())
                })?;
                result = if Arc::ptr_eq(&step, &result.step) { result } else { result.map(|_| step) };
            }
            Outcome::Ok(result)
        })?;
        // `0` in a model is a number, not a null pointer for the caller.
        let result = if result.is_null_constant() { result.map(|step| step) } else { result };
        Ok(Operand { declared: None, span, ..lets.around_operand(result) })
    }

    /// Guards `body` with each part of a condition, so that a failure names the part and its operands.
    pub(super) fn require(
        &mut self,
        condition: &Expr,
        function: &str,
        otherwise: Option<&str>,
        body: Node,
    ) -> Outcome<Node> {
        let condition = condition.without_parens();
        if let ExprKind::Binary(BinaryOp::And, first, second) = &condition.kind {
            let rest = self.require(second, function, otherwise, body)?;
            return self.require(first, function, otherwise, rest);
        }
        let mut shown = Vec::new();
        if let (ExprKind::Binary(op, left, right), None) = (&condition.kind, otherwise) {
            for side in [left, right]
                .into_iter()
                .filter(|side| op.is_comparison() && !matches!(side.kind, ExprKind::Literal(_)))
            {
                let value = self.value(side).and_then(|value| self.rvalue(value))?;
                shown.extend(value.ty.arithmetic().map(|ty| (side.to_string(), ty.scalar, value.step)));
            }
        }
        let code = if shown.is_empty() { Code::Undefined } else { Code::OutOfRange };
        let message = otherwise.map_or_else(|| format!("`{function}` requires `{condition}`"), String::from);
        let truth = self.value(condition).and_then(|value| self.condition(value))?;
        if truth.constant().is_some_and(|truth| truth != 0) {
            return Ok(body);
        }
        Ok(Arc::new(Step::Require(
            Box::new(Requirement { condition: truth, code, message, shown, span: self.locate(condition.span) }),
            body,
        )))
    }
}
