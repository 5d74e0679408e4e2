//! A place that is chosen by its line.

use std::path::Path;

use crate::{Error, Session};

impl Session {
    /// Moves to the scope at a line of the file whose path ends with `file`. Its locals have types, but no values.
    pub fn select_line(&mut self, file: &Path, line: u32) -> Result<(), Error> {
        let frame = self.process.frame_at_line(&self.db, file, line).ok_or_else(|| {
            let cause = format!("there is no code at or after {}:{line}", file.display());
            Error::new(cause, "choose a line in a function, in a file that was built with -g")
        });
        self.move_to(frame)
    }
}
