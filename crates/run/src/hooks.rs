//! The functions of a program's runtimes at which the tracer has work of its own.

use std::sync::Arc;

use offsight_host::live::ProcessMemory;
use offsight_image::{Image, is_runtime_library};
use offsight_target::LoadedModule;

use crate::tracee::SCRATCH_SIZE;

const PAGE: u64 = 4096;
/// Where `r_debug` has its `r_state`, which is 0 unless the list of libraries is being changed.
const LOADER_STATE: u64 = 24;
const LOADER: &str = "_dl_debug_state";
const STOP_THE_WORLD: &str = "_ZN11__sanitizer12StopTheWorldEPFvRKNS_20SuspendedThreadsListEPvES3_";
const LOADS_OR_EXECS: [&str; 11] =
    ["dlopen", "dlmopen", "execve", "execveat", "fexecve", "execv", "execvp", "execvpe", "execl", "execlp", "execle"];

/// In the order in which they get the debug registers that are left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hook {
    /// A JIT compiler has added or removed an object.
    Jit,
    /// The dynamic linker is about to change its list of libraries, or has. This holds the address of `r_debug`.
    Loader(Option<u64>),
    Sigaction,
    /// LeakSanitizer is about to trace the program, which it cannot while offsight does.
    LeakCheck,
}

/// A module's hooks, each with its address.
fn hooks_of(module: &LoadedModule, is_first: bool, checks_leaks: bool) -> Vec<(Hook, u64)> {
    let (image, name) = (&module.image, module.image.file_name());
    let find = |name| image.scan_for_symbol(name).map(|symbol| symbol.address.wrapping_add(module.bias));
    let is_runtime = is_runtime_library(&name);
    let mut hooks = Vec::new();
    if is_runtime || is_first && is_static(image) {
        hooks.extend(find(LOADER).map(|address| (Hook::Loader(find("_r_debug")), address)));
        hooks.extend(find("sigaction").map(|address| (Hook::Sigaction, address)));
    }
    if !is_runtime && !module.is_device {
        hooks.extend(find("__jit_debug_register_code").map(|address| (Hook::Jit, address)));
    }
    if checks_leaks && (is_first || name.contains("san")) {
        hooks.extend(find(STOP_THE_WORLD).map(|address| (Hook::LeakCheck, address)));
    }
    hooks
}

fn is_static(image: &Image) -> bool {
    image.dynamic().needed().next().is_none()
}

/// Whether the dynamic linker has yet to load the libraries of a program that has just been started.
pub(crate) fn awaits_loader(modules: &[LoadedModule]) -> bool {
    let is_loader = |module: &LoadedModule| module.image.dynamic().export(LOADER, None).is_some();
    modules.first().is_some_and(|first| first.link_map.is_none()) && modules.iter().any(is_loader)
}

pub(crate) fn is_loader_busy(memory: &ProcessMemory, rendezvous: Option<u64>) -> bool {
    rendezvous.and_then(|address| memory.word(address + LOADER_STATE)).is_some_and(|state| state as u32 != 0)
}

pub(crate) fn checks_leaks(executable: &Image, pid: u32) -> bool {
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let preloaded = environment.split(|byte| *byte == 0).find_map(|variable| variable.strip_prefix(b"LD_PRELOAD="));
    let is_library = |name: &[u8]| name.windows(4).any(|part| part == b"asan" || part == b"lsan");
    executable.dynamic().needed().chain(preloaded).any(is_library)
        || executable.dynamic().mentions("__asan_init")
        || executable.scan_for_symbol("__lsan_do_leak_check").is_some()
}

/// Whether the program may get more code: by loading a library, compiling a kernel, or becoming another program.
pub(crate) fn may_get_code(modules: &[LoadedModule]) -> bool {
    let uses = |module: &LoadedModule| LOADS_OR_EXECS.iter().any(|name| module.image.dynamic().mentions(name));
    modules.first().is_some_and(|first| is_static(&first.image))
        || modules.iter().any(|module| !is_runtime_library(&module.image.file_name()) && uses(module))
}

/// Unused bytes between the end of a module's code and the end of its page, in a module that is never unloaded.
pub(crate) fn scratch(modules: &[LoadedModule]) -> Option<u64> {
    let room = |module: &LoadedModule| {
        let elf = module.image.elf();
        let code = elf.loads().find(|segment| segment.executable && !segment.writable)?;
        let end = code.address.checked_add(code.memory_size)?;
        let page_end = end.checked_next_multiple_of(PAGE)?;
        let is_shared = elf.loads().any(|other| (end..page_end).contains(&other.address));
        (page_end - end >= SCRATCH_SIZE && !is_shared).then(|| (page_end - SCRATCH_SIZE).wrapping_add(module.bias))
    };
    let is_lasting =
        |module: &&LoadedModule| ["ld-", "libc."].iter().any(|it| module.image.file_name().starts_with(it));
    modules.iter().filter(is_lasting).chain(modules.first()).find_map(room)
}

/// The hooks of the modules that are loaded. Each module is searched once.
#[derive(Default)]
pub(crate) struct Hooks {
    pub checks_leaks: bool,
    modules: Vec<(LoadedModule, Vec<(Hook, u64)>)>,
    all: Vec<(Hook, u64)>,
}

pub(crate) fn is_same(a: &LoadedModule, b: &LoadedModule) -> bool {
    Arc::ptr_eq(&a.image, &b.image) && a.bias == b.bias
}

impl Hooks {
    pub fn update(&mut self, modules: &[LoadedModule]) {
        self.modules.retain(|(known, _)| modules.iter().any(|module| is_same(known, module)));
        for (index, module) in modules.iter().enumerate() {
            if !self.modules.iter().any(|(known, _)| is_same(known, module)) {
                self.modules.push((module.clone(), hooks_of(module, index == 0, self.checks_leaks)));
            }
        }
        self.all = self.modules.iter().flat_map(|(_, hooks)| hooks).copied().collect();
        if self.checks_leaks && self.all.iter().all(|(hook, _)| *hook != Hook::LeakCheck) {
            // A stripped sanitiser hides its function, which it calls from `exit`.
            let exit = |it: &LoadedModule| Some(it.image.dynamic().export("exit", None)?.symbol.address + it.bias);
            self.all.extend(modules.iter().find_map(exit).map(|address| (Hook::LeakCheck, address)));
        }
        self.all.sort();
    }

    pub fn at(&self, address: u64) -> Option<Hook> {
        self.all.iter().find(|(_, own)| *own == address).map(|(hook, _)| *hook)
    }

    pub fn all(&self) -> &[(Hook, u64)] {
        &self.all
    }
}
