//! `doctor`: what was found and what is missing, each with its remedy.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use offsight_session::Session;
use offsight_workspace::{Error, ModuleInfo, Options, escape};
use symbolic::common::DebugId;

use crate::arguments::{Sources, TargetArguments};
use offsight_report::text::count;
use offsight_report::{Outcome, Status};

const COMPILERS: [&str; 4] = ["icpx", "g++", "clang++", "c++"];
const CAP_SYS_PTRACE: u32 = 19;

type Finding = Result<String, Error>;

fn report(topic: &str, finding: Finding) -> io::Result<()> {
    match finding {
        Ok(found) => writeln!(io::stdout(), "ok       {topic}: {}", escape(&found)),
        Err(Error { cause, remedy, .. }) => {
            writeln!(io::stdout(), "missing  {topic}: {cause}\n         remedy: {remedy}")
        }
    }
}

pub fn run(target: &TargetArguments, sources: &Sources) -> Outcome {
    let mut opened = target.is_given().then(|| target.open_quietly(sources)).transpose();
    if let Ok(Some(session)) = &opened {
        examine(session)?;
    }
    let model_files: Vec<PathBuf> = sources.models.iter().cloned().chain(Options::user_model_file()).collect();
    let models = model_files.iter().fold("built-in".to_string(), |text, file| format!("{text}, {}", file.display()));
    if opened.is_ok() {
        report("models", Ok(models))?;
    }
    let installed = compiler(sources.cxx.as_deref());
    match &mut opened {
        Ok(Some(session)) if installed.is_ok() && session.frame().file.is_some() => examine_compiling(session)?,
        _ => report("compiler", installed)?,
    }
    if let Some(remedy) = offsight_image::DebugSearch::debuginfod_remedy() {
        report("debuginfod", Err(Error::new("no server can be asked", remedy)))?;
    }
    report("sandbox", sandbox(opened.as_ref().ok().and_then(Option::as_ref)))?;
    report("cache", cache())?;
    report("ptrace", ptrace())?;
    report("core dumps", core_dumps())?;
    opened?;
    Ok(Status::Answered)
}

/// The id under which symbol servers keep an ELF file: the first 16 bytes of its build id, as a GUID.
fn debug_id(build_id: &str) -> Option<DebugId> {
    let mut guid = [0; 16];
    for (byte, digits) in guid.iter_mut().zip(build_id.as_bytes().chunks(2)) {
        *byte = u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    }
    DebugId::from_guid_age(&guid, 0).ok()
}

fn describe(module: &ModuleInfo) -> String {
    let mut text = module.path.display().to_string();
    if let Some((build_id, debug_id)) = module.build_id.as_ref().and_then(|id| Some((id, debug_id(id)?))) {
        text += &format!(", build id {build_id}, debug id {debug_id}");
    }
    if let Some(separate) = module.debug_file.as_ref().ok().filter(|file| **file != module.path) {
        text += &format!(", debug info in {}", separate.display());
    }
    text
}

fn examine(session: &Session) -> io::Result<()> {
    let modules = session.modules();
    let Some((executable, others)) = modules.split_first() else { return Ok(()) };
    if session.is_gpu() {
        report("device code", Ok(count(modules.len(), "cubin")))?;
    } else {
        report("executable", Ok(describe(executable)))?;
    }
    report("debug info", executable.debug_file.clone().map(|file| file.display().to_string()))?;
    session.warnings().into_iter().try_for_each(|warning| report("target", Err(warning)))?;

    let (device, libraries): (Vec<&ModuleInfo>, Vec<&ModuleInfo>) = others.iter().partition(|module| module.is_device);
    libraries
        .iter()
        .filter(|module| module.debug_file.is_ok())
        .try_for_each(|module| report("library", Ok(describe(module))))?;
    let bare = libraries.iter().filter(|module| module.debug_file.is_err());
    let bare: Vec<_> = bare.map(|module| module.path.file_name().unwrap_or_default().to_string_lossy()).collect();
    if !bare.is_empty() {
        let remedy =
            "only to see variables inside them: install their debug packages, give --debug-dir, or set DEBUGINFOD_URLS";
        report("libraries", Err(Error::new(format!("no usable debug info for {}", bare.join(", ")), remedy)))?;
    }
    // A GPU's dump also holds the driver's own code, which never has debug info.
    if !device.is_empty() && !session.is_gpu() {
        let finding = match device.iter().filter(|module| module.debug_file.is_ok()).count() {
            0 => Err(Error::new(
                "no JIT object has debug info",
                "build the kernels with -g -O0, and stop after one was launched",
            )),
            described => Ok(format!("{}, {described} with debug info", count(device.len(), "JIT object"))),
        };
        report("kernels", finding)?;
    }
    if session.thread().is_some() {
        let (topic, number) = match session.gpu_stop() {
            Some(stop) => ("lanes", stop.kernels.iter().map(|kernel| kernel.lanes).sum()),
            None => ("threads", session.threads().len()),
        };
        report(topic, Ok(format!("{number}; the default place is {}", offsight_report::text::place(session))))?;
    }
    if let Some(file) = session.frame().file {
        let lost = || {
            Error::new(
                format!("`{}` was not found", file.display()),
                "to see source lines and to compile missing code, give its folder with --source-dir",
            )
        };
        report("source", session.source_line().map(|_| file.display().to_string()).ok_or_else(lost))?;
    }
    Ok(())
}

/// What would compile missing code at the default place.
fn examine_compiling(session: &mut Session) -> io::Result<()> {
    let setup = match session.place().compiler_setup() {
        Ok(setup) => setup,
        Err(missing) => return report("compiler", Err(missing)),
    };
    report("compiler", Ok(format!("{}, for {}", setup.compiler.display(), setup.source.display())))?;
    if setup.assumptions.is_empty() {
        return report("flags", Ok(format!("from {}", setup.flags_origin)));
    }
    let assumed =
        |doubt: &Error| Error::new(format!("some expressions are refused, because {}", doubt.cause), &doubt.remedy);
    setup.assumptions.iter().try_for_each(|doubt| report("flags", Err(assumed(doubt))))
}

fn sandbox(session: Option<&Session>) -> Finding {
    if let Some(why) = session.and_then(|session| offsight_session::enter(session, |it| it.process.why_foreign())) {
        return Err(Error::new(why, "to call and compile code, run offsight on a machine of the program's kind"));
    }
    let remedy = "to call and compile code, allow ptrace and seccomp for child processes; all else works without";
    let started = offsight_sandbox::start().map_err(|refusal| Error::new(refusal.message, remedy));
    started.map(|_| "the program's functions and compiled code can be run".into())
}

fn cache() -> Finding {
    let remedy = "to keep indexes and compiled code between runs, set XDG_CACHE_HOME to a folder that you can write";
    let folder = Options::default().cache().ok_or_else(|| Error::new("there is no home folder", remedy))?;
    let probe = offsight_image::create_private_folder(&folder);
    probe.map_err(|error| Error::new(format!("`{}` cannot be written: {error}", folder.display()), remedy))?;
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries(&folder).flat_map(|part| entries(&part.path()));
    let bytes: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
    Ok(format!("{}, {} MiB; it is safe to delete", folder.display(), bytes >> 20))
}

/// Looks for a compiler without running it.
fn compiler(named: Option<&Path>) -> Finding {
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let find = |name: &Path| match name.components().count() {
        1 => folders.iter().map(|folder| folder.join(name)).find(is_program),
        _ => Some(name.to_path_buf()).filter(is_program),
    };
    let wanted = named.map_or_else(|| COMPILERS.map(Path::new).to_vec(), |name| vec![name]);
    let found: Vec<String> = wanted.into_iter().filter_map(find).map(|path| path.display().to_string()).collect();
    match named {
        _ if !found.is_empty() => Ok(found.join(", ")),
        Some(name) => Err(Error::new(format!("`{}` is not a program", name.display()), "correct the path after --cxx")),
        None => Err(Error::new(
            "no C++ compiler is on PATH",
            "to compile the code that a binary lacks, install one, or give --cxx PATH",
        )),
    }
}

fn setting(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_string()
}

fn ptrace() -> Finding {
    let status = setting("/proc/self/status");
    let capabilities =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    let is_privileged = capabilities.is_some_and(|bits| bits >> CAP_SYS_PTRACE & 1 == 1);
    match setting("/proc/sys/kernel/yama/ptrace_scope").as_str() {
        _ if capabilities.is_none() => {
            Err(Error::new("there is no /proc, so --pid cannot work", "open a core instead"))
        }
        "3" => {
            Err(Error::new("kernel.yama.ptrace_scope is 3, which forbids --pid until a reboot", "open a core instead"))
        }
        _ if is_privileged => Ok("--pid may read any process".into()),
        scope @ ("1" | "2") => Err(Error::new(
            format!("kernel.yama.ptrace_scope is {scope}, so --pid is denied"),
            "run as root, or have root run `sysctl kernel.yama.ptrace_scope=0`",
        )),
        _ => Ok("--pid may read your own processes".into()),
    }
}

fn core_dumps() -> Finding {
    let limits = setting("/proc/self/limits");
    let limit = limits.lines().find_map(|line| line.strip_prefix("Max core file size")?.split_whitespace().next());
    let pattern = setting("/proc/sys/kernel/core_pattern");
    match pattern.strip_prefix('|').and_then(|command| command.split(' ').next()) {
        Some(handler) => Ok(format!("the kernel hands them to {handler}")),
        None if pattern.is_empty() => Err(Error::new("the kernel writes none", "take one with `gcore PID`")),
        None if limit == Some("0") => Err(Error::new(
            "a crash in this shell leaves none",
            "run `ulimit -c unlimited` before the program, or use `gcore PID`",
        )),
        None => Ok(format!("the kernel writes them to `{pattern}`")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_debug_id_is_the_build_id_as_a_little_endian_guid() {
        let id = super::debug_id("000102030405060708090a0b0c0d0e0f10111213").unwrap();
        assert_eq!(id.to_string(), "03020100-0504-0706-0809-0a0b0c0d0e0f");
    }
}
