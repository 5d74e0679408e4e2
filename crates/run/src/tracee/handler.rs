//! Follows a thread from a signal that rightly ends its system call until it is past that call.
//!
//! On AArch64, the return from the handler leaves the registers of a call that was only just broken off.

use nix::libc;

/// A handler that makes more calls than this has left by `siglongjmp`.
const MAX_CALLS: u8 = 64;

#[derive(Clone, Copy, Default)]
pub struct Handling {
    calls: u8,
    has_returned: bool,
}

impl Handling {
    /// Whether a call that looks broken off may be the one that the signal ended.
    pub fn may_be_at_old_call(self) -> bool {
        self.calls == 0 || self.has_returned
    }

    /// For a thread that enters a system call. `None` once it need not be followed.
    pub fn after_entry(self, number: i64) -> Option<Handling> {
        let has_returned = number == libc::SYS_rt_sigreturn;
        (!self.has_returned && self.calls < MAX_CALLS).then_some(Handling { calls: self.calls + 1, has_returned })
    }
}
