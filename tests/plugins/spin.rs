//! A program that never ends.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::common::tools;
use crate::debuggers::sample_source;

/// The source of `spin.cpp`, and its executable.
pub fn spin() -> &'static (PathBuf, PathBuf) {
    static BUILT: OnceLock<(PathBuf, PathBuf)> = OnceLock::new();
    BUILT.get_or_init(|| {
        let (source, folder) = (sample_source().with_file_name("spin.cpp"), Path::new(env!("CARGO_TARGET_TMPDIR")));
        (source.clone(), tools::build("gcc", &source, &[], folder))
    })
}
