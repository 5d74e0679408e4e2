//! The program's binaries, and whether they have debug info.

use std::path::{Path, PathBuf};

use offsight_host::Warning;
use offsight_image::{DebugSearch, Image};
use offsight_resolver::{Cause, Code, Diagnostic, Module, Role, Unseen};
use offsight_source::is_installed;

use crate::{Context, Error, Stop};

/// An executable, a library or a JIT-compiled object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ModuleInfo {
    /// The file, or a name for what exists only in memory.
    pub path: PathBuf,
    /// It holds code for an accelerator, such as a SYCL kernel.
    pub is_device: bool,
    /// In hexadecimal.
    pub build_id: Option<String>,
    /// The file that holds its DWARF, or why none can be used.
    pub debug_file: Result<PathBuf, Error>,
}

/// Why a binary has no debug info that can be used, or not all of it.
pub fn lack_of_debug_info(image: &Image) -> Option<Error> {
    let name = image.file_name();
    if image.debug_file().is_none() {
        let remedy = "build it with -g, or give its debug file's folder with --debug-dir";
        return Some(Error::new(
            format!("`{name}` has no debug info"),
            DebugSearch::debuginfod_remedy()
                .filter(|_| image.elf().build_id().is_some())
                .map_or_else(|| remedy.into(), |more| format!("{remedy}; {more}")),
        ));
    }
    match image.debug_info().and_then(|info| info.damage().map_or(Ok(info), Err)) {
        Err(why) => {
            Some(Error::new(format!("the debug info of `{name}` cannot be read: {why}"), "copy or build it again"))
        }
        Ok(info) => info.missing_files().first().map(|file| {
            let cause = format!(
                "part of the debug info of `{name}` is in `{}`, which is missing or from another build",
                file.display()
            );
            let remedy = "put it beside the binary, or give its folder with --debug-dir; for a copy that is newer than the core, pass --trust-files";
            Error::new(cause, remedy)
        }),
    }
}

impl Stop {
    /// The executable, then the libraries, then device code. This loads the debug info of them all.
    pub fn modules(&self) -> Vec<ModuleInfo> {
        let describe = |image: &Image, is_device| ModuleInfo {
            path: image.path().to_path_buf(),
            is_device,
            build_id: image.elf().build_id().map(|id| id.to_string()),
            debug_file: self
                .why_undescribed(image)
                .map_or_else(|| Ok(image.debug_file().unwrap_or(image.path()).to_path_buf()), Err),
        };
        self.target().modules().iter().map(|module| describe(&module.image, module.is_device)).collect()
    }

    fn target_warnings(&self) -> impl Iterator<Item = &Warning> {
        let of_stop = self.0.opened.host.iter().flat_map(|stop| stop.warnings());
        of_stop.chain(self.0.opened.hosted.iter().flat_map(|hosted| &*hosted.warnings))
    }

    /// The binaries that are not used because they may have changed since the program ran, each with its warning.
    pub fn changed_files(&self) -> impl Iterator<Item = (&Path, Error)> {
        self.target_warnings().filter_map(|warning| match warning {
            Warning::ChangedFile { path, .. } => Some((path.as_path(), Error::warning(warning))),
            _ => None,
        })
    }

    /// Where a source file may be, with a server's copy if it is not here. Compiling a unit needs its headers too.
    pub(crate) fn source_candidates(&self, file: &Path, with_headers: bool) -> Vec<PathBuf> {
        let (options, modules) = (self.options(), self.target().modules());
        let search = DebugSearch { sysroot: options.sysroot.clone(), ..DebugSearch::default() };
        let mut all: Vec<_> =
            self.local_sources().candidates(file).into_iter().map(|path| search.followed(path)).collect();
        let is_here = all.iter().any(|path| path.is_file());
        // Where the binary was gone or rebuilt, its sources are not likely to be the same.
        let is_doubtful = |image: &Image| !is_here || image.is_fetched() && options.source_dirs.is_empty();
        let is_wanted = |header: &Path| with_headers && !is_installed(header);
        let mut images = modules.iter().map(|module| &module.image).filter(|image| is_doubtful(image));
        all.splice(..0, images.find_map(|image| image.fetch_source(file, &is_wanted)));
        all
    }

    fn why_undescribed(&self, image: &Image) -> Option<Error> {
        let changed = self.changed_files().find(|(path, _)| *path == image.path());
        changed.map(|(_, warning)| warning).or_else(|| lack_of_debug_info(image))
    }
}

impl Context<'_> {
    /// Names a file that is not used, in a refusal for the lack of something that the file may hold.
    pub(crate) fn blame_changed_file(&self, refusal: &mut Diagnostic) {
        use Code::*;
        let Some((_, warning)) = self.stop.changed_files().next() else { return };
        let is_lack =
            matches!(refusal.code, UnknownName | NoMember | NotInScope | Ambiguous | OptimisedOut | Unreadable);
        if is_lack || refusal.code.is_missing_code() {
            let help = warning.to_string();
            if !refusal.help.contains(&help) {
                refusal.help.insert(0, help);
            }
        }
    }

    /// Says how to supply a library, if one is missing and the refusal may come from that.
    pub(crate) fn blame_missing_library(&self, refusal: &mut Diagnostic) {
        if refusal.cause != Some(Cause::MissingLibrary) {
            return;
        }
        let is_library = |it: &&Warning| matches!(it, Warning::MissingLibrary(_) | Warning::MismatchedLibrary { .. });
        let missing: Vec<&Warning> = self.stop.target_warnings().filter(is_library).collect();
        let is_snapshot = self.stop.0.opened.host.as_ref().is_some_and(|host| host.is_snapshot());
        let help = match missing[..] {
            [only] => Error::warning(only).to_string(),
            [first, ..] => {
                format!("{} libraries are missing, which `offsight doctor` lists; {}", missing.len(), first.remedy())
            }
            [] if is_snapshot => "a snapshot leaves libraries out; try the core that it was made from".into(),
            [] => return,
        };
        if !refusal.help.contains(&help) {
            refusal.help.push(help);
        }
    }

    pub(crate) fn warnings(&self) -> Vec<Error> {
        self.stop.warnings().into_iter().chain(self.damage_here()).collect()
    }

    fn damage_here(&self) -> Option<Error> {
        let name = self.frame.has_damaged_debug_info().then(|| self.frame.module_name(self.db))??;
        let cause = format!("the debug info of `{name}` is damaged, so this frame's variables are not known");
        Some(Error::new(cause, "copy or build it again"))
    }

    /// Adds which file is at fault to the refusal of a name in a frame without variables.
    pub(crate) fn blame_frame(&self, refusal: &mut Diagnostic) {
        let own = self.frame.module().and_then(|module| self.stop.why_undescribed(module.image(self.db)));
        let culprit = match self.frame.scope(self.db).unseen(self.db) {
            Some(Unseen::NoVariables | Unseen::Damaged) => own.or_else(|| self.damage_here()),
            _ => None,
        };
        if let Some((Error { cause, remedy, .. }, general)) = culprit.zip(refusal.help.last_mut()) {
            *general = format!("{cause}; {remedy}");
        }
    }

    /// Adds to a refusal of a name that debug info is missing, if it is.
    pub(crate) fn blame_debug_info(&self, refusal: &mut Diagnostic) {
        let missing = |module: &Module| self.stop.why_undescribed(module.image(self.db));
        let has_lines = self.frame.line().is_some();
        let is_in_no_module = self.frame.thread().is_some() && self.frame.module_name(self.db).is_none();
        let own = self.frame.module().filter(|module| module.role(self.db) != Role::Runtime);
        // A program without debug info may well be stopped in a library that has some.
        let culprit = own
            .as_ref()
            .and_then(missing)
            .or_else(|| self.modules().first().and_then(missing))
            .or_else(|| self.damage_here());
        if let Some(Error { cause, remedy, .. }) = culprit {
            if refusal.code == Code::UnknownName && (!has_lines || own.is_none()) {
                refusal.code = Code::NoDebugInfo;
                refusal.message = format!("this name cannot be looked up, because {cause}");
                refusal.help = vec![remedy];
            } else {
                refusal.help.insert(0, format!("{cause}; {remedy}"));
            }
        } else if let Some(warning) = self.warnings().first().filter(|_| is_in_no_module) {
            refusal.help = vec![format!("this frame's locals are unknown, perhaps because {warning}")];
        } else if !has_lines && self.frame.thread().is_some() {
            let number = self.frame.number();
            refusal.help.push(format!(
                "frame {number} has no debug info, so it has no locals; build its code with -g, or choose another frame"
            ));
        } else if !has_lines && refusal.code != Code::IncompleteType {
            refusal
                .help
                .push("only global names are in scope; choose a place in a function with --at FILE:LINE".into());
        }
        let is_unfetched = |module: &Module| {
            let image = module.image(self.db);
            module.role(self.db) == Role::Host && image.awaits_server() && image.elf().build_id().is_some()
        };
        if refusal.code == Code::UnknownName && self.modules().iter().any(is_unfetched) {
            let remedy = "if it is private to a library, `offsight doctor` downloads the debug info of them all";
            refusal.help.push(DebugSearch::debuginfod_remedy().unwrap_or(remedy).into());
        }
    }
}
