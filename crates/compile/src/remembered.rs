//! Remembers what was compiled, and links that again at each new stop.

use std::sync::{Arc, Weak};

use offsight_eval::Process;
use offsight_resolver::{
    Database, Diagnostic, ExpressionTokens, Input, Missing, Outcome, Plan, Query, Scope, Span, ThunkCall, Type,
};
use offsight_source::{Position, Unavailable};
use rustc_hash::FxHashMap;

use crate::Failure;
use crate::job::{Built, Job};

/// How many expressions are remembered. The cache on disk has the rest.
const MAX_REMEMBERED: usize = 256;

pub(crate) struct Compilation<'a> {
    pub written: &'a ExpressionTokens,
    pub inputs: &'a [Input],
    /// What the resolver said was missing. The plan carries both.
    pub missing: &'a [Arc<Missing>],
    pub note: Option<Diagnostic>,
    /// The user's text, if the phrase is what its macros expand to.
    pub whole: Option<Span>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    scope: Scope,
    position: Position,
    text: String,
    inputs: Vec<Input>,
}

/// An expression that was compiled, with its plan at the latest stop.
struct Compiled {
    built: Built,
    process: Weak<Process>,
    plan: Arc<Plan>,
}

#[derive(Default)]
pub(crate) struct Remembered {
    compiled: FxHashMap<Key, Compiled>,
    pub results: ResultTypes,
}

/// The types of results that only compiled code describes, by their units and names. Each keeps its object's debug info.
pub(crate) type ResultTypes = FxHashMap<(crate::units::Home, String), Type>;

impl Remembered {
    pub fn forget(&mut self) {
        self.compiled.clear();
    }

    /// The plan holds for this stop only, since it is linked against addresses. The inner error is the source's own.
    pub fn plan(
        &mut self,
        db: &Database,
        job: &Job<'_>,
        request: Compilation<'_>,
    ) -> Result<Result<Arc<Plan>, Unavailable>, Failure> {
        let stop = job.stop;
        if self.compiled.len() >= MAX_REMEMBERED {
            self.compiled.clear();
        }
        let (scope, position) = (stop.frame.scope(db), job.located.position);
        let key = Key { scope, position, text: request.written.text.clone(), inputs: request.inputs.to_vec() };
        if let Some(known) = self.compiled.get_mut(&key) {
            if known.process.as_ptr() != Arc::as_ptr(stop.process) {
                (known.process, known.plan) = (Arc::downgrade(stop.process), plan_of(db, job, &known.built, request)?);
            }
            return Ok(Ok(known.plan.clone()));
        }
        let built = match job.build(db, request.written, request.inputs, &mut self.results)? {
            Ok(made) => made,
            Err(missing) => return Ok(Err(missing)),
        };
        let plan = plan_of(db, job, &built, request)?;
        self.compiled.insert(key, Compiled { built, process: Arc::downgrade(stop.process), plan: plan.clone() });
        Ok(Ok(plan))
    }
}

fn plan_of(db: &Database, job: &Job<'_>, built: &Built, request: Compilation<'_>) -> Outcome<Arc<Plan>> {
    let (thunk, span) = (&built.thunk, request.whole.unwrap_or(built.thunk.span()));
    let call = |object: &[u8]| -> Outcome<ThunkCall> {
        let linked = job.link(object, &built.entry)?;
        let inputs = thunk.inputs.iter().map(|input| input.step.clone()).collect();
        let step = linked.call(&thunk.written.text[thunk.span().range()], inputs, span);
        Ok(ThunkCall { step, refusals: linked.refusals, result: built.result, span })
    };
    let own_notes = built.notes.iter().map(|note| Diagnostic { span, ..note.clone() });
    let notes = request.note.into_iter().chain(own_notes).collect();
    let fused = built.fused.as_deref().map(call).transpose()?;
    let plan = thunk.plan(db, call(&built.object)?, fused, request.missing, notes);
    Ok(Arc::new(if built.names_type { Plan { query: Query::Type, ..plan } } else { plan }))
}
