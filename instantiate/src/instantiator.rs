//! From an expression at a stop to a plan. It remembers what was compiled, and links that again at each new stop.

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use offsight_eval::Process;
use offsight_image::UnitId;
use offsight_resolver::{Database, Diagnostic, Input, Missing, Module, Phrase, Plan, Query, Scope, ThunkCall};
use rustc_hash::FxHashMap;

use crate::cache::Cache;
use crate::job::{Built, Job};
use crate::link::{Linked, link};
use crate::recipe::Recipe;
use crate::symbols::Program;
use crate::{Failure, Lack, Settings, Stop, cuda, unwritable};

/// How many expressions are remembered. The cache on disk has the rest.
const MAX_REMEMBERED: usize = 256;

pub struct Request<'a> {
    pub phrase: &'a Phrase,
    pub inputs: &'a [Input],
    /// What the resolver said was missing. The plan carries both.
    pub missing: &'a [Arc<Missing>],
    pub note: Option<Diagnostic>,
}

/// What would compile an expression at a place.
pub struct Setup {
    pub compiler: PathBuf,
    pub source: PathBuf,
    /// Where the flags come from.
    pub flags_origin: String,
    pub assumptions: Vec<Lack>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    scope: Scope,
    text: String,
    inputs: Vec<Input>,
}

/// An expression that was compiled, with its plan at the latest stop.
struct Remembered {
    built: Built,
    process: Weak<Process>,
    plan: Arc<Plan>,
}

#[derive(Default)]
pub struct Instantiator {
    cache: Option<Arc<Cache>>,
    /// What `remembered` was resolved against.
    modules: Vec<Module>,
    recipes: FxHashMap<(Module, UnitId), Arc<Recipe>>,
    remembered: FxHashMap<Key, Remembered>,
}

impl Instantiator {
    fn cache(&mut self, settings: &Settings<'_>) -> Result<Arc<Cache>, Lack> {
        let cache =
            self.cache.take().map_or_else(|| Cache::open(settings.cache).map(Arc::new), Ok).map_err(unwritable)?;
        Ok(self.cache.insert(cache).clone())
    }

    fn recipe(
        &mut self,
        db: &Database,
        stop: &Stop<'_>,
        (module, unit): (Module, UnitId),
        settings: &Settings<'_>,
    ) -> Result<Arc<Recipe>, Lack> {
        if let Some(known) = self.recipes.get(&(module, unit)) {
            return Ok(known.clone());
        }
        let recipe = Arc::new(Recipe::of(module.image(db), unit, &stop.binary(db, module), settings)?);
        self.recipes.insert((module, unit), recipe.clone());
        Ok(recipe)
    }

    /// Runs the compiler only to ask for its version.
    pub fn setup(&mut self, db: &Database, stop: &Stop<'_>, settings: &Settings<'_>) -> Result<Setup, Failure> {
        let (recipe, cache) = (self.recipe(db, stop, stop.unit(db)?, settings)?, self.cache(settings)?);
        let (compiler, _) = stop.tools(settings, &recipe, &cache)?;
        let assumptions = recipe.assumptions.iter().cloned().chain(stop.other_compiler(&recipe, &compiler)).collect();
        Ok(Setup {
            compiler: compiler.path,
            source: recipe.source.clone(),
            flags_origin: recipe.origin.clone(),
            assumptions,
        })
    }

    /// The plan holds for this stop only, since it is linked against addresses.
    pub fn plan(
        &mut self,
        db: &mut Database,
        stop: &Stop<'_>,
        settings: &Settings<'_>,
        request: Request<'_>,
    ) -> Result<Arc<Plan>, Failure> {
        if self.modules != stop.modules || self.remembered.len() >= MAX_REMEMBERED {
            self.remembered.clear();
            self.modules = stop.modules.to_vec();
        }
        let (module, unit) = cuda::unit_for(stop, request.phrase).map_or_else(|| stop.unit(db), Ok)?;
        let program = || {
            Program::new(stop, module, unit)
                .ok_or_else(|| Lack::new("this frame's module is not loaded", "choose another frame"))
        };
        let key =
            Key { scope: stop.frame.scope(db), text: request.phrase.text.clone(), inputs: request.inputs.to_vec() };
        if let Some(known) = self.remembered.get_mut(&key) {
            if known.process.as_ptr() != Arc::as_ptr(stop.process) {
                let linked = link(&known.built.object, &program()?, stop.process)?;
                (known.process, known.plan) =
                    (Arc::downgrade(stop.process), plan_of(db, &known.built, linked, request));
            }
            return Ok(known.plan.clone());
        }
        let job = Job::new(stop, program()?, self.recipe(db, stop, (module, unit), settings)?, self.cache(settings)?)?;
        let (built, linked) = job.build(db, settings, request.phrase, request.inputs)?;
        let plan = plan_of(db, &built, linked, request);
        self.remembered.insert(key, Remembered { built, process: Arc::downgrade(stop.process), plan: plan.clone() });
        Ok(plan)
    }
}

fn plan_of(db: &Database, built: &Built, linked: Linked, request: Request<'_>) -> Arc<Plan> {
    let (thunk, span) = (&built.thunk, built.thunk.span());
    let inputs = thunk.inputs.iter().map(|input| input.step.clone()).collect();
    let step = linked.call(&thunk.phrase.text[span.range()], inputs, span);
    let own_notes = built.notes.iter().map(|note| Diagnostic { span, ..note.clone() });
    let notes = request.note.into_iter().chain(own_notes).collect();
    let call = ThunkCall { step, refusals: linked.refusals, result: built.result };
    let plan = thunk.plan(db, call, request.missing, notes);
    Arc::new(if built.names_type { Plan { query: Query::Type, ..plan } } else { plan })
}
