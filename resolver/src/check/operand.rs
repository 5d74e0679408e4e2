//! A checked expression, and the steps from one value category to another.

use std::sync::Arc;

use offsight_grammar::Span;

use super::Checker;
use crate::Scalar;
use crate::diagnostic::ill_formed;
use crate::linkage::rival_definitions;
use crate::plan::{self, Retyping};
use crate::types::Text;
use crate::{Bits, Code, Diagnostic, Kind, Missing, Node, Outcome, Step, Store, Stored, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Category {
    Lvalue,
    Xvalue,
    Prvalue,
}

#[derive(Clone)]
pub(super) struct Operand {
    /// Never a reference.
    pub ty: Type,
    pub category: Category,
    /// Yields the bits of a scalar prvalue, and the address of anything else.
    pub step: Node,
    pub span: Span,
    pub detail: Detail,
    /// What `decltype` gives, if the expression is just a name.
    pub declared: Option<Type>,
    /// What a model has noted of how the value was made.
    pub mark: Option<Text>,
}

#[derive(Clone)]
pub(super) enum Detail {
    None,
    /// A bit-field, or a value that was read from one.
    Bits(Bits),
    /// The literal `0`, which is also a null pointer.
    Zero,
    /// An lvalue whose value is a constant.
    Known(u128),
    /// A parameter of a function whose body is from the source, with the step that yields its value.
    Held(Node),
    /// `{…}`, which has no type.
    List(Arc<[Operand]>),
    /// A result before rounding. Within an expression, most compilers keep a half in `float`, and the x87 keeps all.
    Unrounded(Node),
    /// A variable-length array, with the step that yields its length.
    Length(Node),
    /// A model's value in place of an object of this type, which `sizeof` and `decltype` ask about.
    StandsFor(Type),
    /// A proxy, with the operation that made it.
    Partial(Arc<Missing>),
    /// `object.*member` for a member function: the object's address, and the pointer's bits.
    Bound {
        object: Node,
        member: Node,
    },
}

impl Operand {
    pub fn new(ty: Type, category: Category, step: Node, span: Span) -> Operand {
        Operand { ty, category, step, span, detail: Detail::None, declared: None, mark: None }
    }

    pub fn prvalue(ty: Type, step: Node, span: Span) -> Operand {
        Operand::new(if ty.is_scalar() { ty.unqualified() } else { ty }, Category::Prvalue, step, span)
    }

    pub fn lvalue(ty: Type, address: Node, span: Span) -> Operand {
        Operand::new(ty, Category::Lvalue, address, span)
    }

    pub fn constant(ty: Type, bits: u128, span: Span) -> Operand {
        Operand::prvalue(ty, plan::constant(bits), span)
    }

    pub fn list(items: Vec<Operand>, span: Span) -> Operand {
        Operand::constant(Type::VOID, 0, span).with(Detail::List(items.into()))
    }

    pub fn with(self, detail: Detail) -> Operand {
        Operand { detail, ..self }
    }

    pub fn map(self, step: impl FnOnce(Node) -> Node) -> Operand {
        let detail = if let Detail::Bits(_) | Detail::Partial(_) = self.detail { self.detail } else { Detail::None };
        Operand { step: step(self.step), detail, ..self }
    }

    pub fn items(&self) -> Option<&[Operand]> {
        if let Detail::List(items) = &self.detail { Some(items) } else { None }
    }

    pub fn bits(&self) -> Option<Bits> {
        if let Detail::Bits(bits) = self.detail { Some(bits) } else { None }
    }

    pub fn length(&self) -> Option<Node> {
        if let Detail::Length(length) = &self.detail { Some(length.clone()) } else { None }
    }

    /// Whether a model gave this `bool` where the library gives a class.
    pub fn is_proxy(&self, db: &dyn crate::Db) -> bool {
        self.mark.is_some_and(|mark| mark.get(db) == "proxy")
    }

    pub fn is_lvalue(&self) -> bool {
        self.category == Category::Lvalue
    }

    pub fn is_null_constant(&self) -> bool {
        matches!(self.detail, Detail::Zero) || self.ty.kind == Kind::Nullptr
    }

    pub fn known(&self) -> Option<u128> {
        match self.detail {
            Detail::Known(bits) => Some(bits),
            _ => self.step.constant().filter(|_| self.category == Category::Prvalue && self.ty.is_scalar()),
        }
    }
}

/// Slots that were filled for an expression, to be wrapped around it.
#[derive(Default)]
pub(super) struct Lets(Vec<(u32, Node)>);

impl Lets {
    pub fn around(self, body: Node) -> Node {
        self.0.into_iter().rfold(body, |body, (slot, value)| Arc::new(Step::Let { slot, value, body }))
    }

    pub fn around_operand(self, body: Operand) -> Operand {
        if self.0.is_empty() { body } else { body.map(|step| self.around(step)) }
    }
}

impl Checker<'_> {
    pub(super) fn new_slot(&mut self) -> u32 {
        self.slots += 1;
        self.slots - 1
    }

    /// A step that can be used many times for one evaluation of `step`.
    pub(super) fn share(&mut self, step: Node, lets: &mut Lets) -> Node {
        if matches!(*step, Step::Constant(_) | Step::Slot(_)) {
            return step;
        }
        let slot = self.new_slot();
        self.products.note_shared(slot, &step);
        lets.0.push((slot, step));
        Arc::new(Step::Slot(slot))
    }

    pub(super) fn share_operand(&mut self, operand: Operand, lets: &mut Lets) -> Operand {
        match (operand.known(), operand.items()) {
            (Some(_), _) => operand,
            _ if matches!(operand.detail, Detail::Held(_)) => operand,
            (_, Some(items)) => {
                Operand::list(items.iter().map(|item| self.share_operand(item.clone(), lets)).collect(), operand.span)
            }
            _ => operand.map(|step| self.share(step, lets)),
        }
    }

    /// The object of type `declared` at `address`; for a reference, what it refers to.
    pub(super) fn object_at(&self, declared: Type, address: Node, category: Category, span: Span) -> Operand {
        let operand = match declared.referent(self.db) {
            Some(referent) => {
                Operand::lvalue(referent, plan::retyped(plan::load_word(address, span), Retyping::Reference), span)
            }
            None => Operand::new(declared, category, address, span),
        };
        Operand { declared: Some(declared), ..operand }
    }

    /// The result of a function or a cast whose type is written as `ty`.
    pub(super) fn result(&self, ty: Type, step: Node, span: Span) -> Operand {
        match ty.kind {
            Kind::Reference(inner) => Operand::lvalue(inner.get(self.db), step, span),
            Kind::RvalueReference(inner) => Operand::new(inner.get(self.db), Category::Xvalue, step, span),
            _ => Operand::prvalue(ty, step, span),
        }
    }

    /// Reads a scalar, and turns an array or a function into a pointer. A class object stays where it is.
    pub(super) fn rvalue(&self, operand: Operand) -> Outcome<Operand> {
        let (ty, span) = (operand.ty, operand.span);
        if operand.items().is_some() {
            return ill_formed("a braced list has no type here; write a type before it", span);
        }
        Ok(self.in_own_data_model(match ty.kind {
            Kind::Array(..) => {
                Operand::prvalue(ty.decayed(self.db), plan::retyped(operand.step, Retyping::Decay), span)
            }
            Kind::Function(_) => Operand::prvalue(ty.decayed(self.db), operand.step, span),
            Kind::Opaque(_) => {
                return Err(Diagnostic::new(
                    Code::Unsupported,
                    format!("offsight cannot compute with values of type `{}`", self.spell(ty)),
                    span,
                ));
            }
            _ if operand.category == Category::Prvalue || !ty.is_scalar() => Operand { declared: None, ..operand },
            _ if let Detail::Held(value) = &operand.detail => Operand::prvalue(ty, value.clone(), span),
            // An object of this type holds nothing, and may be left uninitialised.
            Kind::Nullptr => Operand::constant(ty, 0, span),
            _ => match operand.known() {
                Some(bits) => Operand::constant(ty, bits, span),
                None => {
                    let (bits, stored) = (operand.bits(), self.representation(ty));
                    let mut load = Arc::new(Step::Load { address: operand.step, ty: stored, bits, span });
                    if ty.may_be_big_endian() && bits.is_none() {
                        load = Arc::new(Step::Native(crate::Native::ByteOrder(ty), vec![load], span));
                    }
                    let value = Operand::prvalue(ty, load, span);
                    value.with(bits.map_or(Detail::None, Detail::Bits))
                }
            },
        }))
    }

    pub(super) fn representation(&self, ty: Type) -> Scalar {
        ty.representation(self.db).unwrap_or(Scalar::U64)
    }

    /// Gives a scalar prvalue or a bit-field an address, in a temporary.
    pub(super) fn materialise(&self, operand: Operand) -> Outcome<Operand> {
        if !operand.ty.is_scalar() || operand.category != Category::Prvalue && operand.bits().is_none() {
            return Ok(operand);
        }
        let value = self.rvalue(operand)?;
        let size = value.ty.size(self.db).unwrap_or(16);
        let store =
            Store { offset: 0, what: Stored::Scalar(self.representation(value.ty), None), value: value.step.clone() };
        let temporary =
            Operand::new(value.ty, Category::Xvalue, Arc::new(Step::Object { size, stores: vec![store] }), value.span);
        Ok(temporary.with(value.known().map_or(Detail::None, Detail::Known)))
    }

    /// The size that the program gives objects of the type.
    pub(super) fn size_of(&self, ty: Type, span: Span) -> Outcome<u64> {
        let is_described = ty
            .innermost(self.db)
            .class()
            .is_none_or(|class| class.layout(self.db).is_some_and(|layout| layout.definition.is_some()));
        ty.size(self.db).filter(|_| is_described).ok_or_else(|| self.incomplete(ty, span))
    }

    pub(super) fn incomplete(&self, ty: Type, span: Span) -> Box<Diagnostic> {
        let name = self.spell(ty);
        match ty.kind {
            Kind::Void | Kind::Function(_) => Diagnostic::new(Code::IllFormed, format!("`{name}` has no size"), span),
            Kind::Array(element, Some(_)) if element.get(self.db).size(self.db).is_some() && ty.size(self.db).is_none() => {
                Diagnostic::new(Code::IllFormed, format!("`{name}` is too large"), span)
            }
            Kind::Array(_, None) => Diagnostic::new(Code::IncompleteType, format!("the debug info does not give the length of `{name}`"), span),
            Kind::Class(class) if let Some([first, second, ..]) = class.entry(self.db).map(|entry| &rival_definitions(self.db, entry)[..]) => {
                let place = |entry: &crate::Entry| {
                    let file = entry.module(self.db).image(self.db).file_name();
                    match entry.die(self.db).declared_at() {
                        Some(at) => format!("{}:{} in `{file}`", at.file.display(), at.line),
                        None => format!("`{file}`"),
                    }
                };
                let message = format!("`{name}` is only declared here, and its definitions differ, as at {} and {}", place(first), place(second));
                Diagnostic::new(Code::IncompleteType, message, span)
                    .help("include its definition, and rebuild with `-fstandalone-debug` (clang, icpx) or `-femit-class-debug-always` (g++)")
            }
            _ => Diagnostic::new(Code::IncompleteType, format!("the debug info does not define `{name}`"), span)
                .help("rebuild with `-fstandalone-debug` (clang, icpx) or `-femit-class-debug-always` (g++), or install its library's debug info"),
        }
    }
}
