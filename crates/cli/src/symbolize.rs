//! `symbolize`: reads and writes what llvm-symbolizer does.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use offsight_report::symbolized::{self, Query};
use offsight_symbols::{SourceFrame, Symbolizer};
use offsight_workspace::Error;
use rayon::prelude::*;

use crate::arguments::DebugFiles;
use crate::output;
use offsight_report::{Outcome, Status};

/// All the input that is there is answered as one batch, up to this many bytes.
const BATCH_SIZE: usize = 1 << 20;
/// The longest mangled names fit.
const MAX_LINE: usize = 1 << 16;
const MAX_COMPLAINTS: usize = 10;
/// Answers are formatted in pieces, and a round of pieces is written while the next is formatted.
const PIECE: usize = 64;
const ROUND: usize = 16 * PIECE;
const REMEDY: &str = "give one address on each line, as 0x1139 or SYMBOL+OFFSET";

const EXAMPLES: &str = "\
Examples:
  offsight symbolize --exe app 0x1139 main+0x20
  offsight symbolize --exe app --json < addresses.txt
  offsight symbolize --exe app --arch gfx90a 0x1a40";

/// Give the function, file, line and inlined calls at addresses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The executable, library, object or device image
    #[arg(long, value_name = "F")]
    exe: PathBuf,
    /// The device code for this architecture, such as gfx90a or sm_90, in place of the host's code
    #[arg(long)]
    arch: Option<String>,
    /// Write llvm-symbolizer's JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    debug_files: DebugFiles,
    /// An address in the file, or SYMBOL+OFFSET; without any, one is read from each line of standard input
    #[arg(value_name = "ADDRESS")]
    addresses: Vec<String>,
}

struct Answering {
    symbolizer: Symbolizer,
    /// The file's name, if the output is JSON.
    module: Option<String>,
    said: Vec<Error>,
    status: Status,
}

impl Answering {
    fn say_once(&mut self, problem: Error, say: fn(&Error)) {
        if self.said.len() < MAX_COMPLAINTS && !self.said.contains(&problem) {
            say(&problem);
            self.said.push(problem);
        }
    }

    fn unless_refused<T: Default>(&mut self, outcome: Result<T, Error>) -> T {
        outcome.unwrap_or_else(|error| {
            self.status = Status::Refused;
            self.say_once(error, output::error);
            T::default()
        })
    }

    fn frames(&mut self, queries: &[Query<'_>]) -> Vec<Vec<SourceFrame>> {
        let addresses: Vec<u64> = queries.iter().filter_map(Query::address).collect();
        let answers = if addresses.is_empty() { Ok(Vec::new()) } else { self.symbolizer.symbolize(&addresses) };
        let mut answers = self.unless_refused(answers).into_iter();
        let frames = queries.iter().map(|query| {
            let outcome = match query {
                Query::Address(_) => Ok(answers.next().unwrap_or_default()),
                Query::Symbol(name, offset) => self.symbolizer.symbolize_in(name, *offset),
                Query::Blank => Ok(Vec::new()),
                Query::Unreadable(word) => Err(Error::new(format!("`{word}` is not an address"), REMEDY)),
            };
            self.unless_refused(outcome)
        });
        let frames = frames.collect();
        self.symbolizer.warnings().into_iter().for_each(|warning| self.say_once(warning, output::warning));
        frames
    }

    /// The three texts go before, between and after the answers.
    fn answer<'a>(&mut self, lines: impl Iterator<Item = &'a str>, [start, between, end]: [&str; 3]) -> io::Result<()> {
        let queries: Vec<_> = lines.map(Query::parse).collect();
        let (frames, module) = (self.frames(&queries), self.module.as_deref());
        let piece = |first: usize| {
            let mut text = Vec::new();
            for (index, query) in queries.iter().enumerate().skip(first).take(PIECE) {
                text.extend(if index == 0 { start } else { between }.as_bytes());
                match module {
                    Some(module) => symbolized::write_json(&mut text, module, query, &frames[index])?,
                    None => symbolized::write_text(&mut text, &frames[index])?,
                }
            }
            Ok(text)
        };
        let write = |pieces: &[Vec<u8>]| pieces.iter().try_for_each(|text| io::stdout().write_all(text));
        let mut ready = vec![piece(0)?];
        for first in (PIECE..queries.len()).step_by(ROUND) {
            let round = || (first..first + ROUND).into_par_iter().step_by(PIECE).map(piece).collect::<io::Result<_>>();
            let (written, next) = rayon::join(|| write(&ready), round);
            ready = written.and(next)?;
        }
        ready.push(end.into());
        write(&ready)?;
        io::stdout().flush()
    }

    /// Answers whatever has arrived before it waits for more, so that a program can ask one address at a time.
    fn answer_input(&mut self) -> Result<(), offsight_report::Failure> {
        let (mut input, mut pending) = (BufReader::with_capacity(BATCH_SIZE, io::stdin().lock()), Vec::new());
        loop {
            let arrived = match input.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(Error::new(format!("cannot read the addresses: {error}"), REMEDY).into()),
                Ok(arrived) => arrived,
            };
            let count = arrived.len();
            pending.extend_from_slice(arrived);
            input.consume(count);
            let last_line = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
            let rest = pending.split_off(if count == 0 { pending.len() } else { last_line });
            if !pending.is_empty() {
                self.answer(String::from_utf8_lossy(&pending).lines(), ["", "\n", "\n"])?;
            }
            pending = rest;
            if pending.len() > MAX_LINE {
                return Err(Error::new(format!("a line of the input is longer than {MAX_LINE} bytes"), REMEDY).into());
            } else if count == 0 {
                return Ok(());
            }
        }
    }
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let options = self.debug_files.options();
        let symbolizer = match &self.arch {
            Some(arch) => Symbolizer::open_device(&self.exe, arch, &options),
            None => Symbolizer::open(&self.exe, &options),
        }?;
        let module = self.json.then(|| self.exe.to_string_lossy().into_owned());
        let mut answering = Answering { symbolizer, module, said: Vec::new(), status: Status::Answered };
        if self.addresses.is_empty() {
            answering.answer_input()?;
        } else {
            let punctuation = if self.json { ["[", ",", "]\n"] } else { ["", "\n", "\n"] };
            answering.answer(self.addresses.iter().map(String::as_str), punctuation)?;
        }
        Ok(answering.status)
    }
}
