//! Resolves a C++ expression against debug info into a typed [`Plan`].
//!
//! The crate is a salsa database. It reads no target memory and knows no load address, so a plan
//! holds for every stop that sees the same declarations.
#![allow(non_upper_case_globals)]

mod abi;
mod check;
mod class;
mod data_model;
mod db;
mod default_arguments;
mod diagnostic;
mod dwarf_types;
mod function;
mod linkage;
mod listing;
mod lookup;
mod lower;
mod members;
mod missing;
mod models;
mod names;
mod numeric;
mod outer;
mod plan;
mod plan_keys;
mod plan_text;
mod rounding;
pub mod scalar;
mod scope;
mod site;
mod spell;
mod stack;
mod storage;
mod suggest;
mod templates;
mod thunk;
mod types;
mod unseen;

pub use abi::{Content, Destination, Eightbyte, Invocation, Passed, Placed, Returned};
pub use check::{
    Appearance, Completion, Given, Piece, View, appearance, appearance_given, class_named, class_named_near, complete,
    owner_of_code, plan, plan_at, plan_variable, type_named, uncertain, view,
};
pub use class::{Base, BaseOffset, Class, Field, Layout};
pub use db::{Database, Db, Entry, Module, Realm, Role};
pub use diagnostic::{Cause, Code, Diagnostic, Outcome};
pub use dwarf_types::{Enumeration, enumeration, type_of};
pub use function::function_name;
pub use linkage::{Binding, Definition, Loader, Use};
pub use listing::{Listed, is_compilers_own};
pub use lower::lower;
pub use missing::Missing;
pub use models::{ModelError, Models};
pub use numeric::Numeric;
pub use offsight_grammar::{Arithmetic, BinaryOp, Span};
pub use outer::shows_optimisation;
pub use plan::{Bits, Input, Native, Node, Plan, Query, Requirement, Retyping, Step, Store, Stored, UnaryStep, Via};
pub use scalar::Scalar;
pub use scope::{Local, Scope};
pub use site::{Site, SourceUnit};
pub use storage::{Storage, Variable, thread_local_address, variable};
pub use suggest::{Suggestion, suggest, suggestion_block};
pub use thunk::{
    Conflict, Constant, ExpressionTokens, MAX_COMPILED_LENGTH, Mention, Thunk, ThunkCall, ThunkInput, ThunkTypes,
};
pub use types::{Kind, Type};
pub use unseen::{Unseen, folded_functions};
