//! Hands the planner what it needs of a stop.

use std::path::PathBuf;

use offsight_compile::{self as compile, Planned, Planner, Purpose, Reach, Setting, Settings, StopPoint, Unavailable};
use offsight_resolver::{Input, Outcome};
use offsight_source::ArchiveFolders;

use crate::{Context, Error, Frame, FrontEnd, Options};

/// The declarations that an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Basis {
    /// The source's, so each name means what it does at the line.
    Source,
    /// Only those in the debug info. A macro, or a declaration that the program never uses, is not seen.
    Binary,
}

impl Basis {
    pub(crate) fn of(basis: compile::Basis) -> Basis {
        match basis {
            compile::Basis::Source => Basis::Source,
            compile::Basis::Binary => Basis::Binary,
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

/// What [`Frame::compiler_setup`] found.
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
            FrontEnd::Python => |it| pick(it, ["`cxx=`", "`cxxflags=`", "`source_dirs=`", "`trust_files=True`"]),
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
    /// How far a frame with these options may go.
    pub(crate) fn reach(&self) -> Reach {
        match (self.no_compile, self.no_calls) {
            (true, _) => Reach::Binary,
            (_, true) => Reach::Preprocess,
            _ => Reach::Compile,
        }
    }
}

impl Context<'_> {
    pub(crate) fn with_planner<T>(&self, work: impl FnOnce(&Planner, &StopPoint<'_>, &Settings<'_>) -> T) -> T {
        let (workspace, options) = (&*self.stop.workspace().0, self.options());
        let point =
            StopPoint { process: self.process, frame: self.frame, modules: self.modules(), dump: self.stop.core() };
        let bundles: Vec<_> = self.stop.workspace().bundles_for(self.stop.target()).collect();
        let archive = self.stop.0.opened.archive.as_deref();
        let archive = archive.map(|archive| ArchiveFolders { units: archive.units(), sources: archive.sources() });
        let settings = Settings {
            compiler: options.cxx.as_deref(),
            flags: &workspace.flags,
            cache: workspace.cache.as_deref(),
            source_dirs: &options.source_dirs,
            source_candidates: &|file| self.stop.source_candidates(file, true),
            bundles: &bundles,
            archive: archive.as_ref(),
            trusts_files: options.trust_files,
        };
        work(&self.stop.0.db.planner, &point, &settings)
    }

    /// The names of the function's parameter packs, from its text. It starts no process.
    pub(crate) fn pack_names(&self) -> Vec<String> {
        if self.reach == Reach::Binary {
            return Vec::new();
        }
        self.with_planner(|planner, point, settings| planner.pack_names(self.db, point, settings))
    }

    /// The file of the frame's line, if it is the one that was built. `None` without a line, or if no source is to be read.
    pub fn checked_source(&self) -> Option<Result<PathBuf, Error>> {
        let at = self.frame.line().filter(|_| self.reach > Reach::Binary)?;
        let found = self.with_planner(|_, point, settings| point.checked_source(self.db, settings, &at.file));
        Some(found.map_err(|missing| self.worded(missing)))
    }

    pub(crate) fn worded(&self, Unavailable { cause, remedy }: Unavailable) -> Error {
        Error::new(cause, remedy.text(self.options().front_end.wording()))
    }

    /// `reach` is the most that the request needs. The frame may allow less.
    pub fn plan(&self, text: &str, inputs: &[Input], purpose: Purpose, reach: Reach) -> Outcome<Planned> {
        let reach = reach.min(self.reach);
        self.with_planner(|planner, point, settings| {
            planner.plan(self.db, point, settings, text, inputs, purpose, reach)
        })
    }
}

impl Frame {
    /// Preprocesses the frame's unit, and checks that it matches the program.
    ///
    /// Gives the compiler, source and flags that did so, or what is lacking.
    pub fn compiler_setup(&self) -> Result<CompilerSetup, Error> {
        self.enter(|context| {
            let setup = context.with_planner(|planner, point, settings| planner.setup(context.db, point, settings));
            let setup = setup.map_err(|missing| context.worded(missing))?;
            Ok(CompilerSetup {
                compiler: setup.compiler,
                source: setup.source,
                flags_origin: setup.flags_origin,
                assumptions: setup.unknowns.into_iter().map(|missing| context.worded(missing)).collect(),
            })
        })
    }

    /// Why an answer here had [`Basis::Binary`], unless the options ask for that. It starts no process.
    pub fn why_no_source(&self) -> Option<Error> {
        if self.reach == Reach::Binary || self.inner.line().is_none() {
            return None;
        }
        self.enter(|context| {
            let missing =
                context.with_planner(|planner, point, settings| planner.why_no_source(context.db, point, settings));
            missing.map(|missing| context.worded(missing))
        })
    }
}
