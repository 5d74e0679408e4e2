//! Whether a header that only a guessed folder supplies may be the wrong one of its name.

use std::path::Path;

use walkdir::WalkDir;

use crate::{Outline, Recipe, Remedy, Unavailable, normalised};

const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 10_000;

/// Debug info names no header that has only macros. So the project is searched for another that the build may have used.
pub(super) fn check(outline: &Outline, recipe: &Recipe) -> Result<(), Unavailable> {
    let is_recorded = |path: &Path| recipe.files.iter().any(|(known, _)| known.file_name() == path.file_name());
    // Guessed folders are searched last, which makes their headers system headers.
    let files = outline.files().iter().filter(|file| file.was_read && file.is_system && !file.is_installed);
    let guessed: Vec<&Path> = files.map(|file| &*file.path).filter(|path| !is_recorded(path)).collect();
    let is_shared = |folder: &&Path| guessed.iter().all(|path| normalised(path).starts_with(folder));
    let Some(project) = recipe.source.ancestors().skip(1).find(is_shared).filter(|_| !guessed.is_empty()) else {
        return Ok(());
    };
    let entries = WalkDir::new(project).max_depth(MAX_DEPTH).into_iter();
    let visible = entries.filter_entry(|it| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b"."));
    for other in visible.take(MAX_ENTRIES).flatten().filter(|entry| entry.file_type().is_file()) {
        let was_read = || outline.files().iter().any(|file| normalised(&file.path) == other.path());
        let differs = |used: &&&Path| {
            let [own, theirs] = [**used, other.path()].map(|path| offsight_image::Bytes::map(path).ok());
            own.as_deref() != theirs.as_deref()
        };
        let mut namesakes = guessed.iter().filter(|used| used.file_name() == Some(other.file_name()) && !was_read());
        if let Some(used) = namesakes.find(differs) {
            let cause = format!(
                "nothing records whether the build included `{}` or `{}`",
                used.display(),
                other.path().display()
            );
            return Err(Unavailable::new(cause, Remedy::GiveFlags));
        }
    }
    Ok(())
}
