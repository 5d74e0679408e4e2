//! `std::initializer_list`: making one from braces, and the constructors that braces prefer because they take one.

use std::sync::Arc;

use offsight_grammar::Span;

use super::operand::Operand;
use super::overload::{Callee, Form};
use super::{Checker, modelled};
use crate::{Class, Db, Outcome, Step, Store, Stored, Type, function, plan};

/// The `T` of a `std::initializer_list<T>`.
pub(super) fn listed_type(db: &dyn Db, ty: Type) -> Option<Type> {
    let is_list = |class: &Class| class.name(db) == "initializer_list" && class.parent(db).qualifier(db) == "std::";
    modelled::arguments_of(db, ty.class().filter(is_list)?).first()?.ty()
}

impl Checker<'_> {
    /// Both libraries keep a pointer and a length.
    pub(super) fn initializer_list(
        &mut self,
        ty: Type,
        element: Type,
        items: Vec<Operand>,
        span: Span,
    ) -> Outcome<Operand> {
        let db = self.db;
        let layout = ty.class().and_then(|class| class.layout(db));
        let Some((size, [start, length])) = layout.map(|layout| (layout.size, &layout.fields[..])) else {
            return Err(self.incomplete(ty, span));
        };
        let count = items.len() as u64;
        // Each item makes one element: an aggregate takes no values from its neighbours here.
        let elements = items.into_iter().map(|item| self.without_narrowing(item, element)).collect::<Outcome<_>>()?;
        let array = self.aggregate(element.array(db, Some(count)), elements, span)?;
        let mut stores = Vec::new();
        for (field, value) in [(start, array.step), (length, plan::constant(count.into()))] {
            let scalar = field.ty.representation(db).ok_or_else(|| self.incomplete(ty, span))?;
            stores.push(Store { offset: field.offset, what: Stored::Scalar(scalar, None), value });
        }
        Ok(Operand::prvalue(ty.unqualified(), Arc::new(Step::Object { size, stores }), span))
    }

    /// `None` if no constructor takes a list that the items convert to. Only then do the others have a turn.
    pub(super) fn by_list_constructor(
        &mut self,
        class: Class,
        items: &[Operand],
        span: Span,
    ) -> Outcome<Option<Operand>> {
        let db = self.db;
        let list = Operand::list(items.to_vec(), span);
        let (call, mut callees) = self.constructor_call(class, vec![list], Form::Constructor(class), span);
        let element_of = |callee: &Callee| {
            listed_type(db, function::function(db, callee.described()?).params.first()?.without_reference(db))
        };
        callees.retain(|callee| {
            element_of(callee).is_some_and(|to| items.iter().all(|item| self.implicit(item, to, true).is_some()))
        });
        (!callees.is_empty()).then(|| self.resolve(&call, &callees)).transpose()
    }
}
