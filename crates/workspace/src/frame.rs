//! A place to evaluate in.

use std::path::PathBuf;
use std::sync::Arc;

use offsight_compile::Reach;
use offsight_eval::StackFrame;

use crate::{Answer, Completion, Context, Diagnostic, Error, Expression, FrameInfo, Stop, Suggested, Value, Variables};

/// A frame of a stop, or a scope in it that no thread is at. It keeps its stop open, and clones are cheap.
///
/// Any number of threads may evaluate in one frame, or in many, at once. A frame has no `$` variables and no history.
#[derive(Clone)]
pub struct Frame {
    pub(crate) stop: Stop,
    pub(crate) inner: Arc<StackFrame>,
    pub(crate) reach: Reach,
}

impl Stop {
    pub(crate) fn frame_of(&self, inner: StackFrame) -> Frame {
        Frame { stop: self.clone(), inner: Arc::new(inner), reach: self.options().reach() }
    }
}

impl Frame {
    pub(crate) fn enter<T>(&self, work: impl FnOnce(&Context<'_>) -> T) -> T {
        static NONE: Variables = Variables::new();
        Context::enter(self, &NONE, work)
    }

    /// The stop that it is in.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The number of its thread, from 1.
    pub fn thread(&self) -> Option<usize> {
        self.inner.thread().map(|index| index + 1)
    }

    /// Its number, function and line.
    pub fn info(&self) -> FrameInfo {
        self.enter(|context| context.frame_info(context.frame))
    }

    /// Its source file on this machine, if that can be found.
    pub fn source_path(&self) -> Option<PathBuf> {
        self.stop.find_source(&self.inner.line()?.file)
    }

    /// The stop's warnings, and one if part of this frame's debug info is damaged.
    pub fn warnings(&self) -> Vec<Error> {
        self.enter(|context| context.warnings())
    }

    /// Evaluates an expression for a person.
    ///
    /// A format such as `/x` may come first. `whatis X` gives the type of an expression without evaluating it, and
    /// `ptype X` its layout.
    pub fn evaluate(&self, text: &str) -> Result<Answer, Box<Diagnostic>> {
        self.enter(|context| context.evaluate(text)).map(|(answer, _)| answer)
    }

    /// Evaluates an expression for a value that can be taken apart.
    pub fn inspect(&self, text: &str) -> Result<Value, Box<Diagnostic>> {
        self.enter(|context| context.inspect(text))
    }

    /// Resolves an expression here, and runs nothing. A format such as `/x` may come first.
    pub fn prepare(&self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        self.enter(|context| context.prepare(text))
    }

    /// As [`Frame::prepare`], for the condition of an `if`: a class is converted to `bool` by its own rules.
    pub fn prepare_condition(&self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        self.enter(|context| context.prepare_condition(text))
    }

    /// Runs an expression that was prepared in any frame.
    pub fn run(&self, expression: &Expression) -> Result<Value, Box<Diagnostic>> {
        Context::run(self, &Variables::new(), expression)
    }

    /// The C++ to add to the program so that a plain debugger can evaluate these expressions.
    pub fn suggest<S: AsRef<str>>(&self, expressions: &[S]) -> Suggested {
        self.enter(|context| context.suggest(expressions))
    }

    /// The same expression as plain C over members, for any debugger's watch window.
    pub fn lower(&self, text: &str) -> Result<String, Box<Diagnostic>> {
        self.enter(|context| context.lower(text))
    }

    /// The type of the exception that was thrown at this address, and what its `what()` returns. Neither is escaped.
    #[doc(hidden)]
    pub fn thrown(&self, address: u64) -> Result<(String, Option<String>), Box<Diagnostic>> {
        self.enter(|context| match context.evaluator().thrown(address) {
            Ok(exception) => Ok((exception.type_name, exception.what)),
            Err(refusal) => Err(context.refusal(refusal, "", 0)),
        })
    }

    /// The names and members that can continue the text before a cursor.
    pub fn complete(&self, before_cursor: &str) -> Completion {
        self.enter(|context| context.complete(before_cursor))
    }

    /// The same frame, where expressions may start a compiler or not. This overrides
    /// [`Options::no_compile`](crate::Options::no_compile).
    ///
    /// Without one, the source still counts where its unit was preprocessed before.
    pub fn compiling(mut self, is_allowed: bool) -> Frame {
        let options = self.stop.options();
        self.reach = match is_allowed {
            true if options.no_calls => Reach::Preprocess,
            true => Reach::Compile,
            false => options.reach().min(Reach::Cached),
        };
        self
    }

    /// The same frame, where the source may be preprocessed if it could before, but nothing is compiled.
    pub fn preprocessing_only(self) -> Frame {
        Frame { reach: self.reach.min(Reach::Preprocess), ..self }
    }

    /// The same frame, where a compiler may be started just as in the other.
    pub fn compiling_as(self, other: &Frame) -> Frame {
        Frame { reach: other.reach, ..self }
    }
}
