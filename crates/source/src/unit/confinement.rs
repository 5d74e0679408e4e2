//! Keeps a compiler from the user's files while it reads a stranger's text.
//!
//! `#include`, `#embed`, pragmas and the assembler's `.incbin` all read any file that the text names, and the result
//! could end up in an answer that is sent back. No filter of the text would know them all, so the kernel refuses.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use offsight_image::Monitor;

use crate::{Failure, Finished, Remedy, Unavailable, subprocess};

/// The parts of an installation, below a prefix such as `/usr`.
const INSTALLED: [&str; 9] = [
    "bin",
    "lib",
    "lib64",
    "libexec",
    "include",
    "x86_64-conda-linux-gnu",
    "x86_64-linux-gnu",
    "aarch64-conda-linux-gnu",
    "aarch64-linux-gnu",
];

/// What a compiler may read beside installed software. It can write only in its working folder.
#[derive(Clone, Debug)]
pub struct Confinement {
    pub readable: Vec<PathBuf>,
    /// It has precompiled headers. It cannot be listed, and its names are hashes that a stranger does not know.
    pub cache: PathBuf,
}

impl Confinement {
    fn readable_by(&self, program: &Path) -> Vec<PathBuf> {
        let real = program.canonicalize().unwrap_or_default();
        let own = [program, &real].into_iter().filter_map(|path| path.parent()?.parent());
        let prefixes = own.chain(["/", "/usr", "/usr/local"].map(Path::new));
        let mut all: Vec<PathBuf> = prefixes.flat_map(|prefix| INSTALLED.map(|part| prefix.join(part))).collect();
        let libraries = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        all.extend(std::env::split_paths(&libraries).filter(|folder| folder.is_absolute()));
        all.extend([real.clone(), "/etc/ld.so.cache".into(), "/dev/urandom".into()]);
        all.extend(self.readable.iter().cloned());
        all
    }

    /// Holds for this thread and the processes that it starts.
    #[cfg(target_os = "linux")]
    fn enter(&self, program: &Path, folder: &Path) -> Option<()> {
        use landlock::{
            ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
        };
        let (read, all) = (AccessFs::from_read(ABI::V1), AccessFs::from_all(ABI::V1));
        let rules = path_beneath_rules(self.readable_by(program), read)
            .chain(path_beneath_rules([&self.cache], AccessFs::ReadFile))
            .chain(path_beneath_rules([folder, "/dev/null".as_ref()], all & !AccessFs::Execute));
        let status = Ruleset::default().handle_access(all).ok()?.create().ok()?.add_rules(rules).ok()?.restrict_self();
        (status.ok()?.ruleset != RulesetStatus::NotEnforced).then_some(())
    }

    #[cfg(not(target_os = "linux"))]
    fn enter(&self, _: &Path, _: &Path) -> Option<()> {
        None
    }

    /// As [`subprocess::run`], within the confinement if there is one.
    pub fn run(
        confinement: Option<&Confinement>,
        program: &Path,
        arguments: &[OsString],
        folder: &Path,
        monitor: &Monitor,
    ) -> Result<Finished, Failure> {
        let Some(confinement) = confinement else { return subprocess::run(program, arguments, folder, monitor) };
        let unconfined = || {
            Unavailable::new(
                "an archive's source is compiled only where Landlock can keep the compiler from your files",
                Remedy::Other("use Linux 5.13 or later with Landlock, or unzip an archive that you trust"),
            )
        };
        let confined = || {
            confinement.enter(program, folder).ok_or_else(unconfined)?;
            subprocess::run(program, arguments, folder, monitor)
        };
        std::thread::scope(|scope| match std::thread::Builder::new().spawn_scoped(scope, confined) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => Err(unconfined().into()),
        })
    }
}
