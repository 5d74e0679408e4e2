//! A small program that is built twice: once to stop at `HERE`, and once to print there what expressions are.

use std::path::PathBuf;
use std::process::Command;

use offsight::{Options, Session};

use crate::common::tools;

pub struct Program {
    folder: tempfile::TempDir,
    /// The compiler and its flags.
    command: String,
    file: &'static str,
    source: String,
}

impl Program {
    pub fn new(command: &str, source: &str) -> Program {
        let file = if command.starts_with("gcc") { "main.c" } else { "main.cpp" };
        Program { folder: tempfile::tempdir().unwrap(), command: command.into(), file, source: source.into() }
    }

    /// Links in another unit, with a command of its own.
    pub fn with_unit(mut self, command: &str, source: &str) -> Program {
        std::fs::write(self.folder.path().join("other.cpp"), source).unwrap();
        tools::run(self.compiler(command).args(["-c", "other.cpp"]));
        self.command += " other.o";
        self
    }

    fn compiler(&self, command: &str) -> Command {
        let mut words = command.split(' ').filter(|word| !word.is_empty());
        let mut compiler = Command::new(words.next().unwrap());
        compiler.current_dir(self.folder.path()).args(["-g", "-w"]).args(words);
        compiler
    }

    fn build(&self, name: &str, here: &str) -> PathBuf {
        let file = format!("{name}-{}", self.file);
        std::fs::write(self.folder.path().join(&file), self.source.replace("HERE", here)).unwrap();
        tools::run(self.compiler(&self.command).args([&file, "-o", name]));
        self.folder.path().join(name)
    }

    pub fn open(&self, mut options: Options) -> Session {
        let core = self.folder.path().join("core");
        if !core.exists() {
            let mut gdb = Command::new(tools::toolchain("gdb18/bin/gdb"));
            gdb.env("DEBUGINFOD_URLS", "").args(["-nx", "-q", "-batch", "-ex", "run", "-ex"]);
            tools::run(gdb.arg(format!("gcore {}", core.display())).arg(self.build("stops", "__builtin_trap();")));
        }
        options.cache_dir = Some(self.folder.path().join("cache"));
        Session::open_core(&core, None, &options).unwrap()
    }

    /// The stop, without a compiler.
    pub fn stop(&self) -> Session {
        let mut options = Options::default();
        options.no_compile = true;
        self.open(options)
    }

    /// The stop, as with `--cxxflags`.
    pub fn stop_with_flags(&self, flags: &str) -> Session {
        let mut options = Options::default();
        options.cxxflags = flags.split(' ').map(String::from).collect();
        self.open(options)
    }

    /// Each expression is shown as this text, with no compiler. `…` stands for an address.
    #[track_caller]
    pub fn shows(&self, cases: &[(&str, &str)]) {
        let (mut stop, mut failures) = (self.stop(), Vec::new());
        for (expression, expected) in cases {
            let shown = stop.evaluate(expression).map_or_else(|refusal| refusal.message, |answer| answer.value);
            let mut parts = shown.split("0x");
            let first = parts.next().unwrap().to_string();
            let masked =
                parts.fold(first, |text, part| text + "…" + part.trim_start_matches(|c: char| c.is_ascii_hexdigit()));
            if masked != *expected {
                failures.push(format!("`{expression}` is {expected}, not {shown}"));
            }
        }
        assert!(failures.is_empty(), "with {}:\n{}", self.command, failures.join("\n"));
    }

    fn printed(&self, expressions: &[&str]) -> Vec<f64> {
        let print = |expression| format!("__builtin_printf(\"%.17g\\n\", (double)({expression}));");
        let program = self.build("prints", &expressions.iter().map(print).collect::<String>());
        let numbers: Vec<f64> = tools::run(&mut Command::new(program)).lines().map(|n| n.parse().unwrap()).collect();
        assert_eq!(numbers.len(), expressions.len());
        numbers
    }

    /// Each expression has the value that the program prints, with no compiler.
    #[track_caller]
    pub fn gives(&self, expressions: &[&str]) {
        self.check(expressions, &[]);
    }

    /// As [`Program::gives`]. The others are refused without a compiler, and right with one.
    #[track_caller]
    pub fn check(&self, alone: &[&str], compiled: &[&str]) {
        let (all, mut failures) = ([alone, compiled].concat(), Vec::new());
        let (mut without, mut with) = (self.stop(), self.open(Options::default()));
        for (expression, expected) in all.iter().zip(self.printed(&all)) {
            let needs_compiler = compiled.contains(expression);
            if needs_compiler && let Ok(answer) = without.evaluate(expression) {
                failures.push(format!("`{expression}` needs a compiler, and is {}", answer.value));
            }
            let session = if needs_compiler { &mut with } else { &mut without };
            match session.evaluate(&format!("(double)({expression})")) {
                Ok(answer) if answer.value.parse() == Ok(expected) => {}
                Ok(answer) => failures.push(format!("`{expression}` is {expected}, not {}", answer.value)),
                Err(refusal) => failures.push(format!("`{expression}` is {expected}: {}", refusal.message)),
            }
        }
        assert!(failures.is_empty(), "with {}:\n{}", self.command, failures.join("\n"));
    }
}
