//! Settings for opening a target.

use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::{env, fs};

use etcetera::base_strategy::{BaseStrategy, Xdg};
use offsight_compile::GivenFlags;
use offsight_grammar::{CppToken, Lexical, cpp_tokens, punctuator_length};
use offsight_image::{Bytes, DebugSearch, Monitor, Progress};
use offsight_resolver::Models;

use crate::Error;

const MAX_KERNEL_SOURCE: usize = 16 << 20;

/// What the user works with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrontEnd {
    /// A program that sets [`Options`].
    #[default]
    Library,
    /// The `offsight` command.
    Command,
    /// A client of `offsight serve`.
    Server,
    /// gdb or lldb, with the plug-in.
    Debugger,
    /// The Python package.
    Python,
}

/// Where to look for files, and which models to use.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// A copy of the root folder of the machine that the program ran on.
    pub sysroot: Option<PathBuf>,
    /// Folders with separate debug files.
    pub debug_dirs: Vec<PathBuf>,
    /// Folders with source files that are no longer where they were compiled, or source bundles.
    pub source_dirs: Vec<PathBuf>,
    /// Vouches for binaries and sources that are newer than the core or the binary, and that nothing else can match.
    pub trust_files: bool,
    /// Files of models. Earlier ones take precedence over later ones, and all over the built-in models.
    pub model_files: Vec<PathBuf>,
    /// Models supply no values, though they still lend their signatures to diagnostics.
    pub no_models: bool,
    /// None of the program's functions is run.
    pub no_calls: bool,
    /// No source is read and no compiler is started, so answers rest on the binary alone.
    pub no_compile: bool,
    /// A value has no notes on the missing code that a model or the compiler supplied. Other notes stay.
    pub brief: bool,
    /// The program's C++ compiler. Without it, one is looked for on `PATH`.
    pub cxx: Option<PathBuf>,
    /// Where indexes and compiled code are kept, in place of `$XDG_CACHE_HOME/offsight`.
    pub cache_dir: Option<PathBuf>,
    /// The build's flags, each string as a shell would read it. An empty string says that there were none.
    pub cxxflags: Vec<String>,
    /// Whose names for these options a remedy uses.
    pub front_end: FrontEnd,
    pub(crate) project_flags: Option<GivenFlags>,
    pub(crate) monitor: Monitor,
}

pub(crate) fn split_flags(text: &str, directory: &Path) -> Result<GivenFlags, Error> {
    let unclosed =
        || Error::new(format!("the flags `{text}` have a quote that is not closed"), "quote them as for a shell");
    Ok(GivenFlags { arguments: shlex::split(text).ok_or_else(unclosed)?, directory: directory.into() })
}

impl Options {
    /// `$XDG_CONFIG_HOME/offsight/models.toml`, if it exists. The command adds it to [`Options::model_files`].
    pub fn user_model_file() -> Option<PathBuf> {
        Some(Xdg::new().ok()?.config_dir().join("offsight/models.toml")).filter(|path| path.exists())
    }

    /// Has long work, such as indexing or compiling, report to `listener`. Any thread may call it.
    pub fn on_progress(&mut self, listener: impl Fn(Progress<'_>) + Send + Sync + RefUnwindSafe + 'static) {
        self.monitor = Monitor::new(listener);
    }

    /// The folder that caches go in, if there is one.
    pub fn cache(&self) -> Option<PathBuf> {
        self.cache_dir.clone().or_else(|| Some(Xdg::new().ok()?.cache_dir().join("offsight")))
    }

    /// The project's come first, so that the user's own override them.
    pub(crate) fn flags(&self) -> Result<Vec<GivenFlags>, Error> {
        let own = self.cxxflags.iter().map(|text| split_flags(text, &env::current_dir().unwrap_or_default()));
        self.project_flags.clone().map(Ok).into_iter().chain(own).collect()
    }

    pub(crate) fn models(&self) -> Result<Models, Error> {
        let mut models = Models::default();
        for path in &self.model_files {
            let text = fs::read_to_string(path).map_err(|error| {
                Error::new(format!("cannot read the models `{}`: {error}", path.display()), "give a TOML file in UTF-8")
            })?;
            let added = models.add(&path.to_string_lossy(), text.trim_start_matches('\u{feff}'));
            added.map_err(|error| {
                Error::new(error.to_string(), "correct the model; docs/models.md describes the format")
            })?;
        }
        Ok(models)
    }

    /// A source file's tokens with their lines, unless it may have changed since the binary was built.
    pub(crate) fn source_tokens(&self, file: &Path, binary: &Path) -> Option<Vec<(u32, String)>> {
        let modified = |path: &Path| path.metadata().ok()?.modified().ok();
        if !self.trust_files && modified(file)? > modified(binary)? {
            return None;
        }
        let text = Bytes::map(file).ok().filter(|text| text.len() <= MAX_KERNEL_SOURCE)?;
        let (mut tokens, mut line, mut end) = (Vec::new(), 1, 0);
        let line_ends = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'\n').count() as u32;
        for CppToken { kind, mut range } in cpp_tokens(&text) {
            if range.start < end {
                continue;
            }
            if let Lexical::Symbol(_) = kind {
                range.end = range.start + punctuator_length(&text[range.start..]);
            }
            line += line_ends(&text[end..range.start]);
            tokens.push((line, String::from_utf8_lossy(&text[range.clone()]).into_owned()));
            (line, end) = (line + line_ends(&text[range.clone()]), range.end);
        }
        Some(tokens)
    }
}

/// Where these options have debug files looked for.
pub fn debug_search(options: &Options) -> Result<DebugSearch, Error> {
    let source_dirs = options.source_dirs.iter().filter(|path| !path.is_file());
    match options.sysroot.iter().chain(&options.debug_dirs).chain(source_dirs).find(|folder| !folder.is_dir()) {
        Some(folder) => Err(Error::new(format!("there is no folder `{}`", folder.display()), "check the path")),
        None => Ok(DebugSearch {
            sysroot: options.sysroot.clone(),
            debug_dirs: options.debug_dirs.clone(),
            trust_files: options.trust_files,

            cache_dir: options.cache(),
            monitor: options.monitor.clone(),
            ..DebugSearch::default()
        }),
    }
}
