//! Fetches files from the user's debuginfod servers, through elfutils' client, which has their settings and a cache.

use std::env;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::{BuildId, DebugSearch, create_private_folder};

const CLIENT: &str = "debuginfod-find";
/// How soon a download notices that it is cancelled.
const POLL: Duration = Duration::from_millis(50);

pub(crate) fn has_servers() -> bool {
    env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.as_bytes().trim_ascii().is_empty())
}

/// The debug file that the client has already, where debuginfod-client-config(7) says that its cache is.
pub(super) fn cached(id: &BuildId) -> Option<PathBuf> {
    if !has_servers() {
        return None;
    }
    let folder = env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(|| {
        let home = env::home_dir()?;
        let caches = env::var_os("XDG_CACHE_HOME").map_or_else(|| home.join(".cache"), PathBuf::from);
        Some(home.join(".debuginfod_client_cache"))
            .filter(|old| old.is_dir())
            .or(Some(caches.join("debuginfod_client")))
    });
    Some(folder?.join(id.as_str()).join("debuginfo"))
}

/// The bytes that have come and their total, from a line such as `Progress 10 / 200`.
fn progress(line: &[u8]) -> Option<(u64, u64)> {
    let (done, total) = str::from_utf8(line).ok()?.strip_prefix("Progress ")?.split_once(" / ")?;
    Some((done.parse().ok()?, total.trim().parse().ok()?))
}

impl DebugSearch {
    /// What to do, if the user has set servers up and they cannot be asked.
    pub fn debuginfod_remedy() -> Option<&'static str> {
        let has_client =
            || env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it.join(CLIENT).is_file());
        let remedy =
            "DEBUGINFOD_URLS is set, but `debuginfod-find` is not on PATH: install elfutils' debuginfod client";
        (has_servers() && !has_client()).then_some(remedy)
    }

    /// The client's copy of a file. `what` names it for whoever waits.
    fn download(&self, kind: &str, id: &BuildId, source: Option<&Path>, what: &str) -> Option<PathBuf> {
        if !has_servers() || id.as_str().is_empty() || self.monitor.is_cancelled() {
            return None;
        }
        let mut command = Command::new(CLIENT);
        command.args(["-v", kind, id.as_str()]).args(source);
        let started = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut client = started.inspect_err(|error| tracing::info!(%error, "{CLIENT} did not start")).ok()?;
        let (report, reports) = mpsc::channel();
        let lines = BufReader::new(client.stderr.take()?).split(b'\n').map_while(Result::ok);
        // Without the thread, the channel closes at once.
        let _ = std::thread::Builder::new()
            .spawn(move || lines.filter_map(|line| progress(&line)).try_for_each(|now| report.send(now)));

        let name = format!("downloading {what}");
        let (mut task, mut size) = (self.monitor.start(&name, None), 0);
        loop {
            match reports.recv_timeout(POLL) {
                _ if self.monitor.is_cancelled() => break drop(client.kill()),
                Ok((done, total)) => {
                    if std::mem::replace(&mut size, total) != total {
                        drop(task);
                        task = self.monitor.start(&name, Some(total).filter(|total| *total > 0));
                    }
                    task.report(done);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let is_found = client.wait().is_ok_and(|status| status.success());
        tracing::info!(kind, %id, ?source, is_found, "asked debuginfod");
        if !is_found {
            return None;
        }
        let mut printed = Vec::new();
        client.stdout.take()?.read_to_end(&mut printed).ok()?;
        std::path::absolute(OsStr::from_bytes(printed.trim_ascii())).ok()
    }

    /// A link in our own cache that gives a download its real name, and a source its place among the others.
    fn linked(&self, id: &BuildId, name: &Path, download: PathBuf) -> PathBuf {
        let link = || {
            let root = self.cache_dir.as_ref()?.join("debuginfod");
            create_private_folder(&root).ok()?;
            let link = root.join(id.as_str()).join(name);
            if link.read_link().ok().as_ref() != Some(&download) {
                std::fs::create_dir_all(link.parent()?).ok()?;
                let _ = std::fs::remove_file(&link);
                std::os::unix::fs::symlink(&download, &link).ok()?;
            }
            Some(link)
        };
        link().unwrap_or(download)
    }

    pub(super) fn fetch_debug_file(&self, id: &BuildId, owner: &Path) -> Option<PathBuf> {
        self.download("debuginfo", id, None, &format!("the debug info of {}", owner.file_name()?.display()))
    }

    /// The executable or library with this build id, which the program had at `recorded`.
    pub fn fetch_binary(&self, id: &BuildId, recorded: &Path) -> Option<PathBuf> {
        let name = recorded.file_name()?;
        let download = self.download("executable", id, None, &name.to_string_lossy())?;
        Some(self.linked(id, &Path::new("binary").join(name), download))
    }

    pub(crate) fn fetch_source(&self, id: &BuildId, recorded: &Path) -> Option<PathBuf> {
        // The client takes no other, and a relative path could look like one of its options.
        if !recorded.is_absolute() {
            return None;
        }
        let mut inside = PathBuf::new();
        for part in recorded.components() {
            match part {
                Component::Normal(name) => inside.push(name),
                Component::ParentDir => _ = inside.pop(),
                _ => {}
            }
        }
        let download = self.download("source", id, Some(recorded), &inside.file_name()?.to_string_lossy())?;
        Some(self.linked(id, &Path::new("source").join(inside), download))
    }

    /// Whether a binary came from a server.
    pub(crate) fn is_fetched(&self, binary: &Path) -> bool {
        self.cache_dir.as_ref().is_some_and(|cache| binary.starts_with(cache.join("debuginfod")))
    }
}
