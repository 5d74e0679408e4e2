//! Failures that are not about an expression.

use offsight_eval::escape;

/// Why a target, a file or a place cannot be used, or what is missing from a target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{cause}; {remedy}")]
#[non_exhaustive]
pub struct Error {
    /// What went wrong. Control characters are escaped.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

impl Error {
    /// Escapes both texts.
    pub fn new(cause: impl AsRef<str>, remedy: impl AsRef<str>) -> Error {
        Error { cause: escape(cause.as_ref()), remedy: escape(remedy.as_ref()) }
    }

    pub(crate) fn warning(warning: &offsight_host::Warning) -> Error {
        Error::new(warning.to_string(), warning.remedy())
    }

    pub(crate) fn opening(error: offsight_target::OpenError) -> Error {
        Error::new(error.cause, error.remedy)
    }
}
