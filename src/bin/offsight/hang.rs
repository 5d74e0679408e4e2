//! Barriers, in `threads`.
