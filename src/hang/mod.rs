//! Says who waits for whom.
