//! `$` names: the user's variables, the history and registers.

use std::sync::Arc;

use offsight_grammar::Span;
use offsight_machine::{LaneState, RegisterType, Registers};

use super::Checker;
use super::operand::{Category, Operand};
use crate::Scalar;
use crate::diagnostic::nearest;
use crate::plan::{Store, Stored};
use crate::{Code, Diagnostic, Outcome, Step, Type, plan};

impl Checker<'_> {
    /// The slot of an index or a `$` variable. A model's code sees neither.
    pub(super) fn slot_of(&self, name: &str, is_index: bool) -> Option<usize> {
        if self.frame.is_some() {
            return None;
        }
        self.inputs.iter().position(|input| input.is_index == is_index && input.name == name)
    }

    pub(super) fn input(&self, slot: usize, span: Span) -> Operand {
        let ty = self.inputs[slot].ty;
        let category = if ty.is_scalar() { Category::Prvalue } else { Category::Lvalue };
        Operand::new(ty, category, Arc::new(Step::Slot(slot as u32)), span)
    }

    pub(super) fn dollar(&mut self, name: &str, span: Span) -> Outcome<Operand> {
        if let Some(slot) = self.slot_of(name, false) {
            return Ok(self.input(slot, span));
        }
        self.register(name, span).ok_or_else(|| {
            if name.chars().all(|c| c.is_ascii_digit() || c == '$') {
                return Diagnostic::new(Code::UnknownName, format!("the history has no value `${name}`"), span);
            }
            if let Some(gpu) = self.realm().gpu(self.db) {
                return Diagnostic::new(
                    Code::UnknownName,
                    format!("`${name}` is neither a variable nor a register"),
                    span,
                )
                .help(format!("a GPU's registers are spelled as in {}, `$pc` and `$errorpc`", gpu.register_examples));
            }
            if (self.realm().machine(self.db).wide_register_named)(&format!("{name}_128")).is_some() {
                return Diagnostic::new(Code::UnknownName, format!("`${name}` has no fixed size"), span)
                    .help(format!("say how many bits you want, as in `${name}_256`; it has `64 * $vg`"));
            }
            let near = nearest(name, self.realm().machine(self.db).general_names);
            let error =
                Diagnostic::new(Code::UnknownName, format!("`${name}` is neither a variable nor a register"), span);
            error.did_you_mean(near.map(|near| format!("${near}"))).help(format!("give it a value with `${name} = …`"))
        })
    }

    /// A vector register that no integer can hold is an array of its lanes, lowest first.
    fn wide_register(&self, name: &str, span: Span) -> Option<Operand> {
        let (number, lanes) = (self.realm().machine(self.db).wide_register_named)(name)?;
        let store = |lane| Store {
            offset: 16 * u64::from(lane),
            what: Stored::Scalar(Scalar::U128, None),
            value: Arc::new(Step::Register(Registers::lane(number, lane), span)),
        };
        let object = Step::Object { size: 16 * u64::from(lanes), stores: (0..lanes).map(store).collect() };
        let ty = Type::from(Scalar::U128).array(self.db, Some(lanes.into()));
        Some(Operand::new(ty, Category::Lvalue, Arc::new(object), span))
    }

    fn float_register(&self, number: u32, size: u8, span: Span) -> Operand {
        let value = Arc::new(Step::Register(number, span));
        let stores = vec![Store { offset: 0, what: Stored::Scalar(Scalar::U128, None), value }];
        let (address, ty) =
            (Arc::new(Step::Object { size: 16, stores }), if size == 4 { Scalar::F32 } else { Scalar::F64 });
        Operand::prvalue(ty.into(), Arc::new(Step::Load { address, ty, bits: None, span }), span)
    }

    pub(super) fn register(&self, name: &str, span: Span) -> Option<Operand> {
        let address = Type::VOID.pointer(self.db);
        let (number, ty) = match (self.realm().gpu(self.db), LaneState::named(name)) {
            (Some(_), Some(state)) => (state.number(), address),
            (Some(gpu), None) => ((gpu.register_named)(name)?, Scalar::U32.into()),
            (None, _) if let Some(wide) = self.wide_register(name, span) => return Some(wide),
            (None, _) => {
                let register = (self.realm().machine(self.db).register_named)(name)?;
                let ty = match register.ty {
                    RegisterType::Address => address,
                    RegisterType::Integer(size) => Scalar::integer(size.into(), true)?.into(),
                    RegisterType::Vector => Scalar::U128.into(),
                    RegisterType::Float(size) => return Some(self.float_register(register.number, size, span)),
                    RegisterType::Status => Type::INT,
                    RegisterType::Extended => return None,
                };
                (register.number, ty)
            }
        };
        let content = Arc::new(Step::Register(number, span));
        Some(Operand::prvalue(ty, plan::convert(Scalar::U128, self.representation(ty), content, span), span))
    }
}
