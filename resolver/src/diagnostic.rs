//! Refusals and notes.

use offsight_grammar::{Span, SyntaxError};

pub type Outcome<T> = Result<T, Box<Diagnostic>>;

macro_rules! codes {
    ($($name:ident $text:literal,)*) => {
        /// The kind of a diagnostic. `docs/diagnostics.md` describes each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($name,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$name,)*];

            pub fn text(self) -> &'static str {
                match self { $(Code::$name => $text,)* }
            }
        }
    };
}

codes! {
    Syntax "syntax",
    Limit "limit",
    UnknownName "unknown-name",
    NoMember "no-member",
    NotInScope "not-in-scope",
    Ambiguous "ambiguous",
    IllFormed "ill-formed",
    IncompleteType "incomplete-type",
    NoDebugInfo "no-debug-info",
    Unsupported "unsupported",
    NeverInstantiated "never-instantiated",
    InlinedEverywhere "inlined-everywhere",
    RemovedByLinker "removed-by-linker",
    NeedsCall "needs-call",
    NeedsCompiler "needs-compiler",
    UnknownFlags "unknown-flags",
    NeedsLength "needs-length",
    UnknownLayout "unknown-layout",
    BadModel "bad-model",
    Write "write",
    DivisionByZero "division-by-zero",
    OutOfRange "out-of-range",
    NullDereference "null-dereference",
    Undefined "undefined",
    Corrupt "corrupt-object",
    OptimisedOut "optimised-out",
    Unreadable "unreadable-memory",
    NotInSnapshot "not-in-snapshot",
    NoProcess "no-process",
    UnknownFrame "unknown-frame",
    UnknownWorkItem "unknown-work-item",
    Cancelled "cancelled",
    Stale "stale",
    NoSandbox "no-sandbox",
    CallFault "call-fault",
    CallLimit "call-limit",
    SystemCall "system-call",
    NotInStop "not-in-stop",
    Exception "exception",
    SourceChanged "source-changed",
    Assumed "assumed",
    Rounding "rounding",
    NoSuchLane "no-such-lane",
    NeedsGpu "needs-gpu",
    UnknownAddress "unknown-address",
    SignedOverflow "signed-overflow",
}

impl Code {
    /// Whether a note with this code only says which code the binary lacks.
    pub fn names_missing_function(self) -> bool {
        matches!(self, Code::NeverInstantiated | Code::InlinedEverywhere | Code::RemovedByLinker)
    }

    /// Whether the cause is that the binary or its debug info lacks something that the source has.
    pub fn is_missing_code(self) -> bool {
        use Code::*;
        matches!(
            self,
            NeverInstantiated
                | InlinedEverywhere
                | RemovedByLinker
                | IncompleteType
                | Unsupported
                | UnknownLayout
                | NeedsGpu
                | NeedsCompiler
        )
    }
}

/// What a program needs to know about a refusal beyond its code. The message is for people alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The program has no memory at an address, as against a core that leaves it out.
    Unmapped,
    /// A library that was not found would explain it. Only the target knows whether there is one.
    MissingLibrary,
    /// `this` is used outside a member function.
    NoThis,
    /// The program's compiler departs from the standard here, in a way that compiling apart would not show.
    CompilerDefect,
    /// Why a plan cannot be printed as C.
    NoPlainForm(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub code: Code,
    pub cause: Option<Cause>,
    pub message: String,
    pub span: Span,
    /// What to do about it.
    pub help: Vec<String>,
    /// C++ to add to the program.
    pub suggestions: Vec<crate::Suggestion>,
    /// The name that was probably meant.
    pub nearest: Option<String>,
    /// Help that names a setting. Each front end has its own words for those.
    pub remedy: Option<offsight_source::Remedy>,
}

impl Diagnostic {
    pub fn new(code: Code, message: impl Into<String>, span: Span) -> Box<Diagnostic> {
        Box::new(Diagnostic {
            code,
            cause: None,
            message: message.into(),
            span,
            help: Vec::new(),
            suggestions: Vec::new(),
            nearest: None,
            remedy: None,
        })
    }

    pub fn help(mut self: Box<Self>, help: impl Into<String>) -> Box<Diagnostic> {
        self.help.push(help.into());
        self
    }

    pub fn because(mut self: Box<Self>, cause: Cause) -> Box<Diagnostic> {
        self.cause = Some(cause);
        self
    }

    pub fn remedy(mut self: Box<Self>, remedy: offsight_source::Remedy) -> Box<Diagnostic> {
        self.remedy = Some(remedy);
        self
    }

    pub fn at(mut self: Box<Self>, span: Span) -> Box<Diagnostic> {
        self.span = span;
        self
    }

    pub(crate) fn did_you_mean(mut self: Box<Self>, near: Option<String>) -> Box<Diagnostic> {
        if let Some(near) = near {
            self.message += &format!("; did you mean `{near}`?");
            self.nearest = Some(near);
        }
        self
    }
}

impl From<SyntaxError> for Box<Diagnostic> {
    fn from(error: SyntaxError) -> Box<Diagnostic> {
        Diagnostic::new(if error.over_limit { Code::Limit } else { Code::Syntax }, error.message, error.span)
    }
}

pub(crate) fn ill_formed<T>(message: impl Into<String>, span: Span) -> Outcome<T> {
    Err(Diagnostic::new(Code::IllFormed, message, span))
}

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    let most = (name.len() / 3).clamp(1, 3);
    let distance = |candidate: &str| match candidate.eq_ignore_ascii_case(name) {
        true => 0,
        false if candidate.len().abs_diff(name.len()) > most || name.len() < 3 => usize::MAX,
        false => strsim::osa_distance(name, candidate),
    };
    let others = candidates.into_iter().filter(|candidate| candidate.as_ref() != name);
    let (distance, best) =
        others.map(|candidate| (distance(candidate.as_ref()), candidate)).min_by_key(|(distance, _)| *distance)?;
    (distance <= most).then(|| best.as_ref().to_string())
}
