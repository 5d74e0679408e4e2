//! Where a core goes. Many ranks may be given one name, and none may take another's place.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use offsight_workspace::Error;
use tempfile::NamedTempFile;

/// In the order in which launchers nest: `mpiexec` may run inside a step of Slurm's.
const RANK_VARIABLES: [&str; 7] = [
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
];
const ELF_CORE: u8 = 4;

/// This process's rank in a parallel job.
pub fn rank() -> Option<u32> {
    let is_set = |name| std::env::var_os(name).is_some();
    // A batch script is task 0 of no step.
    let is_script = is_set("SLURM_JOB_ID") && !is_set("SLURM_STEP_ID") && !is_set("SLURM_STEPID");
    RANK_VARIABLES.into_iter().find_map(|name| {
        let rank = std::env::var(name).ok()?.parse().ok()?;
        (name != "SLURM_PROCID" || rank != 0 || !is_script).then_some(rank)
    })
}

/// The file that a run is to write.
pub struct CoreFile {
    path: PathBuf,
    /// What had that name when the run started. Nothing else is ever replaced.
    earlier: Option<Identity>,
}

/// Where a core was written.
pub struct WrittenCore {
    /// It has the process's id at its end if another has taken the name since the run started.
    pub path: PathBuf,
    /// It took the place of a file from before this run.
    pub has_replaced: bool,
}

type Identity = (u64, u64, i64, i64);

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino(), file.mtime(), file.mtime_nsec())
}

fn with_suffix(path: &Path, suffix: impl std::fmt::Display) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}

fn is_binary(path: &Path) -> bool {
    let mut header = [0; 17];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.starts_with(b"\x7fELF")
        && header[16] != ELF_CORE
}

impl CoreFile {
    /// Adds the rank to the name, and fails now if the core could not be written later.
    pub fn new(name: &Path) -> Result<CoreFile, Error> {
        let path = rank().map_or_else(|| name.into(), |rank| with_suffix(name, rank));
        let core = CoreFile { earlier: fs::symlink_metadata(&path).ok().as_ref().map(identity), path };
        if name.is_dir() || core.path.metadata().is_ok_and(|file| !file.is_file()) {
            return Err(core.refusal("it is not a regular file", "give a file's name"));
        } else if is_binary(&core.path) {
            return Err(core.refusal("it is a program or a library", "choose another name"));
        }
        core.temporary().map_err(|error| core.unwritable(&error))?;
        Ok(core)
    }

    fn refusal(&self, why: &str, remedy: &str) -> Error {
        Error::new(format!("cannot write the core `{}`: {why}", self.path.display()), remedy)
    }

    fn unwritable(&self, error: &io::Error) -> Error {
        let why =
            if error.kind() == io::ErrorKind::NotFound { "there is no such folder".into() } else { error.to_string() };
        self.refusal(&why, "choose a file in a writable folder with free space")
    }

    /// Only its user can read it.
    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        tempfile::Builder::new().prefix(".offsight-core-").tempfile_in(folder)
    }

    /// Whether the kernel would give this name to its own core of a process.
    pub(crate) fn is_kernels(&self, pid: u32) -> bool {
        let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
        let kernels = Path::new(&format!("/proc/{pid}/cwd")).join(pattern.trim_end());
        let find = |path: &Path| fs::symlink_metadata(path).ok().as_ref().map(identity);
        find(&self.path).is_some_and(|own| Some(own) == find(&kernels))
    }

    /// The core gets its name only once it is whole.
    pub(crate) fn write(&self, pid: u32, fill: impl FnOnce(&File) -> io::Result<()>) -> Result<WrittenCore, Error> {
        let written = self.temporary().and_then(|file| fill(file.as_file()).and_then(|()| self.name(file, pid)));
        written.map_err(|error| self.unwritable(&error))
    }

    fn name(&self, mut file: NamedTempFile, pid: u32) -> io::Result<WrittenCore> {
        // Of several runs that have seen the same earlier file, one replaces it.
        let lock = File::open(&self.path).inspect(|earlier| _ = earlier.lock());
        if self.earlier.is_some() && fs::symlink_metadata(&self.path).ok().as_ref().map(identity) == self.earlier {
            file.persist(&self.path)?;
            return Ok(WrittenCore { path: self.path.clone(), has_replaced: true });
        }
        drop(lock);
        // Processes on other nodes may have the same id.
        let (own, mut path) = (with_suffix(&self.path, format!("pid{pid}")), self.path.clone());
        for attempt in 0.. {
            match file.persist_noclobber(&path) {
                Ok(_) => break,
                Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => file = failure.file,
                Err(failure) => return Err(failure.error),
            }
            path = if attempt == 0 { own.clone() } else { with_suffix(&own, attempt) };
        }
        Ok(WrittenCore { path, has_replaced: false })
    }
}
