//! Meets the need for code that the binary lacks.

/// What a session has compiled. A clone serves another thread.
#[derive(Clone, Default)]
pub(crate) struct Instantiations {}
