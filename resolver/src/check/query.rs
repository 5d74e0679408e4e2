//! The entry points: from text or a variable to a finished plan.

mod hoist;
mod surroundings;

use std::sync::Arc;

use offsight_grammar::{
    BinaryOp, Expr, ExprKind, IntegerSuffix, Literal, Name, NameKind, NoScope, Oracle, Span, UnaryOp, parse_expression,
    parse_type,
};

use super::find::LookupKind;
use super::operand::Operand;
use super::{Checker, Term};
use crate::dwarf_types::is_class_tag;
use crate::function::{self, Body};
use crate::names::UNNAMED_NAMESPACE;
use crate::plan_keys::{PlanKey, Question};
use crate::stack::deeper;
use crate::{
    Class, Code, Db, Diagnostic, Entry, Input, Kind, Missing, Module, Node, Outcome, Plan, Query, Scope, Site, Step,
    Type, Via, plan as steps,
};

/// How many members' `<` may turn out to be comparisons; each costs another parse.
const MAX_REPARSES: usize = 64;

/// The plan for an expression, or for a type's name. `inputs` are the `$variables` that the text names.
pub fn plan(db: &dyn Db, scope: Scope, text: &str, inputs: &[Input]) -> Outcome<Arc<Plan>> {
    planned(db, db.plan_keys().of(db, Question { scope, site: None, text: text.into(), inputs: inputs.into() }))
}

/// As [`plan`], with the source as a second witness.
pub fn plan_at(db: &dyn Db, scope: Scope, site: Site, text: &str, inputs: &[Input]) -> Outcome<Arc<Plan>> {
    planned(db, db.plan_keys().of(db, Question { scope, site: Some(site), text: text.into(), inputs: inputs.into() }))
}

// No query depends on it, and comparing a deep plan with its key's last one could exhaust the stack.
#[salsa::tracked(returns(clone), no_eq)]
fn planned(db: &dyn Db, request: PlanKey) -> Outcome<Arc<Plan>> {
    let Question { scope, site, text, inputs } = request.question(db);
    let mut checker = Checker::of_text(db, *scope, text, inputs);
    checker.witness.site = *site;
    let plan = checker.query()?;
    checker.either_way(plan).map(Arc::new)
}

/// The plan that reads one variable, even if another hides its name.
#[salsa::tracked(returns(clone))]
pub fn plan_variable(db: &dyn Db, entry: Entry) -> Outcome<Arc<Plan>> {
    let mut checker = Checker::new(db, Scope::of_entry(db, entry));
    let operand = checker.variable(entry, Span::default());
    checker.finish(operand).map(Arc::new)
}

/// The plan that reads a capture of the scope's lambda, even if a local hides its name.
pub(crate) fn plan_capture(db: &dyn Db, scope: Scope, name: &str) -> Outcome<Arc<Plan>> {
    let (mut checker, span) = (Checker::new(db, scope), Span::default());
    let operand = match name {
        "this" => checker.this(span)?,
        _ => checker.captured(checker.find_capture(name).unwrap_or_default(), span)?,
    };
    checker.finish(operand).map(Arc::new)
}

/// The class that a demangled name, such as a vtable's, stands for.
pub fn class_named(db: &dyn Db, scope: Scope, name: &str) -> Option<Class> {
    type_named(db, scope, name)?.class()
}

/// As [`class_named`], for any type.
pub fn type_named(db: &dyn Db, scope: Scope, name: &str) -> Option<Type> {
    named_type(db, scope, name.to_string())
}

/// As [`class_named`], for a name with an unnamed namespace in it: that of the unit with a private function at `code`.
pub fn class_named_near(db: &dyn Db, module: Module, code: u64, name: &str) -> Option<Class> {
    let function = module.debug_info(db)?.scopes_at(code).into_iter().next().filter(|code| !code.is_external())?;
    let unit = Scope::of_entry(db, Entry::of(db, module, &function.declaration()));
    class_named(db, unit, &name.replace(&format!("{UNNAMED_NAMESPACE}::"), ""))
}

#[salsa::tracked(returns(copy))]
fn named_type(db: &dyn Db, scope: Scope, name: String) -> Option<Type> {
    let mut checker = Checker::new(db, scope);
    let written = parse_type(&name, &mut NoScope).ok();
    let found =
        written.and_then(|ty| checker.type_id(&ty, Span::default()).ok()).or_else(|| local_class(&mut checker, &name));
    found.filter(|ty| ty.class().is_none_or(|class| class.entry(db).is_some()))
}

/// The class in a name such as `run(int)::Local`, if only one of that function's overloads has one.
fn local_class(checker: &mut Checker<'_>, name: &str) -> Option<Type> {
    let (db, (function, own)) = (checker.db, name.rsplit_once("::")?);
    let function = function.split('(').next()?;
    let ExprKind::Name(function) = parse_expression(function, &mut NoScope).ok()?.kind else { return None };
    let found = checker.find_name(&function, LookupKind::Anything, None).ok()?;
    let mut classes = Vec::new();
    for entry in checker.distinct_functions(&found.entries) {
        let Body::At(module, address) = function::body(db, entry) else { continue };
        let scopes = module.debug_info(db)?.scopes_at(address);
        let inside = scopes.first()?.with_origins().flat_map(|holder| holder.descendants_with(is_class_tag));
        let named = inside.filter(|die| die.string(gimli::DW_AT_name) == Some(own));
        classes.extend(named.map(|die| checker.type_named_by(Entry::of(db, module, &die))));
    }
    classes.pop().filter(|_| classes.is_empty())
}

impl Oracle for Checker<'_> {
    fn kind(&mut self, name: &Name) -> NameKind {
        self.name_kind(name)
    }

    fn is_data_member(&mut self, offset: u32) -> bool {
        self.data_members.contains(&offset)
    }
}

/// Splits `$name = …`, `$name += …` and `++$name` into the name and its new value.
fn assignment(expr: &Expr) -> Option<(&str, Expr)> {
    let one = || {
        Expr::new(
            ExprKind::Literal(Literal::Integer {
                value: 1,
                decimal: true,
                unsigned: false,
                suffix: IntegerSuffix::None,
            }),
            expr.span,
        )
    };
    let (op, target, value) = match &expr.kind {
        ExprKind::Assign(op, target, value) => (*op, target, (**value).clone()),
        ExprKind::Unary(UnaryOp::PreIncrement, target) => (Some(BinaryOp::Add), target, one()),
        ExprKind::Unary(UnaryOp::PreDecrement, target) => (Some(BinaryOp::Sub), target, one()),
        _ => return None,
    };
    let ExprKind::Dollar(name) = &target.kind else { return None };
    Some((
        name,
        op.map_or_else(
            || value.clone(),
            |op| Expr::new(ExprKind::Binary(op, target.clone(), Box::new(value.clone())), expr.span),
        ),
    ))
}

/// A plan that rests on a doubt is never run. Where code is missing too, that says more.
fn unless_in_doubt(outcome: Outcome<Plan>, doubt: Option<Box<Diagnostic>>) -> Outcome<Plan> {
    let Some(doubt) = doubt else { return outcome };
    Err(match outcome {
        _ if doubt.code != Code::NeedsCompiler => doubt,
        Ok(plan) if plan.lacks_code() => plan.missing.last().map_or(doubt, |missing| missing.diagnostic()),
        Err(refusal) if refusal.code.is_missing_code() || matches!(refusal.code, Code::Limit | Code::Write) => refusal,
        _ => doubt,
    })
}

impl Checker<'_> {
    pub(super) fn query(&mut self) -> Outcome<Plan> {
        loop {
            let known = self.data_members.len();
            self.slots = self.inputs.len() as u32;
            let text = self.text;
            let outcome = self.parse_text().and_then(|expr| self.whole(&expr));
            self.doubt_stand_ins();
            let doubt = self.witness.doubt.take();
            if self.products.were_misjudged() {
                continue;
            }
            // A conversion that ran into the limit was taken for one that does not exist.
            if !outcome.as_ref().is_err_and(|refusal| refusal.code == Code::Limit) {
                self.spend(0, Span::new(0, text.len()))?;
            }
            if outcome.is_ok() || self.data_members.len() == known || known >= MAX_REPARSES {
                return unless_in_doubt(outcome, doubt);
            }
        }
    }

    fn whole(&mut self, expr: &Expr) -> Outcome<Plan> {
        if let Some((name, value)) = assignment(expr) {
            if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') || self.register(name, expr.span).is_some() {
                return Err(Diagnostic::new(
                    Code::Write,
                    format!("`${name}` cannot be changed; choose another name"),
                    expr.span,
                ));
            }
            let value = self.value(&value)?;
            return Ok(Plan { query: Query::Assign(name.to_string()), ..self.finish(value)? });
        }
        match self.term(expr)? {
            Term::Value(operand) => self.finish(operand),
            Term::Type(ty) => {
                Ok(Plan { query: Query::Type, ty, ..self.finish(Operand::constant(Type::VOID, 0, expr.span))? })
            }
        }
    }

    pub(super) fn finish(&mut self, operand: Operand) -> Outcome<Plan> {
        let length = operand.length();
        let is_read = operand.ty.is_scalar() || operand.items().is_some();
        let operand = if is_read { Operand { ty: operand.ty, ..self.rvalue(operand)? } } else { operand };
        let root = if operand.ty.kind == Kind::Void {
            Arc::new(Step::Then(operand.step, steps::constant(0)))
        } else {
            operand.step
        };
        let (mut via, mut missing) = (if self.witness.has_inlined { Via::Source } else { Via::Builtin }, Vec::new());
        if self.met_function {
            survey(&root, &mut via, &mut missing);
            let whole: Vec<Span> = missing.iter().map(|missing| missing.span).collect();
            missing.retain(|own| {
                !own.is_partial || !whole.iter().any(|span| span.start == own.span.start && span.end > own.span.end)
            });
        }
        Ok(Plan {
            query: Query::Value,
            ty: operand.ty,
            root,
            length,
            slots: self.slots,
            via,
            missing,
            only_locals: (!self.witness.needs_outline.get()).then(|| self.witness.locals.take()),
        })
    }
}

fn survey(step: &Node, via: &mut Via, found: &mut Vec<Arc<Missing>>) {
    deeper(|| step.children().into_iter().for_each(|child| survey(child, via, found)));
    *via = (*via).max(step.via());
    if let Step::Modelled(Some(missing), _) | Step::Refuse(_, Some(missing)) = &**step
        && !found.iter().any(|known| known.name == missing.name && known.suggestion == missing.suggestion)
    {
        found.push(missing.clone());
    }
}
