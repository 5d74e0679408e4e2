use crate::{Error, Generator};

const STOP: &str = "/*STOP*/";

/// A C++ program, and a generator of expressions that are valid where it stops.
#[derive(Clone, Debug)]
pub struct Program {
    source: String,
    generator: Generator,
}

impl Program {
    /// `source` includes `<compare>`. It holds `/*STOP*/` once, before a statement on the same line that is reached exactly once.
    pub fn new(source: impl Into<String>, generator: Generator) -> Self {
        Self { source: source.into(), generator }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn generator(&self) -> &Generator {
        &self.generator
    }

    pub(crate) fn split_at_stop(&self) -> Result<(&str, &str), Error> {
        self.source.split_once(STOP).filter(|(_, after)| !after.contains(STOP)).ok_or(Error::NoStop)
    }

    pub(crate) fn stop_line(&self) -> Result<usize, Error> {
        Ok(self.split_at_stop()?.0.matches('\n').count() + 1)
    }
}
