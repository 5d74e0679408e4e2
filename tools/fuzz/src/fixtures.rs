//! The project's fixtures, a place for inputs that must be files, and the questions to put to a session.

use std::path::{Path, PathBuf};
use std::{fs, io};

use offsight::{Options, Session};

const MAX_FRAMES: usize = 6;

thread_local! {
    static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap();
}

pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(relative)
}

pub fn read(relative: &str) -> Vec<u8> {
    fs::read(path(relative)).unwrap()
}

/// The content of each file in a folder whose name ends so, unpacked if it is xz.
pub fn all_in(folder: &str, ending: &str) -> Vec<Vec<u8>> {
    let mut paths: Vec<PathBuf> = fs::read_dir(path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.is_file() && path.to_string_lossy().ends_with(ending));
    paths.sort();
    let content = |path: &PathBuf| {
        let (mut file, mut content) = (fs::File::open(path).unwrap(), Vec::new());
        match path.extension() {
            Some(extension) if extension == "xz" => io::copy(&mut xz2::read::XzDecoder::new(file), &mut content),
            _ => io::copy(&mut file, &mut content),
        }
        .unwrap();
        content
    };
    paths.iter().map(content).collect()
}

/// Writes a new file, since an earlier one of this name may still be mapped.
pub fn temporary(name: &str, content: &[u8]) -> PathBuf {
    let path = FOLDER.with(|folder| folder.path().join(name));
    let _ = fs::remove_file(&path);
    fs::write(&path, content).unwrap();
    path
}

/// Only offsight's own code runs.
pub fn options() -> Options {
    let mut options = Options::default();
    (options.no_calls, options.no_compile) = (true, true);
    options.cache_dir = Some(FOLDER.with(|folder| folder.path().join("cache")));
    options
}

/// Walks the first frames with their locals. Returns whether any local had a value.
pub fn explore(session: &mut Session) -> bool {
    let mut has_value = false;
    let depth = session.frames(1).map_or(0, |frames| frames.count());
    for frame in 0..depth.min(MAX_FRAMES) {
        if session.select_frame(frame).is_err() {
            break;
        }
        for local in session.locals().into_iter().take(32) {
            has_value |= local.value.is_ok();
            let _ = session.evaluate(&format!("ptype {}", local.name));
            let _ = session.complete(&format!("{}.", local.name));
            let _ = session.inspect(&local.name).and_then(|value| session.children(&value, 0..4));
        }
    }
    has_value
}
