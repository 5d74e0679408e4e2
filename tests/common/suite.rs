//! A suite is `NAME.cpp`, which marks its stops with `STOP(name)`, and `NAME.cases`. See `fixtures/README.md`.

use std::path::{Path, PathBuf};

use offsight::{Options, Session};

use super::{fixture, tools};

pub struct Case {
    pub stop: String,
    pub expression: String,
    pub expected: String,
}

pub struct Suite {
    pub name: String,
    pub source: PathBuf,
    pub compilers: Vec<String>,
    pub flags: Vec<String>,
    pub cases: Vec<Case>,
}

impl Case {
    pub fn has_value(&self) -> bool {
        !matches!(self.expected.as_str(), "ill-formed" | "undefined")
    }
}

impl Suite {
    pub fn read(name: &str) -> Suite {
        let source = fixture(&format!("suites/{name}.cpp"));
        let text = std::fs::read_to_string(source.with_extension("cases")).unwrap();
        let mut suite =
            Suite { name: name.into(), source, compilers: Vec::new(), flags: Vec::new(), cases: Vec::new() };
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        let mut stop = None;
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match (&stop, line.rsplit_once(" => "), line.split_once(':')) {
                (Some(stop), Some((expression, expected)), _) => {
                    suite.cases.push(Case {
                        stop: String::clone(stop),
                        expression: expression.into(),
                        expected: expected.into(),
                    });
                }
                _ if line.starts_with('[') => stop = Some(line.trim_matches(['[', ']']).to_string()),
                (None, _, Some(("compilers", names))) => suite.compilers = words(names),
                (None, _, Some(("flags", flags))) => {
                    let toolchains = tools::toolchain("").display().to_string();
                    suite.flags =
                        flags.split_whitespace().map(|flag| flag.replace("$TOOLCHAINS", &toolchains)).collect();
                }
                _ => panic!("{name}.cases: cannot read `{line}`"),
            }
        }
        suite
    }

    pub fn stops(&self) -> Vec<&str> {
        let mut stops: Vec<&str> = self.cases.iter().map(|case| case.stop.as_str()).collect();
        stops.dedup();
        stops
    }

    /// SYCL's functions may be a few units in the last place off.
    pub fn agrees(&self, expected: &str, actual: &str) -> bool {
        let tolerance = if self.compilers == ["dpcpp"] { 2e-6 } else { 1e-12 };
        match (expected.parse::<i128>(), actual.parse::<i128>(), expected.parse::<f64>(), actual.parse::<f64>()) {
            (Ok(a), Ok(b), ..) => a == b,
            (.., Ok(a), Ok(b)) => {
                a == b || (a - b).abs() <= tolerance * a.abs() && a.is_finite() || a.is_nan() && b.is_nan()
            }
            _ => false,
        }
    }

    /// A line for each of the stop's cases that the session gets wrong or refuses.
    pub fn failures(&self, stop: &str, session: &mut Session) -> Vec<String> {
        let failure = |case: &Case| {
            let got = match session.evaluate(&case.expression) {
                Ok(answer) if answer.scalar.as_ref().is_some_and(|scalar| self.agrees(&case.expected, scalar)) => {
                    return None;
                }
                Err(_) if !case.has_value() => return None,
                Ok(answer) => answer.value,
                Err(refusal) => refusal.message,
            };
            Some(format!("{}/{stop}: {} => {}; got {got}", self.name, case.expression, case.expected))
        };
        self.cases.iter().filter(|case| case.stop == stop).filter_map(failure).collect()
    }

    /// Stops the executable at each stop, and lists what fails on the core.
    pub fn failures_of(&self, executable: &Path, options: &Options) -> Vec<String> {
        let at_stop = |stop: &str| {
            let core = tools::dump(executable, &self.source, stop);
            let failures = self.failures(stop, &mut Session::open_core(&core, Some(executable), options).unwrap());
            std::fs::remove_file(core).unwrap();
            failures
        };
        self.stops().into_iter().flat_map(at_stop).collect()
    }

    pub fn build(&self, compiler: &str, flags: &[&str], folder: &Path) -> PathBuf {
        let all: Vec<&str> = self.flags.iter().map(String::as_str).chain(flags.iter().copied()).collect();
        tools::build(compiler, &self.source, &all, folder)
    }

    /// Builds the suite with each of its compilers, and asserts that every case holds.
    #[track_caller]
    pub fn check(&self, flags: &[&str]) {
        for compiler in &self.compilers {
            let folder = tempfile::tempdir().unwrap();
            let mut options = Options::default();
            options.cache_dir = Some(folder.path().join("cache"));
            options.cxx = (compiler == "dpcpp").then(|| tools::toolchain("dpcpp/bin/icpx"));
            let failures = self.failures_of(&self.build(compiler, flags, folder.path()), &options);
            assert!(failures.is_empty(), "with {compiler} {flags:?}:\n{}", failures.join("\n"));
        }
    }
}
