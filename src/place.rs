//! Threads, frames and their locals, and choosing among them.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use offsight_eval::{Evaluator, Frame, escape};
use offsight_image::Bytes;
use offsight_resolver::Listed;

use crate::{Diagnostic, Error, Session, Severity};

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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct FrameInfo {
    /// From 0 for the innermost. Inlined frames count.
    pub number: usize,
    /// There is none without a process.
    pub pc: Option<u64>,
    /// The qualified name.
    pub function: Option<String>,
    /// The source file, as the compiler recorded it.
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The file name of the binary.
    pub module: Option<String>,
    /// It was inlined into the next frame.
    pub is_inlined: bool,
    /// The stack does not prove that this function is running, so the frame gives no values.
    pub is_guessed: bool,
    /// The functions that it may be in, if it is guessed because they share one copy of their code.
    pub folded: Vec<String>,
}

impl fmt::Display for FrameInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = match (&self.function, self.pc) {
            (Some(function), _) => function.clone(),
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

/// A parameter or a local variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Local {
    /// As the source has it.
    pub name: String,
    /// It is a parameter of the function.
    pub is_parameter: bool,
    /// The text for people, or why there is none.
    pub value: Result<String, Box<Diagnostic>>,
}

impl Session {
    /// An executable alone has none.
    pub fn threads(&self) -> Vec<ThreadInfo> {
        self.opened
            .target
            .threads()
            .iter()
            .zip(1..)
            .map(|(thread, number)| ThreadInfo { number, id: thread.id, signal: thread.signal })
            .collect()
    }

    /// The number of the current thread.
    pub fn thread(&self) -> Option<usize> {
        self.frame.thread().map(|index| index + 1)
    }

    /// The current frame.
    pub fn frame(&self) -> FrameInfo {
        self.frame_info(&self.frame)
    }

    /// A thread's stack, innermost frame first, unwound as far as it is asked for.
    pub fn frames(&self, thread: usize) -> Result<impl Iterator<Item = FrameInfo>, Error> {
        Ok(self.process.frames(&self.db, self.thread_index(thread)?).map(|frame| self.frame_info(&frame)))
    }

    /// Moves to a thread's innermost frame that has source lines and is not in the C or C++ runtime.
    pub fn select_thread(&mut self, number: usize) -> Result<(), Error> {
        let frame = self.process.default_frame(&self.db, self.thread_index(number)?);
        self.move_to(frame.ok_or_else(|| Error::new(format!("thread {number} has no frames"), LIST_STACKS)))
    }

    /// Moves to a frame of the current thread.
    pub fn select_frame(&mut self, number: usize) -> Result<(), Error> {
        let thread = self.current_thread()?;
        let frame = self.process.frames(&self.db, thread).nth(number).ok_or_else(|| {
            let last = self.process.frames(&self.db, thread).count().saturating_sub(1);
            Error::new(
                format!("there is no frame {number}: {} has frames 0 to {last}", self.thread_name(thread)),
                LIST_STACKS,
            )
        });
        self.move_to(frame)
    }

    /// Moves to the current thread's innermost frame with this name: unqualified and without template arguments, or as
    /// [`FrameInfo::function`] has it, less any leading scopes.
    pub fn select_function(&mut self, name: &str) -> Result<(), Error> {
        let thread = self.current_thread()?;
        let frame = self.process.frame_named(&self.db, thread, name).ok_or_else(|| {
            let other = (0..self.opened.target.threads().len())
                .find(|other| self.process.frame_named(&self.db, *other, name).is_some());
            let remedy = match (other, self.lane_in_function(name)) {
                (Some(other), _) => format!("thread {0} has one, so choose that with --thread {0}", other + 1),
                (_, Some(lane)) => format!("{lane} has one, so choose that with --block and --thread"),
                _ if self.is_stripped() => {
                    "the executable is stripped: give its debug file's folder with --debug-dir, or the unstripped file with --exe".into()
                }
                _ => format!("give the name without its scope or template arguments; {LIST_STACKS}"),
            };
            Error::new(format!("{} has no frame in `{name}`", self.thread_name(thread)), remedy)
        });
        self.move_to(frame)
    }

    /// Whether neither debug info nor a symbol table names the executable's own functions.
    fn is_stripped(&self) -> bool {
        self.opened.target.modules().first().is_some_and(|module| {
            module.image.debug_info().is_err() && module.image.symbols().iter().all(|symbol| symbol.exported)
        })
    }

    /// The current frame's captures, parameters and locals, outermost block first. Those that the compiler made up,
    /// such as `__for_range`, are left out, and can still be evaluated by name.
    pub fn locals(&self) -> Vec<Local> {
        let evaluator = Evaluator::new(&self.db, &self.process, &self.frame);
        let scope = self.frame.scope(&self.db);
        let read = |listed: Listed| {
            let value = listed.plan(&self.db, scope).and_then(|plan| evaluator.show(&evaluator.run(&plan, &[])?, None));
            let value = value.map_err(|refusal| Box::new(Diagnostic::adopt(*refusal, Severity::Error, 0)));
            let is_parameter = matches!(&listed, Listed::Variable(local) if local.is_parameter);
            Local { name: listed.name().to_string(), is_parameter, value }
        };
        let mut listing = scope.listing(&self.db);
        let packs = scope.unnamed_packs(&self.db);
        if packs.iter().any(|elements| !elements.is_empty()) {
            let names = Some(self.pack_names()).filter(|names| names.len() == packs.len()).unwrap_or_default();
            let is_parameter = |listed: &Listed| matches!(listed, Listed::Variable(local) if local.is_parameter);
            let mut end = listing.iter().rposition(is_parameter).map_or(0, |last| last + 1);
            for (index, elements) in packs.into_iter().enumerate() {
                let name = names.get(index).map_or("...", String::as_str);
                for entry in elements {
                    let local = offsight_resolver::Local { name: name.into(), entry, is_parameter: true };
                    listing.insert(end, Listed::Variable(local));
                    end += 1;
                }
            }
        }
        listing.into_iter().map(read).collect()
    }

    /// Why the current frame's locals are not known, if it may have some that [`Session::locals`] cannot list.
    pub fn why_no_locals(&self) -> Option<Error> {
        let mut refusal = self.frame.scope(&self.db).unseen(&self.db)?.refusal("the locals are not known");
        self.blame_frame(&mut refusal);
        Some(Error::new(refusal.message, refusal.help.concat()))
    }

    /// The text of the current frame's line, escaped, if its source file can be found.
    pub fn source_line(&self) -> Option<String> {
        self.source_line_of(&self.frame())
    }

    /// The same for any frame.
    pub fn source_line_of(&self, frame: &FrameInfo) -> Option<String> {
        let candidates = self.options.source_candidates(frame.file.as_ref()?);
        let source = candidates.iter().find_map(|path| Bytes::map(path).ok())?;
        let line = source.split(|byte| *byte == b'\n').nth(frame.line?.checked_sub(1)? as usize)?.trim_ascii();
        Some(escape(&String::from_utf8_lossy(&line[..line.len().min(MAX_SOURCE_LINE)]).replace('\t', " ")))
    }

    pub(crate) fn move_to(&mut self, frame: Result<Frame, Error>) -> Result<(), Error> {
        self.frame = Arc::new(frame?);
        Ok(())
    }

    fn thread_name(&self, index: usize) -> String {
        self.lane().map_or_else(|| format!("thread {}", index + 1), |lane| lane.to_string())
    }

    fn current_thread(&self) -> Result<usize, Error> {
        self.thread_index(self.thread().unwrap_or(1))
    }

    fn thread_index(&self, number: usize) -> Result<usize, Error> {
        let threads = self.opened.target.threads();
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

    pub(crate) fn frame_info(&self, frame: &Frame) -> FrameInfo {
        let folded = frame.folded(&self.db);
        FrameInfo {
            number: frame.number(),
            pc: frame.pc(),
            function: frame.function(&self.db),
            file: frame.line().map(|at| at.file.clone()),
            line: frame.line().map(|at| at.line),
            module: frame.module_name(&self.db),
            is_inlined: frame.is_inlined(),
            is_guessed: frame.is_guessed() || !folded.is_empty(),
            folded,
        }
    }
}
