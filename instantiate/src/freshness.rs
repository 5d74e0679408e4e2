//! Whether the sources are still those that the program was built from.

use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use offsight_image::Bytes;
use offsight_resolver::{Code, Diagnostic, Outcome, Span};

use crate::cache::Stamp;
use crate::flags::normalised;
use crate::recipe::Recipe;
use crate::survey::Survey;

pub(crate) const RESTORE: &str =
    "restore the sources that the program was built from, or give their folder with --source-dir";

pub(crate) fn comes_with_the_compiler(file: &Path) -> bool {
    ["/include/c++/", "/lib/clang/", "/lib/gcc/"].iter().any(|part| file.to_string_lossy().contains(part))
}

fn shared_tail(a: &Path, b: &Path) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}

/// The checksums that the debug info may have for a file that is read now.
fn checksums<'a>(recorded: &'a [(PathBuf, [u8; 16])], file: &Path, read: &[PathBuf]) -> Vec<&'a [u8; 16]> {
    // A recorded file belongs to the one of that name whose path is most like its own.
    let is_best = |was: &Path| {
        shared_tail(was, file) > 0 && read.iter().all(|other| shared_tail(was, other) <= shared_tail(was, file))
    };
    recorded.iter().filter(|(was, _)| is_best(was)).map(|(_, sum)| sum).collect()
}

/// Refuses a file that differs from its checksum, and gives a note if one that has none is newer than the binary.
pub(crate) fn check(recipe: &Recipe, survey: &Survey, binary: &Path) -> Outcome<Option<Diagnostic>> {
    let recorded: Vec<(PathBuf, [u8; 16])> =
        recipe.files.iter().filter_map(|(file, sum)| Some((normalised(file), (*sum)?))).collect();
    let mut files: Vec<&PathBuf> =
        survey.files.iter().map(|(file, _)| file).filter(|file| **file != recipe.source).collect();
    files.insert(0, &recipe.source);
    let read: Vec<PathBuf> = files.iter().map(|file| normalised(file)).collect();
    let built = Stamp::of(binary).map(|stamp| stamp.modified);
    let mut newer = Vec::new();
    for (file, name) in files.into_iter().zip(&read) {
        // The system's headers change with each update, and keep their binary interface.
        if comes_with_the_compiler(name)
            || name.starts_with("/usr/include/x86_64-linux-gnu")
            || name.parent() == Some("/usr/include".as_ref())
        {
            continue;
        }
        let sums = checksums(&recorded, name, &read);
        if sums.is_empty() {
            newer.extend(Stamp::of(file).zip(built).filter(|(stamp, built)| stamp.modified > *built).map(|_| name));
        } else if Bytes::map(file).is_ok_and(|bytes| !sums.contains(&&Md5::digest(&*bytes).into())) {
            let message = format!(
                "`{}` has changed since the program was built, so what it compiles to may differ",
                name.display()
            );
            return Err(Diagnostic::new(Code::SourceChanged, message, Span::default()).help(RESTORE));
        }
    }
    Ok(newer.first().map(|first| {
        let others = if newer.len() > 1 { format!(" and {} more are", newer.len() - 1) } else { " is".into() };
        let message = format!("`{}`{others} newer than the program; this assumes that the code has not changed, as no checksum records it", first.display());
        *Diagnostic::new(Code::SourceChanged, message, Span::default()).help(RESTORE)
    }))
}
