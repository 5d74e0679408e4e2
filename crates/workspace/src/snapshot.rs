//! Decides what a snapshot keeps.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use offsight_eval::{Evaluator, Limits, Process, StackFrame};
use offsight_host::Recorder;
use offsight_resolver::Role;
use offsight_target::Target;

use crate::{Error, Stop};

const MAX_FRAMES: usize = 256;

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

impl Stop {
    /// Writes a small ELF core with every thread's stack, what the frames' variables can reach, and the kernels' code.
    ///
    /// It leaves out the arguments and the environment with any residue of them, the C and C++ runtime, and libraries without debug info.
    /// A binary in the same folder as `path` is recorded by its file name alone.
    pub fn snapshot(&self, path: &Path) -> Result<SnapshotInfo, Error> {
        let refuse =
            |why: &str, remedy| Error::new(format!("cannot write the snapshot `{}`: {why}", path.display()), remedy);
        let stop = self.0.opened.host.as_ref().ok_or_else(|| {
            Error::new("a snapshot can be made only of a host program's core or process", "give --core F or --pid N")
        })?;
        let thread_count = stop.threads().len();
        if thread_count == 0 {
            return Err(refuse("an executable alone has no memory to keep", "give --core or --pid"));
        }
        if let Some((_, warning)) = self.changed_files().find(|(file, _)| Some(*file) == self.executable()) {
            return Err(warning);
        }
        if self.is_input(path) {
            return Err(refuse("it is one of the files being read", "choose another name"));
        }

        let db = &*self.db();
        let recorder = Arc::new(Recorder::new(stop.clone()));
        let process = Process::new(recorder.clone(), self.0.linkage.modules.clone());
        let limits = Limits::default();
        let is_own = |frame: &StackFrame| {
            frame.line().is_some() && frame.module().is_some_and(|module| module.role(db) != Role::Runtime)
        };
        let (mut is_cut_short, mut texts) = (false, Vec::new());
        for thread in 0..thread_count {
            let mut frames = process.frames(db, thread).filter(is_own);
            for frame in frames.by_ref().take(MAX_FRAMES) {
                let reached = Evaluator::new(db, &process, &frame).read_reachable(&limits);
                is_cut_short |= reached.is_cut_short;
                texts.extend(reached.texts);
            }
            is_cut_short |= frames.next().is_some();
        }
        let stacks: Vec<_> = (0..thread_count).map(|thread| process.stack_to_record(thread)).collect();
        let mut facts: BTreeMap<String, u64> =
            process.facts_to_record(&|module| recorder.keeps(module, &stacks)).into_iter().collect();
        for frame in (0..thread_count).filter_map(|thread| process.frames(db, thread).next()) {
            let whole = Evaluator::new(db, &self.0.process, &frame);
            facts.extend(Evaluator::new(db, &process, &frame).last_words_to_record(&whole));
        }
        let written = recorder.write(path, stacks, facts, &texts);
        let written = written
            .map_err(|error| refuse(&error.to_string(), "choose a file in a writable folder with free space"))?;

        let Limits { depth, window, elements, bytes, .. } = limits;
        let limits = format!(
            "{MAX_FRAMES} frames a thread, {} MiB a frame, {depth} pointers deep, {window} bytes after a plain pointer, {elements} elements a container",
            bytes >> 20
        );
        let offsight_host::Written { file_size, memory_size, device_objects, cleared, .. } = written;
        let cleared = cleared.map(|it| Cleared {
            bytes: it.bytes,
            registers: it.registers,
            from: Vec::from_iter(it.from),
            kept: Vec::from_iter(it.kept),
        });
        Ok(SnapshotInfo { file_size, memory_size, device_objects, limits, is_cut_short, cleared })
    }
}
