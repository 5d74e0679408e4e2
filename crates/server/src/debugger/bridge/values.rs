//! Values that pass between offsight and a debugger: its history, its variables, and xmethods' operands and results.

use offsight_eval::Saved;
use offsight_resolver::{self as resolver, Code, Plan, Step, Type, View};

use super::Bridge;
use super::types::SharedType;
use offsight_workspace::{Answer, Diagnostic, Update, Value, parts_of};

/// The name under which a result's elements are looked at.
const RESULT: &str = "_offsight_result";
/// The most elements that a class may have, to be shown by a debugger as a tuple of them.
const MAX_TUPLE: u64 = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    At(u64),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SharedValue {
    pub ty: SharedType,
    pub content: Content,
}

/// A copy of a value whose type the debugger lacks.
#[derive(Clone)]
pub struct Kept(Saved);

impl Bridge<'_> {
    /// The debugger owns the `$` variables and the history, and sends what an expression names.
    pub fn forget_variables(&mut self) {
        *offsight_session::variables_of(self.0) = Default::default();
    }

    pub fn define(&mut self, name: &str, value: &SharedValue) -> Result<(), Box<Diagnostic>> {
        let refusal = |why: &str| Diagnostic::new(Code::IncompleteType.text(), format!("`${name}` {why}"), 0..0);
        let saved = self.enter(|context| {
            let db = context.db;
            let ty = self.adopt_type(&value.ty).ok_or_else(|| refusal("has a type that offsight cannot find here"))?;
            let step = match (&value.content, ty.representation(db).filter(|_| ty.is_scalar())) {
                (Content::At(address), None) => Step::Constant((*address).into()),
                (Content::Bytes(bytes), None) if ty.size(db) == Some(bytes.len() as u64) => Step::Data(bytes.clone()),
                (Content::Bytes(bytes), Some(own)) if bytes.len() == usize::from(own.size()) => {
                    let bits = bytes.iter().rfold(0, |bits, byte| bits << 8 | u128::from(*byte));
                    Step::Constant(own.wrap(bits))
                }
                _ => return Err(refusal("does not have the size of its type")),
            };
            let evaluator = context.evaluator();
            let saved = evaluator.run(&Plan::of_step(ty, step.into()), &[]).and_then(|value| evaluator.save(&value));
            saved.map_err(|cause| refusal(&format!("cannot be read: {}", cause.message)))
        })?;
        self.define_kept(name, &Kept(saved));
        Ok(())
    }

    pub fn define_kept(&mut self, name: &str, kept: &Kept) {
        offsight_session::variables_of(self.0).apply(Update::Named(name.to_string(), kept.0.clone()));
    }

    pub fn keep(&self, value: &Value) -> Option<Kept> {
        self.enter(|context| context.evaluator().save(parts_of(value).0).ok().map(Kept))
    }

    /// As `Session::evaluate`, with the value itself unless a type was asked for.
    pub fn evaluate(&mut self, text: &str) -> Result<(Answer, Option<Value>), Box<Diagnostic>> {
        if self.enter(|context| context.asks_for_type(text))? {
            return Ok((self.0.evaluate(text)?, None));
        }
        let value = self.0.inspect(text)?;
        Ok((self.0.answer(&value)?, Some(value).filter(|value| parts_of(value).0.ty() != Type::VOID)))
    }

    /// Where a result lies in the program, also if it is a scalar.
    fn address(&self, value: &Value) -> Option<u64> {
        self.enter(|context| {
            let (_, plan, inputs, _) = parts_of(value);
            let Some(pointer) = plan.pointer_to_result(context.db) else { return value.address() };
            let evaluator = context.evaluator();
            evaluator.scalar(&evaluator.run(&pointer, &inputs.iter().collect::<Vec<_>>()).ok()?)?.parse().ok()
        })
    }

    /// A result, if a debugger can hold it. An lvalue stays one.
    pub fn share(&self, value: &Value) -> Option<SharedValue> {
        let ty = self.share_type(parts_of(value).0.ty())?;
        let content = match self.address(value).filter(|_| value.assigned().is_none()) {
            Some(address) => Content::At(address),
            None => Content::Bytes(self.0.bytes(value).ok()?),
        };
        Some(SharedValue { ty, content })
    }

    /// The extents of a class that a model shows as an array.
    fn shape(&self, value: &Value) -> Option<Vec<u64>> {
        self.enter(|context| {
            let Some(View::Grid { shape, .. }) = resolver::view(context.db, parts_of(value).0.ty().class()?) else {
                return None;
            };
            let evaluator = context.evaluator();
            let saved = evaluator.save(parts_of(value).0).ok()?;
            shape.iter().map(|extent| evaluator.scalar(&evaluator.run(extent, &[&saved]).ok()?)?.parse().ok()).collect()
        })
    }

    fn element(&mut self, position: &[u64]) -> Option<Value> {
        let text = position.iter().fold(format!("${RESULT}"), |text, index| format!("{text}[{index}ul]"));
        self.0.inspect(&text).ok()
    }

    fn element_address(&mut self, position: &[u64]) -> Option<u64> {
        self.element(position).and_then(|value| self.address(&value))
    }

    /// A step towards an element, such as an accessor after its first subscript, as an array of its memory's shape.
    pub fn share_as_array(&mut self, value: &Value) -> Option<SharedValue> {
        let shape = self.shape(value).filter(|shape| !shape.is_empty() && !shape.contains(&0))?;
        self.0.set_variable(RESULT, value).ok()?;
        let origin = vec![0; shape.len()];
        let (start, element) = (self.element_address(&origin)?, parts_of(&self.element(&origin)?).0.ty());
        let (mut ty, mut size, mut last) = (element, self.enter(|context| element.size(context.db))?, start);
        for (dimension, extent) in shape.iter().enumerate().rev() {
            // A row is as long as the step to the next one, which in a ranged accessor is more than its extent.
            let outer = dimension.checked_sub(1).filter(|outer| shape[*outer] > 1);
            let count = match outer {
                Some(outer) => {
                    let mut next = origin.clone();
                    next[outer] = 1;
                    let stride = self.element_address(&next)?.checked_sub(start)?;
                    stride.checked_div(size).filter(|count| count >= extent && stride.is_multiple_of(size))?
                }
                None => *extent,
            };
            last = last.checked_add((extent - 1).checked_mul(size)?)?;
            (ty, size) = (self.enter(|context| ty.array(context.db, Some(count))), size.checked_mul(count)?);
        }
        let corner: Vec<u64> = shape.iter().map(|extent| extent - 1).collect();
        (self.element_address(&corner)? == last).then_some(())?;
        Some(SharedValue { ty: self.share_type(ty)?, content: Content::At(start) })
    }

    /// The elements of a short class whose length is part of its type, such as `sycl::id<3>`.
    pub fn tuple(&mut self, value: &Value) -> Option<Vec<SharedValue>> {
        let count = self.enter(|context| {
            let Some(View::Grid { shape, .. }) = resolver::view(context.db, parts_of(value).0.ty().class()?) else {
                return None;
            };
            let [extent] = &shape[..] else { return None };
            u64::try_from(extent.root.constant()?).ok().filter(|count| *count <= MAX_TUPLE)
        })?;
        self.0.set_variable(RESULT, value).ok()?;
        (0..count).map(|index| self.element(&[index]).and_then(|value| self.share(&value))).collect()
    }
}
