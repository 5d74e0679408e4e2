//! Values that pass between offsight and a debugger: its history, its variables, and xmethods' operands and results.

use offsight_eval::{Evaluator, Saved};
use offsight_resolver::{self as resolver, Code, Plan, Query, Step, Type, View};

use super::Bridge;
use super::types::SharedType;
use crate::request::Request;
use crate::{Answer, Diagnostic, Value};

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
    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator::new(&self.0.db, &self.0.process, &self.0.frame)
    }

    /// The debugger owns the `$` variables and the history, and sends what an expression names.
    pub fn forget_variables(&mut self) {
        self.0.variables = Default::default();
    }

    pub fn define(&mut self, name: &str, value: &SharedValue) -> Result<(), Box<Diagnostic>> {
        let refusal = |why: &str| Diagnostic::new(Code::IncompleteType.text(), format!("`${name}` {why}"), 0..0);
        let db = &self.0.db;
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
        let evaluator = self.evaluator();
        let saved = evaluator.run(&Plan::of_step(ty, step.into()), &[]).and_then(|value| evaluator.save(&value));
        let saved = saved.map_err(|cause| refusal(&format!("cannot be read: {}", cause.message)))?;
        self.0.variables.named.insert(name.to_string(), saved);
        Ok(())
    }

    pub fn define_kept(&mut self, name: &str, kept: &Kept) {
        self.0.variables.named.insert(name.to_string(), kept.0.clone());
    }

    pub fn keep(&self, value: &Value) -> Option<Kept> {
        self.evaluator().save(&value.inner).ok().map(Kept)
    }

    /// As [`crate::Session::evaluate`], with the value itself unless a type was asked for.
    pub fn evaluate(&mut self, text: &str) -> Result<(Answer, Option<Value>), Box<Diagnostic>> {
        let (request, offset) = self.0.request(text)?;
        let is_type = !matches!(request, Request::Value(_))
            || self.0.bind_without_compiling(&text[offset..]).is_ok_and(|bound| bound.plan.query == Query::Type);
        if is_type {
            return Ok((self.0.evaluate(text)?, None));
        }
        let value = self.0.inspect(text)?;
        Ok((self.0.answer(&value)?, Some(value).filter(|value| value.inner.ty() != Type::VOID)))
    }

    /// The variable that `$name = …` has set.
    pub fn assigned(value: &Value) -> Option<&str> {
        if let Query::Assign(name) = &value.source.plan.query { Some(name) } else { None }
    }

    /// Where the result of this text lies in the program, also if it is a scalar.
    fn address(&self, text: &str, value: &Value) -> Option<u64> {
        let Some(pointer) = value.source.plan.pointer_to_result(&self.0.db) else { return self.0.address(value) };
        let (_, inputs) = self.0.inputs(text.get(value.source.span.clone())?).ok()?;
        let evaluator = self.evaluator();
        evaluator.scalar(&evaluator.run(&pointer, &inputs.iter().collect::<Vec<_>>()).ok()?)?.parse().ok()
    }

    /// The result of this text, if a debugger can hold it. An lvalue stays one.
    pub fn share(&self, text: &str, value: &Value) -> Option<SharedValue> {
        let ty = self.share_type(value.inner.ty())?;
        let content = match self.address(text, value).filter(|_| Bridge::assigned(value).is_none()) {
            Some(address) => Content::At(address),
            None => Content::Bytes(self.0.bytes(value).ok()?),
        };
        Some(SharedValue { ty, content })
    }

    /// The extents of a class that a model shows as an array.
    fn shape(&self, value: &Value) -> Option<Vec<u64>> {
        let Some(View::Grid { shape, .. }) = resolver::view(&self.0.db, value.inner.ty().class()?) else { return None };
        let evaluator = self.evaluator();
        let saved = evaluator.save(&value.inner).ok()?;
        shape.iter().map(|extent| evaluator.scalar(&evaluator.run(extent, &[&saved]).ok()?)?.parse().ok()).collect()
    }

    fn element(&mut self, position: &[u64]) -> Option<(String, Value)> {
        let text = position.iter().fold(format!("${RESULT}"), |text, index| format!("{text}[{index}ul]"));
        self.0.inspect(&text).ok().map(|value| (text, value))
    }

    fn element_address(&mut self, position: &[u64]) -> Option<u64> {
        self.element(position).and_then(|(text, value)| self.address(&text, &value))
    }

    /// A step towards an element, such as an accessor after its first subscript, as an array of its memory's shape.
    pub fn share_as_array(&mut self, value: &Value) -> Option<SharedValue> {
        let shape = self.shape(value).filter(|shape| !shape.is_empty() && !shape.contains(&0))?;
        self.0.set_variable(RESULT, value).ok()?;
        let origin = vec![0; shape.len()];
        let (start, element) = (self.element_address(&origin)?, self.element(&origin)?.1.inner.ty());
        let (mut ty, mut size, mut last) = (element, element.size(&self.0.db)?, start);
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
            (ty, size) = (ty.array(&self.0.db, Some(count)), size.checked_mul(count)?);
        }
        let corner: Vec<u64> = shape.iter().map(|extent| extent - 1).collect();
        (self.element_address(&corner)? == last).then_some(())?;
        Some(SharedValue { ty: self.share_type(ty)?, content: Content::At(start) })
    }

    /// The elements of a short class whose length is part of its type, such as `sycl::id<3>`.
    pub fn tuple(&mut self, value: &Value) -> Option<Vec<SharedValue>> {
        let Some(View::Grid { shape, .. }) = resolver::view(&self.0.db, value.inner.ty().class()?) else { return None };
        let [extent] = &shape[..] else { return None };
        let count = u64::try_from(extent.root.constant()?).ok().filter(|count| *count <= MAX_TUPLE)?;
        self.0.set_variable(RESULT, value).ok()?;
        (0..count).map(|index| self.element(&[index]).and_then(|(text, value)| self.share(&text, &value))).collect()
    }
}
