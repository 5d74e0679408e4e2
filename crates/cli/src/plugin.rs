//! `plugin`: joins the Python files of a debugger's plug-in into one script.

use std::io::{self, Write};

use offsight_report::{Outcome, Status};

macro_rules! modules {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../plugins/offsight_plugin/", $name, ".py")))),*]
    };
}

type Modules = &'static [(&'static str, &'static str)];

const LOADER: &str = include_str!("../../../plugins/loader.py");
const EMPTY_TABLE: &str = "sources: dict[str, str] = {}";

// Each module comes after those that it imports.
const SHARED: Modules = modules!["client", "settings", "syntax", "registers", "program", "manuals"];
const GDB: Modules = modules![
    "gdb_values",
    "gdb_program",
    "gdb_xmethods",
    "gdb_breakpoints",
    "gdb_stepping",
    "gdb_commands",
    "gdb_plugin"
];
const LLDB: Modules = modules!["lldb_values", "lldb_program", "lldb_breakpoints", "lldb_plugin"];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Debugger {
    Gdb,
    Lldb,
}

/// Print the script that puts offsight into gdb or lldb
#[derive(clap::Args)]
#[command(after_help = "Example:\n  offsight plugin gdb > ~/.offsight-gdb.py && gdb -x ~/.offsight-gdb.py app core")]
pub struct Arguments {
    /// The debugger to write the script for
    debugger: Debugger,
}

fn script(debugger: Debugger) -> String {
    let own = match debugger {
        Debugger::Gdb => GDB,
        Debugger::Lldb => LLDB,
    };
    let entries: String =
        SHARED.iter().chain(own).map(|(name, code)| format!("\"{name}\": r'''{code}''',\n")).collect();
    LOADER.replace(EMPTY_TABLE, &format!("sources = {{\n{entries}}}"))
}

impl Arguments {
    pub fn run(self) -> Outcome {
        io::stdout().write_all(script(self.debugger).as_bytes())?;
        Ok(Status::Answered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_fits_in_a_raw_string_and_follows_its_imports() {
        assert!(LOADER.contains(EMPTY_TABLE));
        for modules in [[SHARED, GDB].concat(), [SHARED, LLDB].concat()] {
            for (position, (name, code)) in modules.iter().enumerate() {
                assert!(!code.contains("'''") && code.is_ascii(), "{name}");
                for imported in code.lines().filter_map(|line| line.strip_prefix("from .")?.split(' ').next()) {
                    assert!(modules[..position].iter().any(|(earlier, _)| *earlier == imported), "{name}: {imported}");
                }
            }
        }
    }
}
