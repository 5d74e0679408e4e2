//! Chooses the compiler: the one that the user named, or the one on `PATH` that is most like the program's.
//!
//! The program's files only say which kind and version is wanted. They never supply a name or a path.

use std::fmt;
use std::path::{Path, PathBuf};

use offsight_image::Monitor;

use crate::{Cache, Failure, Remedy, Stamp, Unavailable, cache, subprocess};

/// Older ones write typed pointers in their IR, or do not know recent GPUs.
const OLDEST_CLANG: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gcc,
    Clang,
    Intel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub family: Family,
    major: u32,
    minor: u32,
}

impl Version {
    /// Reads a unit's producer, or what `--version` prints.
    pub fn parse(text: &str) -> Option<Version> {
        let line = text.lines().next()?;
        let (family, rest) = match (line.split_once("DPC++/C++ Compiler "), line.split_once("clang version ")) {
            (Some((_, rest)), _) => (Family::Intel, rest),
            (_, Some((_, rest))) => (Family::Clang, rest),
            _ if line.starts_with("GNU C") => (Family::Gcc, line),
            _ if text.contains("Free Software Foundation") => (
                Family::Gcc,
                line.rsplit_once(") ").filter(|(_, rest)| rest.contains('.')).or(line.split_once(") "))?.1,
            ),
            _ => return None,
        };
        rest.split(' ').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Version { family, major: numbers.next()??, minor: numbers.next()?? })
        })
    }

    /// `machine` is as in a target triple.
    fn names(self, machine: &str) -> Vec<String> {
        match self.family {
            Family::Gcc if machine != std::env::consts::ARCH => {
                let vendors =
                    ["", "-conda", "-none", "-unknown"].map(|vendor| format!("{machine}{vendor}-linux-gnu-g++"));
                [format!("{machine}-linux-gnu-g++-{}", self.major)].into_iter().chain(vendors).collect()
            }
            Family::Gcc => {
                let of_conda = format!("{}-conda-linux-gnu-g++", std::env::consts::ARCH);
                vec![format!("g++-{}", self.major), "g++".into(), "c++".into(), of_conda]
            }
            Family::Clang => vec![format!("clang++-{}", self.major), "clang++".into(), "c++".into()],
            Family::Intel => vec!["icpx".into()],
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.family {
            Family::Gcc => "g++",
            Family::Clang => "clang",
            Family::Intel => "icpx",
        };
        write!(f, "{name} {}.{}", self.major, self.minor)
    }
}

#[derive(Clone)]
pub struct Compiler {
    pub path: PathBuf,
    pub version: Version,
    /// Changes when the compiler is replaced.
    pub identity: String,
}

/// A relative entry of `PATH` would find what lies beside a stranger's core.
pub fn on_path(name: &Path) -> Option<PathBuf> {
    let folders =
        std::env::split_paths(&std::env::var_os("PATH")?).filter(|folder| folder.is_absolute()).collect::<Vec<_>>();
    which::which_in_global(name, std::env::join_paths(folders).ok()).ok()?.find(|path| path.is_absolute())
}

impl Compiler {
    /// Without a `launcher`, no process is started, and only a compiler whose version is cached is found.
    pub fn choose(
        named: Option<&Path>,
        wanted: Option<Version>,
        machine: &str,
        cache: &Cache,
        launcher: Option<&Monitor>,
    ) -> Result<Compiler, Failure> {
        if let Some(name) = named {
            let path = if name.components().count() == 1 {
                on_path(name)
            } else {
                std::path::absolute(name).ok().filter(|path| path.is_file())
            };
            let path = path.ok_or_else(|| {
                Unavailable::new(format!("`{}` is not a program", name.display()), Remedy::NameCompiler)
            })?;
            return Compiler::at(path, cache, launcher);
        }
        let wanted = wanted
            .ok_or_else(|| Unavailable::new("the program was not built by g++, clang or icpx", Remedy::NameCompiler))?;
        let mut other = None;
        for path in wanted.names(machine).iter().filter_map(|name| on_path(name.as_ref())) {
            match Compiler::at(path, cache, launcher) {
                Ok(compiler) if compiler.version == wanted => return Ok(compiler),
                Ok(compiler) if compiler.version.family == wanted.family => _ = other.get_or_insert(compiler),
                Err(Failure::Cancelled) => return Err(Failure::Cancelled),
                _ => {}
            }
        }
        other.ok_or_else(|| {
            let is_cross = wanted.family == Family::Gcc && machine != std::env::consts::ARCH;
            let name = if is_cross { format!(" as `{machine}-linux-gnu-g++`") } else { String::new() };
            let cause = format!("the program's compiler, {wanted}, is not on PATH{name}");
            Unavailable::new(cause, Remedy::InstallCompiler).into()
        })
    }

    /// The one that the user named, or else `clang++` or the newest `clang++-N`. Only clang can compile CUDA for the host.
    pub fn clang(named: Option<&Path>, cache: &Cache, launcher: Option<&Monitor>) -> Result<Compiler, Failure> {
        let fits =
            |compiler: &Compiler| compiler.version.family == Family::Clang && compiler.version.major >= OLDEST_CLANG;
        let missing = |cause: String| Unavailable::new(cause, Remedy::InstallClang(OLDEST_CLANG));
        if named.is_some() {
            let compiler = Compiler::choose(named, None, std::env::consts::ARCH, cache, launcher)?;
            let cause = format!("{} cannot compile device code for the host", compiler.version);
            return if fits(&compiler) { Ok(compiler) } else { Err(missing(cause).into()) };
        }
        let numbered = (OLDEST_CLANG..OLDEST_CLANG + 40).rev().map(|major| format!("clang++-{major}"));
        for path in ["clang++".into()].into_iter().chain(numbered).filter_map(|name: String| on_path(name.as_ref())) {
            match Compiler::at(path, cache, launcher) {
                Ok(compiler) if fits(&compiler) => return Ok(compiler),
                Err(Failure::Cancelled) => return Err(Failure::Cancelled),
                _ => {}
            }
        }
        Err(missing("device code needs clang++, and no recent one is on PATH".into()).into())
    }

    fn at(path: PathBuf, cache: &Cache, launcher: Option<&Monitor>) -> Result<Compiler, Failure> {
        let environment = ["CPATH", "CPLUS_INCLUDE_PATH"].map(std::env::var_os);
        let identity = cache::key([format!("{path:?} {:?} {environment:?}", Stamp::of(&path))]);
        let name = format!("{identity}.version");
        let printed = match cache.read(&name) {
            Some(printed) => String::from_utf8_lossy(&printed).into_owned(),
            None => {
                let unasked = || {
                    Unavailable::new(
                        "the compiler has not been run yet",
                        Remedy::Other("evaluate an expression once, where a compiler may be started"),
                    )
                };
                subprocess::run(
                    &path,
                    &["--version".into()],
                    subprocess::work_folder()?.path(),
                    launcher.ok_or_else(unasked)?,
                )?
                .messages
            }
        };
        let version = Version::parse(&printed).ok_or_else(|| {
            Unavailable::new(format!("`{}` is not g++, clang or icpx", path.display()), Remedy::NameCompiler)
        })?;
        if !cache.touch(&name) {
            cache.write(&name, printed.as_bytes());
        }
        Ok(Compiler { path, version, identity })
    }

    pub fn is_gcc(&self) -> bool {
        self.version.family == Family::Gcc
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn producers_and_banners_name_the_same_versions() {
        let read = |text| super::Version::parse(text).map(|version| version.to_string()).unwrap_or_default();
        assert_eq!(read("GNU C++20 12.2.0 -mtune=generic -g"), "g++ 12.2");
        assert_eq!(
            read("g++ (Debian 12.2.0-14) 12.2.0\nCopyright (C) 2022 Free Software Foundation, Inc."),
            "g++ 12.2"
        );
        assert_eq!(read("g++ (GCC) 14.2.1 20240912 (Red Hat 14.2.1-3)\nFree Software Foundation"), "g++ 14.2");
        assert_eq!(read("Debian clang version 22.1.8 (1~deb12u1)"), "clang 22.1");
        assert_eq!(read("clang based Intel(R) oneAPI DPC++/C++ Compiler 2025.3.2 (2025.3.2.20260112)"), "icpx 2025.3");
        assert_eq!(read("clang version ../../tmp/evil"), "");
    }
}
