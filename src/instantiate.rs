//! Meets the need for code that the binary lacks.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use offsight_instantiate::{Failure, Instantiator, Lack, Request, Settings, Stop};
use offsight_resolver::{Code, Database, Diagnostic, Input, MAX_COMPILED_LENGTH, Outcome, Phrase, Plan, Span};

use crate::{Error, Session};

/// What a session has compiled. A clone serves another thread.
#[derive(Clone, Default)]
pub(crate) struct Instantiations(Arc<Mutex<Instantiator>>);

/// What [`Session::compiler_setup`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompilerSetup {
    /// The compiler that would be run.
    pub compiler: PathBuf,
    /// The source file of the current function's unit.
    pub source: PathBuf,
    /// Where its flags come from, for people.
    pub flags_origin: String,
    /// What cannot be checked, each with the way to settle it.
    pub assumptions: Vec<Error>,
}

const OR_NOTHING: &str = ", or does not exist";

/// What the binary lacked, now that the compiler has shown that it exists.
fn as_note(refusal: &Diagnostic, text: &str) -> Option<Diagnostic> {
    let message = match refusal.code {
        Code::NeverInstantiated | Code::InlinedEverywhere | Code::RemovedByLinker => {
            refusal.message.replace(OR_NOTHING, "")
        }
        Code::Syntax | Code::Unsupported => return None,
        Code::IncompleteType | Code::UnknownLayout => refusal.message.clone(),
        code => {
            let cause = match code {
                Code::UnknownName => "it is a macro, or was never instantiated",
                _ => "it was never instantiated, or the debug info leaves it out",
            };
            format!("the binary lacks what `{}` needs: {cause}", text.get(refusal.span.range())?)
        }
    };
    let is_specific = matches!(refusal.code, Code::InlinedEverywhere | Code::RemovedByLinker);
    let code = if is_specific { refusal.code } else { Code::NeverInstantiated };
    let suggestions = refusal.suggestions.iter().map(|guess| guess.clone().confirmed()).collect();
    Some(Diagnostic { code, message, help: Vec::new(), suggestions, span: refusal.span })
}

/// Compiling is of no use where nothing can be run.
fn sandbox_works() -> Result<(), Failure> {
    static PROBE: OnceLock<Result<(), String>> = OnceLock::new();
    let probed = PROBE.get_or_init(|| offsight_sandbox::start().map(drop).map_err(|refusal| refusal.message)).clone();
    probed.map_err(|cause| Lack { cause, remedy: "`offsight doctor` says what the sandbox needs".into() }.into())
}

fn help_for(Lack { cause, remedy }: Lack) -> String {
    format!("it cannot be compiled, because {cause}; {remedy}")
}

/// The resolver's own words stay where they were right: they know the program's names better.
fn explained(mut refusal: Box<Diagnostic>, failure: Failure, text: &str) -> Box<Diagnostic> {
    let overlaps = |span: Span| span.start < refusal.span.end && refusal.span.start < span.end;
    let is_verdict = matches!(refusal.code, Code::UnknownName | Code::NoMember | Code::IllFormed | Code::Ambiguous);
    match failure {
        Failure::Lacking(_) if refusal.message.contains("did you mean") => {}
        Failure::Lacking(lack) => refusal.help.push(help_for(lack)),
        Failure::Undeclared(span) | Failure::IllFormed(_, span) if is_verdict && overlaps(span) => {
            refusal.help.retain(|help| !help.contains("debug info"));
            if let (Failure::IllFormed(message, _), Code::IllFormed | Code::Ambiguous) = (failure, refusal.code) {
                refusal.help.push(format!("the compiler says: {message}"));
            }
        }
        failure => return verdict(failure, text),
    }
    refusal
}

fn verdict(failure: Failure, text: &str) -> Box<Diagnostic> {
    match failure {
        Failure::Lacking(lack) => Diagnostic::new(Code::Unsupported, help_for(lack), Span::default()),
        Failure::Undeclared(span) => {
            let is_member = text[..span.start as usize].trim_end().ends_with(['.', '>']);
            let message = format!("neither the source nor its headers declare `{}`", &text[span.range()]);
            Diagnostic::new(if is_member { Code::NoMember } else { Code::UnknownName }, message, span)
        }
        Failure::IllFormed(message, span) => Diagnostic::new(Code::IllFormed, message, span),
        Failure::Refused(refusal) => refusal,
    }
}

impl Session {
    fn with_instantiator<T>(
        &mut self,
        work: impl FnOnce(&mut Instantiator, &mut Database, &Stop<'_>, &Settings<'_>) -> T,
    ) -> T {
        let (options, cache) = (&self.options, self.options.cache());
        let settings = Settings {
            compiler: options.cxx.as_deref(),
            cache: cache.as_deref(),
            source_dirs: &options.source_dirs,
            source_candidates: &|file| options.source_candidates(file),
        };
        let stop = Stop { process: &self.process, frame: &self.frame, modules: &self.modules };
        work(&mut self.instantiations.0.lock().unwrap_or_else(PoisonError::into_inner), &mut self.db, &stop, &settings)
    }

    /// The compiler, source and flags that would compile missing code at the current place, or what is lacking.
    pub fn compiler_setup(&mut self) -> Result<CompilerSetup, Error> {
        let error = |lack: Lack| Error::new(lack.cause, lack.remedy);
        match self.with_instantiator(|instantiator, db, stop, settings| instantiator.setup(db, stop, settings)) {
            Ok(setup) => Ok(CompilerSetup {
                compiler: setup.compiler,
                source: setup.source,
                flags_origin: setup.flags_origin,
                assumptions: setup.assumptions.into_iter().map(error).collect(),
            }),
            Err(Failure::Lacking(lack)) => Err(error(lack)),
            Err(other) => Err(Error::new(verdict(other, "").message, "try again")),
        }
    }

    /// Compiles the expression if what the resolver made of it lacks something that the source may have.
    pub(crate) fn supply_missing_code(
        &mut self,
        text: &str,
        inputs: &[Input],
        resolved: Outcome<Arc<Plan>>,
    ) -> Outcome<Arc<Plan>> {
        // An idle GPU has no threads, but it has memory.
        let has_memory = self.frame.thread().is_some() || self.is_gpu();
        let is_allowed = !self.options.no_compile && !self.options.no_calls && has_memory;
        if !is_allowed || resolved.as_ref().is_ok_and(|plan| !plan.lacks_code() && !plan.has_doubts()) {
            return resolved;
        }
        let Some(phrase) = Phrase::new(text) else {
            let too_long = format!("it cannot be compiled, because it is longer than {MAX_COMPILED_LENGTH} bytes");
            let is_too_long = |refusal: &Diagnostic| text.len() > MAX_COMPILED_LENGTH && refusal.code.is_missing_code();
            return resolved.map_err(|refusal| if is_too_long(&refusal) { refusal.help(too_long) } else { refusal });
        };
        let (missing, note) = match &resolved {
            Ok(plan) => (&plan.missing[..], None),
            Err(refusal) if refusal.code == Code::BadModel => (&[][..], Some((**refusal).clone())),
            Err(refusal) if phrase.may_compile(&self.db, self.frame.scope(&self.db), inputs, refusal) => {
                (&[][..], as_note(refusal, text))
            }
            Err(_) => return resolved,
        };
        let request = Request { phrase: &phrase, inputs, missing, note };
        let compiled = sandbox_works().and_then(|()| {
            self.with_instantiator(|instantiator, db, stop, settings| instantiator.plan(db, stop, settings, request))
        });
        match (compiled, resolved) {
            (Ok(plan), _) => Ok(plan),
            (Err(Failure::Lacking(_) | Failure::Refused(_)), Ok(plan)) if !plan.lacks_code() => Ok(plan),
            // The compiler does not know another unit's `static`.
            (Err(_), Ok(plan)) if plan.has_doubtful_name && !plan.lacks_code() => Ok(plan),
            // The missing code may be on a path that is not taken.
            (Err(Failure::Lacking(lack)), Ok(plan)) => Ok(Arc::new(plan.with_help(vec![help_for(lack)]))),
            (Err(failure), Ok(_)) => Err(verdict(failure, text)),
            (Err(failure), Err(refusal)) => Err(explained(refusal, failure, text)),
        }
    }
}
