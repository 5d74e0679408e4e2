//! Shared, immutable bytes: a mapped file, a buffer, or a part of either.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use memmap2::{Mmap, MmapMut, MmapRaw};

/// A file's inode, size, and times of modification and change. Rewriting the file alters it.
pub(crate) type Stamp = [u64; 6];

enum Owner {
    Buffer(Vec<u8>),
    File(Mmap, Stamp),
}

#[derive(Clone, Default)]
pub struct Bytes {
    /// Points into `owner`.
    slice: &'static [u8],
    owner: Option<Arc<Owner>>,
}

impl Bytes {
    pub const EMPTY: Bytes = Bytes { slice: &[], owner: None };

    /// Maps a regular file. Anything else is refused, since opening a pipe that a core names would hang.
    pub fn map(path: &Path) -> io::Result<Bytes> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Bytes::map_file(&File::open(path)?)
    }

    pub fn map_file(file: &File) -> io::Result<Bytes> {
        let now = file.metadata()?;
        let stamp = [now.ino() as i64, now.size() as i64, now.mtime(), now.mtime_nsec(), now.ctime(), now.ctime_nsec()];
        // SAFETY: the mapping is private and read-only. As for every debugger, the file must not be
        // truncated while it is open; compilers and linkers replace their output instead.
        let mapping = unsafe { Mmap::map(file)? };
        Ok(Bytes::own(Owner::File(mapping, stamp.map(|field| field as u64))))
    }

    fn own(owner: Owner) -> Bytes {
        let owner = Arc::new(owner);
        let slice: *const [u8] = match &*owner {
            Owner::Buffer(buffer) => &buffer[..],
            Owner::File(mapping, _) => &mapping[..],
        };
        // SAFETY: owners are vectors and mappings, whose bytes stay in place while `owner` holds them.
        Bytes { slice: unsafe { &*slice }, owner: Some(owner) }
    }

    pub fn part(&self, offset: u64, length: u64) -> Option<Bytes> {
        let range = usize::try_from(offset).ok()?..usize::try_from(offset.checked_add(length)?).ok()?;
        Some(Bytes { slice: self.slice.get(range)?, owner: self.owner.clone() })
    }

    /// What `read` makes of the bytes in place, such as text or records. It is checked once, and not at each use.
    pub fn view<T: ?Sized>(&self, read: impl FnOnce(&[u8]) -> Option<&T>) -> Option<View<T>> {
        Some(View { value: read(self.slice)?, _bytes: self.clone() })
    }

    /// Whether both are mapped from one file, which did not change in between.
    pub fn is_same_file(&self, other: &Bytes) -> bool {
        self.origin().is_some() && self.origin() == other.origin() && self.len() == other.len()
    }

    /// The file that the bytes are mapped from, and their offset in it.
    pub(crate) fn origin(&self) -> Option<(Stamp, usize)> {
        match self.owner.as_deref()? {
            Owner::Buffer(_) => None,
            Owner::File(mapping, stamp) => Some((*stamp, self.slice.as_ptr().addr() - mapping.as_ptr().addr())),
        }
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

/// A value that lies in some [`Bytes`], and keeps those.
pub struct View<T: ?Sized + 'static> {
    value: &'static T,
    _bytes: Bytes,
}

impl<T: ?Sized> Deref for View<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(buffer: Vec<u8>) -> Bytes {
        Bytes::own(Owner::Buffer(buffer))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.slice
    }
}

/// A buffer of a fixed capacity, whose start can be read while another thread appends to it.
pub(crate) struct Growing {
    memory: MmapRaw,
    length: AtomicUsize,
    appending: Mutex<()>,
}

impl Growing {
    /// Memory is taken only as the buffer fills.
    pub fn with_capacity(capacity: usize) -> io::Result<Growing> {
        let memory = MmapMut::map_anon(capacity)?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Growing { memory: memory.into(), length: AtomicUsize::new(0), appending: Mutex::new(()) })
    }

    /// What has been appended so far, under the rule of [`Bytes::unbound`].
    pub fn unbound(&self) -> &'static [u8] {
        // SAFETY: bytes below `length` are initialised, and are never written again.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr(), self.length.load(Ordering::Acquire)) }
    }

    /// Has `fill` write the next `count` bytes, or as many as still fit.
    pub fn append(&self, count: usize, fill: impl FnOnce(&mut [u8]) -> io::Result<()>) -> io::Result<()> {
        let _held = self.appending.lock().map_err(|_| io::ErrorKind::Other)?;
        let start = self.length.load(Ordering::Acquire);
        let count = count.min(self.memory.len() - start);
        // SAFETY: the range is inside the mapping, no reader sees past `length`, and the lock keeps other writers out.
        fill(unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().add(start), count) })?;
        self.length.store(start + count, Ordering::Release);
        Ok(())
    }
}
