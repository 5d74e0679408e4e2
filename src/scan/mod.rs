//! Asks one question at many places.
