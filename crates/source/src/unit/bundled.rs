//! Sources that come from a bundle.

use std::path::{Component, Path, PathBuf};

use offsight_image::Bytes;

use crate::{Outline, Recipe, Remedy, Unavailable, is_installed, normalised};

/// For a project's own files, and for installed headers. A bundle has only those of a library's headers that gave code
/// or types, so they lie apart, where no include path leads.
const BUNDLE_FOLDERS: [&str; 2] = ["own", "installed"];

/// Where an unpacked bundle has the file with this path. It never leads out of the bundle's folder.
pub fn path_in_bundle(recorded: &Path) -> PathBuf {
    let recorded = normalised(recorded);
    let mut path = PathBuf::from(BUNDLE_FOLDERS[usize::from(is_installed(&recorded))]);
    for part in recorded.components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if recorded.is_relative() => path.push("__parent__"),
            _ => {}
        }
    }
    path
}

/// The header's name that follows, past any parenthesis, and whether it is in quotes.
fn header_name(text: &[u8]) -> Option<(&str, bool)> {
    let start = text.iter().take(32).position(|byte| !b" \t(".contains(byte))?;
    let close = match text[start] {
        b'"' => b'"',
        b'<' => b'>',
        _ => return None,
    };
    let name = &text[start + 1..];
    let length = name.iter().take(4096).position(|byte| *byte == close)?;
    Some((str::from_utf8(&name[..length]).ok()?, close == b'"'))
}

/// A bundle that was made from a line table lacks the headers that have only macros. Mostly the preprocessor then fails.
/// This finds where it went on instead: past a `__has_include`, or with an installed header of the same name.
pub(crate) fn check_headers(outline: &Outline, recipe: &Recipe) -> Result<(), Unavailable> {
    let read = || outline.files().iter().filter(|file| file.was_read);
    for file in read().filter(|file| !file.is_installed) {
        let Ok(text) = Bytes::map(&file.path) else { continue };
        for at in memchr::memmem::find_iter(&text, "include") {
            let Some((name, is_quoted)) = header_name(&text[at + "include".len()..]) else { continue };
            let tail: PathBuf = Path::new(name).iter().filter(|part| *part != ".." && *part != ".").collect();
            let found: Vec<_> = read().filter(|other| other.path.ends_with(&tail)).collect();
            let was_built_with = recipe.files.iter().any(|(other, _)| other.ends_with(&tail));
            let is_lacking = match found.is_empty() {
                true => text[..at].ends_with(b"__has_"),
                false => is_quoted && !was_built_with && found.iter().all(|other| other.is_installed),
            };
            if is_lacking {
                let cause = format!("the source bundle lacks `{name}`, which the build may have had");
                return Err(Unavailable::new(cause, Remedy::GiveSourceFolder));
            }
        }
    }
    Ok(())
}
