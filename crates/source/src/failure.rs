//! Why the source or the compiler cannot be used, and what would help.

use std::path::PathBuf;

/// Something that the user can choose. Each front end has its own name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Compiler,
    Flags,
    SourceFolders,
    TrustFiles,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    NameCompiler,
    InstallCompiler,
    InstallClang(u32),
    GiveSourceFolder,
    GiveFlags,
    GiveSwitches,
    RestoreSources,
    TrustFiles,
    /// One that names no setting.
    Other(&'static str),
}

impl Remedy {
    pub fn text(&self, name: fn(Setting) -> &'static str) -> String {
        let (compiler, folders) = (name(Setting::Compiler), name(Setting::SourceFolders));
        match self {
            Remedy::NameCompiler => format!("name the program's g++, clang or icpx with {compiler}"),
            Remedy::InstallCompiler => format!("install it, or name a compatible one with {compiler}"),
            Remedy::InstallClang(oldest) => format!("install clang {oldest} or later, or name it with {compiler}"),
            Remedy::GiveSourceFolder => format!("give its folder with {folders}"),
            Remedy::GiveFlags => format!(
                "give the build's -D and -I flags with {}, even if it had none, or put its compile_commands.json beside the binary",
                name(Setting::Flags)
            ),
            Remedy::GiveSwitches => format!(
                "give the build's -std and its -O, -f and -m flags with {}, which without any are `-std=gnu++17 -O0` for clang 16 to 22",
                name(Setting::Flags)
            ),
            Remedy::RestoreSources => {
                format!("restore the sources that the program was built from, or give their folder with {folders}")
            }
            Remedy::TrustFiles => {
                format!(
                    "if it is a copy or was only touched, vouch for it with {}; otherwise restore it",
                    name(Setting::TrustFiles)
                )
            }
            Remedy::Other(text) => text.to_string(),
        }
    }
}

/// Something that is missing or unknown.
#[derive(Clone, Debug, PartialEq)]
pub struct Unavailable {
    pub cause: String,
    pub remedy: Remedy,
}

impl Unavailable {
    pub fn new(cause: impl Into<String>, remedy: Remedy) -> Unavailable {
        Unavailable { cause: cause.into(), remedy }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Unavailable(Unavailable),
    /// The file's checksum or size is not the one that the debug info records.
    Changed(PathBuf),
    /// Nothing can match the file, and it is newer than the program.
    Newer(PathBuf),
    Cancelled,
}

impl Failure {
    pub fn unavailable(&self) -> Unavailable {
        match self {
            Failure::Unavailable(missing) => missing.clone(),
            Failure::Changed(file) => Unavailable::new(
                format!("`{}` has changed since the program was built", file.display()),
                Remedy::RestoreSources,
            ),
            Failure::Newer(file) => Unavailable::new(
                format!("`{}` is newer than the program, and no checksum shows that it is the same", file.display()),
                Remedy::TrustFiles,
            ),
            Failure::Cancelled => Unavailable::new("the compiler was cancelled", Remedy::Other("try again")),
        }
    }
}

impl From<Unavailable> for Failure {
    fn from(missing: Unavailable) -> Failure {
        Failure::Unavailable(missing)
    }
}
