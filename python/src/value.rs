//! Taking a value apart.

use std::sync::Arc;

use offsight::{ArraySlice, Child, Contents, Number, array_layout, read_array};
use pyo3::prelude::*;

use crate::arrays::{Array, Block};
use crate::failure::{Either, Remark, either};
use crate::owner::{Held, Owner};
use crate::types::Type;

#[pyclass(frozen, module = "offsight._native")]
pub struct Value(pub Held<offsight::Value>);

#[pyclass(frozen, module = "offsight._native")]
pub struct Cursor(offsight::Cursor);

#[derive(IntoPyObject)]
pub enum Plain {
    Bool(bool),
    Signed(i128),
    Unsigned(u128),
    Floating(f64),
}

/// The start, the step and the count.
type Slices = Vec<(u64, i64, u64)>;
type Entries = (Vec<(Option<Value>, Value)>, Option<Cursor>);
type Children = (u64, Vec<(String, Either<Value>)>);

impl From<Number> for Plain {
    fn from(number: Number) -> Plain {
        match number {
            Number::Bool(it) => Plain::Bool(it),
            Number::Signed(it) => Plain::Signed(it),
            Number::Unsigned(it) => Plain::Unsigned(it),
            Number::Floating(it) => Plain::Floating(it),
        }
    }
}

fn held(owner: &Arc<Owner>) -> impl Fn(offsight::Value) -> Value + Copy {
    |value| Value(owner.hold(value))
}

fn sliced(slices: Slices) -> Vec<ArraySlice> {
    slices.into_iter().map(|(start, step, count)| ArraySlice { start, step, count }).collect()
}

#[pymethods]
impl Value {
    fn ty(&self, py: Python<'_>) -> PyResult<Type> {
        self.0.briefly(py, |value, owner| Ok(Type(owner.hold(value.ty()))))
    }

    fn shown(&self, py: Python<'_>) -> PyResult<String> {
        self.0.briefly(py, |value, _| Ok(value.answer()?.value))
    }

    /// `via`, `basis` and the notes.
    fn provenance(&self, py: Python<'_>) -> PyResult<(&'static str, &'static str, Vec<Remark>)> {
        self.0.briefly(py, |value, _| {
            let (via, basis) = value.provenance();
            Ok((via.name(), basis.name(), value.notes().iter().map(Remark::bare).collect()))
        })
    }

    fn expression(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.0.briefly(py, |value, _| Ok(value.expression()))
    }

    fn address(&self, py: Python<'_>) -> PyResult<Option<Plain>> {
        self.0.at_length(py, |value, _| {
            // A number has been read from its place, so only its expression still leads there.
            let of_number = || {
                let frame = value.frame().clone().compiling(false);
                frame.inspect(&format!("&({})", value.expression()?)).ok()?.number().ok()?
            };
            let own = value.address().map(|address| Number::Unsigned(address.into()));
            Ok(own.or_else(|| (!["class", "union"].contains(&value.ty().kind())).then(of_number)?).map(Plain::from))
        })
    }

    fn bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        self.0.briefly(py, |value, _| Ok(value.bytes()?))
    }

    /// How it is taken apart, and its extents.
    fn contents(&self, py: Python<'_>) -> PyResult<(&'static str, Vec<u64>)> {
        self.0.briefly(py, |value, _| {
            Ok(match value.contents()? {
                Contents::Number => ("number", Vec::new()),
                Contents::Text(length) => ("text", vec![length]),
                Contents::Grid(extents) => ("grid", extents),
                Contents::List(size) => ("list", vec![size]),
                Contents::Map(size) => ("map", vec![size]),
                Contents::Members => ("members", Vec::new()),
                _ => ("other", Vec::new()),
            })
        })
    }

    fn number(&self, py: Python<'_>) -> PyResult<Option<Plain>> {
        self.0.briefly(py, |value, _| Ok(value.number()?.map(Plain::from)))
    }

    fn text(&self, py: Python<'_>) -> PyResult<(u8, Vec<u8>)> {
        self.0.at_length(py, |value, _| Ok(value.text()?))
    }

    fn member(&self, py: Python<'_>, name: &str) -> PyResult<Value> {
        self.0.briefly(py, |value, owner| Ok(held(owner)(value.member(name)?)))
    }

    fn children(&self, py: Python<'_>, start: u64, end: u64) -> PyResult<Children> {
        self.0.briefly(py, |value, owner| {
            let children = value.children(start..end)?;
            let child = |child: Child| (child.name, either(child.value.map(held(owner))));
            Ok((children.total, children.items.into_iter().map(child).collect()))
        })
    }

    fn elements(&self, py: Python<'_>, start: u64, end: u64) -> PyResult<Vec<Either<Value>>> {
        self.0.briefly(py, |value, owner| {
            Ok(value.elements(start..end)?.into_iter().map(|it| either(it.map(held(owner)))).collect())
        })
    }

    fn entries(&self, py: Python<'_>, cursor: Option<PyRef<'_, Cursor>>, skip: u64, count: u64) -> PyResult<Entries> {
        let cursor = cursor.map(|cursor| cursor.0.clone());
        self.0.at_length(py, move |value, owner| {
            let (entries, held) = (value.entries(cursor.as_ref(), skip, count)?, held(owner));
            let items = entries.items.into_iter().map(|(key, item)| (key.map(held), held(item)));
            Ok((items.collect(), entries.rest.map(Cursor)))
        })
    }

    fn shape(&self, py: Python<'_>, slices: Slices) -> PyResult<Vec<u64>> {
        let slices = sliced(slices);
        self.0.at_length(py, move |value, _| Ok(array_layout(value, &slices)?.shape))
    }

    fn array(&self, py: Python<'_>, slices: Slices) -> PyResult<Array> {
        let slices = sliced(slices);
        self.0.at_length(py, move |value, _| {
            let (layout, block) = read_array(value, &slices, Block::zeroed)?;
            Ok(Array::new(layout, block))
        })
    }
}
