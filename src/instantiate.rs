//! Hands the planner what it needs of a session.

use std::path::{Path, PathBuf};

use offsight_compile::{
    self as instantiate, GivenFlags, Planned, Planner, Purpose, Reach, Setting, Settings, StopPoint, Unavailable,
};
use offsight_eval::Frame;
use offsight_resolver::{Database, Input, Outcome};

use crate::{Error, FrontEnd, Options, Session};

/// The declarations that an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Basis {
    /// The source's, so each name means what it does at the line.
    Source,
    /// Only those in the debug info. A macro, or a declaration that the program never uses, is not seen.
    Binary,
}

impl Basis {
    pub(crate) fn of(basis: instantiate::Basis) -> Basis {
        match basis {
            instantiate::Basis::Source => Basis::Source,
            instantiate::Basis::Binary => Basis::Binary,
        }
    }

    /// `source` or `binary`.
    pub fn name(self) -> &'static str {
        match self {
            Basis::Source => "source",
            Basis::Binary => "binary",
        }
    }
}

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
    /// What is not known, each with the way to settle it. An expression that depends on one is refused.
    pub assumptions: Vec<Error>,
}

impl FrontEnd {
    fn wording(self) -> fn(Setting) -> &'static str {
        fn pick(setting: Setting, [compiler, flags, folders, trust]: [&'static str; 4]) -> &'static str {
            match setting {
                Setting::Compiler => compiler,
                Setting::Flags => flags,
                Setting::SourceFolders => folders,
                Setting::TrustFiles => trust,
            }
        }
        match self {
            FrontEnd::Library => |it| {
                pick(it, ["`Options::cxx`", "`Options::cxxflags`", "`Options::source_dirs`", "`Options::trust_files`"])
            },
            FrontEnd::Command => |it| pick(it, ["--cxx", "--cxxflags", "--source-dir", "--trust-files"]),
            FrontEnd::Server => |it| {
                pick(
                    it,
                    [
                        "the setting `cxx`",
                        "the setting `cxxflags`",
                        "the setting `sourceDirs`",
                        "the setting `trustFiles`",
                    ],
                )
            },
            FrontEnd::Debugger => |it| {
                pick(
                    it,
                    [
                        "`osettings --cxx`",
                        "`osettings --cxxflags`",
                        "`osettings --source-dir`",
                        "`osettings --trust-files`",
                    ],
                )
            },
        }
    }
}

pub(crate) fn new_planner(options: &Options) -> Planner {
    Planner::new(options.front_end.wording(), || offsight_sandbox::start().map(drop).map_err(|refusal| refusal.message))
}

impl Options {
    /// How far a session with these options may go.
    pub(crate) fn reach(&self) -> Reach {
        match (self.no_compile, self.no_calls) {
            (true, _) => Reach::Binary,
            (_, true) => Reach::Preprocess,
            _ => Reach::Compile,
        }
    }
}

fn with_settings<T>(
    options: &Options,
    flags: &[GivenFlags],
    cache: Option<&Path>,
    work: impl FnOnce(&Settings<'_>) -> T,
) -> T {
    work(&Settings {
        compiler: options.cxx.as_deref(),
        flags,
        cache,
        source_dirs: &options.source_dirs,
        source_candidates: &|file| options.source_candidates(file),
        trusts_files: options.trust_files,
    })
}

impl Session {
    fn with_planner<T>(
        &mut self,
        frame: &Frame,
        work: impl FnOnce(&mut Planner, &mut Database, &StopPoint<'_>, &Settings<'_>) -> T,
    ) -> T {
        let stop = StopPoint { process: &self.process, frame, modules: &self.modules, dump: self.core.as_deref() };
        with_settings(&self.options, &self.flags, self.cache.as_deref(), |settings| {
            work(&mut self.planner, &mut self.db, &stop, settings)
        })
    }

    /// The names of the current function's parameter packs, from its text. It starts no process.
    pub(crate) fn pack_names(&self) -> Vec<String> {
        if self.reach == Reach::Binary {
            return Vec::new();
        }
        let stop = StopPoint {
            process: &self.process,
            frame: &self.frame,
            modules: &self.modules,
            dump: self.core.as_deref(),
        };
        with_settings(&self.options, &self.flags, None, |settings| {
            self.planner.fork().pack_names(&self.db, &stop, settings)
        })
    }

    fn worded(&self, Unavailable { cause, remedy }: Unavailable) -> Error {
        Error::new(cause, remedy.text(self.options.front_end.wording()))
    }

    /// `reach` is the most that the request needs. The session may allow less.
    pub(crate) fn plan_in(
        &mut self,
        frame: &Frame,
        text: &str,
        inputs: &[Input],
        purpose: Purpose,
        reach: Reach,
    ) -> Outcome<Planned> {
        let reach = reach.min(self.reach);
        self.with_planner(frame, |planner, db, stop, settings| {
            planner.plan(db, stop, settings, text, inputs, purpose, reach)
        })
    }

    /// Preprocesses the unit of the current place, and checks that it matches the program.
    ///
    /// Gives the compiler, source and flags that did so, or what is lacking.
    pub fn compiler_setup(&mut self) -> Result<CompilerSetup, Error> {
        let setup =
            self.with_planner(&self.frame.clone(), |planner, db, stop, settings| planner.setup(db, stop, settings));
        let setup = setup.map_err(|lack| self.worded(lack))?;
        Ok(CompilerSetup {
            compiler: setup.compiler,
            source: setup.source,
            flags_origin: setup.flags_origin,
            assumptions: setup.unknowns.into_iter().map(|lack| self.worded(lack)).collect(),
        })
    }

    /// Why an answer at the current place had [`Basis::Binary`], unless the options ask for that. It starts no process.
    pub fn why_no_source(&mut self) -> Option<Error> {
        if self.reach == Reach::Binary || self.frame.line().is_none() {
            return None;
        }
        let lack = self
            .with_planner(&self.frame.clone(), |planner, db, stop, settings| planner.why_no_source(db, stop, settings));
        lack.map(|lack| self.worded(lack))
    }

    /// Lets later expressions start a compiler, or not. This overrides [`Options::no_compile`].
    ///
    /// Without one, the source still counts where its unit was preprocessed before.
    pub fn allow_compiling(&mut self, is_allowed: bool) {
        self.reach = match is_allowed {
            true if self.options.no_calls => Reach::Preprocess,
            true => Reach::Compile,
            false => self.options.reach().min(Reach::Cached),
        };
    }
}
