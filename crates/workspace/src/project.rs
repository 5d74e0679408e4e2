//! `offsight.toml`: the settings that a project keeps beside its code.
//!
//! It comes with the code, so it is no more trusted than that. It cannot name a compiler or vouch for files.

use std::fs;
use std::path::{Path, PathBuf};

use offsight_compile::GivenFlags;
use serde::Deserialize;

use crate::options::split_flags;
use crate::{Error, Options};

const NAME: &str = "offsight.toml";
const MAX_SIZE: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list with one string for each flag")]
enum Flags {
    Line(String),
    List(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Project {
    cxxflags: Option<Flags>,
    source_dirs: Vec<PathBuf>,
    debug_dirs: Vec<PathBuf>,
    models: Vec<PathBuf>,
}

fn read(file: &Path) -> Result<Project, String> {
    if file.metadata().is_ok_and(|about| about.len() > MAX_SIZE) {
        return Err(format!("it is larger than {MAX_SIZE} bytes"));
    }
    let text = fs::read_to_string(file).map_err(|error| error.to_string())?;
    toml::from_str(&text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        format!("line {line}: {}", error.message())
    })
}

impl Options {
    /// Adds the settings of the nearest `offsight.toml` in or above a folder, after those that are here.
    ///
    /// Gives that file, if there is one. The command does this for the current folder.
    pub fn add_project_file(&mut self, folder: &Path) -> Result<Option<PathBuf>, Error> {
        let Some(root) = folder.ancestors().find(|folder| folder.join(NAME).is_file()) else { return Ok(None) };
        let file = root.join(NAME);
        let project = read(&file).map_err(|cause| {
            let remedy = "write TOML in UTF-8, with any of `cxxflags`, `source-dirs`, `debug-dirs` and `models`";
            Error::new(format!("cannot read `{}`: {cause}", file.display()), remedy)
        })?;
        self.project_flags = match project.cxxflags {
            Some(Flags::Line(line)) => Some(split_flags(&line, root)?),
            Some(Flags::List(arguments)) => Some(GivenFlags { arguments, directory: root.into() }),
            None => None,
        };
        // A build folder may not exist yet.
        let folders = |paths: Vec<PathBuf>| paths.into_iter().map(|path| root.join(path)).filter(|path| path.is_dir());
        self.source_dirs.extend(project.source_dirs.iter().map(|path| root.join(path)).filter(|path| path.exists()));
        self.debug_dirs.extend(folders(project.debug_dirs));
        self.model_files.extend(project.models.iter().map(|path| root.join(path)));
        Ok(Some(file))
    }

    /// Adds the settings of the current folder's project, and then the user's models, as the command does.
    pub fn with_settings_files(mut self) -> Result<Options, Error> {
        self.add_project_file(&std::env::current_dir().unwrap_or_default())?;
        self.model_files.extend(Options::user_model_file());
        Ok(self)
    }
}
