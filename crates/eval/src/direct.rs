//! The short way through a plan that only reads the host's memory and computes, as most conditions do.
//!
//! It needs no scratch memory, notes or messages. At a fault or any other kind of step it gives up, and the plan runs
//! again in full.

use offsight_image::{BaseType, Location, Op};
use offsight_resolver::scalar::{self, FloatMode};
use offsight_resolver::{Plan, Scalar, Step, Storage, UnaryStep, Variable};

use crate::context::Context;
use crate::location::Environment;
use crate::memory::PAGE;
use crate::unwind::PhysicalFrame;
use crate::{Process, StackFrame};

const MAX_SLOTS: usize = 16;
/// Keeps the recursion within any thread's stack.
const MAX_DEPTH: u32 = 48;

struct Direct<'a> {
    process: &'a Process,
    call: &'a PhysicalFrame,
    slots: [u64; MAX_SLOTS],
    float_mode: Option<FloatMode>,
}

/// The plan must take no inputs.
pub(crate) fn run(process: &Process, frame: &StackFrame, plan: &Plan) -> Option<u128> {
    if plan.length.is_some() || frame.call.is_device() || process.target().gpu().is_some() {
        return None;
    }
    Direct { process, call: &frame.call, slots: [0; MAX_SLOTS], float_mode: None }.step(&plan.root, MAX_DEPTH)
}

impl Direct<'_> {
    fn float_mode(&mut self) -> FloatMode {
        *self.float_mode.get_or_insert_with(|| crate::float_mode::of(self.process, self.call))
    }

    fn variable(&self, variable: &Variable) -> Option<u64> {
        let Storage::Located(Location::Everywhere(ops)) = &variable.storage else { return None };
        match **ops {
            [Op::Address(address)] => Some(address.wrapping_add(self.process.loaded(variable.module)?.bias)),
            [Op::FrameOffset(offset)] if !self.call.is_outside_body() => {
                Some(Context::new(self.process, self.call).frame_base().ok()?.wrapping_add_signed(offset))
            }
            [Op::RegisterOffset(number, offset, BaseType::Generic)] if self.call.position.is_some() => {
                Some(self.call.state.registers.word(number)?.wrapping_add_signed(offset))
            }
            _ => None,
        }
    }

    fn load(&self, address: u64, ty: Scalar) -> Option<u128> {
        let (mut bytes, size) = ([0; 8], ty.size());
        if !(PAGE..=u64::MAX - PAGE).contains(&address) {
            return None;
        }
        self.process.target().read(address, bytes.get_mut(..size.into())?).ok()?;
        let bits = scalar::extend(u64::from_le_bytes(bytes).into(), u32::from(size) * 8, ty.is_signed());
        (ty != Scalar::Bool || bits < 2).then_some(bits)
    }

    fn step(&mut self, step: &Step, depth: u32) -> Option<u128> {
        let depth = depth.checked_sub(1)?;
        Some(match step {
            Step::Constant(bits) => *bits,
            Step::Variable(variable, _) => self.variable(variable)?.into(),
            Step::Slot(slot) => (*self.slots.get(*slot as usize)?).into(),
            Step::Let { slot, value, body } => {
                let value = self.step(value, depth)?.try_into().ok()?;
                let outer = std::mem::replace(self.slots.get_mut(*slot as usize)?, value);
                let result = self.step(body, depth)?;
                self.slots[*slot as usize] = outer;
                result
            }
            Step::Load { address, ty, bits: None, .. } => {
                let address = self.step(address, depth)? as u64;
                self.load(address, *ty)?
            }
            Step::Member { object, offset, .. } => (self.step(object, depth)? as u64).wrapping_add(*offset).into(),
            Step::Element { base, index, stride } => {
                let (base, index) = (self.step(base, depth)? as u64, self.step(index, depth)? as u64);
                base.wrapping_add(index.wrapping_mul(*stride)).into()
            }
            Step::Unary(UnaryStep::Negate(ty), operand, _) => scalar::negate(*ty, self.step(operand, depth)?).ok()?,
            Step::Unary(UnaryStep::Convert { from, to }, operand, _) if from.is_float() || to.is_float() => {
                self.float_mode().convert(*from, *to, self.step(operand, depth)?).ok()?
            }
            Step::Binary(op, ty, a, b, _) if ty.is_float() => {
                self.float_mode().binary(*op, *ty, self.step(a, depth)?, self.step(b, depth)?).ok()?
            }
            Step::Unary(UnaryStep::Convert { from, to }, operand, _) => {
                scalar::convert(*from, *to, self.step(operand, depth)?).ok()?
            }
            Step::Binary(op, ty, a, b, _) => {
                scalar::binary(*op, *ty, self.step(a, depth)?, self.step(b, depth)?).ok()?
            }
            Step::If(condition, then, otherwise) => {
                let chosen = if self.step(condition, depth)? != 0 { then } else { otherwise };
                self.step(chosen, depth)?
            }
            Step::NonNull(pointer, _) => self.step(pointer, depth).filter(|pointer| *pointer != 0)?,
            Step::Bounds { index, bound, .. } => {
                let (index, bound) = (self.step(index, depth)? as i128, self.step(bound, depth)? as i128);
                (0..bound).contains(&index).then_some(index as u128)?
            }
            Step::Require(requirement, body) => {
                self.step(&requirement.condition, depth).filter(|holds| *holds != 0)?;
                self.step(body, depth)?
            }
            Step::InProgram(operand, _) | Step::Retyped(operand, _) | Step::Modelled(_, operand) => {
                self.step(operand, depth)?
            }
            Step::Load { bits: Some(_), .. }
            | Step::Data(_)
            | Step::Address(..)
            | Step::Register(..)
            | Step::OuterVariable { .. }
            | Step::Then(..)
            | Step::Object { .. }
            | Step::InScratch(..)
            | Step::Loop { .. }
            | Step::DynamicCast { .. }
            | Step::Native(..)
            | Step::Call(_)
            | Step::Placed(_)
            | Step::Remarked { .. }
            | Step::Refuse(..) => return None,
        })
    }
}
