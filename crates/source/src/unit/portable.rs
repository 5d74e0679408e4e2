//! A preprocessed unit as an archive holds it: a line of JSON, and then what the preprocessor printed.
//!
//! Another machine has other headers or none, so it never preprocesses the unit again. It needs no compiler for the outline.

use std::path::{Path, PathBuf};

use offsight_image::Bytes;
use serde::{Deserialize, Serialize};

use crate::uncertain::{Uncertain, Unknown};
use crate::{Bodies, Cache, Flags, Outline, Recipe, Remedy, Stamp, Unavailable, Unit, Version, cache, path_in_bundle};

const MAX_SIZE: usize = 512 << 20;

#[derive(Serialize, Deserialize)]
struct Head {
    /// As the line markers have it.
    source: String,
    switches: Vec<String>,
    unknown: Unknown,
    /// The hash of the text that offsight put before the source, which generated code relies on.
    prologue: String,
}

/// A unit from an archive, which may be a stranger's.
pub struct PortableUnit {
    head: Head,
    printed: Bytes,
    path: PathBuf,
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex().to_string()
}

pub(crate) fn write(recipe: &Recipe, unknown: Unknown, prologue: &str, printed: &[u8]) -> Vec<u8> {
    let source = recipe.source.to_string_lossy().into_owned();
    let head = Head { source, switches: recipe.flags.switches.clone(), unknown, prologue: hash(prologue) };
    [&serde_json::to_vec(&head).unwrap_or_default(), &b"\n"[..], printed].concat()
}

fn damaged() -> Unavailable {
    Unavailable::new("the archive's copy of this unit is damaged", Remedy::Other("make the archive again"))
}

impl PortableUnit {
    pub fn read(path: &Path) -> Result<PortableUnit, Unavailable> {
        let read = || {
            let bytes = Bytes::map(path).ok().filter(|bytes| bytes.len() <= MAX_SIZE)?;
            let end = memchr::memchr(b'\n', &bytes)?;
            let printed = bytes.part(end as u64 + 1, (bytes.len() - end - 1) as u64)?;
            Some(PortableUnit { head: serde_json::from_slice(&bytes[..end]).ok()?, printed, path: path.into() })
        };
        read().ok_or_else(damaged)
    }

    /// Whether it was preprocessed behind this text.
    pub fn has_prologue(&self, prologue: &str) -> bool {
        self.head.prologue == hash(prologue)
    }

    /// It has only switches, which name no file.
    pub fn recipe(&self, producer: Option<Version>) -> Recipe {
        let plain: Vec<String> = self.head.switches.iter().filter(|it| !it.starts_with('@')).cloned().collect();
        Recipe {
            source: self.head.source.clone().into(),
            recorded_source: self.head.source.clone().into(),
            producer,
            flags: Flags { switches: Flags::allowed(&plain, Path::new("/")).switches, ..Flags::default() },
            files: Vec::new(),
            origin: "the archive".into(),
            unknown: self.head.unknown,
            standard_is_unknown: false,
            named_from: None,
            is_bundled: true,
        }
    }

    /// `sources` is the archive's bundle, unpacked.
    pub fn unit(&self, sources: &Path, cache: &Cache) -> Result<Unit, Unavailable> {
        let name = cache::key([format!("{:?} {:?}", self.path, Stamp::of(&self.path))]) + ".outline";
        if let Some((outline, _)) = cache.read(&name).and_then(Outline::load) {
            return Ok(Unit::unchanging(outline, name));
        }
        let mut outline = Outline::read(&self.printed, Bodies::OfTheProject);
        outline.mark_as_read(self.head.source.as_ref());
        let copy_of = |file: &Path| sources.join(path_in_bundle(file));
        // The doubts come from the files as they are written, so without one some would go unseen.
        if let Some(file) = outline.own_files().find(|file| !copy_of(file).is_file()) {
            let cause = format!("the archive lacks `{}`", file.display());
            return Err(Unavailable::new(cause, Remedy::Other("make the archive again")));
        }
        outline.set_uncertain(Uncertain::find(&outline, self.head.unknown, &copy_of));
        cache.write(&name, &outline.store(&[]));
        Ok(Unit::unchanging(outline, name))
    }
}

impl Outline {
    /// The project's own files that the preprocessor read.
    pub fn own_files(&self) -> impl Iterator<Item = &Path> {
        // clang also enters `<built-in>` and `<command line>`.
        let is_real = |path: &&Path| !path.as_os_str().as_encoded_bytes().starts_with(b"<");
        self.files().iter().filter(|file| file.was_read && !file.is_installed).map(|file| &*file.path).filter(is_real)
    }
}
