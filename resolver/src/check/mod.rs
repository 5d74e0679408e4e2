//! Checks an expression by the rules of C++, and builds its steps.
//!
//! Checking only numbers slots, counts its work and notes a doubt, so a conversion or an overload can be tried and
//! dropped.

mod access;
mod arithmetic;
mod assumption;
mod call;
mod cast;
mod complete;
mod conditional;
mod construct;
mod copy;
mod data_model;
mod deduce;
mod display;
mod dollar;
mod entity;
mod find;
mod fusing;
mod gcc;
mod implicit;
mod inline;
mod intrinsic;
mod invoke;
mod list;
mod literal;
mod lost;
mod modelled;
mod operand;
mod operator;
mod overload;
mod query;
mod remedy;
mod report;
mod source;
mod stand_in;
mod standard;
mod standard_defaults;
mod type_id;
mod uncaptured;
mod unknown;

use offsight_grammar::{BinaryOp, Expr, ExprKind, Span, UnaryOp};

pub use complete::{Completion, complete};
pub use display::{Appearance, Given, Piece, View, appearance, appearance_given, owner_of_code, view};
use inline::ModelScope;
pub(crate) use literal::integer_type;
pub(crate) use modelled::modelled_layout;
use operand::Operand;
pub(crate) use query::plan_capture;
pub use query::{class_named, class_named_near, plan, plan_at, plan_variable, type_named};
pub(crate) use remedy::is_nameable;
pub use source::uncertain;

use crate::diagnostic::ill_formed;
use crate::stack::deeper;
use crate::{Code, Db, Diagnostic, Input, Outcome, Realm, Scope, Type};

/// How many subexpressions one plan may have, those of the models that it uses included.
const MAX_TERMS: usize = 2_000_000;

/// What an expression's syntax may turn out to be.
#[derive(Clone)]
enum Term {
    Type(Type),
    Value(Operand),
}

struct Checker<'a> {
    db: &'a dyn Db,
    scope: Scope,
    /// The user's text.
    text: &'a str,
    inputs: &'a [Input],
    slots: u32,
    terms: usize,
    /// The model code that is being checked, if any.
    frame: Option<ModelScope>,
    trial: Option<modelled::Trial>,
    met_function: bool,
    witness: source::Witness,
    stand_ins: copy::StandIns,
    products: fusing::Products,
    /// The call being resolved, if it names its function with a qualifier and so is not virtual.
    qualified_call: Option<Span>,
    /// The offsets of members that took `<` for template arguments and turned out to be data.
    data_members: Vec<u32>,
}

impl<'a> Checker<'a> {
    fn new(db: &'a dyn Db, scope: Scope) -> Checker<'a> {
        Checker {
            db,
            scope,
            text: "",
            inputs: &[],
            slots: 0,
            terms: 0,
            frame: None,
            trial: None,
            met_function: false,
            witness: source::Witness::default(),
            stand_ins: copy::StandIns::default(),
            products: fusing::Products::default(),
            qualified_call: None,
            data_members: Vec::new(),
        }
    }

    /// For the user's text, whose `$` variables fill the first slots.
    fn of_text(db: &'a dyn Db, scope: Scope, text: &'a str, inputs: &'a [Input]) -> Checker<'a> {
        Checker { text, inputs, slots: inputs.len() as u32, ..Checker::new(db, scope) }
    }

    /// Model code works on the types of its object's program.
    fn realm(&self) -> Realm {
        self.frame.as_ref().map_or_else(|| self.scope.realm(self.db), |frame| frame.realm)
    }

    fn is_on_gpu(&self) -> bool {
        self.realm().gpu(self.db).is_some()
    }

    /// Where to report a fault. Inside a model, that is the user's call.
    fn locate(&self, span: Span) -> Span {
        self.frame.as_ref().map_or(span, |frame| frame.span)
    }

    fn spell(&self, ty: Type) -> String {
        ty.spell(self.db)
    }

    fn value(&mut self, expr: &Expr) -> Outcome<Operand> {
        let term = self.term(expr)?;
        self.as_value(term, expr)
    }

    fn as_value(&self, term: Term, expr: &Expr) -> Outcome<Operand> {
        match term {
            Term::Value(operand) => Ok(operand),
            Term::Type(ty) => ill_formed(
                format!("`{}` is a type, and a value is needed here", self.spell(ty)),
                self.locate(expr.span),
            ),
        }
    }

    /// Counts work against [`MAX_TERMS`]. Whatever can multiply, as overloads and packs do, must pass through here.
    fn spend(&mut self, terms: usize, span: Span) -> Outcome<()> {
        self.terms = self.terms.saturating_add(terms);
        if self.terms > MAX_TERMS {
            return Err(Diagnostic::new(
                Code::Limit,
                format!("the expression expands to more than {MAX_TERMS} terms"),
                span,
            ));
        }
        Ok(())
    }

    fn term(&mut self, expr: &Expr) -> Outcome<Term> {
        let span = self.locate(expr.span);
        self.spend(1, span)?;
        let mut term = deeper(|| self.dispatch(expr, span))?;
        if let Term::Value(operand) = &mut term {
            operand.span = span;
            self.settle_byte_order(operand);
        }
        Ok(term)
    }

    fn dispatch(&mut self, expr: &Expr, span: Span) -> Outcome<Term> {
        let operand = match &expr.kind {
            ExprKind::Name(name) => return self.name(name),
            ExprKind::Type(ty) => return self.type_id(ty, span).map(Term::Type),
            ExprKind::Paren(inner) => return self.term(inner),
            ExprKind::Call(callee, args) => return self.call(callee, args, span),
            ExprKind::Subscript(object, index) => return self.subscript(object, index, false, span),
            ExprKind::Literal(literal) => self.literal(literal, span),
            ExprKind::Dollar(name) => self.dollar(name, span),
            ExprKind::This => self.this(span),
            ExprKind::Unary(UnaryOp::AddressOf, operand) => self.address_of(operand, span),
            ExprKind::Unary(
                UnaryOp::PreIncrement | UnaryOp::PreDecrement | UnaryOp::PostIncrement | UnaryOp::PostDecrement,
                _,
            )
            | ExprKind::Assign(..) => Err(write_refused(expr, span)),
            ExprKind::Unary(op, operand) => self.value(operand).and_then(|operand| self.unary(*op, operand, span)),
            ExprKind::Binary(BinaryOp::Repeat, first, count) => self.repeat(first, count, span),
            ExprKind::Binary(op, left, right) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.binary(*op, left, right, span)
            }
            ExprKind::Conditional(condition, then, otherwise) => self.conditional(condition, then, otherwise, span),
            ExprKind::Member { object, arrow, member } => self.member_value(object, *arrow, member, span),
            ExprKind::Cast(kind, ty, operand) => {
                let (to, operand) = (self.type_id(ty, span)?, self.value(operand)?);
                self.cast(*kind, operand, to, span)
            }
            ExprKind::Construct { ty, braces, args } => self.construct_written(ty, args, *braces, span),
            ExprKind::List(items) => self.arguments(items).map(|items| Operand::list(items, span)),
            ExprKind::Sizeof(operand) => self.measure(operand, false, span),
            ExprKind::Alignof(operand) => self.measure(operand, true, span),
            ExprKind::Designated(..) => ill_formed("a designator needs a class type before its braces", span),
            ExprKind::PackSize(name) => self.pack_size(name, span),
            ExprKind::Fold(left, op, right) => self.fold(left.as_deref(), *op, right.as_deref(), span),
            ExprKind::Pack(_) => ill_formed("`...` needs a parameter pack before it", span),
        };
        operand.map(Term::Value)
    }
}

fn write_refused(expr: &Expr, span: Span) -> Box<Diagnostic> {
    let refusal = Diagnostic::new(Code::Write, "this would write to the program, which offsight never does", span);
    match &expr.kind {
        ExprKind::Assign(_, target, _) | ExprKind::Unary(_, target) if matches!(target.kind, ExprKind::Dollar(_)) => {
            Diagnostic::new(Code::Unsupported, "an assignment to a `$` variable must be the whole expression", span)
        }
        ExprKind::Assign(None, ..) => refusal.help("to compare, write `==`; to keep a value, write `$name = …`"),
        _ => refusal,
    }
}
