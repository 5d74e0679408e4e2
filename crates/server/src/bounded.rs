//! The text of a command, for one response.

use std::io::{self, Write};

const MAX_TEXT: usize = 1 << 20;

/// It fails once it is full, which ends the command.
#[derive(Default)]
pub struct Bounded(Vec<u8>);

impl Bounded {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > MAX_TEXT {
            return Err(io::Error::other("the rest is left out, after 1 MiB; use `--limit`, `--stats` or `--npy`"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
