//! `resolve`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use offsight_report::json;
use offsight_symbols::{Location, Locator, Role, Statement};
use offsight_workspace::{Error, escape};

use crate::arguments::DebugFiles;
use crate::output;
use offsight_report::text::hex;
use offsight_report::{Outcome, Status};

const MAX_WARNINGS: usize = 8;
const ROLES: [Role; 4] = [Role::Kernel, Role::Function, Role::Stub, Role::HostCopy];

const EXAMPLES: &str = "\
Examples:
  offsight resolve --exe app 'scale<float, 64>'
  offsight resolve --exe app --json kernels.cu:14
  offsight resolve --exe libcurand.so --role kernel --arch sm_90 '*'";

/// List where a function, a kernel or a line is, in host and device code
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// An executable, a library, an object, or a bare device image
    #[arg(long, value_name = "F")]
    exe: PathBuf,
    /// Write a line of JSON for each location
    #[arg(long)]
    json: bool,
    /// List only locations with this role
    #[arg(long, value_parser = PossibleValuesParser::new(ROLES.map(Role::as_str)).try_map(role))]
    role: Option<Role>,
    /// List only locations for this architecture, such as gfx90a
    #[arg(long)]
    arch: Option<String>,
    #[command(flatten)]
    debug_files: DebugFiles,
    /// A name, which may be partial, mangled or a glob; or a line
    #[arg(value_name = "NAME | FILE:LINE")]
    request: String,
}

fn role(name: String) -> Result<Role, &'static str> {
    ROLES.into_iter().find(|role| role.as_str() == name).ok_or("no role has this name")
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let options = self.debug_files.options();
        let locator = Locator::open(&self.exe, &options)?.only(self.role, self.arch.as_deref());
        let resolution = locator.locate(&self.request)?;
        resolution.warnings.iter().take(MAX_WARNINGS).for_each(output::warning);
        if let Some(more @ 1..) = resolution.warnings.len().checked_sub(MAX_WARNINGS) {
            output::warning(&Error::new(format!("{more} more like these"), "copy or build the file again"));
        }
        if let Some(miss) = resolution.miss {
            let near: Vec<String> = resolution.near.iter().map(|name| format!("`{name}`")).collect();
            let remedy = if near.is_empty() { miss.remedy } else { format!("did you mean {}?", near.join(", ")) };
            let mut error = Error::new("", remedy);
            error.cause = miss.cause;
            output::error(&error);
            return Ok(Status::Refused);
        }
        if let Some(next) = resolution.next_line {
            output::aside(&format!("{} has no code; the next line that has is {next}", escape(&self.request)));
        }
        let mut out = BufWriter::new(io::stdout().lock());
        for location in &resolution.locations {
            if self.json {
                json::write(&mut out, &json::Location::from(location))
            } else {
                write_text(&mut out, location)
            }?;
        }
        out.flush()?;
        // The process ends here, and freeing a large program's tables one by one would only delay that.
        std::mem::forget(locator);
        Ok(Status::Answered)
    }
}

fn write_text(out: &mut impl Write, location: &Location) -> io::Result<()> {
    let Location { role, arch, name, .. } = location;
    let address = location.address.map_or_else(|| "-".into(), hex);
    let mut text = format!("{:9} {arch:7} {address:>9}  {name}", role.as_str());
    text += location.parameters.as_deref().unwrap_or_default();
    if let Some((file, line)) = location.file.as_ref().zip(location.line) {
        text += &format!(" at {}:{line}", file.display());
    }
    if let Some(function) = &location.inlined_into {
        text += &format!(", inlined into {}", offsight_image::demangle_name(function));
    }
    if let Some(kernel) = &location.kernel {
        text += &format!(", {} {kernel}", if *role == Role::Stub { "launches" } else { "the body of" });
    }
    writeln!(out, "{}", escape(&text))?;
    for Statement { address, end, instruction, .. } in &location.statements {
        let replaced = instruction
            .map(|it| format!(", where a trap replaces {:#010x}{}", it.word, if it.is_nop { " (s_nop)" } else { "" }));
        writeln!(out, "{:29}break at {address:#x}, up to {end:#x}{}", "", replaced.unwrap_or_default())?;
    }
    Ok(())
}
