//! Operators on classes and enums, which may be overloaded.

use offsight_grammar::{BinaryOp, Span, UnaryOp};

use super::Checker;
use super::call::callees;
use super::find::LookupKind;
use super::implicit::Conversion;
use super::operand::{Detail, Operand};
use super::overload::{Call, Callee, Form, Overload, Viable};
use super::standard::Rank;
use crate::{Kind, Outcome, Type};

/// `operator<=>` may return a class that is itself compared through `<=>`, without end.
const MAX_REWRITES: u32 = 32;

fn may_overload(operand: &Operand) -> bool {
    matches!(operand.ty.kind, Kind::Class(_) | Kind::Enum(_))
}

/// The ways to read a binary operator. Of candidates that are otherwise equal, an earlier one's wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Reading {
    AsWritten,
    /// `!=` as `==`, or a relation as `<=>`.
    Rewritten,
    /// The same, with the operands swapped.
    Reversed,
}

enum Choice {
    Function(Operand),
    /// With its candidate, if there is one that others can be compared with.
    Builtin(Option<Viable>),
    None,
}

impl Checker<'_> {
    pub(super) fn operator_candidates(&mut self, name: &str, operands: &[Operand], span: Span) -> Outcome<Vec<Callee>> {
        let mut all = Vec::new();
        if let Some(class) = operands[0].ty.class() {
            all = callees(self.find_member(class, name, LookupKind::Anything, span)?);
        }
        all.extend(callees(self.find_unqualified(name, LookupKind::Anything, true, span)?));
        self.add_by_arguments(name, operands, &mut all);
        Ok(all)
    }

    /// The built-in operator as a candidate. It takes enums as they are, and classes through a conversion function.
    fn builtin_candidate(&mut self, operands: &[Operand], is_comparison: bool) -> Option<Viable> {
        let are_one_enum = is_comparison && matches!(operands, [a, b] if a.ty.same_unqualified(self.db, b.ty));
        let mut conversions = Vec::new();
        for operand in operands {
            let rank = match operand.ty.kind {
                Kind::Class(_) => self.scalar_conversion(operand).map(|_| Rank::User)?,
                Kind::Enum(_) if are_one_enum => Rank::Exact,
                Kind::Enum(entry) if crate::enumeration(self.db, entry).is_scoped => return None,
                Kind::Enum(_) => Rank::Promotion,
                _ if self.promoted_type(operand).is_some_and(|promoted| Some(promoted) != operand.ty.arithmetic()) => {
                    Rank::Promotion
                }
                _ => Rank::Exact,
            };
            conversions.push(Conversion::new(rank, Type::VOID));
        }
        // It loses a tie, as an overload for an enum's own type takes its place.
        Some(Viable { target: Overload::Builtin, conversions, is_template: true })
    }

    fn choose_operator(
        &mut self,
        name: &str,
        operands: &[Operand],
        (op, reading): (Option<BinaryOp>, Reading),
        span: Span,
    ) -> Outcome<Choice> {
        let is_comparison = op.is_some_and(|op| op.is_comparison() || op == BinaryOp::Spaceship);
        let candidates = self.operator_candidates(name, operands, span)?;
        let call = Call { name, explicit: None, object: None, args: operands.to_vec(), form: Form::Operator, span };
        let mut viable = self.viable(&call, &candidates)?;
        let is_surely_builtin = viable.is_empty() && operands.iter().all(|operand| operand.ty.class().is_none());
        let has_model = viable.iter().any(|viable| matches!(viable.target, Overload::Modelled(..)));
        let competes =
            !has_model && (viable.is_empty() || name != "operator," && (name, operands.len()) != ("operator&", 1));
        viable.extend(self.builtin_candidate(operands, is_comparison).filter(|_| competes));
        Ok(match self.best(&call, viable)? {
            Some(best) if !matches!(best.target, Overload::Builtin) => {
                self.settle_operator((op, reading), &call, &best, &candidates);
                Choice::Function(self.invoke(&call, best, &candidates)?)
            }
            best => {
                // The built-in `,` and `&` are what is left when no function is viable.
                let is_last_resort = name == "operator," || name == "operator&" && operands.len() == 1;
                self.settle(&call, best.as_ref().filter(|_| !is_last_resort), &candidates);
                if best.is_some() || is_surely_builtin { Choice::Builtin(best) } else { Choice::None }
            }
        })
    }

    pub(super) fn overloaded_unary(&mut self, op: UnaryOp, operand: &Operand, span: Span) -> Outcome<Option<Operand>> {
        // `&` is common, and seldom overloaded by anything but a member.
        let is_declared = |checker: &Self| {
            operand.ty.class().is_some_and(|class| {
                class
                    .subobjects(checker.db)
                    .iter()
                    .any(|(class, _)| crate::members::own_members(checker.db, *class).contains_key("operator&"))
            })
        };
        self.doubt_operators_of_stand_ins(op.text(), &[operand], span);
        if !may_overload(operand) || op == UnaryOp::AddressOf && !is_declared(self) && !self.may_declare("operator&") {
            return Ok(None);
        }
        let name = format!("operator{}", op.text());
        match self.choose_operator(&name, std::slice::from_ref(operand), (None, Reading::AsWritten), span)? {
            Choice::Function(result) => Ok(Some(result)),
            Choice::None if operand.ty.class().is_some() && !matches!(op, UnaryOp::Not | UnaryOp::AddressOf) => {
                Err(self.no_operator(&name, std::slice::from_ref(operand), span))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn unary(&mut self, op: UnaryOp, operand: Operand, span: Span) -> Outcome<Operand> {
        if let Some(result) = self.overloaded_unary(op, &operand, span)? {
            return Ok(result);
        }
        self.builtin_unary(op, operand, span)
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: Operand, right: Operand, span: Span) -> Outcome<Operand> {
        self.binary_after(0, op, left, right, span)
    }

    fn binary_after(
        &mut self,
        rewrites: u32,
        op: BinaryOp,
        left: Operand,
        right: Operand,
        span: Span,
    ) -> Outcome<Operand> {
        use BinaryOp::*;
        self.doubt_operators_of_stand_ins(op.text(), &[&left, &right], span);
        if op == DotStar || !may_overload(&left) && !may_overload(&right) || op == Comma && self.frame.is_some() {
            return self.builtin_binary(op, left, right, span);
        }
        let (name, operands) = (format!("operator{}", op.text()), [left, right]);
        let choice = self.choose_operator(&name, &operands, (Some(op), Reading::AsWritten), span)?;
        let has_class = operands.iter().any(|operand| operand.ty.class().is_some());
        // Before C++20 the built-in operator has no such rivals. Where there is none, rewriting is a convenience.
        let may_rewrite = has_class && !(matches!(choice, Choice::Builtin(_)) && self.rewrites_no_operator());
        match choice {
            Choice::Function(result) => return Ok(result),
            _ if may_rewrite && let Some(result) = self.rewritten(rewrites, op, &operands, span)? => return Ok(result),
            Choice::None if has_class && !matches!(op, Comma | And | Or | ArrowStar) => {
                return Err(self.no_operator(&name, &operands, span));
            }
            Choice::Builtin(Some(builtin)) => {
                let (args, form) = (operands.to_vec(), Form::Operator);
                let call = Call { name: &name, explicit: None, object: None, args, form, span };
                self.settle_operator((Some(op), Reading::AsWritten), &call, &builtin, &[]);
            }
            _ => {}
        }
        let [left, right] = operands;
        self.builtin_binary(op, left, right, span)
    }

    /// C++20 also finds `==` reversed, `!=` as `==`, and the relations as `<=>`.
    fn rewritten(
        &mut self,
        rewrites: u32,
        op: BinaryOp,
        [left, right]: &[Operand; 2],
        span: Span,
    ) -> Outcome<Option<Operand>> {
        let name = match op {
            BinaryOp::Eq | BinaryOp::Ne => "operator==",
            _ if op.is_comparison() && rewrites < MAX_REWRITES => "operator<=>",
            _ => return Ok(None),
        };
        let straight = (op != BinaryOp::Eq).then_some((Reading::Rewritten, [left, right]));
        for (reading, operands) in straight.into_iter().chain([(Reading::Reversed, [right, left])]) {
            let operands = operands.map(Operand::clone);
            let Choice::Function(result) = self.choose_operator(name, &operands, (Some(op), reading), span)? else {
                continue;
            };
            let zero = Operand::constant(Type::INT, 0, span).with(Detail::Zero);
            let result = match op {
                BinaryOp::Eq => Ok(result),
                BinaryOp::Ne => self.unary(UnaryOp::Not, result, span),
                _ if reading == Reading::Reversed => self.binary_after(rewrites + 1, op, zero, result, span),
                _ => self.binary_after(rewrites + 1, op, result, zero, span),
            }?;
            return Ok(Some(result));
        }
        Ok(None)
    }

    /// `[]`, `()` and `->`, which can only be members.
    pub(super) fn member_operator(
        &mut self,
        name: &str,
        object: Operand,
        args: Vec<Operand>,
        span: Span,
    ) -> Outcome<Operand> {
        let found = self.find_in_type(object.ty, name, LookupKind::Anything, span)?;
        if found.is_empty() {
            return match &args[..] {
                [index] if name == "operator[]" && self.scalar_conversion(&object).is_some() => {
                    let pointer = self.as_scalar(object)?;
                    self.builtin_subscript(pointer, index.clone(), false, span)
                }
                _ => Err(self.no_operator(name, &[vec![object], args].concat(), span)),
            };
        }
        self.resolve(
            &Call { name, explicit: None, object: Some(object), args, form: Form::Method, span },
            &callees(found),
        )
    }
}
