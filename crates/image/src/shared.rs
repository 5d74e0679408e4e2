//! Images that several stops use.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::{DebugSearch, Elf, Image};

/// How many different binaries are kept under one name. Each process may have a JIT object of its own.
const MAX_NAMESAKES: usize = 16;

/// The images that were opened, by their paths.
#[derive(Default)]
pub struct Images(Mutex<FxHashMap<PathBuf, Vec<Arc<Image>>>>);

impl std::fmt::Debug for Images {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Images").finish_non_exhaustive()
    }
}

fn can_serve(known: &Image, elf: &Elf, search: &DebugSearch) -> bool {
    let (own, other) = (&known.elf().bytes, &elf.bytes);
    let is_same_file = own.origin().is_some() && own.origin() == other.origin() && own.len() == other.len();
    // An image takes no debug file that may be newer than its core, so it cannot serve an older core.
    let is_strict_enough = match (known.search().dumped, search.dumped) {
        (Some(own), Some(other)) => own <= other,
        (None, Some(_)) => false,
        (_, None) => true,
    };
    // The vDSO and JIT objects come from each process's memory.
    is_strict_enough && (is_same_file || !known.path().is_file() && **own == **other)
}

impl Images {
    fn get(&self, path: &Path, elf: Elf, search: &Arc<DebugSearch>) -> Arc<Image> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let namesakes = all.entry(path.into()).or_default();
        if let Some(known) = namesakes.iter().find(|known| can_serve(known, &elf, search)) {
            return known.clone();
        }
        if namesakes.len() == MAX_NAMESAKES {
            namesakes.remove(0);
        }
        let image = Arc::new(Image::new(path.into(), elf, search.clone()));
        namesakes.push(image.clone());
        image
    }
}

impl Image {
    /// As [`Image::new`], unless the search's [`Images`] have this binary already.
    pub fn shared(path: PathBuf, elf: Elf, search: &Arc<DebugSearch>) -> Arc<Image> {
        match search.images.upgrade() {
            Some(images) => images.get(&path, elf, search),
            None => Arc::new(Image::new(path, elf, search.clone())),
        }
    }
}
