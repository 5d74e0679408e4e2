//! A story of `job.cpp`, started by a real launcher.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::common::{processes, tools};
use crate::{has_lines, offsight};

const PATIENCE: Duration = Duration::from_secs(300);
/// Each rank runs in a folder of its own, for its core. The script outlives it, so that the launcher kills no other.
const WRAPPER: &str = r#"mkdir "rank$OMPI_COMM_WORLD_RANK$PMI_RANK" && cd "$_" && echo $$ >wrapper
ulimit -c unlimited
"$@"
touch ended
exec sleep 600"#;

/// Builds the program once for each of `openmpi` and `mpich`, with a compiler and its flags.
pub fn program(mpi: &str, build: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let name = format!("job-{mpi}-{}", build.replace([' ', '+'], ""));
    let make = || {
        let (path, (compiler, flags)) =
            (Path::new(env!("CARGO_TARGET_TMPDIR")).join(&name), build.split_once(' ').unwrap());
        let mut command = Command::new(format!("mpicxx.{mpi}"));
        command.env("OMPI_CXX", compiler).env("MPICH_CXX", compiler).args(["-g", "-w"]).args(flags.split(' '));
        tools::run(command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ranks/job.cpp")).arg("-o").arg(&path));
        path
    };
    BUILT.lock().unwrap().entry(name.clone()).or_insert_with(make).clone()
}

pub const PLAIN: &str = "g++ -O0 -fopenmp";
pub const OPTIMISED: &str = "g++ -O2 -fopenmp";

pub struct Running {
    pub folder: TempDir,
    launcher: Child,
    /// By rank.
    pub pids: Vec<u32>,
}

fn send(signal: &str, pids: &[u32]) {
    let words = pids.iter().map(u32::to_string);
    Command::new("sh").args(["-c", "kill \"$@\"", "kill", signal]).args(words).stderr(Stdio::null()).status().unwrap();
}

impl Running {
    pub fn start(mpi: &str, build: &str, ranks: usize, story: &str) -> Running {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), Command::new(format!("mpiexec.{mpi}")));
        command.args(if mpi == "mpich" { &["-iface", "lo"][..] } else { &["--allow-run-as-root", "--oversubscribe"] });
        command.args(["-n", &ranks.to_string(), "bash", "-c", WRAPPER, "wrapper"]).arg(program(mpi, build)).arg(story);
        let settings =
            [("btl", "self,vader"), ("pml", "ob1"), ("mpi_yield_when_idle", "1"), ("oob_tcp_if_include", "lo")];
        command.envs(settings.map(|(name, value)| (format!("OMPI_MCA_{name}"), value))).env("UCX_TLS", "self,sm");
        command.envs(["TMPDIR", "OMPI_MCA_btl_vader_backing_directory"].map(|name| (name, folder.path())));
        let launcher =
            command.current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut running = Running { folder, launcher: launcher.unwrap(), pids: Vec::new() };
        for rank in 0..ranks {
            let ready = || {
                let mut names = fs::read_dir(running.folder_of(rank)).ok()?.flatten().map(|entry| entry.file_name());
                names.find_map(|name| name.to_str()?.strip_prefix("ready.")?.parse().ok())
            };
            let pid = until(|| ready().ok_or_else(|| format!("rank {rank} has not started")));
            running.pids.push(pid);
        }
        running
    }

    pub fn folder_of(&self, rank: usize) -> PathBuf {
        self.folder.path().join(format!("rank{rank}"))
    }

    pub fn id(&self) -> String {
        self.launcher.id().to_string()
    }

    pub fn ask(&self, arguments: &[&str]) -> String {
        offsight(arguments.iter().copied().chain(["--job", &self.id()]))
    }

    /// Lets the ranks run until `explain` prints what is wanted. They are then left stopped, and take no processor.
    #[track_caller]
    pub fn stop_when(&self, is_wanted: impl Fn(&str) -> bool) {
        until(|| {
            std::thread::sleep(Duration::from_millis(300));
            send("-STOP", &self.pids);
            let text = self.ask(&["explain"]);
            if is_wanted(&text) {
                return Ok(());
            }
            send("-CONT", &self.pids);
            Err(text)
        })
    }

    /// Lets the ranks run until `explain` has these lines. Only ranks that run can be found in a deadlock.
    #[track_caller]
    pub fn run_to(&self, lines: &[&str]) -> String {
        self.resume();
        until(|| {
            let text = self.ask(&["explain"]);
            if has_lines(&text, lines) { Ok(text) } else { Err(text) }
        })
    }

    /// The same, and then stops them where the lines about their calls still hold.
    #[track_caller]
    pub fn stop_at(&self, lines: &[&str]) {
        self.run_to(lines);
        self.stop_when(|text| {
            lines.iter().filter(|line| line.starts_with("rank")).all(|line| has_lines(text, &[line]))
        });
    }

    pub fn resume(&self) {
        send("-CONT", &self.pids);
    }

    /// Lets these ranks go on, with a signal if one is given, and waits for their cores.
    pub fn end(&self, ranks: &[usize], signal: Option<&str>) {
        let pids: Vec<u32> = ranks.iter().map(|rank| self.pids[*rank]).collect();
        send("-STOP", &[self.launcher.id()]);
        signal.into_iter().chain(["-CONT"]).for_each(|signal| send(signal, &pids));
        for rank in ranks {
            until(|| fs::metadata(self.folder_of(*rank).join("ended")).map_err(|_| format!("rank {rank} goes on")));
        }
    }
}

#[track_caller]
pub fn until<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match look() {
            Ok(found) => return found,
            Err(why) => assert!(Instant::now() < deadline, "{why}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let ranks = || self.pids.iter().enumerate();
        let alive = ranks().filter(|(rank, _)| !self.folder_of(*rank).join("ended").exists()).map(|(_, pid)| *pid);
        let wrapper = |(rank, _)| fs::read_to_string(self.folder_of(rank).join("wrapper")).ok()?.trim().parse().ok();
        send("-KILL", &alive.chain(ranks().filter_map(wrapper)).collect::<Vec<u32>>());
        ["-TERM", "-CONT"].into_iter().for_each(|signal| send(signal, &[self.launcher.id()]));
        for _ in 0..200 {
            if !processes::has_ended(self.launcher.id()) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        let _ = self.launcher.kill().and_then(|()| self.launcher.wait());
    }
}
