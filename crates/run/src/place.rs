//! Follows the user's place through the modules that a program loads and unloads.

use offsight_symbols::{Breakpoints, Location, Resolution, Role, breakpoints};
use offsight_target::LoadedModule;
use offsight_workspace::{Context, Error, Stop, Variables, live};

use crate::hooks::{self, is_same};

/// These are only on the way to the program, though they may export a name such as `main`.
const WRAPPERS: [&str; 9] = ["sh", "ash", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "env"];

/// What is known of the place in one program. An `exec` starts another.
#[derive(Default)]
pub(crate) struct Place {
    /// The modules that were searched, and whether each had a location.
    searched: Vec<(LoadedModule, bool)>,
    /// Why there were no locations when the program started.
    pub miss: Option<Error>,
    /// There is a kernel that is not loaded.
    pub awaits_kernel: bool,
    /// Some of the place's code is optimised.
    pub is_optimised: bool,
}

/// Whether a location is in a module, or in a device image inside it.
fn is_in(location: &Location, module: &LoadedModule) -> bool {
    let path = module.image.path().as_os_str().as_encoded_bytes();
    let rest = location.module.as_os_str().as_encoded_bytes().strip_prefix(path);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"["))
}

/// SPIR-V may be compiled for the CPU.
fn is_for_gpu(location: &Location) -> bool {
    !location.is_loaded && !location.arch.starts_with("spir") && location.arch != std::env::consts::ARCH
}

fn is_wrapper(executable: &LoadedModule) -> bool {
    WRAPPERS.contains(&&*executable.image.file_name()) && !executable.image.elf().has_dwarf()
}

fn miss_of(resolution: &Resolution) -> Option<Error> {
    let mut miss = resolution.miss.clone()?;
    if !resolution.near.is_empty() {
        let near: Vec<String> = resolution.near.iter().map(|name| format!("`{name}`")).collect();
        miss.remedy = offsight_workspace::escape(&format!("did you mean {}?", near.join(", ")));
    }
    Some(miss)
}

impl Place {
    /// Searches a program that has loaded its libraries and not yet run. It fails if the place can never be reached.
    pub fn start(&mut self, stop: &Stop, request: &str) -> Result<Breakpoints, Error> {
        let modules = live::modules(stop);
        // One without debug info, such as an interpreter, is not expected to have the place itself.
        let (may_get_code, is_described) = (hooks::may_get_code(modules), modules[0].image.debug_file().is_some());
        let found = self.search(stop, request, &|_| true, is_described && !is_wrapper(&modules[0]) || !may_get_code)?;
        self.miss = miss_of(&found.resolution);
        if let Some(miss) = self.miss.clone().filter(|_| found.is_miss_final || !may_get_code) {
            return Err(miss);
        }
        let mut real = found.resolution.locations.iter().filter(|it| matches!(it.role, Role::Kernel | Role::Function));
        if found.loaded.is_empty() && real.clone().next().is_some() && real.all(is_for_gpu) {
            let remedy = "offsight stops only code that runs on the CPU; for a CUDA kernel, make it trap there and \
                          open its dump, as docs/gpus.md shows";
            return Err(Error::new(format!("`{request}` is in code that runs on a GPU"), remedy));
        }
        Ok(found)
    }

    /// Searches again after the modules have changed. `None` if that has made no difference.
    pub fn follow(&mut self, stop: &Stop, request: &str) -> Result<Option<Breakpoints>, Error> {
        let (modules, before) = (live::modules(stop), self.searched.clone());
        let had_location =
            |module: &LoadedModule| before.iter().find(|(it, _)| is_same(it, module)).map(|(_, had)| *had);
        let is_lost = |(old, had): &(LoadedModule, bool)| *had && modules.iter().all(|module| !is_same(old, module));
        let in_new = self.search(stop, request, &|module| had_location(module).is_none(), false)?;
        if in_new.resolution.locations.is_empty() && !before.iter().any(is_lost) {
            return Ok(None);
        }
        // Roles, and which line is the next with code, depend on all the modules that have any.
        self.search(stop, request, &|module| had_location(module) != Some(false), false).map(Some)
    }

    fn search(
        &mut self,
        stop: &Stop,
        request: &str,
        is_searched: &dyn Fn(&LoadedModule) -> bool,
        explains_miss: bool,
    ) -> Result<Breakpoints, Error> {
        let is_wrapper = is_wrapper(&live::modules(stop)[0]);
        let is_searched = |module: &LoadedModule| !is_wrapper && is_searched(module);
        let find = |context: &Context<'_>| breakpoints(context, request, &is_searched, explains_miss);
        let found = Context::enter(&stop.global_scope(), &Variables::new(), find)?;
        let locations = &found.resolution.locations;
        let has_location = |module: &LoadedModule| {
            self.searched.iter().any(|(known, had)| *had && is_same(known, module))
                || locations.iter().any(|location| is_in(location, module))
        };
        self.searched = live::modules(stop).iter().map(|module| (module.clone(), has_location(module))).collect();
        self.awaits_kernel |= locations.iter().any(|location| location.is_device && !location.is_loaded);
        Ok(found)
    }
}
