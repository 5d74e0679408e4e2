//! Calling conventions: where a call's arguments go, and where its result comes back.

mod classify;
mod entry_point;
mod spir;
mod triviality;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use classify::{CallBuilder, Convention, Unpassable};
pub(crate) use entry_point::{definition, entry_point};
use offsight_grammar::Span;
pub use offsight_machine::Eightbyte;
use offsight_machine::Machine;
pub(crate) use triviality::{copies_bitwise, is_passed_by_address};

use crate::Scalar;
use crate::{Node, Step, Type};

/// A call of machine code, with every question of the ABI settled.
#[derive(Debug, PartialEq)]
pub struct Invocation {
    /// What is called, for people: a quoted name, or a description.
    pub name: String,
    /// Yields the code's address.
    pub function: Node,
    pub arguments: Vec<Passed>,
    pub result: Returned,
    /// The integer register for the address of a [`Returned::Memory`].
    pub result_address: u8,
    /// The bytes that the arguments take on the stack.
    pub stack_size: u64,
    /// How many vector registers hold arguments. A variadic function needs to know.
    pub vector_count: u8,
    pub span: Span,
}

#[derive(Debug, PartialEq)]
pub struct Passed {
    pub value: Node,
    pub content: Content,
    pub destination: Destination,
}

/// What an argument's step yields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// The argument itself, of 8 or 16 bytes.
    Bits(u8),
    /// The address of an object of this size, whose bytes are the argument.
    Object(Type, u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Split(Vec<Eightbyte>),
    /// At this offset among the arguments on the stack.
    Stack(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Returned {
    Nothing,
    Scalar(Scalar, Vec<Eightbyte>),
    /// An object of this size, in registers. The call yields the address of a copy.
    Object(u64, Vec<Eightbyte>),
    /// An object of this size, made at an address that the function is given. The call yields that address.
    Memory(u64),
}

/// Code and data that are not the program's, relocated for an address that the program does not use.
#[derive(Debug, PartialEq)]
pub struct Placed {
    pub address: u64,
    pub bytes: Arc<Vec<u8>>,
    /// The address of its `.eh_frame`, which ends with a zero length.
    pub unwind_tables: Option<u64>,
    /// Where its functions are, with their mangled names.
    pub functions: Vec<(Range<u64>, String)>,
}

impl Returned {
    /// A pointer, or a reference.
    pub fn word() -> Returned {
        Returned::Scalar(Scalar::U64, vec![Eightbyte::Integer(0)])
    }
}

impl Invocation {
    /// A call of a C function whose arguments are all 64-bit words.
    pub fn with_pointers(name: &str, function: Node, arguments: Vec<Node>, result: Returned, span: Span) -> Node {
        let mut builder = CallBuilder::new(
            Convention { machine: Machine::host().unwrap_or(Machine::DEFAULT), is_spir: false },
            result,
        );
        arguments.into_iter().for_each(|argument| builder.word(argument));
        Arc::new(Step::Call(Box::new(builder.finish(format!("`{name}`"), function, span))))
    }
}
