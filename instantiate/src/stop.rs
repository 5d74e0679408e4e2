//! The stopped program, and the unit and tools that a compilation there needs.

use std::path::PathBuf;
use std::sync::Arc;

use offsight_eval::{Frame, LoadedModule, Process};
use offsight_image::UnitId;
use offsight_resolver::{Database, Module, Role};

use crate::cache::Cache;
use crate::compiler::Compiler;
use crate::cuda::Toolkit;
use crate::recipe::Recipe;
use crate::{Failure, Lack, Settings};

/// Where an expression is evaluated.
pub struct Stop<'a> {
    pub process: &'a Arc<Process>,
    pub frame: &'a Frame,
    /// One for each of the target's modules.
    pub modules: &'a [Module],
}

impl Stop<'_> {
    pub(crate) fn loaded(&self) -> impl Iterator<Item = (Module, &LoadedModule)> {
        self.modules.iter().copied().zip(self.process.target().modules())
    }

    pub(crate) fn unit(&self, db: &Database) -> Result<(Module, UnitId), Lack> {
        self.frame
            .scope(db)
            .unit(db)
            .ok_or_else(|| Lack::new("this frame has no source", "choose a frame that has debug info"))
    }

    /// The compiler, and CUDA if this is a GPU's dump.
    pub(crate) fn tools(
        &self,
        settings: &Settings<'_>,
        recipe: &Recipe,
        cache: &Cache,
    ) -> Result<(Compiler, Option<Toolkit>), Failure> {
        let monitor = &self.process.monitor;
        Ok(match self.process.target().gpu() {
            Some(_) => (Compiler::clang(settings.compiler, cache, monitor)?, Some(Toolkit::find()?)),
            None => (Compiler::choose(settings.compiler, recipe.producer, cache, monitor)?, None),
        })
    }

    /// A kernel has no file of its own.
    pub(crate) fn binary(&self, db: &Database, module: Module) -> PathBuf {
        let linked_into = self.modules.first().filter(|_| module.role(db) == Role::Device).unwrap_or(&module);
        linked_into.image(db).path().into()
    }

    /// The assumption to state if the compiler is not the one that built the unit.
    pub(crate) fn other_compiler(&self, recipe: &Recipe, compiler: &Compiler) -> Option<Lack> {
        if self.process.target().gpu().is_some() && recipe.producer.is_none() {
            let cause = format!("that {} compiles it as nvcc did", compiler.version);
            return Some(Lack::new(cause, "only clang can compile device code for the host"));
        }
        let built_by = recipe.producer.map_or("another compiler".into(), |version| version.to_string());
        let cause = format!("that {} compiles it as {built_by} did", compiler.version);
        (recipe.producer != Some(compiler.version))
            .then(|| Lack::new(cause, "name the program's own compiler with --cxx"))
    }
}
