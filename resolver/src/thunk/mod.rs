//! What a compiler must be told to evaluate an expression as at the stop, and the plan that runs what it made.

mod agreement;

mod tokens;
mod transfer;

use std::ops::Range;
use std::sync::Arc;

pub use agreement::{Conflict, ThunkTypes};
use offsight_grammar::{BinaryOp, Cv, Span};

pub(crate) use tokens::is_unqualified;
pub use tokens::{ExpressionTokens, MAX_COMPILED_LENGTH};

use crate::Scalar;
use crate::check::is_nameable;
use crate::rounding::Candidates;
use crate::suggest::is_plain_text;
use crate::{Db, Diagnostic, Kind, Missing, Node, Plan, Query, Step, Suggestion, Type, Via, plan};

/// How the expression refers to something that the thunk is given.
#[derive(Clone, Debug, PartialEq)]
pub enum Mention {
    /// A local, a parameter or a capture.
    Name(String),
    /// These bytes of the text, which the resolver computes: a `$` variable, or a built-in or modelled part.
    Part { range: Range<usize>, is_lvalue: bool },
    /// An element of a parameter pack.
    Element(String, usize),
    /// `*this`.
    Object,
}

#[derive(Clone, Debug)]
pub struct ThunkInput {
    pub mention: Mention,
    /// Never a reference.
    pub ty: Type,
    /// The type as it was declared, in C++. `None` if it has no name outside the function.
    pub spelled: Option<String>,
    /// Where the thunk goes in at the stop's line, the name is declared.
    pub is_in_scope: bool,
    /// Yields the object's address.
    pub step: Node,
}

/// A local constant. It is declared again as one, so that it can be a template's argument.
#[derive(Clone, Debug)]
pub struct Constant {
    pub name: String,
    pub spelled: Option<String>,
    pub bits: u64,
}

/// An expression with all that it takes from the stop.
#[derive(Clone, Debug)]
pub struct Thunk {
    pub written: ExpressionTokens,
    pub inputs: Vec<ThunkInput>,
    pub constants: Vec<Constant>,
    pub empty_packs: Vec<String>,
    pub(crate) is_in_kernel: bool,
    /// For a thunk outside the function: statements that repeat its typedefs, template parameters and `using`s.
    pub declarations: Vec<String>,
    /// The namespaces around the function, outermost first. An unnamed one is empty.
    pub namespaces: Vec<String>,
    /// The classes around the function, outermost first, as [`ThunkInput::spelled`].
    pub classes: Vec<Option<String>>,
    /// The words of the expression that the debug info lists as members of those classes.
    pub members: Vec<String>,
    /// The qualifiers of `*this`, if there is one.
    pub object: Option<Cv>,
    /// A name or type that can be written only inside the function.
    pub local_only: Option<String>,
    /// The function is a template's instance, whose arguments may be declared after it.
    pub is_in_template: bool,
    pub(crate) slots: u32,
    /// What the modelled parts stand for.
    pub(crate) missing: Vec<Arc<Missing>>,
}

/// The type as source text, if it has such a name and that name is inert.
pub(crate) fn source_name(db: &dyn Db, ty: Type) -> Option<String> {
    let is_closed =
        |text: &String| is_plain_text(text) && ExpressionTokens::of_any_length(&format!("({text})")).is_some();
    // A struct that only a typedef names keeps that name in the readable form.
    [ty.spell_for_source(db), ty.spell(db)].into_iter().find(is_closed).filter(|_| is_nameable(db, ty))
}

/// How to run a thunk that was compiled and linked.
pub struct ThunkCall {
    /// Yields the address of the result, or `-1 - i` where the code ran into `refusals[i]`.
    pub step: Node,
    pub refusals: Vec<Diagnostic>,
    pub result: Type,
    /// The user's text that it stands for.
    pub span: Span,
}

impl Thunk {
    /// The bytes of the text that are compiled.
    pub fn span(&self) -> Span {
        let tokens = &self.written.tokens;
        Span::new(tokens[0].range.start, tokens[tokens.len() - 1].range.end)
    }

    /// Yields a call's result as a plan's root does.
    fn result(&self, db: &dyn Db, call: ThunkCall) -> Node {
        let (slot, span, ty) = (self.slots, call.span, call.result);
        let address: Node = Arc::new(Step::Slot(slot));
        let value = match ty.representation(db).filter(|_| ty.is_scalar()) {
            _ if matches!(ty.kind, Kind::Void | Kind::Nullptr) => plan::constant(0),
            Some(bits) => Arc::new(Step::Load { address: address.clone(), ty: bits, bits: None, span }),
            None => address.clone(),
        };
        let checked = call.refusals.into_iter().zip(0..).fold(value, |otherwise, (refusal, index)| {
            let mark = plan::constant((u64::MAX - index).into());
            let is_hit = plan::binary(BinaryOp::Eq, Scalar::U64, address.clone(), mark, span);
            plan::choose(is_hit, plan::refuse(Box::new(refusal).at(span)), otherwise)
        });
        Arc::new(Step::Let { slot, value: call.step, body: checked })
    }

    /// `fused` is the same code otherwise compiled, which must agree. `missing` is what the resolver's own plan lacked.
    pub fn plan(
        &self,
        db: &dyn Db,
        call: ThunkCall,
        fused: Option<ThunkCall>,
        missing: &[Arc<Missing>],
        notes: Vec<Diagnostic>,
    ) -> Plan {
        let (ty, span) = (call.result, call.span);
        let mut body = self.result(db, call);
        if let Some(fused) = fused {
            let (fused, is_in_kernel) = (self.result(db, fused), self.is_in_kernel);
            body = Candidates { ty, fused, plain: body, is_in_kernel, span }.agreed(db, self.slots + 1);
        }
        Plan {
            query: self.written.assigned.clone().map_or(Query::Value, Query::Assign),
            ty,
            root: Arc::new(Step::Remarked { body, notes, help: Vec::new() }),
            length: None,
            slots: self.slots + 1 + Candidates::SLOTS,
            via: Via::Compiled,
            missing: if missing.is_empty() { self.missing.clone() } else { missing.to_vec() },
            only_locals: None,
        }
    }
}

impl Suggestion {
    /// Whether nothing shows that its function exists.
    pub fn is_guess(&self) -> bool {
        self.is_guess
    }

    /// The same code, now that a compiler has shown that its function exists.
    pub fn confirmed(self) -> Suggestion {
        Suggestion { is_guess: false, ..self }
    }
}
