//! Written types, template arguments, and the operators that ask about a type.

use offsight_grammar::{Expr, ExprKind, Name, Span, TypeId};

use super::entity::Entity;
use super::find::{Found, LookupKind};
use super::inline::Binding;
use super::operand::{Category, Detail, Operand};
use super::standard_defaults::has_standard_defaults;
use super::{Checker, Term};
use crate::diagnostic::ill_formed;
use crate::stack::deeper;
use crate::templates::{Argument, instances_for};
use crate::types::{Inner, Signature};
use crate::{Code, Diagnostic, Entry, Kind, Node, Outcome, Type, plan};

impl Checker<'_> {
    pub(super) fn type_id(&mut self, written: &TypeId, span: Span) -> Outcome<Type> {
        let db = self.db;
        let mut inner = |inner: &TypeId| deeper(|| self.type_id(inner, span));
        let ty = match written {
            TypeId::Void => Type::VOID,
            TypeId::Auto => return ill_formed("`auto` cannot stand here", span),
            TypeId::Arithmetic(arithmetic) => self.numeric(*arithmetic, span)?.into(),
            TypeId::Named { name, elaborated } => {
                self.named_type(name, if *elaborated { LookupKind::Scopes } else { LookupKind::Anything })?
            }
            TypeId::Qualified(cv, to) => inner(to)?.qualified(*cv),
            TypeId::Reference(to) | TypeId::RvalueReference(to) => match inner(to)? {
                to if to.kind == Kind::Void => return ill_formed("there is no reference to `void`", span),
                to => to.reference(db, matches!(written, TypeId::RvalueReference(_))),
            },
            TypeId::Pointer(to) => match inner(to)? {
                to if to.referent(db).is_some() => return ill_formed("there is no pointer to a reference", span),
                to => to.pointer(db),
            },
            TypeId::MemberPointer(class, to) => {
                let to = Inner::new(db, inner(to)?);
                match self.named_type(class, LookupKind::Scopes)?.class() {
                    Some(class) => Type::new(Kind::MemberPointer(class, to)),
                    None => return ill_formed(format!("`{class}` is not a class"), span),
                }
            }
            TypeId::Array(element, bound) => {
                let element = inner(element)?;
                if matches!(element.kind, Kind::Void | Kind::Function(_)) || element.referent(db).is_some() {
                    return ill_formed(format!("there is no array of `{}`", self.spell(element)), span);
                }
                element.array(db, bound.as_ref().map(|bound| self.count(bound)).transpose()?)
            }
            TypeId::Function { result, params, variadic, cv } => {
                let result = inner(result)?;
                let params = params.iter().map(|param| Ok(inner(param)?.decayed(db))).collect::<Outcome<Vec<_>>>()?;
                Type::new(Kind::Function(Signature::new(db, result, params, *variadic, *cv)))
            }
        };
        Ok(ty)
    }

    fn named_type(&mut self, name: &Name, wanted: LookupKind) -> Outcome<Type> {
        match self.entity(name, wanted)? {
            Entity::Term(Term::Type(ty)) => Ok(ty),
            _ => ill_formed(format!("`{name}` is not a type"), self.locate(name.span())),
        }
    }

    /// A constant that is not negative.
    pub(super) fn count(&mut self, expr: &Expr) -> Outcome<u64> {
        let value = self.value(expr)?;
        match value
            .known()
            .filter(|_| value.ty.is_integral() || matches!(value.ty.kind, Kind::Enum(_)))
            .map(u64::try_from)
        {
            Some(Ok(count)) => Ok(count),
            _ => ill_formed("this must be a constant integer that is not negative", value.span),
        }
    }

    pub(super) fn template_arguments(&mut self, written: &[Expr]) -> Outcome<Vec<Argument>> {
        let mut args = Vec::new();
        for expr in written {
            // An argument that is known only by name can still be handed on.
            if let Some(Binding::Argument(argument)) = expr.identifier().and_then(|name| self.bound(name)) {
                args.push(argument);
                continue;
            }
            for term in self.expand(expr)? {
                args.push(match term {
                    Term::Type(ty) => Argument::Type(ty),
                    Term::Value(value) => match value.known() {
                        Some(bits) => Argument::Value(bits, value.ty.unqualified()),
                        None => return ill_formed("a template argument must be a type or a constant", value.span),
                    },
                });
            }
        }
        Ok(args)
    }

    /// The instance of a class or alias template that `name` asks for.
    pub(super) fn instance(&mut self, found: &Found, name: &Name, span: Span) -> Outcome<Type> {
        let (db, last) = (self.db, name.last());
        let mut written = last.clone();
        if found.modelled_class_in.is_some() {
            written.args.get_or_insert_default();
        }
        let (mut args, mut matching) = self.instances(&found.entries, &written, span)?;
        if let Some(namespace) = found.modelled_class_in.filter(|_| matching.is_empty()) {
            let given = args.len();
            self.add_default_arguments(namespace, &last.identifier, &mut args, span)?;
            if args.len() > given {
                matching = instances_for(db, &found.entries, &args);
            }
            if matching.is_empty() && namespace.written(db) == "std" {
                let has_defaults = |entry: &&Entry| {
                    self.type_named_by(**entry).class().is_some_and(|class| has_standard_defaults(db, class, &args))
                };
                matching = found.entries.iter().filter(has_defaults).copied().collect();
            }
            if matching.is_empty() {
                return self
                    .modelled_class(namespace, &last.identifier, args)
                    .ok_or_else(|| self.never_instantiated(name, span));
            }
        }
        let best = matching.iter().find(|entry| !entry.die(db).is_declaration()).or(matching.first());
        let best = *best.ok_or_else(|| self.never_instantiated(name, span))?;
        if found.modelled_class_in.is_none() {
            self.doubt_instance(best, &args, span);
        }
        Ok(self.type_named_by(best))
    }

    /// The operand of `sizeof` or `decltype`, in which a data member needs no object.
    fn unevaluated(&mut self, expr: &Expr) -> Outcome<Term> {
        let outer = std::mem::replace(&mut self.witness.is_unevaluated, true);
        let term = self.unevaluated_term(expr);
        self.witness.is_unevaluated = outer;
        term
    }

    fn unevaluated_term(&mut self, expr: &Expr) -> Outcome<Term> {
        if let ExprKind::Name(name) = &expr.without_parens().kind
            && let Entity::Field(Found { field: Some(field), inside: None, .. }) =
                self.entity(name, LookupKind::Anything)?
        {
            let fallback = self.field_at(plan::constant(0), Default::default(), Category::Lvalue, &field, expr.span);
            return Ok(self.term(expr).unwrap_or(Term::Value(fallback)));
        }
        Ok(match self.term(expr)? {
            Term::Value(Operand { detail: Detail::StandsFor(ty), step, span, .. }) => {
                Term::Value(Operand::prvalue(ty, step, span))
            }
            term => term,
        })
    }

    /// The length of an operand that is an array of variable length.
    fn length_for(&self, operand: &Expr, value: &Operand, alignment: bool) -> Outcome<Option<Node>> {
        match (value.length(), value.ty.kind, operand.without_parens().identifier()) {
            (None, Kind::Array(_, None), Some(name)) if !alignment => {
                self.length_around_region(name, value.span).transpose()
            }
            (length, ..) => Ok(length),
        }
    }

    /// `sizeof` or `alignof`.
    pub(super) fn measure(&mut self, operand: &Expr, alignment: bool, span: Span) -> Outcome<Operand> {
        let ty = match self.unevaluated(operand)? {
            Term::Type(ty) => ty.without_reference(self.db),
            Term::Value(value) if value.bits().is_some() && value.category != Category::Prvalue => {
                return ill_formed("a bit-field has no size in bytes", span);
            }
            Term::Value(value) => match self.length_for(operand, &value, alignment)?.zip(value.ty.elements(self.db)) {
                Some((length, (element, _))) if !alignment => {
                    let size = plan::element(plan::constant(0), length, self.size_of(element, span)?);
                    return Ok(Operand::prvalue(Type::SIZE, size, span));
                }
                _ => {
                    if let (ExprKind::Name(name) | ExprKind::Member { member: name, .. }, true) =
                        (&operand.without_parens().kind, alignment)
                    {
                        self.doubt_own_alignment(&name.last().identifier, span);
                    }
                    value.ty
                }
            },
        };
        let mut result = self.size_of(ty, span)?;
        self.doubt_stand_in(ty, span);
        if alignment {
            self.doubt_packing(ty, span);
            result = ty.written_alignment(self.db, self.realm()).filter(|_| !self.has_unnamed_bits(ty)).ok_or_else(
                || {
                    Diagnostic::new(
                        Code::Unsupported,
                        format!("the debug info does not determine the alignment of `{}`", self.spell(ty)),
                        span,
                    )
                },
            )?;
        }
        Ok(Operand::constant(Type::SIZE, result.into(), span))
    }

    pub(super) fn decltype(&mut self, expr: &Expr) -> Outcome<Type> {
        let value = match self.unevaluated(expr)? {
            Term::Value(value) => value,
            Term::Type(ty) if self.frame.is_some() => return Ok(ty),
            Term::Type(_) => return ill_formed("`decltype` takes a value, not a type", self.locate(expr.span)),
        };
        self.doubt_stand_in(value.ty, expr.span);
        Ok(
            match (
                value.declared.filter(|_| matches!(expr.kind, ExprKind::Name(_) | ExprKind::Member { .. })),
                value.category,
            ) {
                (Some(declared), _) => declared,
                (None, Category::Prvalue) => value.ty,
                (None, category) => value.ty.reference(self.db, category == Category::Xvalue),
            },
        )
    }
}
