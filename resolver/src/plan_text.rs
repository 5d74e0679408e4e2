//! A plan as text, for the log.

use std::fmt;

use crate::{Plan, Step};

/// Models share steps, so a tree can be far larger than its plan.
const MAX_LINES: usize = 200;

fn label(step: &Step) -> String {
    match step {
        Step::Constant(bits) => format!("constant {bits:#x}"),
        Step::Data(bytes) => format!("data of {} bytes", bytes.len()),
        Step::Variable(variable, _) | Step::OuterVariable { variable, .. } => format!("variable {:?}", variable.name),
        Step::Address(_, address) => format!("address {address:#x}"),
        Step::Register(number, _) => format!("register {number}"),
        Step::Slot(slot) => format!("slot {slot}"),
        Step::Let { slot, .. } => format!("let slot {slot}"),
        Step::Load { ty, .. } => format!("load {ty:?}"),
        Step::Member { offset, name, .. } => format!("member {:?} at {offset}", name.as_deref().unwrap_or_default()),
        Step::Element { stride, .. } => format!("element of {stride} bytes"),
        Step::Unary(step, ..) => format!("{step:?}"),
        Step::Binary(op, ty, ..) => format!("{op:?} {ty:?}"),
        Step::If(..) => "if".into(),
        Step::Then(..) => "then".into(),
        Step::Object { size, .. } => format!("object of {size} bytes"),
        Step::NonNull(..) => "not null".into(),
        Step::InProgram(..) => "in the program".into(),
        Step::InScratch(..) => "in scratch memory".into(),
        Step::Bounds { .. } => "within bounds".into(),
        Step::Require(requirement, _) => format!("require, or else {:?}", requirement.message),
        Step::Loop { .. } => "loop".into(),
        Step::DynamicCast { .. } => "dynamic cast".into(),
        Step::Native(native, ..) => format!("{native:?}"),
        Step::Call(invocation) => format!("call {:?}", invocation.name),
        Step::Placed(code) => format!("compiled code at {:#x}", code.address),
        Step::Retyped(..) => "retyped".into(),
        Step::Modelled(..) => "modelled".into(),
        Step::Remarked { .. } => "with notes".into(),
        Step::Refuse(refusal, _) => format!("refuse as {}", refusal.code.text()),
    }
}

/// A step on each line, with its operands indented below it.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pending = vec![(&self.root, 1)];
        for _ in 0..MAX_LINES {
            let Some((step, depth)) = pending.pop() else { return Ok(()) };
            write!(f, "\n{}{}", "  ".repeat(depth), label(step))?;
            pending.extend(step.children().into_iter().rev().map(|child| (child, depth + 1)));
        }
        if pending.is_empty() { Ok(()) } else { write!(f, "\n  …") }
    }
}
