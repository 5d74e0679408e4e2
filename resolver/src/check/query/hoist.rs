//! Finds the parts of an expression that the resolver computes for a thunk, and judges whether a compiler could help.
//!
//! A model checks bounds and knows a work-item's ids, and compiled code does neither.

use offsight_grammar::{BinaryOp, Expr, ExprKind, Lexical, NoScope, UnaryOp, parse_expression};

use crate::check::operand::Operand;
use crate::check::{Checker, Term, fusing, write_refused};
use crate::plan::any_step;
use crate::stack::deeper;
use crate::{Db, ExpressionTokens, Input, Kind, Native, Outcome, Scope, Site, Step, Via};

/// `(&x)->` needs no address in the program, which a constant may lack.
fn object_of(object: &Expr, is_arrow: bool) -> &Expr {
    match &object.without_parens().kind {
        ExprKind::Unary(UnaryOp::AddressOf, inner) if is_arrow => inner,
        _ => object,
    }
}

fn operands(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Paren(a) | ExprKind::Unary(_, a) | ExprKind::Designated(_, a) | ExprKind::Cast(_, _, a) => vec![a],
        ExprKind::Member { object, arrow, .. } => vec![object_of(object, *arrow)],
        ExprKind::Binary(_, a, b) | ExprKind::Assign(_, a, b) => vec![a, b],
        ExprKind::Conditional(a, b, c) => vec![a, b, c],
        ExprKind::Subscript(a, args) => std::iter::once(&**a).chain(args).collect(),
        ExprKind::Call(callee, args) => {
            let first = match &callee.kind {
                ExprKind::Member { object, arrow, .. } => object_of(object, *arrow),
                _ => callee,
            };
            std::iter::once(first).chain(args).collect()
        }
        ExprKind::Construct { args, .. } | ExprKind::List(args) => args.iter().collect(),
        _ => Vec::new(),
    }
}

impl Checker<'_> {
    /// `is_eager`: the part is always evaluated, and before anything that could change what it reads.
    /// `is_in_template`: a class may not be declared yet where the thunk goes.
    fn hoistable(&mut self, expr: &Expr, is_eager: bool, is_in_template: bool) -> Option<Operand> {
        if operands(expr).is_empty() || matches!(expr.kind, ExprKind::List(_) | ExprKind::Designated(..)) {
            return None;
        }
        self.products.is_undecided = false;
        let (Ok(operand), None) = self.apart(|checker| checker.part_value(expr)) else { return None };
        // What may be fused is left to the compiler.
        if self.products.is_undecided || fusing::is_product(&operand.step) {
            return None;
        }
        let is_plain = operand.known().is_none()
            && !operand.is_proxy(self.db)
            && operand.bits().is_none()
            && operand.items().is_none()
            && operand.length().is_none();
        let has_ids = any_step(&operand.step, |step| matches!(step, Step::Native(Native::WorkItem(_), ..)));
        let is_made = any_step(&operand.step, |step| matches!(step, Step::Object { .. }));
        let crosses = match operand.ty.kind {
            // What a model makes need not have every member that the library's code reads.
            Kind::Class(class) => {
                class.layout(self.db).is_some_and(|layout| layout.definition.is_some())
                    && (has_ids || operand.is_lvalue() && !is_made)
            }
            Kind::Arithmetic(_) | Kind::Enum(_) | Kind::Pointer(_) => true,
            Kind::Array(_, Some(_)) => operand.is_lvalue(),
            _ => false,
        };
        let runs_code = any_step(&operand.step, |step| {
            matches!(step, Step::Refuse(..)) || step.lacks_code() || step.via() > Via::Model
        });
        let is_named = !is_in_template
            || self.realm() != crate::Realm::Host
            || operand.ty.pointee(self.db).unwrap_or(operand.ty).arithmetic().is_some();
        (is_plain
            && is_named
            && !operand.ty.alias.is_some_and(|alias| alias.is_stand_in())
            && crosses
            && !runs_code
            && (is_eager || has_ids)
            && self.spelling_of(operand.ty).is_some())
        .then_some(operand)
    }

    /// Says whether compiled code remains that may write to memory.
    pub(super) fn hoist(
        &mut self,
        expr: &Expr,
        mut is_eager: bool,
        is_in_template: bool,
        parts: &mut Vec<Operand>,
    ) -> Outcome<bool> {
        use {BinaryOp::*, UnaryOp::*};
        let (is_conditional, is_sequenced) = match &expr.kind {
            ExprKind::Assign(..) | ExprKind::Unary(PreIncrement | PreDecrement | PostIncrement | PostDecrement, _) => {
                return Err(write_refused(expr, expr.span));
            }
            // These leave their operands unevaluated.
            ExprKind::Call(callee, _)
                if callee
                    .identifier()
                    .is_some_and(|name| name.starts_with("__") || ["typeid", "noexcept"].contains(&name)) =>
            {
                return Ok(true);
            }
            ExprKind::Binary(And | Or, ..) | ExprKind::Conditional(..) => (true, true),
            ExprKind::Binary(op, ..) => (false, matches!(op, Comma | Shl | Shr)),
            _ => (false, true),
        };
        if let Some(operand) = self.hoistable(expr, is_eager, is_in_template) {
            parts.push(Operand { span: expr.span, ..operand });
            return Ok(false);
        }
        let mut may_write = false;
        for operand in operands(expr) {
            may_write |= deeper(|| self.hoist(operand, is_eager, is_in_template, parts))?;
            is_eager &= !(is_conditional || is_sequenced && may_write);
        }
        Ok(may_write
            || matches!(expr.kind, ExprKind::Call(..) | ExprKind::Subscript(..) | ExprKind::Binary(Shl | Shr, ..)))
    }

    /// Whether the innermost part that is ill-formed could be made valid by a declaration that debug info lacks.
    fn may_lack_declaration(&mut self, expr: &Expr) -> bool {
        let mut has_class = false;
        for operand in operands(expr) {
            match self.term(operand) {
                Ok(Term::Value(value)) => has_class |= matches!(value.ty.kind, Kind::Class(_) | Kind::Enum(_)),
                Ok(Term::Type(_)) => has_class = true,
                // A function's name is no value by itself.
                Err(_) if matches!(operand.kind, ExprKind::Name(_)) => has_class = true,
                Err(_) => return deeper(|| self.may_lack_declaration(operand)),
            }
        }
        match &expr.kind {
            // Debug info has no default arguments, and no overloads that the program never uses.
            ExprKind::Call(..) => true,
            ExprKind::Member { arrow, member, .. } => has_class && (*arrow || member.last().args.is_some()),
            ExprKind::Unary(UnaryOp::AddressOf, operand) => matches!(operand.kind, ExprKind::Name(_)),
            ExprKind::Cast(_, ty, _) => has_class || self.type_id(ty, expr.span).is_ok_and(|ty| ty.class().is_some()),
            ExprKind::Construct { ty, .. } => {
                self.type_id(ty, expr.span).ok().is_none_or(|ty| !ty.is_scalar()) || has_class
            }
            ExprKind::Name(name) => name.segments.iter().any(|segment| segment.args.is_some()),
            ExprKind::Fold(..) | ExprKind::Pack(_) | ExprKind::PackSize(_) => true,
            ExprKind::Sizeof(operand) | ExprKind::Alignof(operand) => self.may_lack_declaration(operand),
            _ => has_class,
        }
    }
}

impl ExpressionTokens {
    /// Whether a compiler might accept what the resolver took to be ill-formed or ambiguous.
    pub fn may_lack_declaration(&self, db: &dyn Db, scope: Scope, site: Option<Site>, inputs: &[Input]) -> bool {
        let text = self.without_lambdas();
        let mut checker = Checker::of_text(db, scope, &text, inputs);
        checker.witness.site = site;
        let parsed = parse_expression(&text, &mut checker);
        parsed.is_ok_and(|expr| {
            checker.may_lack_declaration(&expr)
                || checker.term(&expr).is_err_and(|refusal| refusal.code == crate::Code::Ambiguous)
        })
    }

    /// Whether text that does not parse may be C++ all the same.
    pub fn may_be_beyond_the_grammar(&self, db: &dyn Db, scope: Scope, inputs: &[Input]) -> bool {
        let has_suffix = |at: usize| {
            matches!(self.tokens[at].kind, Lexical::Quoted | Lexical::Number)
                && parse_expression(self.token(at), &mut NoScope).is_err()
        };
        let is_unknown = |(index, word): (usize, &str)| {
            !word.starts_with('$') && self.is_unqualified(index) && crate::plan(db, scope, word, inputs).is_err()
        };
        !self.lambdas.is_empty()
            || self.text.contains("...")
            || (0..self.tokens.len()).any(has_suffix)
            || self.words().any(is_unknown)
    }
}
