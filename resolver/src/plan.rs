//! A plan: what is left of an expression once every name, type and overload is settled.
//!
//! Each step yields one scalar. For an object, that is its address: temporaries, and variables that
//! live in registers, get one in scratch memory of the evaluator's own.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Span};

use crate::Scalar;
use crate::scalar;
use crate::{Class, Code, Db, Diagnostic, Invocation, Missing, Module, Placed, Storage, Type, Variable, stack};

pub type Node = Arc<Step>;

/// The costliest source that an answer needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    Builtin,
    Model,
    /// A function's body was read from the source.
    Source,
    Call,
    Compiled,
}

/// A bit-field's place, from the lowest bit of the byte at its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub shift: u8,
    pub width: u8,
}

/// A `$variable` or a scan's index. Inputs fill a plan's first slots, with a scalar's bits or an object's address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub name: String,
    pub ty: Type,
    /// It is written without a `$`, and is in scope as the innermost local would be.
    pub is_index: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    Value,
    /// `$name = …`: the value is to be kept under this name.
    Assign(String),
    /// The text named a type, and there is nothing to run.
    Type,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub query: Query,
    pub ty: Type,
    /// Yields the bits of a scalar, or the address of anything else.
    pub root: Node,
    /// For an array whose length is known only at run time, yields that length.
    pub length: Option<Node>,
    pub slots: u32,
    pub via: Via,
    /// The functions that the expression needs and the binary lacks.
    pub missing: Vec<Arc<Missing>>,
    /// If it was made without an outline, and only these local variables decide whether one could change it: each
    /// with the line of its declaration.
    pub only_locals: Option<Vec<(String, u32)>>,
}

impl Plan {
    /// A plan for a scalar's bits or an object's address, as this step yields them.
    pub fn of_step(ty: Type, root: Node) -> Plan {
        Plan {
            query: Query::Value,
            ty,
            root,
            length: None,
            slots: 0,
            via: Via::Builtin,
            missing: Vec::new(),
            only_locals: None,
        }
    }

    /// The plan for a pointer to the result, if that is a scalar that is read from an object.
    pub fn pointer_to_result(&self, db: &dyn Db) -> Option<Plan> {
        let Step::Load { address, bits: None, .. } = &*self.root else { return None };
        self.ty.is_scalar().then(|| Plan { slots: self.slots, ..Plan::of_step(self.ty.pointer(db), address.clone()) })
    }

    /// Whether the result may depend on the input in this slot.
    pub fn uses_input(&self, slot: usize) -> bool {
        let is_slot = |step: &Step| matches!(step, Step::Slot(own) if *own as usize == slot);
        [&self.root].into_iter().chain(&self.length).any(|root| any_step(root, is_slot))
    }

    /// Whether running it may end at code, or a constant, that only the source has.
    pub fn lacks_code(&self) -> bool {
        any_step(&self.root, Step::lacks_code)
    }

    /// Whether running it may find that a model does not fit an object.
    pub fn checks_fit(&self) -> bool {
        any_step(&self.root, |step| matches!(step, Step::Require(own, _) if own.code == Code::UnknownLayout))
    }

    /// The same plan. If it ends at missing code, the refusal has this help as well.
    pub fn with_help(&self, help: Vec<String>) -> Plan {
        let query = self.query.clone();
        let root = Arc::new(Step::Remarked { body: self.root.clone(), notes: Vec::new(), help });
        Plan { query, root, length: self.length.clone(), missing: self.missing.clone(), only_locals: None, ..*self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryStep {
    Negate(Scalar),
    Convert { from: Scalar, to: Scalar },
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Constant(u128),
    /// The address of a copy of these bytes.
    Data(Vec<u8>),
    Variable(Arc<Variable>, Span),
    /// A variable of the function whose OpenMP region the stop is in.
    OuterVariable {
        variable: Arc<Variable>,
        function: crate::Entry,
        span: Span,
    },
    /// An address in a module's file, where it was loaded.
    Address(Module, u64),
    /// A register's content, by DWARF number.
    Register(u32, Span),
    Slot(u32),
    Let {
        slot: u32,
        value: Node,
        body: Node,
    },
    Load {
        address: Node,
        ty: Scalar,
        bits: Option<Bits>,
        span: Span,
    },
    /// A member's or a base's address. The name is its path in C, for [`Step`]s that are printed.
    Member {
        object: Node,
        offset: u64,
        name: Option<Arc<str>>,
    },
    /// `base + index * stride`, wrapping.
    Element {
        base: Node,
        index: Node,
        stride: u64,
    },
    Unary(UnaryStep, Node, Span),
    Binary(BinaryOp, Scalar, Node, Node, Span),
    If(Node, Node, Node),
    /// Runs the first for its faults alone.
    Then(Node, Node),
    /// The address of a new zeroed object, with these parts set.
    Object {
        size: u64,
        stores: Vec<Store>,
    },
    /// Yields the pointer, and refuses a null one.
    NonNull(Node, Span),
    /// Yields an address that the program can see, and refuses one in scratch memory.
    InProgram(Node, Span),
    /// Yields an address in scratch memory, and refuses any other: the type's real layout is unknown.
    InScratch(Node, Class, Span),
    /// Yields the index, if it is from 0 to below the bound.
    Bounds {
        index: Node,
        bound: Node,
        span: Span,
    },
    /// Yields the body if the requirement holds.
    Require(Box<Requirement>, Node),
    /// While the condition holds, gives the slots their next values, all at once. Then yields the result.
    Loop {
        state: Vec<(u32, Node, Node)>,
        condition: Node,
        result: Node,
        span: Span,
    },
    /// Yields the subobject of the given class, or the whole object, or null.
    DynamicCast {
        object: Node,
        from: Class,
        to: Option<Class>,
        span: Span,
    },
    Native(Native, Vec<Node>, Span),
    /// Runs machine code in the sandbox. What it writes is seen by the rest of the run, and by nothing else.
    Call(Box<Invocation>),
    /// Makes code that is not the program's visible to the rest of the run, and yields its address.
    Placed(Arc<Placed>),
    /// Yields its operand. It records what C would have to write, or would do unasked.
    Retyped(Node, Retyping),
    /// A model or a body from the source supplied this in place of a function.
    Modelled(Option<Arc<Missing>>, Node),
    /// Yields its body. A value gets the notes, and a refusal for lack of code gets the help.
    Remarked {
        body: Node,
        notes: Vec<Diagnostic>,
        help: Vec<String>,
    },
    /// A well-formed operation that cannot be carried out.
    Refuse(Box<Diagnostic>, Option<Arc<Missing>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retyping {
    /// The address becomes a pointer of this type.
    Cast(Type),
    /// An array's address becomes its first element's.
    Decay,
    /// The content of a reference becomes the address of what it refers to.
    Reference,
}

#[derive(Debug, PartialEq)]
pub struct Store {
    pub offset: u64,
    pub what: Stored,
    pub value: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    Scalar(Scalar, Option<Bits>),
    /// This many bytes from the address that the value yields.
    Copy(u64),
}

#[derive(Debug, PartialEq)]
pub struct Requirement {
    pub condition: Node,
    pub code: Code,
    pub message: String,
    /// The operands to name if the condition fails.
    pub shown: Vec<(String, Scalar, Node)>,
    pub span: Span,
}

/// What models need and an expression cannot say.
#[derive(Clone, Debug, PartialEq)]
pub enum Native {
    /// A function of the C library's `<math.h>`, by its name for `double`.
    Math(String, Scalar),
    /// `(a, b, count)`: the sign of the first difference between two runs of this character type.
    Compare(Scalar),
    /// `(text)`: how many characters of this size come before the first zero.
    Length(u8),
    /// `(a, a_size, b, b_size)`: the address of both runs of bytes, joined and followed by zeros.
    Join,
    /// `(data, size)`: libstdc++'s `_Hash_bytes`.
    MurmurHash,
    /// `(dimension)`: a property of the stopped SYCL work-item, by its name.
    WorkItem(String),
    /// `(value)`: the value of this enum, unless it looks big-endian.
    ByteOrder(Type),
}

/// A call with many arguments makes a chain of steps as long.
impl Drop for Step {
    fn drop(&mut self) {
        if stack::is_low() {
            let whole = std::mem::replace(self, Step::Constant(0));
            stack::deeper(|| drop(whole));
        }
    }
}

impl Step {
    pub fn constant(&self) -> Option<u128> {
        match self {
            Step::Constant(bits) => Some(*bits),
            _ => None,
        }
    }

    pub(crate) fn lacks_code(&self) -> bool {
        match self {
            Step::Refuse(refusal, _) => refusal.code.is_missing_code(),
            Step::Variable(variable, _) => variable.storage == Storage::Undefined && variable.ty.cv.is_const,
            _ => false,
        }
    }

    /// The source that this step needs, whatever its children do.
    pub fn via(&self) -> Via {
        match self {
            Step::Modelled(..) => Via::Model,
            Step::Call(_) => Via::Call,
            Step::Placed(_) => Via::Compiled,
            _ => Via::Builtin,
        }
    }

    pub fn children(&self) -> Vec<&Node> {
        match self {
            Step::Constant(_)
            | Step::Data(_)
            | Step::Variable(..)
            | Step::OuterVariable { .. }
            | Step::Address(..)
            | Step::Register(..)
            | Step::Slot(_)
            | Step::Placed(_)
            | Step::Refuse(..) => Vec::new(),
            Step::Load { address: a, .. }
            | Step::Member { object: a, .. }
            | Step::Unary(_, a, _)
            | Step::NonNull(a, _)
            | Step::InProgram(a, _)
            | Step::InScratch(a, ..)
            | Step::DynamicCast { object: a, .. }
            | Step::Retyped(a, _)
            | Step::Remarked { body: a, .. }
            | Step::Modelled(_, a) => vec![a],
            Step::Let { value: a, body: b, .. }
            | Step::Element { base: a, index: b, .. }
            | Step::Binary(_, _, a, b, _)
            | Step::Then(a, b)
            | Step::Bounds { index: a, bound: b, .. } => vec![a, b],
            Step::If(a, b, c) => vec![a, b, c],
            Step::Object { stores, .. } => stores.iter().map(|store| &store.value).collect(),
            Step::Require(requirement, body) => vec![&requirement.condition, body],
            Step::Loop { state, condition, result, .. } => {
                state.iter().flat_map(|(_, first, next)| [first, next]).chain([condition, result]).collect()
            }
            Step::Native(_, args, _) => args.iter().collect(),
            Step::Call(call) => {
                [&call.function].into_iter().chain(call.arguments.iter().map(|passed| &passed.value)).collect()
            }
        }
    }
}

pub(crate) fn any_step(root: &Node, test: impl Fn(&Step) -> bool) -> bool {
    let mut pending = vec![root];
    while let Some(step) = pending.pop() {
        if test(step) {
            return true;
        }
        pending.extend(step.children());
    }
    false
}

// The builders fold what is constant and has no fault, so that template arguments can be computed.

/// The value of a step that reads no memory and has no fault.
pub(crate) fn folded(root: &Node) -> Option<u128> {
    fn fold(step: &Step, slots: &mut Vec<(u32, u128)>, fuel: &mut u32) -> Option<u128> {
        *fuel = fuel.checked_sub(1)?;
        let mut value = |step: &Step| fold(step, slots, fuel);
        match step {
            Step::Constant(bits) => Some(*bits),
            Step::Modelled(_, inner) => value(inner),
            Step::Unary(UnaryStep::Negate(ty), a, _) => scalar::negate(*ty, value(a)?).ok(),
            Step::Unary(UnaryStep::Convert { from, to }, a, _) => scalar::convert(*from, *to, value(a)?).ok(),
            Step::Binary(op, ty, a, b, _) => scalar::binary(*op, *ty, value(a)?, value(b)?).ok(),
            Step::If(condition, then, otherwise) => {
                if value(condition)? != 0 {
                    value(then)
                } else {
                    value(otherwise)
                }
            }
            Step::Slot(slot) => slots.iter().rfind(|(own, _)| own == slot).map(|(_, bits)| *bits),
            Step::Let { slot, value: first, body } => {
                let first = value(first)?;
                slots.push((*slot, first));
                fold(body, slots, fuel)
            }
            _ => None,
        }
    }
    stack::deeper(|| fold(root, &mut Vec::new(), &mut 256))
}

pub(crate) fn constant(bits: u128) -> Node {
    Arc::new(Step::Constant(bits))
}

pub(crate) fn binary(op: BinaryOp, ty: Scalar, a: Node, b: Node, span: Span) -> Node {
    match a.constant().zip(b.constant()).map(|(a, b)| scalar::binary(op, ty, a, b)) {
        Some(Ok(bits)) => constant(bits),
        _ => Arc::new(Step::Binary(op, ty, a, b, span)),
    }
}

pub(crate) fn convert(from: Scalar, to: Scalar, value: Node, span: Span) -> Node {
    match value.constant().map(|bits| scalar::convert(from, to, bits)) {
        _ if from == to => value,
        Some(Ok(bits)) => constant(bits),
        _ => Arc::new(Step::Unary(UnaryStep::Convert { from, to }, value, span)),
    }
}

pub(crate) fn negate(ty: Scalar, value: Node, span: Span) -> Node {
    match value.constant().map(|bits| scalar::negate(ty, bits)) {
        Some(Ok(bits)) => constant(bits),
        _ => Arc::new(Step::Unary(UnaryStep::Negate(ty), value, span)),
    }
}

pub(crate) fn choose(condition: Node, then: Node, otherwise: Node) -> Node {
    match condition.constant() {
        Some(0) => otherwise,
        Some(_) => then,
        None => Arc::new(Step::If(condition, then, otherwise)),
    }
}

pub(crate) fn member(object: Node, offset: u64, name: Option<&str>) -> Node {
    match object.constant() {
        Some(address) => constant((address as u64).wrapping_add(offset).into()),
        None if offset == 0 && name.is_none() => object,
        None => Arc::new(Step::Member { object, offset, name: name.map(Arc::from) }),
    }
}

pub(crate) fn element(base: Node, index: Node, stride: u64) -> Node {
    match base.constant().zip(index.constant()) {
        Some((base, index)) => constant(Scalar::U64.wrap(base.wrapping_add(index.wrapping_mul(stride.into())))),
        None => Arc::new(Step::Element { base, index, stride }),
    }
}

pub(crate) fn refuse(refusal: Box<Diagnostic>) -> Node {
    Arc::new(Step::Refuse(refusal, None))
}

pub(crate) fn load_word(address: Node, span: Span) -> Node {
    Arc::new(Step::Load { address, ty: Scalar::U64, bits: None, span })
}

pub(crate) fn retyped(node: Node, how: Retyping) -> Node {
    if node.constant().is_some() { node } else { Arc::new(Step::Retyped(node, how)) }
}
