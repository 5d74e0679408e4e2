use std::io;
use std::path::PathBuf;

/// A program that was built with `-g -O0`, and a core of it. The core's first thread is at `line` of `source`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stop {
    pub source: PathBuf,
    pub line: usize,
    pub executable: PathBuf,
    pub core: PathBuf,
    /// The folder with the libraries of a program for another machine.
    pub sysroot: Option<PathBuf>,
}

/// What an evaluator made of an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// `scalar` is a decimal integer (`bool` is 0 or 1), or a floating value as a `double` in digits that
    /// round-trip, or `nan`, `inf` or `-inf`. `type_name` may be a typedef.
    Value { type_name: String, scalar: String },
    /// No value, and why.
    Refused(String),
}

/// The evaluator under test.
pub trait Evaluator {
    /// Answers each expression, in order.
    fn evaluate(&mut self, stop: &Stop, expressions: &[String]) -> io::Result<Vec<Answer>>;
}
