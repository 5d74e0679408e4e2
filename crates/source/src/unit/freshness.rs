//! Whether the sources are still those that the program was built from.

use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use offsight_image::Bytes;
use serde::{Deserialize, Serialize};

use crate::paths::{is_of_the_system, normalised, shared_tail};
use crate::{Failure, Stamp};

/// What a binary tells of the files that one of its units was made from.
#[derive(Clone, Default)]
pub struct Build {
    /// The file that the unit was linked into, or the dump that holds it.
    pub binary: Option<Stamp>,
    /// clang records these, and g++ does not.
    pub checksums: Vec<(PathBuf, [u8; 16])>,
    /// nvcc records each file's size and time. The path has only its name.
    pub sizes: Vec<(PathBuf, u64, u64)>,
    /// A toolkit's headers differ from release to release. Their layouts are still compared.
    pub toolkit: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) enum Freshness {
    Matches,
    Newer(PathBuf),
    Changed(PathBuf),
}

impl Freshness {
    pub fn verdict(self, trusts_files: bool) -> Result<(), Failure> {
        match self {
            Freshness::Changed(file) => Err(Failure::Changed(file)),
            Freshness::Newer(file) if !trusts_files => Err(Failure::Newer(file)),
            _ => Ok(()),
        }
    }
}

impl Build {
    /// `read` has the normalised paths of all the files that are read now.
    fn judge(&self, file: &Path, stamp: &Stamp, read: &[PathBuf]) -> Freshness {
        let name = normalised(file);
        if is_of_the_system(&name) || self.toolkit.as_ref().is_some_and(|toolkit| name.starts_with(toolkit)) {
            return Freshness::Matches;
        }
        // A recorded file belongs to the one of that name whose path is most like its own.
        let is_own = |was: &Path| {
            was.file_name() == name.file_name()
                && read.iter().all(|other| shared_tail(was, other) <= shared_tail(was, &name))
        };
        let sums: Vec<[u8; 16]> = self.checksums.iter().filter(|(was, _)| is_own(was)).map(|(_, sum)| *sum).collect();
        if !sums.is_empty() {
            let is_same = Bytes::map(file).is_ok_and(|bytes| sums.contains(&Md5::digest(&*bytes).into()));
            return if is_same { Freshness::Matches } else { Freshness::Changed(name) };
        }
        let sizes: Vec<_> = self.sizes.iter().filter(|(was, ..)| is_own(was)).collect();
        let has_namesake = || read.iter().any(|other| *other != name && other.file_name() == name.file_name());
        if !sizes.is_empty() && sizes.iter().all(|(_, size, _)| *size != stamp.size) && !has_namesake() {
            return Freshness::Changed(name);
        }
        let seconds = stamp.modified.duration_since(std::time::UNIX_EPOCH).map_or(0, |since| since.as_secs());
        let is_untouched = sizes.iter().any(|(_, size, time)| (*size, *time) == (stamp.size, seconds));
        match &self.binary {
            Some(binary) if !is_untouched && stamp.modified > binary.modified => Freshness::Newer(name),
            _ => Freshness::Matches,
        }
    }

    /// The worst that can be said of any of the files.
    pub(crate) fn freshness(&self, files: &[(PathBuf, Stamp)]) -> Freshness {
        let read: Vec<PathBuf> = files.iter().map(|(file, _)| normalised(file)).collect();
        let mut worst = Freshness::Matches;
        for (file, stamp) in files {
            match self.judge(file, stamp, &read) {
                changed @ Freshness::Changed(_) => return changed,
                newer if worst == Freshness::Matches => worst = newer,
                _ => {}
            }
        }
        worst
    }

    /// Checks one file by itself. `recorded` is its path in the debug info.
    pub fn check_file(&self, recorded: &Path, file: &Path, trusts_files: bool) -> Result<(), Failure> {
        let own = self
            .checksums
            .iter()
            .filter(|(was, _)| *was == normalised(recorded))
            .map(|(_, sum)| (normalised(file), *sum));
        let build = Build { checksums: own.collect(), ..self.clone() };
        let stamp = Stamp::of(file).ok_or_else(|| Failure::Changed(file.into()))?;
        build.freshness(&[(file.into(), stamp)]).verdict(trusts_files)
    }
}
