//! The terminal, which the tracer borrows from the program for a prompt.

use std::io::{self, IsTerminal};

use nix::unistd::{self, Pid};

use crate::sys::process::{self, Foreground};

/// While this lasts, the keyboard and Ctrl-C are the tracer's. Then the program has them back, in its own modes.
pub struct Terminal {
    _foreground: Foreground,
}

impl Terminal {
    /// `None` unless the program is the foreground job of a terminal that also shows offsight's text.
    pub(crate) fn borrow(program: Pid) -> Option<Terminal> {
        let owner = process::foreground().filter(|owner| unistd::getpgid(Some(program)) == Ok(*owner))?;
        io::stderr().is_terminal().then(|| Some(Terminal { _foreground: Foreground::take(owner)? }))?
    }
}
