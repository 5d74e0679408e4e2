//! Threads and their frames, and choosing among them.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use offsight_eval::{StackFrame, escape, outlined_from};
use offsight_image::Bytes;

use crate::{Context, Error, Frame, Stop};

const MAX_SOURCE_LINE: usize = 400;
const MAX_FOLDED_NAMES: usize = 4;
const LIST_STACKS: &str = "`offsight threads` lists the threads and their frames";

/// A thread of the stopped program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// From 1, in the core's order. The thread that stopped is the first.
    pub number: usize,
    /// The system's id.
    pub id: u32,
    /// The signal that stopped it.
    pub signal: Option<u32>,
}

/// A frame of a stack. Its fields are unescaped, and its `Display` is safe for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct FrameInfo {
    /// From 0 for the innermost. Inlined frames count.
    pub number: usize,
    /// There is none without a process.
    pub pc: Option<u64>,
    /// The qualified name.
    pub function: Option<String>,
    /// The source file, as the compiler recorded it.
    #[serde(serialize_with = "crate::wire::lossy_path")]
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The file name of the binary.
    pub module: Option<String>,
    /// It was inlined into the next frame.
    pub is_inlined: bool,
    /// Its code is that of the system, a compiler's headers or a runtime, and not the user's.
    pub is_library: bool,
    /// The stack does not prove that this function is running, so the frame gives no values.
    pub is_guessed: bool,
    /// The functions that it may be in, if it is guessed because they share one copy of their code.
    pub folded: Vec<String>,
}

impl FrameInfo {
    /// [`FrameInfo::function`], with the body of an OpenMP region named after the function that it was written in.
    pub fn readable_function(&self) -> Option<String> {
        let name = self.function.as_ref()?;
        Some(match outlined_from(name) {
            Some(function) => format!("{function} [OpenMP]").trim_start().to_string(),
            None => name.clone(),
        })
    }
}

impl fmt::Display for FrameInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match (self.readable_function(), self.pc) {
            (Some(function), _) => function,
            (None, Some(pc)) => format!("{pc:#x}"),
            (None, None) => "the global scope".to_string(),
        };
        match (self.file.as_ref().zip(self.line), &self.module) {
            (Some((file, line)), _) => text += &format!(" at {}:{line}", file.display()),
            (None, Some(module)) => text += &format!(" in {module}"),
            (None, None) => {}
        }
        if self.is_inlined {
            text += " (inlined)";
        }
        if !self.folded.is_empty() {
            let more = if self.folded.len() > MAX_FOLDED_NAMES { ", …" } else { "" };
            let names = &self.folded[..self.folded.len().min(MAX_FOLDED_NAMES)];
            text += &format!(" (guessed: the code of {}{more})", names.join(", "));
        } else if self.is_guessed {
            text += " (guessed)";
        }
        f.write_str(&escape(&text))
    }
}

impl Stop {
    /// An executable alone has none.
    pub fn threads(&self) -> Vec<ThreadInfo> {
        let numbered = self.target().threads().iter().zip(1..);
        numbered.map(|(thread, number)| ThreadInfo { number, id: thread.id, signal: thread.signal }).collect()
    }

    /// A thread's stack, innermost frame first, unwound about as far as it is asked for.
    pub fn frames(&self, thread: usize) -> Result<impl Iterator<Item = Frame> + use<>, Error> {
        let (stop, index, mut done) = (self.clone(), self.thread_index(thread)?, 0);
        // The database is not held between steps, so each batch counts its way out again, and is as long as that way.
        let batches = std::iter::from_fn(move || {
            let db = stop.db();
            let frames = stop.0.process.frames(&*db, index).skip(done).take(done.max(1));
            let batch: Vec<Frame> = frames.map(|frame| stop.frame_of(frame)).collect();
            done += batch.len();
            Some(batch).filter(|batch| !batch.is_empty())
        });
        Ok(batches.flatten())
    }

    /// The frame to start at in the thread with this number, chosen as [`Stop::frame`] does.
    pub fn thread(&self, number: usize) -> Result<Frame, Error> {
        let frame = self.0.process.default_frame(&*self.db(), self.thread_index(number)?);
        Ok(self.frame_of(frame.ok_or_else(|| Error::new(format!("thread {number} has no frames"), LIST_STACKS))?))
    }

    /// The text of a frame's line, escaped, if its source file can be found.
    pub fn source_line(&self, frame: &FrameInfo) -> Option<String> {
        let line = frame.line?;
        Some(self.source_lines(frame.file.as_ref()?, line..line.saturating_add(1))?.first()?.trim().to_string())
    }

    /// Those of these lines that a source file has, escaped. `None` if the file cannot be found.
    pub fn source_lines(&self, recorded: &Path, lines: Range<u32>) -> Option<Vec<String>> {
        let source = self.source_candidates(recorded, false).iter().find_map(|path| Bytes::map(path).ok())?;
        let text = |line: &[u8]| {
            let line = String::from_utf8_lossy(line.trim_ascii_end()).replace('\t', "    ");
            let shown = &line[..line.floor_char_boundary(MAX_SOURCE_LINE)];
            escape(shown) + if shown.len() < line.len() { "…" } else { "" }
        };
        let all = source.split_inclusive(|byte| *byte == b'\n');
        Some(all.skip(lines.start.checked_sub(1)? as usize).take(lines.len()).map(text).collect())
    }

    /// Whether neither debug info nor a symbol table names the executable's own functions.
    fn is_stripped(&self) -> bool {
        self.target().modules().first().is_some_and(|module| {
            module.image.debug_info().is_err() && module.image.symbols().iter().all(|symbol| symbol.exported)
        })
    }

    fn thread_name(&self, index: usize) -> String {
        self.lane().map_or_else(|| format!("thread {}", index + 1), |lane| lane.to_string())
    }

    fn thread_index(&self, number: usize) -> Result<usize, Error> {
        let threads = self.target().threads();
        if let Some(error) = self.no_such_gpu_thread(number).filter(|_| number != 1 || threads.is_empty()) {
            return Err(error);
        }
        let cause = match threads.len() {
            0 => {
                return Err(Error::new(
                    "an executable alone has no threads or frames",
                    "give --core or --pid, or choose a scope with --at FILE:LINE",
                ));
            }
            count if (1..=count).contains(&number) => return Ok(number - 1),
            1 => format!("there is no thread {number}: the program has only thread 1"),
            count => format!("there is no thread {number}: the program has threads 1 to {count}"),
        };
        Err(match threads.iter().position(|thread| thread.id as usize == number) {
            Some(index) => Error::new(cause, format!("{number} is the system's id of thread {}", index + 1)),
            None => Error::new(cause, LIST_STACKS),
        })
    }
}

impl Frame {
    /// The frame of the same thread that has this number.
    pub fn numbered(&self, number: usize) -> Result<Frame, Error> {
        self.enter(|context| Ok(context.handle(context.frame_numbered(number)?.into())))
    }

    /// The same thread's innermost frame with this name: unqualified and without template arguments, or as
    /// [`FrameInfo::function`] has it, less any leading scopes.
    pub fn in_function(&self, name: &str) -> Result<Frame, Error> {
        self.enter(|context| Ok(context.handle(context.frame_in_function(name)?.into())))
    }
}

impl Context<'_> {
    fn current_thread(&self) -> Result<usize, Error> {
        self.stop.thread_index(self.frame.thread().unwrap_or(0) + 1)
    }

    /// See [`Frame::numbered`].
    pub fn frame_numbered(&self, number: usize) -> Result<StackFrame, Error> {
        let thread = self.current_thread()?;
        self.process.frames(self.db, thread).nth(number).ok_or_else(|| {
            let last = self.process.frames(self.db, thread).count().saturating_sub(1);
            let name = self.stop.thread_name(thread);
            Error::new(format!("there is no frame {number}: {name} has frames 0 to {last}"), LIST_STACKS)
        })
    }

    /// See [`Frame::in_function`].
    pub fn frame_in_function(&self, name: &str) -> Result<StackFrame, Error> {
        let thread = self.current_thread()?;
        self.process.frame_named(self.db, thread, name).ok_or_else(|| {
            let other = (0..self.target().threads().len())
                .find(|other| self.process.frame_named(self.db, *other, name).is_some());
            let remedy = match (other, self.lane_in_function(name)) {
                (Some(other), _) => format!("thread {0} has one, so choose that with --thread {0}", other + 1),
                (_, Some(lane)) => format!("{lane} has one, so choose that with --block and --thread"),
                _ if self.stop.is_stripped() => {
                    "the executable is stripped: give its debug file's folder with --debug-dir, or the unstripped file with --exe".into()
                }
                _ => format!("give the name without its scope or template arguments; {LIST_STACKS}"),
            };
            Error::new(format!("{} has no frame in `{name}`", self.stop.thread_name(thread)), remedy)
        })
    }

    /// Describes any frame of the stop.
    pub fn frame_info(&self, frame: &StackFrame) -> FrameInfo {
        let folded = frame.folded(self.db);
        FrameInfo {
            number: frame.number(),
            pc: frame.pc(),
            function: frame.function(self.db),
            file: frame.line().map(|at| at.file.clone()),
            line: frame.line().map(|at| at.line),
            module: frame.module_name(self.db),
            is_inlined: frame.is_inlined(),
            is_library: frame.is_library(self.db),
            is_guessed: frame.is_guessed() || !folded.is_empty(),
            folded,
        }
    }
}
