//! The bundled programs. A seed decides their shapes and contents.

mod language;
mod standard;
mod sycl;

use crate::random::Random;
use crate::{Compiler, Generator, Kind, Program};

/// A bundled family of programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Subject {
    /// The language itself, without calls
    Language,
    /// The standard library's types
    Standard,
    /// SYCL's types on the host
    SyclHost,
    /// SYCL's types in a kernel
    SyclKernel,
}

impl Subject {
    pub fn program(self, seed: u64) -> Program {
        let builder = Builder { random: Random(!seed), declarations: String::new(), generator: Generator::new() };
        match self {
            Self::Language => language::program(builder),
            Self::Standard => standard::program(builder),
            Self::SyclHost => sycl::host(builder),
            Self::SyclKernel => sycl::kernel(builder),
        }
    }

    /// The compilers that this subject is meant for.
    pub fn compilers(self) -> Vec<Compiler> {
        match self {
            Self::Language => vec![Compiler::gcc(), Compiler::clang()],
            Self::Standard => vec![Compiler::gcc(), Compiler::clang_with_libcxx()],
            Self::SyclHost | Self::SyclKernel => vec![Compiler::dpcpp()],
        }
    }
}

/// Collects a program's declarations together with the forms that read them.
struct Builder {
    random: Random,
    declarations: String,
    generator: Generator,
}

impl Builder {
    /// Adds a line to the program. Each `%i` becomes a small integer, and each `%f` a multiple of an eighth.
    fn declare(&mut self, line: &str) {
        let mut line = line.to_owned();
        while line.contains("%i") {
            line = line.replacen("%i", &(self.random.below(200) as i64 - 100).to_string(), 1);
        }
        while line.contains("%f") {
            line = line.replacen("%f", &format!("{:?}", self.random.below(800) as f64 / 8.0 - 50.0), 1);
        }
        self.declarations += &format!("    {line}\n");
    }

    fn take_declarations(&mut self) -> String {
        std::mem::take(&mut self.declarations)
    }

    /// Adds patterns, one a line, in which `@` stands for `name`.
    fn forms(&mut self, kind: Kind, name: &str, patterns: &str) {
        let patterns = patterns.lines().map(|pattern| pattern.trim().replace('@', name));
        self.generator = std::mem::take(&mut self.generator).forms(kind, patterns);
    }

    /// A program that is mostly about its forms, with few of the language's operators around them.
    fn modelled(self, source: String) -> Program {
        Program::new(source, self.generator.depth(1).operator_percent(15).without_wide_types())
    }
}

fn repeated(item: &str, count: usize) -> String {
    vec![item; count].join(", ")
}
