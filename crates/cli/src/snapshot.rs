//! `snapshot`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use offsight_report::text::count;
use offsight_report::{Outcome, Status};
use offsight_session::Session;
use offsight_workspace::{Error, PackedFiles, SnapshotInfo, SnapshotOptions, escape};

use crate::arguments::Setting;
use crate::output;

const MAX_LISTED: usize = 6;
const EXAMPLES: &str = "\
Examples:
  offsight snapshot --core core -o small.core
  offsight snapshot --core core --with-files --keep 'mesh.cells' -o crash.zip";

/// Write a small core of what the frames' variables can reach
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The file to write
    #[arg(short, long, value_name = "F")]
    output: PathBuf,
    /// Write an archive that also holds the binaries, their debug info and the sources
    #[arg(long)]
    with_files: bool,
    /// Keep all of an array or a container, such as `grid` or `*p@n`; repeatable
    #[arg(long, value_name = "EXPR")]
    keep: Vec<String>,
    #[command(flatten)]
    setting: Setting,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let (mut session, mut options) = (self.setting.open()?, SnapshotOptions::default());
        options.with_files = self.with_files;
        for text in &self.keep {
            options.keep.push(session.inspect(text).map_err(|refusal| {
                let remedy = refusal.help.first().map_or("choose its frame with --frame", String::as_str);
                Error::new(format!("cannot keep `{text}`: {}", refusal.message), remedy)
            })?);
        }
        report(&session, &self.output, session.stop().snapshot_with(&self.output, &options)?, &self.keep)
    }
}

fn listed<'a>(paths: impl ExactSizeIterator<Item = &'a Path>) -> String {
    let more = paths.len().saturating_sub(MAX_LISTED);
    let mut names: Vec<String> = paths.take(MAX_LISTED).map(|path| escape(&path.to_string_lossy())).collect();
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}

/// Says where the files came from, since the archive is meant to leave the machine.
fn report_files(files: &PackedFiles, out: &mut dyn Write) -> io::Result<()> {
    let names = files.binaries.iter().map(|path| path.file_name().map_or(&**path, Path::new));
    writeln!(out, "packed {}, with {}", listed(names), count(files.debug_files, "separate debug file"))?;
    let all: BTreeSet<&Path> = files.sources.iter().filter_map(|file| file.parent()).collect();
    let is_outermost =
        |folder: &&Path| !folder.ancestors().skip(1).any(|outer| outer.is_absolute() && all.contains(outer));
    let folders: Vec<&Path> = all.iter().copied().filter(is_outermost).collect();
    if folders.is_empty() {
        writeln!(out, "packed no sources")?;
    } else {
        let (sources, units) = (count(files.sources.len(), "source file"), count(files.units, "preprocessed unit"));
        let folders = folders.iter().map(|folder| if folder.as_os_str().is_empty() { ".".as_ref() } else { *folder });
        writeln!(out, "packed {units}, and {sources} from {}", listed(folders))?;
    }
    files.left_out.iter().take(MAX_LISTED).for_each(output::warning);
    Ok(())
}

fn report(session: &Session, path: &Path, written: SnapshotInfo, kept_whole: &[String]) -> Outcome {
    let mut out = io::stdout();
    writeln!(
        out,
        "wrote {} ({} bytes): {}, {} bytes of memory, {}",
        escape(&path.to_string_lossy()),
        written.file_size,
        count(session.threads().len(), "thread"),
        written.memory_size,
        count(written.device_objects, "JIT object"),
    )?;
    if let Some(files) = &written.files {
        report_files(files, &mut out)?;
    }
    if !kept_whole.is_empty() {
        writeln!(out, "kept whole: {}", escape(&kept_whole.join(", ")))?;
    }
    let verdict = if written.is_cut_short { "some memory was beyond the limits" } else { "within the limits" };
    writeln!(out, "{verdict}: {}", written.limits)?;
    let list = |names: &[String]| escape(&names.join(", "));
    match &written.cleared {
        None => writeln!(
            out,
            "the target lacks its arguments and environment, so pieces of them that are left elsewhere could not be found"
        )?,
        Some(cleared) if cleared.from.is_empty() => {
            writeln!(out, "left out the arguments and the environment, and found no residue of them")?
        }
        Some(cleared) => writeln!(
            out,
            "left out the arguments and the environment, and cleared {} and {} that held pieces of {}",
            count(cleared.bytes as usize, "byte"),
            count(cleared.registers, "register"),
            list(&cleared.from)
        )?,
    }
    if let Some(cleared) = written.cleared.filter(|cleared| !cleared.kept.is_empty()) {
        writeln!(out, "kept what variables hold as text, which has all or part of {}", list(&cleared.kept))?;
    }
    Ok(Status::Answered)
}
