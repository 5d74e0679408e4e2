//! Copies of class objects.
//!
//! Only a call can write, so an object mostly stands for its own copy. A real one is made where the
//! program's copy constructor would make it differ, and where a callee may change it.

use std::sync::Arc;

use gimli::DW_TAG_subprogram;
use offsight_grammar::Cv;
use rustc_hash::FxHashSet;

use super::inline::ModelScope;
use super::operand::{Category, Operand};
use super::overload::{Call, Callee, Form};
use super::{Checker, modelled};
use crate::models::CONSTRUCTOR;
use crate::names::Namespace;
use crate::stack::deeper;
use crate::{
    Class, Code, Diagnostic, Entry, Layout, Node, Outcome, Step, Store, Stored, Type, abi, function, members, plan,
};

/// Classes that nest deeper are taken to have a copy constructor.
const MAX_MEMBER_DEPTH: u32 = 7;

/// Whether the step yields an object that it has just made.
fn is_new(mut step: &Step) -> bool {
    loop {
        step = match step {
            Step::Object { .. } | Step::Call(_) | Step::Refuse(..) => return true,
            Step::If(_, then, otherwise) if deeper(|| is_new(then)) => otherwise,
            Step::Let { body: inner, .. }
            | Step::Remarked { body: inner, .. }
            | Step::Then(_, inner)
            | Step::Require(_, inner)
            | Step::Modelled(_, inner)
            | Step::Retyped(inner, _) => inner,
            _ => return false,
        };
    }
}

impl Checker<'_> {
    pub(super) fn copy(&mut self, object: Operand) -> Outcome<Operand> {
        let is_elided = object.category == Category::Prvalue || self.frame.is_some();
        match object.ty.class().filter(|_| !is_elided && self.has_copy_constructor(object.ty)) {
            Some(class) => self.real_copy(object, class),
            None => Ok(Operand::prvalue(object.ty.unqualified(), object.step, object.span)),
        }
    }

    /// A base of a temporary is an object to copy from, and no temporary of its own.
    pub(super) fn sliced(&mut self, object: Operand, class: Class) -> Outcome<Operand> {
        let is_part = object.category == Category::Prvalue && !object.ty.same_unqualified(self.db, class.into());
        self.upcast(if is_part { Operand { category: Category::Xvalue, ..object } } else { object }, class)
    }

    /// Makes sure that a temporary does not stand for another object.
    pub(super) fn unshared(&mut self, object: Operand) -> Outcome<Operand> {
        let is_shared = object.category == Category::Prvalue && !is_new(&object.step);
        match object.ty.class().filter(|_| is_shared && !self.has_copy_constructor(object.ty)) {
            Some(class) => {
                self.real_copy(Operand::lvalue(object.ty.qualified(Cv::CONST), object.step, object.span), class)
            }
            None => Ok(object),
        }
    }

    /// The address of the object for a parameter that is taken by value.
    pub(super) fn parameter_object(&mut self, from: Operand, class: Class) -> Outcome<Node> {
        let object = self.sliced(from, class)?;
        Ok(match object.category {
            _ if !matches!(abi::is_passed_by_address(self.db, class), Ok(true)) => object,
            Category::Prvalue => self.unshared(object)?,
            _ => self.real_copy(object, class)?,
        }
        .step)
    }

    fn copy_constructors(&self, class: Class, declared: &members::Declarations) -> Vec<Entry> {
        let db = self.db;
        let is_own = |param: &Type| param.referent(db).is_some_and(|to| to.same_unqualified(db, class.into()));
        let all = declared.get(class.name(db)).into_iter().flatten().filter(|entry| entry.tag(db) == DW_TAG_subprogram);
        all.filter(|entry| function::function(db, **entry).params.first().is_some_and(is_own)).copied().collect()
    }

    fn real_copy(&mut self, object: Operand, class: Class) -> Outcome<Operand> {
        let (db, span, ty) = (self.db, object.span, object.ty.unqualified());
        if let Some(size) = ty.size(db).filter(|_| abi::copies_bitwise(db, class)) {
            let stores = vec![Store { offset: 0, what: Stored::Copy(size), value: object.step }];
            return Ok(Operand::prvalue(ty, Arc::new(Step::Object { size, stores }), span));
        }
        if class.name(db) == "basic_string" && !self.modelled_members(class, "substr").is_empty() {
            // clang often leaves out a string's constructors, and the model makes a string that the library accepts.
            let frame = ModelScope::of_namespace(Namespace::global(db), self.realm(), Vec::new(), span);
            return self.in_frame(frame, |checker| checker.member_operator("substr", object, Vec::new(), span));
        }
        let constructors = self.copy_constructors(class, members::merged_members(db, class));
        let callees: Vec<Callee> = constructors.into_iter().map(Callee::Described).collect();
        let call = Call {
            name: CONSTRUCTOR,
            explicit: None,
            object: None,
            args: vec![object],
            form: Form::Constructor(class),
            span,
        };
        let viable = self.viable(&call, &callees)?;
        match self.best(&call, viable)? {
            Some(best) => self.invoke(&call, best, &callees),
            None => {
                let message =
                    format!("the copy constructor of `{}` was never emitted, or does not exist", self.spell(ty));
                Ok(Operand::prvalue(ty, plan::refuse(Diagnostic::new(Code::NeverInstantiated, message, span)), span))
            }
        }
    }

    /// Whether code of the program's own, which no model stands for, takes part in a copy.
    fn has_copy_constructor(&self, ty: Type) -> bool {
        let db = self.db;
        let unmodelled =
            |ty: Type| ty.innermost(db).class().filter(|class| modelled::sections_of(db, *class).is_empty());
        let is_provided = |entry: &Entry| !function::function(db, *entry).is_implicit;
        // A set, since members of one type would multiply at each level.
        let mut level: FxHashSet<Class> = unmodelled(ty).into_iter().collect();
        for _ in 0..MAX_MEMBER_DEPTH {
            if level
                .iter()
                .any(|class| self.copy_constructors(*class, members::own_members(db, *class)).iter().any(is_provided))
            {
                return true;
            }
            level = level
                .iter()
                .filter_map(|class| class.layout(db))
                .flat_map(Layout::parts)
                .filter_map(unmodelled)
                .collect();
        }
        !level.is_empty()
    }
}
