//! When the source is read, and when the compiler runs. No other crate decides either.
//!
//! 1. An expression of plain locals needs only its function's text.
//! 2. Any other is resolved with the outline of its unit, for which the unit is preprocessed once.
//! 3. If that leaves a doubt, or code is missing, the expression is compiled at the stop's line.
//!
//! Where the source cannot be had, the answer rests on the binary alone, and says so.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use offsight_grammar::{Lexical, cpp_tokens};
use offsight_image::Monitor;
use offsight_resolver::{self as resolver, Code, Database, Diagnostic, ExpressionTokens, Input, Outcome, Plan, Span};
use offsight_source::{Expansion, Position, Remedy, Setting, Settings, Unavailable};

use crate::job::Job;
use crate::refusals::{self, Wording};
use crate::remembered::{Compilation, Remembered};
use crate::units::{Located, Units};
use crate::{Failure, Pack, StopPoint, constructs, cuda, hidden};

/// How far the planner may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It reads no source.
    Binary,
    /// It reads files and outlines that are cached, and starts no process.
    Cached,
    /// It may preprocess, but nothing that it compiles could be run.
    Preprocess,
    Compile,
}

/// What is wanted of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Value,
    /// Values at very many places, where a call at each would be slow.
    Scan,
    Type,
}

/// The declarations that an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Source,
    Binary,
}

pub struct Planned {
    pub plan: Arc<Plan>,
    pub basis: Basis,
}

/// What would compile an expression at a place.
pub struct Setup {
    pub compiler: PathBuf,
    pub source: PathBuf,
    /// Where the flags come from.
    pub flags_origin: String,
    /// What is not known, so that answers which depend on it are refused.
    pub unknowns: Vec<Unavailable>,
}

/// It keeps what it has read and compiled. One serves a database, for as long as its settings stay the same.
pub struct Planner {
    units: Mutex<Units>,
    remembered: Mutex<Remembered>,
    wording: Wording,
    /// Says why no sandbox can be started here, if none can.
    probe_sandbox: fn() -> Result<(), String>,
}

impl Planner {
    /// `name` gives each setting as the user's front end spells it.
    pub fn new(name: fn(Setting) -> &'static str, probe_sandbox: fn() -> Result<(), String>) -> Planner {
        Planner { units: Mutex::default(), remembered: Mutex::default(), wording: Wording(name), probe_sandbox }
    }

    fn units(&self) -> MutexGuard<'_, Units> {
        self.units.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remembered(&self) -> MutexGuard<'_, Remembered> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What was compiled may name modules or copies of names that are no longer the program's.
    pub fn forget_compiled(&self) {
        self.remembered().forget();
    }

    /// Preprocesses the stop's unit, and checks that it matches the program.
    pub fn setup(&self, db: &Database, stop: &StopPoint<'_>, settings: &Settings<'_>) -> Result<Setup, Unavailable> {
        let located = self
            .units()
            .locate(db, stop, settings, Some(&stop.process.monitor))
            .map_err(|failure| failure.unavailable())?;
        let cache = self.units().cache(settings)?;
        let translator = located.loaded.translator(db, stop, settings, &cache).map_err(|it| it.unavailable())?;
        let (recipe, compiler) = (&located.loaded.recipe, &translator.compiler);
        let mut unknowns = Vec::new();
        if recipe.lacks_macros() && located.loaded.unit.outline.has_doubts() {
            unknowns.push(Unavailable::new(
                "nothing records the build's -D flags, and the source tests some macros",
                Remedy::GiveFlags,
            ));
        }
        if let Some(built_by) = recipe.producer.filter(|built_by| *built_by != compiler.version) {
            unknowns.push(Unavailable::new(
                format!("the program was built by {built_by}, and this is {}", compiler.version),
                Remedy::NameCompiler,
            ));
        }
        Ok(Setup {
            compiler: compiler.path.clone(),
            source: recipe.source.clone(),
            flags_origin: recipe.origin.clone(),
            unknowns,
        })
    }

    /// Adds the frame's sources and its preprocessed unit, for an archive.
    pub fn pack(&self, db: &Database, stop: &StopPoint<'_>, settings: &Settings<'_>, pack: &mut Pack) {
        pack.add_frame(&mut self.units(), db, stop, settings);
    }

    /// Why answers at this place rest on the binary alone, as far as is known without starting a process.
    pub fn why_no_source(&self, db: &Database, stop: &StopPoint<'_>, settings: &Settings<'_>) -> Option<Unavailable> {
        self.units().locate(db, stop, settings, None).err().map(|failure| failure.unavailable())
    }

    /// The names of the stopped function's parameter packs, which g++ does not record.
    pub fn pack_names(&self, db: &Database, stop: &StopPoint<'_>, settings: &Settings<'_>) -> Vec<String> {
        self.units().excerpt(db, stop, settings).map(|excerpt| excerpt.packs()).unwrap_or_default()
    }

    fn plain_locals(
        &self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        text: &str,
        inputs: &[Input],
    ) -> Option<Arc<Plan>> {
        let words =
            cpp_tokens(text.as_bytes()).filter(|token| token.kind == Lexical::Word).map(|token| &text[token.range]);
        let words: Vec<&str> = words.filter(|word| !word.starts_with('$')).collect();
        let plan =
            || resolver::plan(db, stop.frame.scope(db), text, inputs).ok().filter(|plan| plan.only_locals.is_some());
        if words.is_empty() {
            return plan();
        }
        let mut units = self.units();
        let excerpt = units.excerpt(db, stop, settings)?;
        words.iter().all(|word| excerpt.declares(word)).then_some(())?;
        let plan = plan()?;
        let locals = plan.only_locals.as_ref()?;
        let is_certain =
            |word: &&str| locals.iter().any(|(name, line)| name == word && excerpt.means_variable(name, *line));
        words.iter().all(is_certain).then_some(plan)
    }

    fn locate(
        &self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        text: &str,
        launcher: Option<&Monitor>,
    ) -> Result<Located, offsight_source::Failure> {
        let Some(home) = cuda::unit_for(stop, text) else { return self.units().locate(db, stop, settings, launcher) };
        let loaded = self.units().unit(db, stop, settings, (home, false), launcher)?;
        Ok(Located { position: Position::at(loaded.unit.outline.text().len() as u32), loaded, line: 0 })
    }

    #[allow(clippy::too_many_arguments)]
    pub fn plan(
        &self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        text: &str,
        inputs: &[Input],
        purpose: Purpose,
        reach: Reach,
    ) -> Outcome<Planned> {
        self.plan_within(db, stop, settings, (text, inputs), purpose, reach).map_err(|refusal| {
            if refusal.code != Code::Syntax {
                return refusal;
            }
            let plan_word = |word: &str| resolver::plan(db, stop.frame.scope(db), word, inputs);
            match constructs::reword(refusal, text, plan_word) {
                refusal if refusal.help.is_empty() => refusals::without_compiler(refusal, reach, stop.has_memory()),
                refusal => refusal,
            }
        })
    }

    fn plan_within(
        &self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        (text, inputs): (&str, &[Input]),
        purpose: Purpose,
        reach: Reach,
    ) -> Outcome<Planned> {
        let scope = stop.frame.scope(db);
        let from_binary = |db: &Database| resolver::plan(db, scope, text, inputs);
        if reach == Reach::Binary {
            return from_binary(db).map(|plan| Planned { plan, basis: Basis::Binary });
        }
        hidden::without_variables(db, stop, settings, text)?;
        let is_loaded = self.units().is_loaded(db, stop);
        if !is_loaded && let Some(plan) = self.plain_locals(db, stop, settings, text, inputs) {
            return Ok(Planned { plan, basis: Basis::Source });
        }
        let launcher = (reach > Reach::Cached).then_some(&stop.process.monitor);
        let prefers_source =
            purpose == Purpose::Scan || reach < Reach::Compile || stop.is_gpu() || !stop.process.machine.is_host();
        let may_compile = reach == Reach::Compile && stop.has_memory();
        loop {
            let located = match self.locate(db, stop, settings, text, launcher) {
                Ok(located) => located,
                Err(offsight_source::Failure::Cancelled) => return Err(refusals::cancelled()),
                Err(failure) => {
                    tracing::debug!(why = failure.unavailable().cause, "the source is not used");
                    let resolved = from_binary(db);
                    let is_wanted = may_compile
                        && ExpressionTokens::new(text).is_some_and(|written| {
                            needs_compiler(db, scope, None, &written, inputs, &resolved, purpose)
                        });
                    let plan = if is_wanted { self.wording.explain(resolved, failure.into(), text) } else { resolved };
                    return plan.map(|plan| Planned { plan, basis: Basis::Binary });
                }
            };
            let is_recorded = |name: &str| scope.locals(db).iter().any(|local| local.name == name);
            hidden::at_position(&located.loaded.unit.outline, located.position, &is_recorded, text)?;
            let resolved = resolver::plan_at(db, scope, located.site(db, prefers_source), text, inputs);
            let is_settled = resolved.as_ref().is_ok_and(|plan| purpose == Purpose::Type || !plan.lacks_code());
            let planned = match may_compile {
                _ if is_settled => Some(resolved),
                true => self.compile(db, stop, settings, &located, (text, inputs), purpose, resolved),
                false => {
                    Some(resolved.map_err(|refusal| refusals::without_compiler(refusal, reach, stop.has_memory())))
                }
            };
            if let Some(planned) = planned {
                return planned
                    .map(|plan| Planned { plan, basis: Basis::Source })
                    .map_err(|refusal| self.wording.with_remedy(refusal));
            }
        }
    }

    /// Compiling is of no use where nothing can be run.
    fn sandbox_works(&self, stop: &StopPoint<'_>) -> Result<(), Unavailable> {
        if let Some(cause) = stop.process.why_foreign() {
            return Err(Unavailable::new(cause, Remedy::Other("evaluate it on a machine of the program's kind")));
        }
        static PROBED: OnceLock<Result<(), String>> = OnceLock::new();
        let probed = PROBED.get_or_init(self.probe_sandbox).clone();
        probed.map_err(|cause| Unavailable::new(cause, Remedy::Other("allow ptrace and seccomp for child processes")))
    }

    /// `None` if the unit is now read under another standard, so that everything must be done again.
    #[allow(clippy::too_many_arguments)]
    fn compile(
        &self,
        db: &Database,
        stop: &StopPoint<'_>,
        settings: &Settings<'_>,
        located: &Located,
        (text, inputs): (&str, &[Input]),
        purpose: Purpose,
        resolved: Outcome<Arc<Plan>>,
    ) -> Option<Outcome<Arc<Plan>>> {
        let Ok(expansion) = located.loaded.unit.outline.expand(text, located.position.offset, located.line) else {
            return Some(resolved);
        };
        let expanded = expansion.as_ref().map_or(text, |expansion| &expansion.text);
        let Some(written) = ExpressionTokens::new(expanded) else {
            return Some(resolved.map_err(|refusal| refusals::not_compilable(refusal, expanded)));
        };
        let (scope, site) = (stop.frame.scope(db), located.site(db, true));
        if !needs_compiler(db, scope, Some(site), &written, inputs, &resolved, purpose) {
            return Some(resolved);
        }
        let (missing, note) = match &resolved {
            Ok(plan) => (&plan.missing[..], None),
            Err(refusal) => (&[][..], refusals::as_note(refusal, text)),
        };
        let request = Compilation {
            written: &written,
            inputs,
            missing,
            note,
            whole: expansion.is_some().then(|| Span::new(0, text.len())),
        };
        let compiled =
            self.sandbox_works(stop).and_then(|()| self.units().cache(settings)).map_err(Failure::from).and_then(
                |cache| {
                    let translator = located.loaded.translator(db, stop, settings, &cache)?;
                    let job = Job::new(stop, located, translator, cache)?;
                    self.remembered().plan(db, &job, request)
                },
            );
        Some(match compiled {
            Ok(Ok(plan)) => Ok(plan),
            Ok(Err(_)) if self.units().try_next_standard(db, stop, settings, &located.loaded) => return None,
            Ok(Err(missing)) => self.wording.explain(resolved, missing.into(), text),
            Err(failure) => self.wording.explain(resolved, in_users_text(failure, expansion.as_ref()), text),
        })
    }
}

fn in_users_text(failure: Failure, expansion: Option<&Expansion>) -> Failure {
    match (failure, expansion) {
        (Failure::IllFormed(message, span), Some(expansion)) => Failure::IllFormed(message, expansion.origin(span)),
        (Failure::Refused(refusal), Some(expansion)) if refusal.span != Span::default() => {
            Failure::Refused(Box::new(Diagnostic { span: expansion.origin(refusal.span), ..*refusal }))
        }
        (failure, _) => failure,
    }
}

/// Whether a compiler might do what the resolver could not.
fn needs_compiler(
    db: &Database,
    scope: resolver::Scope,
    site: Option<resolver::Site>,
    written: &ExpressionTokens,
    inputs: &[Input],
    resolved: &Outcome<Arc<Plan>>,
    purpose: Purpose,
) -> bool {
    let refusal = match resolved {
        Ok(plan) => return purpose != Purpose::Type && plan.lacks_code(),
        Err(refusal) => refusal,
    };
    match refusal.code {
        _ if refusal.cause == Some(resolver::Cause::CompilerDefect) => false,
        // An outline has every name but the compiler's own.
        Code::UnknownName if site.is_some() => {
            written.words().any(|(_, word)| word.starts_with("__") || word.starts_with("_Complex"))
        }
        Code::UnknownName => !written.text[refusal.span.range().start.min(written.text.len())..].starts_with('$'),
        Code::NoMember => site.is_none() && refusal.nearest.is_none() && !refusal.help.is_empty(),
        Code::IllFormed | Code::Ambiguous => written.may_lack_declaration(db, scope, site, inputs),
        Code::Syntax => {
            constructs::beyond_the_grammar(written).is_some() || written.may_be_beyond_the_grammar(db, scope, inputs)
        }
        Code::BadModel => true,
        code => code.is_missing_code(),
    }
}
