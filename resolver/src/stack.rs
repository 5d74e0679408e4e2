//! Room for recursion whose depth an expression, a model or debug info decides.

const MARGIN: usize = 256 << 10;

/// Runs `work`, on a new stack if little of this one is left.
pub(crate) fn deeper<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(MARGIN, 4 << 20, work)
}

/// If so, [`deeper`] starts a new stack.
pub(crate) fn is_low() -> bool {
    stacker::remaining_stack().is_some_and(|room| room < MARGIN / 8)
}
