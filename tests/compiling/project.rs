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

/// The value, and the codes of its notes other than that code was missing.
#[track_caller]
pub fn value_and_doubts(session: &mut Session, expression: &str) -> (String, Vec<&'static str>) {
    let answer = answer(session, expression);
    (answer.value, answer.notes.iter().map(|note| note.code).filter(|code| *code != "never-instantiated").collect())
}
