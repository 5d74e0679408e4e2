//! A breakpoint's condition in plain C. It keeps the plan's checks, so that it also holds wherever one would fail.

use std::sync::Arc;

use offsight_grammar::BinaryOp;

use super::form::{Form, Text, no_form};
use super::{Lowerer, binary, convert, is_check};
use crate::Scalar;
use crate::{Db, Kind, Node, Outcome, Plan, Query, Scope, Step, UnaryStep, Via};

#[derive(Default)]
pub(super) struct Guards {
    /// What holds in the arm that is being lowered.
    path: Vec<Form>,
    /// Each holds if a check fails, and is safe to evaluate if none before it holds.
    failures: Vec<Text>,
    /// The variables and members that are read, and those that have been read into convenience variables.
    reads: Vec<String>,
    kept: Vec<String>,
}

/// The comparison with zero that tells whether a scalar is true, or false.
fn tested(db: &dyn Db, value: &Form, truth: bool) -> Outcome<Form> {
    match truth {
        true => Ok(value.clone()),
        false => binary(db, BinaryOp::Eq, Scalar::I32, value.clone(), Form::Number(0)),
    }
}

fn as_unsigned(db: &dyn Db, number: &Form) -> Outcome<Form> {
    match number {
        Form::Number(bits) => Ok(Form::Number((*bits as u64).into())),
        _ => number.number(db, Scalar::I64)?.cast(db, Scalar::U64.into()).map(Form::Value),
    }
}

impl Lowerer<'_> {
    /// The form of a step that runs only if the condition has this truth.
    pub(super) fn arm(&mut self, condition: &Form, truth: bool, step: &Node) -> Outcome<Form> {
        let Some(guards) = &mut self.guards else { return self.form(step) };
        guards.path.push(tested(self.db, condition, truth)?);
        let form = self.form(step);
        self.guards.get_or_insert_default().path.pop();
        form
    }

    fn fail_if(&mut self, failure: Form) -> Outcome<()> {
        if matches!(failure, Form::Number(0)) {
            return Ok(());
        }
        let (db, guards) = (self.db, self.guards.get_or_insert_default());
        let mut text = failure.text(db, Scalar::Bool)?;
        for condition in guards.path.iter().rev() {
            text = condition.text(db, Scalar::Bool)?.joined(BinaryOp::And, &text, Scalar::Bool)?;
        }
        if !guards.failures.iter().any(|known| known.code == text.code) {
            guards.failures.push(text);
        }
        Ok(())
    }

    fn fail_unless(&mut self, condition: &Form) -> Outcome<()> {
        self.fail_if(tested(self.db, condition, false)?)
    }

    /// A negative index is a large unsigned one, so one comparison tests both ends.
    fn keep_below(&mut self, index: &Form, bound: &Form) -> Outcome<()> {
        let db = self.db;
        if let Form::Value(text) = bound
            && text.ty.arithmetic().is_some_and(|ty| ty.is_signed())
        {
            self.fail_if(binary(db, BinaryOp::Lt, Scalar::I64, bound.clone(), Form::Number(0))?)?;
        }
        let (index, bound) = (as_unsigned(db, index)?, as_unsigned(db, bound)?);
        self.fail_if(binary(db, BinaryOp::Ge, Scalar::U64, index, bound)?)
    }

    pub(super) fn translate_checked(&mut self, step: &Step) -> Outcome<Form> {
        let db = self.db;
        match step {
            Step::If(condition, then, otherwise) if is_check(then) || is_check(otherwise) => {
                let condition = self.form(condition)?;
                self.fail_if(tested(db, &condition, is_check(then))?)?;
                self.form(if is_check(then) { otherwise } else { then })
            }
            Step::Require(requirement, body) => {
                let condition = self.form(&requirement.condition)?;
                self.fail_unless(&condition)?;
                self.form(body)
            }
            Step::Bounds { index, bound, .. } => {
                let (index, bound) = (self.form(index)?, self.form(bound)?);
                self.keep_below(&index, &bound).map(|()| index)
            }
            Step::NonNull(pointer, _) => {
                let pointer = self.form(pointer)?;
                if matches!(pointer, Form::Value(_) | Form::Number(_) | Form::Choice(..)) {
                    self.fail_if(binary(db, BinaryOp::Eq, Scalar::U64, pointer.clone(), Form::Number(0))?)?;
                }
                Ok(pointer)
            }
            Step::Then(first, second) => match self.form(first)? {
                Form::NotC(why) => no_form(why),
                _ => self.form(second),
            },
            Step::Binary(op, ty, left, right, _) if !ty.is_float() => {
                let (left, right) = (self.form(left)?, self.form(right)?);
                match op {
                    BinaryOp::Div | BinaryOp::Rem => {
                        self.fail_if(binary(db, BinaryOp::Eq, *ty, right.clone(), Form::Number(0))?)?
                    }
                    BinaryOp::Shl | BinaryOp::Shr => {
                        self.keep_below(&right, &Form::Number(u128::from(ty.size()) * 8))?
                    }
                    _ => {}
                }
                binary(db, *op, *ty, left, right)
            }
            Step::Unary(UnaryStep::Convert { from, to }, ..)
                if from.is_float() && !to.is_float() && *to != Scalar::Bool =>
            {
                no_form("a debugger does not check that a floating value fits in an integer")
            }
            Step::Load { ty: Scalar::F128, .. } => no_form("a debugger may take a 128-bit number for the x87's"),
            Step::Native(crate::Native::ByteOrder(_), ..) => no_form("the byte order of an enum in it is not recorded"),
            Step::Load { ty, bits, .. } => match self.translate(step)? {
                Form::Value(text) => self.loaded(text, *ty == Scalar::Bool && bits.is_none()),
                other => Ok(other),
            },
            _ => self.translate(step),
        }
    }

    fn loaded(&mut self, mut text: Text, is_whole_bool: bool) -> Outcome<Form> {
        let is_read = text.is_lvalue();
        let guards = self.guards.get_or_insert_default();
        if let Some(number) = guards.kept.iter().position(|kept| *kept == text.code) {
            text.code = variable(number);
        } else if is_in_variable(&text.code) && !guards.reads.contains(&text.code) {
            guards.reads.push(text.code.clone());
        }
        let value = Form::Value(text);
        if is_whole_bool && is_read {
            self.keep_below(&value, &Form::Number(2))?;
        }
        Ok(value)
    }
}

/// Whether this is a variable or a member of one, which can be read before any check.
fn is_in_variable(code: &str) -> bool {
    let path = code.trim_start_matches("this->");
    !path.starts_with(|c: char| c.is_ascii_digit()) && path.chars().all(|c| c.is_alphanumeric() || "_.:".contains(c))
}

fn variable(number: usize) -> String {
    format!("$_o{number}")
}

impl Plan {
    fn guarded(&self, db: &dyn Db, scope: Scope, kept: &[String]) -> Outcome<(String, Vec<String>)> {
        let is_value = self.query == Query::Value && self.ty.is_scalar();
        let ty = self.ty.representation(db).filter(|_| is_value && !matches!(self.ty.kind, Kind::MemberPointer(..)));
        let Some(ty) = ty else { return no_form("it is not a condition") };
        let guards = Some(Guards { kept: kept.to_vec(), ..Guards::default() });
        let mut lowerer = Lowerer { guards, ..Lowerer::new(db, scope) };
        let mut truth = lowerer.form(&self.root)?;
        if ty != Scalar::Bool {
            truth = convert(db, &truth, ty, Scalar::Bool)?;
        }
        let Guards { failures: mut parts, reads, .. } = lowerer.guards.unwrap_or_default();
        parts.push(truth.text(db, Scalar::Bool)?);
        let first = parts.remove(0);
        let all = parts.iter().try_fold(first, |all, part| all.joined(BinaryOp::Or, part, Scalar::Bool))?;
        Ok((all.code, reads))
    }

    /// Whether its value can depend on the thread's rounding and flushing, which a debugger does not follow.
    pub fn has_floating_operation(&self) -> bool {
        crate::plan::any_step(&self.root, |step| match step {
            Step::Binary(_, ty, ..) => ty.is_float(),
            Step::Unary(UnaryStep::Convert { from, to }, ..) => from.is_float() || to.is_float(),
            Step::Load { ty, .. } => ty.is_float(),
            _ => false,
        })
    }

    /// C that is true where this plan yields true or is refused by a check. `scope` is the one that it was made in.
    ///
    /// The second text means the same, and reads each member once into a convenience variable. That is faster in gdb,
    /// but gdb cannot hand it to a remote stub.
    pub fn lower_condition(&self, db: &dyn Db, scope: Scope) -> Outcome<(String, String)> {
        let (code, mut reads) = self.guarded(db, scope, &[])?;
        // The names in it come from debug info, and a debugger would run whatever they spell.
        let is_plain = |c: char| c.is_alphanumeric() || " _.,:?!=<>+-*/%&|^~()[]".contains(c);
        let is_builtin = |plan: Arc<Plan>| plan.via == Via::Builtin && plan.missing.is_empty();
        if !code.chars().all(is_plain) || !crate::plan(db, scope, &code, &[]).is_ok_and(is_builtin) {
            return no_form("a name in it cannot be written in C");
        }
        let is_part_of_name = |c: char| c.is_alphanumeric() || "_.".contains(c);
        let is_whole = |(at, read): &(usize, &str)| {
            !code[..*at].ends_with(is_part_of_name) && !code[at + read.len()..].starts_with(is_part_of_name)
        };
        reads.retain(|read| code.match_indices(read.as_str()).filter(is_whole).count() > 1);
        let assignments: String =
            reads.iter().enumerate().map(|(number, read)| format!("{} = {read}, ", variable(number))).collect();
        let with_variables = assignments + &self.guarded(db, scope, &reads)?.0;
        Ok((code, with_variables))
    }
}
