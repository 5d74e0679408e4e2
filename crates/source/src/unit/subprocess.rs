//! Runs the compiler: without a shell, in a folder of its own, with bounded time and memory.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use offsight_image::Monitor;

use crate::{Failure, Remedy, Unavailable};

const MAX_SECONDS: u64 = 600;
const MAX_CPU_SECONDS: u64 = 180;
const MAX_MESSAGES: u64 = 4 << 20;

pub struct Finished {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    /// Standard output and standard error.
    pub messages: String,
}

impl Finished {
    /// Where the first error is, and what it says.
    pub fn first_error(&self) -> Option<(&str, &str)> {
        self.messages
            .lines()
            .find_map(|line| line.split_once(": fatal error: ").or_else(|| line.split_once(": error: ")))
    }

    /// For a run that failed without an error in the source.
    pub fn failure(&self) -> Unavailable {
        if self.messages.contains("internal compiler error") {
            return Unavailable::new("the compiler crashed", Remedy::Other("print the variables that it uses"));
        }
        let first = self.messages.lines().next().unwrap_or("it printed nothing");
        Unavailable::new(
            format!("the compiler failed: {}", &first[..first.floor_char_boundary(200)]),
            Remedy::NameCompiler,
        )
    }
}

pub fn unwritable(error: std::io::Error) -> Unavailable {
    Unavailable::new(format!("temporary files cannot be written: {error}"), Remedy::Other("make room, or set TMPDIR"))
}

pub fn work_folder() -> Result<tempfile::TempDir, Unavailable> {
    offsight_image::private_temporary_folder().map_err(unwritable)
}

/// Ends the compiler's own children with it.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            limits::kill_group(&mut self.0);
            _ = self.0.wait();
        }
    }
}

pub fn run(program: &Path, arguments: &[OsString], folder: &Path, monitor: &Monitor) -> Result<Finished, Failure> {
    let failed = |error: std::io::Error| {
        Unavailable::new(format!("`{}` cannot be run: {error}", program.display()), Remedy::NameCompiler)
    };
    let path = folder.join("messages");
    let output = File::create(&path).map_err(failed)?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env("LC_ALL", "C").env("TMPDIR", folder).env("CCACHE_DISABLE", "1");
    command.env_remove("DEPENDENCIES_OUTPUT").env_remove("SUNPRO_DEPENDENCIES");
    command.stdin(Stdio::null()).stdout(output.try_clone().map_err(failed)?).stderr(output);
    limits::apply(&mut command);
    let (mut running, start) = (Running(command.spawn().map_err(failed)?), Instant::now());
    let status = loop {
        match running.0.try_wait().map_err(failed)? {
            Some(status) => break status.code(),
            None if monitor.is_cancelled() => return Err(Failure::Cancelled),
            None if start.elapsed().as_secs() >= MAX_SECONDS => {
                return Err(Unavailable::new(
                    format!("the compiler did not finish in {MAX_SECONDS} seconds"),
                    Remedy::Other("simplify the expression"),
                )
                .into());
            }
            // A small unit is preprocessed in ten milliseconds.
            None => {
                std::thread::sleep((start.elapsed() / 32).clamp(Duration::from_micros(200), Duration::from_millis(2)))
            }
        }
    };
    let mut messages = Vec::new();
    File::open(&path).and_then(|file| file.take(MAX_MESSAGES).read_to_end(&mut messages)).map_err(failed)?;
    Ok(Finished { status, messages: String::from_utf8_lossy(&messages).into_owned() })
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod limits {
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command};

    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    use nix::sys::signal::{Signal, killpg};
    use nix::unistd::Pid;

    pub fn apply(command: &mut Command) {
        let limit = || {
            let all = [
                (Resource::RLIMIT_AS, 8 << 30),
                (Resource::RLIMIT_FSIZE, 2 << 30),
                (Resource::RLIMIT_CPU, super::MAX_CPU_SECONDS),
                (Resource::RLIMIT_CORE, 0),
            ];
            for (resource, most) in all {
                let most = getrlimit(resource)?.0.min(most);
                setrlimit(resource, most, most)?;
            }
            Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)
        };
        // SAFETY: between fork and exec the closure only makes system calls; it takes no lock and allocates nothing.
        unsafe { command.process_group(0).pre_exec(limit) };
    }

    pub fn kill_group(child: &mut Child) {
        _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    }
}

#[cfg(not(target_os = "linux"))]
mod limits {
    pub fn apply(_: &mut std::process::Command) {}

    pub fn kill_group(child: &mut std::process::Child) {
        _ = child.kill();
    }
}
