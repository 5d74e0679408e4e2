//! A file that is written beside its final place, and takes that place only once it is complete.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::NamedTempFile;

use offsight_workspace::{Context, Error};

const WRITABLE: &str = "choose a file in a writable folder with free space";

pub struct Draft<'a> {
    named: &'a Path,
    /// With links followed, so that they stay links.
    pub path: PathBuf,
    pub file: NamedTempFile,
}

pub fn unwritable(path: &Path, why: impl Display, remedy: &str) -> Error {
    Error::new(format!("cannot write `{}`: {why}", path.display()), remedy)
}

impl<'a> Draft<'a> {
    pub fn start(context: &Context<'_>, named: &'a Path) -> Result<Draft<'a>, Error> {
        Draft::avoiding(&|path| context.stop.is_input(path), named)
    }

    pub fn avoiding(is_input: &dyn Fn(&Path) -> bool, named: &'a Path) -> Result<Draft<'a>, Error> {
        let failed = |error: io::Error| unwritable(named, error.kind(), WRITABLE);
        let path = named.canonicalize().or_else(|_| std::path::absolute(named)).map_err(failed)?;
        if is_input(&path) {
            return Err(unwritable(named, "it is one of the files being read", "choose another name"));
        }
        let old = fs::metadata(&path).ok();
        match &old {
            Some(old) if !old.is_file() => return Err(unwritable(named, "it is not a regular file", "name a file")),
            Some(_) => drop(fs::OpenOptions::new().write(true).open(&path).map_err(failed)?),
            None if named.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                return Err(unwritable(named, "it names a folder", "name a file"));
            }
            None => {}
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file =
            builder.prefix(".offsight").tempfile_in(path.parent().unwrap_or(&path)).map_err(|error| {
                match error.kind() {
                    io::ErrorKind::NotFound => {
                        unwritable(named, "its folder does not exist", "create the folder, or choose another")
                    }
                    _ => failed(error),
                }
            })?;
        old.map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions())).map_err(failed)?;
        Ok(Draft { named, path, file })
    }

    pub fn failed(&self, error: io::Error) -> Error {
        unwritable(self.named, error, WRITABLE)
    }

    pub fn publish(self) -> Result<(), Error> {
        self.file.persist(&self.path).map(drop).map_err(|failure| unwritable(self.named, failure.error, WRITABLE))
    }
}
