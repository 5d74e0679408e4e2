//! Shared, immutable bytes: a mapped file, a buffer, or a part of either.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub struct Bytes {
    /// Points into `_owner`.
    slice: &'static [u8],
    _owner: Option<Arc<dyn AsRef<[u8]> + Send + Sync>>,
}

impl Bytes {
    pub const EMPTY: Bytes = Bytes { slice: &[], _owner: None };

    /// Maps a regular file. Anything else is refused, since opening a pipe that a core names would hang.
    pub fn map(path: &Path) -> io::Result<Bytes> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // SAFETY: the mapping is private and read-only. As for every debugger, the file must not be
        // truncated while it is open; compilers and linkers replace their output instead.
        let mapping = unsafe { memmap2::Mmap::map(&File::open(path)?)? };
        Ok(Bytes::own(Arc::new(mapping)))
    }

    fn own(owner: Arc<dyn AsRef<[u8]> + Send + Sync>) -> Bytes {
        let slice: *const [u8] = (*owner).as_ref();
        // SAFETY: owners are vectors and mappings, whose bytes stay in place while `_owner` holds them.
        Bytes { slice: unsafe { &*slice }, _owner: Some(owner) }
    }

    pub fn part(&self, offset: u64, length: u64) -> Option<Bytes> {
        let range = usize::try_from(offset).ok()?..usize::try_from(offset.checked_add(length)?).ok()?;
        Some(Bytes { slice: self.slice.get(range)?, _owner: self._owner.clone() })
    }

    /// The bytes, without the borrow. gimli's structures can then sit beside their data, and be
    /// copied between threads with no reference counting.
    ///
    /// The caller stores a clone of `self` with whatever holds the result, and hands out only
    /// borrows of that holder. The function is private to this crate so that this can be checked.
    pub(crate) fn unbound(&self) -> &'static [u8] {
        self.slice
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(buffer: Vec<u8>) -> Bytes {
        Bytes::own(Arc::new(buffer))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.slice
    }
}
