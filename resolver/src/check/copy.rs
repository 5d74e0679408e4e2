//! Copies of class objects.
//!
//! Only a call can write, so an object mostly stands for its own copy. A real one is made where the
//! program's copy constructor would make it differ, and where a callee may change it. A container's copy also has
//! addresses, a capacity and a count of owners of its own, so an expression that asks for any is left to the compiler.

use std::sync::Arc;

use gimli::DW_TAG_subprogram;
use offsight_grammar::{Cv, Expr, Span};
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

/// The members of containers and smart pointers that tell a copy from its original.
const TELLING: [&str; 5] = ["capacity", "use_count", "unique", "bucket_count", "load_factor"];

/// The objects of an expression that stand for their copies.
#[derive(Default)]
pub(super) struct StandIns {
    classes: Vec<(Class, Span)>,
    /// Something in the expression may tell them from those.
    may_show: bool,
}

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
            None => {
                self.stand_ins
                    .classes
                    .extend(object.ty.class().filter(|_| !is_elided).map(|class| (class, object.span)));
                Ok(Operand::prvalue(object.ty.unqualified(), object.step, object.span))
            }
        }
    }

    pub(super) fn note_member_call(&mut self, name: &str) {
        self.stand_ins.may_show |= self.frame.is_none() && TELLING.contains(&name);
    }

    pub(super) fn note_pointers(&mut self, left: &Operand, right: &Operand) {
        let is_address = |it: &Operand| it.ty.decayed(self.db).pointee(self.db).is_some();
        self.stand_ins.may_show |= self.frame.is_none() && is_address(left) && is_address(right);
    }

    /// For a part that compiled code goes on with, and may compare the address of.
    pub(super) fn part_value(&mut self, expr: &Expr) -> Outcome<Operand> {
        self.stand_ins = StandIns::default();
        let value = self.value(expr)?;
        self.stand_ins.may_show |= value.is_lvalue() || value.ty.pointee(self.db).is_some();
        self.doubt_stand_ins();
        Ok(value)
    }

    /// For the end of a whole expression.
    pub(super) fn doubt_stand_ins(&mut self) {
        let StandIns { classes, may_show } = std::mem::take(&mut self.stand_ins);
        if let Some((class, span)) =
            classes.into_iter().find(|(class, _)| may_show && !abi::copies_bitwise(self.db, *class))
        {
            self.doubt(
                format!(
                    "this depends on a real copy of `{}`, which only the compiler can make",
                    self.spell(class.into())
                ),
                span,
            );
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
