//! Random, well-typed C++ expressions, for comparing a debugger's evaluator with the compiler.
//!
//! Describe a program's variables, and a [`Generator`] makes expressions over them that have no side effect and no
//! undefined behaviour under `-std=c++20 -fwrapv`. It is a proptest strategy, and also takes a plain seed:
//!
//! ```
//! use offsight_generator::{Generator, Type};
//!
//! let generator = Generator::new()
//!     .variable("count", &Type::arithmetic("int"))
//!     .variable("weights", &Type::arithmetic("double").array(4));
//! let expressions = generator.sample(7, 100);
//! assert!(expressions.iter().any(|expression| expression.text().contains("weights[")));
//! ```
//!
//! A [`Differential`] run builds a [`Program`], your own or a bundled [`Subject`]'s, stops it, and compares what an
//! [`Evaluator`] answers there with what the compiler computes. A [`RandomProgram`] does the same for lookup: its
//! declarations are random too.

mod differential;
mod error;
mod evaluator;
mod expression;
mod generator;
mod judge;
mod literals;
mod operators;
mod oracle;
mod precedence;
mod program;
mod programs;
mod random;
mod strategy;
mod subjects;
mod toolchain;
mod variables;

pub use differential::{Differential, Finding, Report};
pub use error::Error;
pub use evaluator::{Answer, Evaluator, Stop};
pub use expression::{Expression, Kind};
pub use generator::Generator;
pub use oracle::Expected;
pub use program::Program;
pub use programs::{Judged, Outcome, RandomProgram};
pub use strategy::ExpressionTree;
pub use subjects::Subject;
pub use toolchain::Compiler;
pub use variables::{Class, Type};
