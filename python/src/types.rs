//! Looking into a type.

use offsight::TypeMember;
use pyo3::prelude::*;

use crate::owner::Held;
use crate::value::Plain;

#[pyclass(frozen, module = "offsight._native")]
pub struct Type(pub Held<offsight::Type>);

/// The name, the type, and the offset and width in bits.
type Member = (Option<String>, Type, Option<u64>, Option<u8>);

#[pymethods]
impl Type {
    fn name(&self, py: Python<'_>) -> PyResult<String> {
        self.0.briefly(py, |ty, _| Ok(ty.name()))
    }

    fn class_name(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.0.briefly(py, |ty, _| Ok(ty.class_name()))
    }

    fn kind(&self, py: Python<'_>) -> PyResult<&'static str> {
        self.0.briefly(py, |ty, _| Ok(ty.kind()))
    }

    fn size(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.0.briefly(py, |ty, _| Ok(ty.size()))
    }

    fn length(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.0.briefly(py, |ty, _| Ok(ty.length()))
    }

    fn target(&self, py: Python<'_>) -> PyResult<Option<Type>> {
        self.0.briefly(py, |ty, owner| Ok(ty.target().map(|target| Type(owner.hold(target)))))
    }

    fn enumerators(&self, py: Python<'_>) -> PyResult<Vec<(String, Plain)>> {
        self.0.briefly(py, |ty, _| Ok(ty.enumerators().into_iter().map(|(name, it)| (name, it.into())).collect()))
    }

    /// The bases, and the members.
    fn parts(&self, py: Python<'_>) -> PyResult<(Vec<Member>, Vec<Member>)> {
        self.0.briefly(py, |ty, owner| {
            let member = |it: TypeMember| (it.name, Type(owner.hold(it.ty)), it.bit_offset, it.bit_width);
            Ok((ty.bases()?.into_iter().map(member).collect(), ty.members()?.into_iter().map(member).collect()))
        })
    }

    fn is_same(&self, py: Python<'_>, other: &Type) -> PyResult<bool> {
        let is_near = std::sync::Arc::ptr_eq(self.0.owner(), other.0.owner());
        self.0.briefly(py, |ty, _| Ok(is_near && ty.is_same(&*other.0.get()?)))
    }
}
