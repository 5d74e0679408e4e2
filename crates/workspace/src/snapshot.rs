//! Decides what a snapshot keeps.

mod files;

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use offsight_archive::Contents;
use offsight_eval::{Evaluator, Limits, Process, StackFrame};
use offsight_host::{HostTarget, Recorder, write_privately};
use offsight_resolver::{Database, Role};
use offsight_target::{RecordedFrame, Target, Text};

pub use self::files::PackedFiles;
use crate::stop::Opened;
use crate::{Error, Stop, Value, parts_of};

const MAX_FRAMES: usize = 256;
const OUTERMOST_FRAMES: usize = 32;

/// What [`Stop::snapshot_with`] adds to a snapshot.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SnapshotOptions {
    /// It becomes an archive that also holds the binaries, their debug info and the sources.
    pub with_files: bool,
    /// Arrays and containers that are kept with all their elements, whatever the limits.
    pub keep: Vec<Value>,
}

/// What [`Stop::snapshot`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SnapshotInfo {
    /// In bytes.
    pub file_size: u64,
    /// How many bytes of the program's memory it holds.
    pub memory_size: u64,
    /// How many JIT-compiled objects it holds.
    pub device_objects: usize,
    /// The limits, in words.
    pub limits: String,
    /// The limits left out something that a variable can reach.
    pub is_cut_short: bool,
    /// `None` if the target lacks its arguments and environment, so that pieces of them could not be looked for.
    pub cleared: Option<Cleared>,
    /// What an archive holds beside the snapshot.
    pub files: Option<PackedFiles>,
}

/// What a snapshot lacks, and what it still has, of the arguments and the environment. The names are unescaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cleared {
    /// How many bytes of memory held pieces of them, and were left out.
    pub bytes: u64,
    /// How many registers did.
    pub registers: usize,
    /// What those were pieces of, such as `an argument` or `$HOME`.
    pub from: Vec<String>,
    /// What variables hold as their text, in whole or in part. That is in the snapshot.
    pub kept: Vec<String>,
}

/// All that a snapshot is written from.
struct Recording {
    recorder: Arc<Recorder>,
    /// The program's own frames whose variables were read.
    frames: Vec<StackFrame>,
    stacks: Vec<Vec<RecordedFrame>>,
    facts: BTreeMap<String, u64>,
    texts: Vec<Text>,
    is_cut_short: bool,
}

fn unwritable(path: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::new(
        format!("cannot write `{}`: {why}", path.display()),
        "choose a file in a writable folder with free space",
    )
}

/// The innermost and the outermost of too many frames, since a recursion lies between them.
fn within_limit(frames: impl Iterator<Item = StackFrame>) -> (Vec<StackFrame>, bool) {
    let mut frames = frames.fuse();
    let mut kept: Vec<StackFrame> = frames.by_ref().take(MAX_FRAMES - OUTERMOST_FRAMES).collect();
    let (mut outermost, mut is_cut_short) = (VecDeque::new(), false);
    for frame in frames {
        is_cut_short |= outermost.len() == OUTERMOST_FRAMES && outermost.pop_front().is_some();
        outermost.push_back(frame);
    }
    kept.extend(outermost);
    (kept, is_cut_short)
}

impl Stop {
    /// Writes a small ELF core with every thread's stack, what the frames' variables can reach, and the kernels' code.
    ///
    /// It leaves out the arguments and the environment with any residue of them, the C and C++ runtime, and libraries without debug info.
    /// A binary in the same folder as `path` is recorded by its file name alone.
    pub fn snapshot(&self, path: &Path) -> Result<SnapshotInfo, Error> {
        self.snapshot_with(path, &SnapshotOptions::default())
    }

    /// As [`Stop::snapshot`], with more in it. [`Workspace::open_core`](crate::Workspace::open_core) opens an archive too.
    pub fn snapshot_with(&self, path: &Path, options: &SnapshotOptions) -> Result<SnapshotInfo, Error> {
        self.check_output(path)?;
        let db = &*self.db();
        let Recording { recorder, frames, stacks, facts, texts, is_cut_short } = self.record(db, &options.keep)?;
        let outcome = if options.with_files {
            let kept = self.target().modules().iter().filter(|module| recorder.keeps(module, &stacks));
            let (mut contents, files) = self.gather_files(db, kept, frames);
            let fill = |file: &File| {
                let written =
                    recorder.write_to(&mut contents.snapshot, &Contents::binary_path, stacks, facts, &texts)?;
                contents.write(file).map(|()| written)
            };
            write_privately(path, fill).map(|(written, size)| (size, written, Some(files)))
        } else {
            recorder.write(path, stacks, facts, &texts).map(|written| (written.file_size, written, None))
        };
        let (file_size, written, files) = outcome.map_err(|error| unwritable(path, &error))?;

        let Limits { depth, window, elements, bytes, .. } = Limits::default();
        let limits = format!(
            "{MAX_FRAMES} frames a thread, {} MiB a frame, {depth} pointers deep, {window} bytes after a plain pointer, {elements} elements a container",
            bytes >> 20
        );
        let offsight_host::Written { memory_size, device_objects, cleared, .. } = written;
        let cleared = cleared.map(|it| Cleared {
            bytes: it.bytes,
            registers: it.registers,
            from: Vec::from_iter(it.from),
            kept: Vec::from_iter(it.kept),
        });
        Ok(SnapshotInfo { file_size, memory_size, device_objects, limits, is_cut_short, cleared, files })
    }

    /// The stop as a snapshot of it would show it, so without the arguments and the environment. No file is written.
    pub fn as_snapshot(&self) -> Result<Stop, Error> {
        if self.0.opened.host.as_ref().is_some_and(|host| host.is_snapshot()) {
            return Ok(self.clone());
        }
        let Recording { recorder, stacks, facts, texts, .. } = self.record(&self.db(), &[])?;
        let (mut bytes, core) = (Vec::new(), self.core().unwrap_or("".as_ref()));
        let name = |_, file: &Path| std::path::absolute(file).unwrap_or_else(|_| file.into());
        recorder.write_to(&mut bytes, &name, stacks, facts, &texts).map_err(|error| unwritable(core, &error))?;
        self.workspace()
            .open(|search| Opened::from_host(HostTarget::from_dump(core, &bytes.into(), self.executable(), search)))
    }

    fn check_output(&self, path: &Path) -> Result<(), Error> {
        let cause = || format!("cannot write `{}`: it is one of the files being read", path.display());
        if self.is_input(path) { Err(Error::new(cause(), "choose another name")) } else { Ok(()) }
    }

    /// Writes a file that holds some of the program's data. As a snapshot does, it appears whole or not at all, is for
    /// its owner alone, and never replaces the core or a binary.
    pub fn write_output(&self, path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
        self.check_output(path)?;
        write_privately(path, |mut file| fill(&mut file)).map(drop).map_err(|error| unwritable(path, &error))
    }

    fn record(&self, db: &Database, keep: &[Value]) -> Result<Recording, Error> {
        let stop = self.0.opened.host.as_ref().ok_or_else(|| {
            Error::new("a snapshot can be made only of a host program's core or process", "give --core F or --pid N")
        })?;
        let thread_count = stop.threads().len();
        if thread_count == 0 {
            return Err(Error::new("an executable alone has no memory to keep", "give --core or --pid"));
        }
        if let Some((_, warning)) = self.changed_files().find(|(file, _)| Some(*file) == self.executable()) {
            return Err(warning);
        }

        let recorder = Arc::new(Recorder::new(stop.clone()));
        let mut process = Process::new(recorder.clone(), self.0.linkage.modules.clone());
        process.monitor = self.0.process.monitor.clone();
        let is_own = |frame: &StackFrame| {
            frame.line().is_some() && frame.module().is_some_and(|module| module.role(db) != Role::Runtime)
        };
        let (mut is_cut_short, mut texts, mut frames) = (false, Vec::new(), Vec::new());
        for thread in 0..thread_count {
            let (own, has_more) = within_limit(process.frames(db, thread).filter(is_own));
            for frame in &own {
                let reached = Evaluator::new(db, &process, frame).read_reachable(&Limits::default());
                is_cut_short |= reached.is_cut_short;
                texts.extend(reached.texts);
            }
            is_cut_short |= has_more;
            frames.extend(own);
        }
        for value in keep {
            texts.extend(self.keep(db, &process, value)?);
        }
        let stacks: Vec<_> = (0..thread_count).map(|thread| process.stack_to_record(thread)).collect();
        let mut facts = BTreeMap::from_iter(process.facts_to_record(&|module| recorder.keeps(module, &stacks)));
        for frame in (0..thread_count).filter_map(|thread| process.frames(db, thread).next()) {
            let whole = Evaluator::new(db, &self.0.process, &frame);
            facts.extend(Evaluator::new(db, &process, &frame).last_words_to_record(&whole));
        }
        if process.monitor.is_cancelled() {
            return Err(Error::new("the snapshot was cancelled", "ask again"));
        }
        Ok(Recording { recorder, frames, stacks, facts, texts, is_cut_short })
    }

    /// Reads a value and the way to it, so that the recording `process` notes both.
    fn keep(&self, db: &Database, process: &Process, value: &Value) -> Result<Vec<Text>, Error> {
        let (content, plan, inputs, span) = parts_of(value);
        let refuse = |why: &str, remedy: &str| {
            let text = value.origin.text.get(span.clone()).unwrap_or_default();
            Error::new(format!("cannot keep `{text}` whole: {why}"), remedy)
        };
        if !self.shares_memory_with(value.frame().stop()) {
            return Err(refuse("it is from another stop", "evaluate it in this one"));
        }
        let evaluator = Evaluator::new(db, process, &value.frame().inner);
        // Calls do not run here, and then only the value itself is kept.
        let _ = evaluator.run(plan, &inputs.iter().collect::<Vec<_>>());
        evaluator.read_whole(content).map_err(|refusal| {
            refuse(&refusal.message, refusal.help.first().map_or("keep only a part that can be read", String::as_str))
        })
    }
}
