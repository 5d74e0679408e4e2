//! A small program in a folder of its own, built and dumped at `STOP(here)`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use offsight::{Answer, Options, Session};
use tempfile::TempDir;

use crate::common::tools;

pub struct Project(TempDir);

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Project {
        let project = Project(tempfile::Builder::new().prefix("a projéct").tempdir().unwrap());
        fs::copy(crate::common::fixture("suites/stop.h"), project.path("stop.h")).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        self.write(name, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(from));
        self.write(name, &text.replace(from, to));
    }

    /// Writes the database that a build of `source` with these flags would leave.
    pub fn list_flags(&self, source: &Path, arguments: &[&str]) {
        let entry = serde_json::json!([{ "directory": self.0.path(), "file": source, "arguments": arguments }]);
        self.write("compile_commands.json", &entry.to_string());
    }

    pub fn build(self, compiler: &str, flags: &[&str]) -> Project {
        let executable = tools::build(compiler, &self.path("app.cpp"), flags, self.0.path());
        tools::dump(&executable, &self.path("app.cpp"), "here");
        self
    }

    /// Builds a program with g++ and clang, and checks each expression's value, or the code that it is refused with.
    #[track_caller]
    pub fn check(app: &str, flags: &[&str], cases: &[(&str, &str)]) {
        Project::check_with(app, None, flags, cases);
    }

    /// The same for a program that may have a second unit.
    #[track_caller]
    pub fn check_with(app: &str, other: Option<&str>, flags: &[&str], cases: &[(&str, &str)]) {
        for compiler in ["gcc", "clang"] {
            let app = format!("#include \"stop.h\"\n{app}");
            let project = Project::new(&[("app.cpp", &app), ("other.cpp", other.unwrap_or_default())]);
            let project = project.build(compiler, &[flags, other.map(|_| "other.cpp").as_slice()].concat());
            let session =
                &mut project.open_with(|options| options.cxxflags = vec![format!("-std=c++20 {}", flags.join(" "))]);
            let shown = |(text, expected): &(&str, &str)| {
                let (got, why) = session
                    .evaluate(text)
                    .map_or_else(|it| (it.code.into(), it.message), |it| (it.value, String::new()));
                expected.split(" or ").all(|it| it != got).then(|| format!("{text} => {expected}; got {got} {why}"))
            };
            let failures: Vec<String> = cases.iter().filter_map(shown).collect();
            assert!(failures.is_empty(), "with {compiler} {flags:?}:\n{}", failures.join("\n"));
        }
    }

    pub fn open(&self) -> Session {
        self.open_with(|_| {})
    }

    pub fn open_with(&self, configure: impl FnOnce(&mut Options)) -> Session {
        let mut options = Options::default();
        options.cache_dir = Some(self.path("cache"));
        configure(&mut options);
        Session::open_core(&self.path("here.core"), Some(&self.path("app")), &options).unwrap()
    }
}

#[track_caller]
pub fn answer(session: &mut Session, expression: &str) -> Answer {
    session.evaluate(expression).unwrap_or_else(|refusal| panic!("{}", refusal.render(expression, false)))
}
