//! Turns a call of the program's own code into a step that runs it.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Span};
use offsight_image::SymbolKind;

use super::Checker;
use super::implicit::Conversion;
use super::operand::{Detail, Lets, Operand};
use super::overload::{Call, Form, Viable};
use crate::abi::{self, CallBuilder, Convention, Unpassable};
use crate::diagnostic::ill_formed;
use crate::linkage::{self, Binding, Use};
use crate::types::Signature;
use crate::{Code, Diagnostic, Entry, Kind, Node, Outcome, Retyping, Role, Step, Type, function, plan};
use crate::{Numeric, Scalar};

/// An argument after conversion: the parameter's type, and the step that yields what is passed.
type Prepared = (Type, Node);

/// `&x` of a variable in a register is no address of the program's, but a callee can be given one.
fn without_address_check(step: &Node) -> Node {
    match &**step {
        Step::InProgram(address, _) => address.clone(),
        Step::Retyped(inner, how @ Retyping::Cast(_)) => plan::retyped(without_address_check(inner), *how),
        _ => step.clone(),
    }
}

impl Checker<'_> {
    fn unpassable(&self, cause: Unpassable, span: Span) -> Node {
        let error = match cause {
            Unpassable::Incomplete(ty) => self.incomplete(ty, span),
            Unpassable::Unsupported(ty, why) => {
                Diagnostic::new(Code::Unsupported, format!("a call cannot pass `{}`: {why}", self.spell(ty)), span)
            }
        };
        plan::refuse(error)
    }

    fn prepare(&mut self, from: Operand, conversion: Conversion) -> Outcome<Prepared> {
        let (db, param) = (self.db, conversion.to);
        let step = match (param.referent(db), param.class()) {
            (Some(target), _) => {
                // A copy has its own vtable, where the original may be part of a derived object.
                let is_dynamic = conversion.built.is_none() && from.ty.class().is_some_and(|own| own.has_vtable(db));
                let from = if is_dynamic { self.unshared(from)? } else { from };
                let mut bound = self.apply(from, conversion)?;
                if let Some(class) = target.class() {
                    bound = if target.cv.is_const { bound } else { self.unshared(bound)? };
                    bound = self.upcast(bound, class)?;
                    // An object that a model made has the model's layout, and the callee would misread it.
                    if class.layout(db).is_some() && !class.has_library_layout(db) {
                        return Ok((
                            param,
                            match bound.is_lvalue() {
                                true => Arc::new(Step::InProgram(bound.step, bound.span)),
                                false => self.unpassable(Unpassable::Incomplete(target), bound.span),
                            },
                        ));
                    }
                }
                self.materialise(bound)?.step
            }
            (_, Some(class)) => self.parameter_object(conversion.built.unwrap_or(from), class)?,
            _ if matches!(param.kind, Kind::Vector(..) | Kind::Opaque(_)) && from.ty.same_unqualified(db, param) => {
                from.step
            }
            _ => {
                let value = self.apply(from, conversion).and_then(|value| self.rvalue(value))?;
                if param.pointee(db).is_some() { without_address_check(&value.step) } else { value.step }
            }
        };
        Ok((param, step))
    }

    /// An argument for `...`, after the default promotions.
    fn prepare_variadic(&mut self, from: Operand) -> Outcome<Prepared> {
        let ty = match self.promoted_type(&from) {
            _ if from.ty.kind == Kind::Void => return ill_formed("this has no value to pass", from.span),
            Some(Numeric::FLOAT) => Numeric::DOUBLE.into(),
            Some(promoted) => promoted.into(),
            None => from.ty.decayed(self.db),
        };
        self.prepare(from, Conversion::new(super::standard::Rank::Ellipsis, ty))
    }

    fn arrange(
        &mut self,
        builder: Result<CallBuilder, Unpassable>,
        name: String,
        function: Node,
        arguments: Vec<Prepared>,
        span: Span,
    ) -> Node {
        self.met_function = true;
        let arranged = builder.and_then(|mut builder| {
            arguments.into_iter().try_for_each(|(ty, value)| builder.argument(self.db, ty, value))?;
            Ok(Arc::new(Step::Call(Box::new(builder.finish(name, function, span)))))
        });
        arranged.unwrap_or_else(|cause| self.unpassable(cause, span))
    }

    /// Whether the call goes through the vtable. A qualified name calls the function itself.
    pub(super) fn is_virtual_call(&self, call: &Call<'_>, entry: Entry) -> bool {
        let is_qualified = matches!(call.form, Form::Method) && self.qualified_call == Some(call.span);
        !is_qualified && entry.die(self.db).declaration().unsigned(gimli::DW_AT_virtuality).is_some_and(|how| how != 0)
    }

    /// What a call of the function yields. Only its definition knows a deduced type.
    pub(super) fn result_type(&self, call: &Call<'_>, entry: Entry) -> Type {
        let db = self.db;
        let declared = function::function(db, entry).result;
        let is_deduced = std::iter::successors(Some(declared), |ty| ty.referent(db).or(ty.pointee(db)))
            .any(|ty| matches!(ty.kind, Kind::Opaque(opaque) if opaque.name(db).contains("auto")));
        match function::owner(db, entry) {
            Some(class) if call.form.constructs() => class.into(),
            _ if is_deduced => abi::definition(db, entry).map_or(declared, |code| function::function(db, code).result),
            _ => declared,
        }
    }

    /// Calls a function that is virtual or has code.
    pub(super) fn call_described(&mut self, call: &Call<'_>, chosen: &Viable, entry: Entry) -> Outcome<Operand> {
        let (db, span, ty) = (self.db, call.span, self.result_type(call, entry));
        let own = function::function(db, entry);
        let constructed = ty.class().filter(|_| call.form.constructs());
        let is_member = own.object.is_some() && constructed.is_none();
        let objects = usize::from(call.split(is_member).0.is_some());
        let (mut lets, mut arguments) = (Lets::default(), Vec::new());
        for (index, (operand, conversion)) in call.operands().cloned().zip(&chosen.conversions).enumerate() {
            match index.checked_sub(objects).map(|index| own.params.get(index)) {
                // The object of a static member is evaluated, and no more.
                None if !is_member => drop(self.share(operand.step, &mut lets)),
                None => {
                    let (this, address) = self.prepare(operand, conversion.clone())?;
                    arguments.push((this, self.share(address, &mut lets)));
                }
                Some(Some(param)) => {
                    arguments.push(self.prepare(operand, Conversion { to: *param, ..conversion.clone() })?)
                }
                Some(None) => arguments.push(self.prepare_variadic(operand)?),
            }
        }
        let is_virtual = self.is_virtual_call(call, entry);
        let function = match own.vtable_index.filter(|_| is_virtual).zip(arguments.first()) {
            Some((slot, (_, this))) => {
                let vtable = plan::load_word(this.clone(), span);
                plan::load_word(plan::member(vtable, slot.wrapping_mul(8), None), span)
            }
            None if is_virtual => {
                let message =
                    format!("the debug info does not say where `{}` is in the vtable", function::declarator(db, entry));
                return Ok(self.result(ty, plan::refuse(Diagnostic::new(Code::Unsupported, message, span)), span));
            }
            None => match abi::entry_point(db, entry, self.scope.user_of(db, entry), span) {
                Ok(address) => address,
                Err(refusal) => return Ok(self.result(ty, plan::refuse(refusal), span)),
            },
        };
        let convention = Convention::of(db, entry.realm(db));
        let builder = match constructed {
            Some(class) => CallBuilder::constructing(db, convention, class),
            None => CallBuilder::returning(db, convention, ty),
        };
        let step = self.arrange(builder, format!("`{}`", function::declarator(db, entry)), function, arguments, span);
        Ok(self.result(ty, lets.around(step), span))
    }

    /// Calls a function by its address, or a member function that `.*` has bound to an object.
    pub(super) fn call_indirectly(
        &mut self,
        callable: Operand,
        signature: Signature,
        args: Vec<Operand>,
        span: Span,
    ) -> Outcome<Operand> {
        let (db, mut lets, mut arguments) = (self.db, Lets::default(), Vec::new());
        let function = match callable.detail.clone() {
            Detail::Bound { object, member } => {
                let (this, function) = self.dispatch_member(object, member, &mut lets, span);
                arguments.push((Type::VOID.pointer(db), this));
                function
            }
            _ => self.rvalue(callable)?.step,
        };
        for (index, arg) in args.into_iter().enumerate() {
            arguments.push(match signature.params(db).get(index) {
                Some(param) => match self.implicit(&arg, *param, true) {
                    Some(conversion) => self.prepare(arg, conversion)?,
                    None => return self.convert(arg, *param),
                },
                None => self.prepare_variadic(arg)?,
            });
        }
        let builder = CallBuilder::returning(db, Convention::of(db, self.realm()), signature.result(db));
        let function = Arc::new(Step::NonNull(function, span));
        let step = self.arrange(builder, "the function behind the pointer".into(), function, arguments, span);
        Ok(self.result(signature.result(db), lets.around(step), span))
    }

    /// Calls a function of the C library that only the source declares. `None` if the library does not provide it.
    pub(super) fn call_runtime(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        params: &[Type],
        result: Type,
    ) -> Option<Operand> {
        let (db, span) = (self.db, call.span);
        let Binding::To(found) = linkage::bind(db, self.scope.user(db)?, call.name, Use::Call) else { return None };
        (found.kind == SymbolKind::Function && found.module.role(db) == Role::Runtime).then_some(())?;
        let mut arguments = Vec::new();
        for ((operand, conversion), param) in call.operands().zip(&chosen.conversions).zip(params) {
            arguments.push(self.prepare(operand.clone(), Conversion { to: *param, ..conversion.clone() }).ok()?);
        }
        let builder = CallBuilder::returning(db, Convention::of(db, self.realm()), result);
        let function = Arc::new(Step::Address(found.module, found.address));
        let step = self.arrange(builder, format!("`{}`", call.name), function, arguments, span);
        Some(self.result(result, step, span))
    }

    /// A pointer to a member function holds the code's address, or one more than its offset in the vtable.
    /// After that comes what to add to `this`. Arm has the mark of a virtual function in that word instead.
    /// Returns `this` and the code's address.
    fn dispatch_member(&mut self, object: Node, member: Node, lets: &mut Lets, span: Span) -> (Node, Node) {
        let (wide, word) = (Scalar::U128, Scalar::U64);
        let (object, member) = (self.share(object, lets), self.share(member, lets));
        let high = plan::binary(BinaryOp::Shr, wide, member.clone(), plan::constant((word.size() * 8).into()), span);
        if self.marks_virtual_in_adjustment() {
            let (high, low) = (plan::convert(wide, Scalar::I64, high, span), plan::convert(wide, word, member, span));
            let with_one = |op| plan::binary(op, Scalar::I64, high.clone(), plan::constant(1), span);
            let this = self.share(plan::element(object, with_one(BinaryOp::Shr), 1), lets);
            let slot = plan::element(plan::load_word(this.clone(), span), low.clone(), 1);
            return (this, plan::choose(with_one(BinaryOp::BitAnd), plan::load_word(slot, span), low));
        }
        let this = self.share(plan::element(object, plan::convert(wide, word, high, span), 1), lets);
        let low = plan::convert(wide, word, member, span);
        let slot = plan::member(plan::element(plan::load_word(this.clone(), span), low.clone(), 1), u64::MAX, None);
        let is_virtual = plan::binary(BinaryOp::BitAnd, word, low.clone(), plan::constant(1), span);
        (this, plan::choose(is_virtual, plan::load_word(slot, span), low))
    }
}
