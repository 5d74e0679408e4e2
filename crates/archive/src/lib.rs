//! What is handed to another machine: an archive of a snapshot with its files, and `symbolic`'s source bundles.
//!
//! Both are zip files, and both may be a stranger's. They are unpacked as plain files that cannot be run, inside one
//! private folder, and only up to a size that is in proportion to their own.

mod archive;
mod bundle;
mod folder;
mod unpacker;

pub use archive::{Archive, Contents, is_archive};
pub use bundle::Bundle;

/// Why an archive or a bundle cannot be opened.
#[derive(Debug)]
pub struct Refusal {
    pub cause: String,
    pub remedy: &'static str,
}

impl Refusal {
    fn damaged(why: impl std::fmt::Display) -> Refusal {
        Refusal { cause: format!("it is damaged: {why}"), remedy: "copy it again" }
    }

    fn unwritable(error: std::io::Error) -> Refusal {
        Refusal {
            cause: format!("it cannot be unpacked: {error}"),
            remedy: "free disk space, or point XDG_CACHE_HOME to a larger disk",
        }
    }
}
