//! The zeros that `gcore` writes for memory that it could not read.
//!
//! A mapping cannot be read past its file's end. gdb 13 then gives up on the rest of the mapping, from the start of that
//! megabyte, and so loses pages that the program had. Nothing in the core marks them. So the zeros at the end of a
//! mapping count only if its file is known to reach that far.

use std::path::Path;
use std::sync::OnceLock;

use offsight_image::{Bytes, DebugSearch};
use offsight_target::{FileLack, MemoryCause};

use crate::binary::PAGE;
use crate::notes::Mapping;

/// The files that the kernel makes for anonymous shared memory, which are as long as their mappings.
const ANONYMOUS: [&str; 3] = ["/dev/zero", "/SYSV", "/anon_hugepage"];

/// A dumped mapping that ends in zeros which may not be the program's.
pub(crate) struct Doubted {
    start: u64,
    bytes: Bytes,
    /// The offset of the last pages that hold only zeros. Finding it may read gigabytes.
    blank: OnceLock<usize>,
}

fn is_blank(page: &[u8]) -> bool {
    page.iter().all(|byte| *byte == 0)
}

fn reaches_the_end(mapping: &Mapping, path: &Path, page: u64, search: &DebugSearch) -> bool {
    let name = mapping.path.as_os_str().as_encoded_bytes();
    if mapping.is_deleted && ANONYMOUS.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
        return true;
    }
    let last_page = mapping.offset.saturating_add(mapping.range.end - mapping.range.start).saturating_sub(page);
    match path.metadata() {
        Ok(file) if file.is_file() && !mapping.is_deleted => file.len() > last_page && !search.is_too_new(path),
        _ => search.trust_files,
    }
}

impl Doubted {
    /// `bytes` are what `gcore` wrote of a data file's mapping, and `page` is the size of the program's pages.
    pub fn new(mapping: &Mapping, bytes: &Bytes, page: u64, search: &DebugSearch) -> Option<Doubted> {
        let ends_blank = bytes.rchunks(PAGE as usize).next().is_some_and(is_blank);
        if !ends_blank || reaches_the_end(mapping, &search.rooted(&mapping.path), page, search) {
            return None;
        }
        Some(Doubted { start: mapping.range.start, bytes: bytes.clone(), blank: OnceLock::new() })
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    /// Fills a buffer that lies within one page. `None` if the address is in another mapping.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Option<Result<(), MemoryCause>> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        let own = self.bytes.get(offset..)?.get(..buffer.len())?;
        let find_blank = || {
            let last = self.bytes.chunks(PAGE as usize).rposition(|page| !is_blank(page));
            last.map_or(0, |page| (page + 1) * PAGE as usize)
        };
        if is_blank(own) && offset >= *self.blank.get_or_init(find_blank) {
            return Some(Err(MemoryCause::InFile(FileLack::Blank)));
        }
        buffer.copy_from_slice(own);
        Some(Ok(()))
    }
}
