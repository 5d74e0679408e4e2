//! Containers that lie back to back, and the integers in their headers.

use offsight_image::Bytes;

use crate::packing::Packed;

/// After this many damaged containers, the rest of a section is given up.
const MAX_DAMAGED: usize = 16;

/// An image or another container, with the target that its container claims for it.
pub(crate) struct Entry {
    pub target: String,
    pub packed: Packed,
}

/// A container's size and entries, or what is wrong with it.
pub(crate) type Container = Result<(u64, Vec<Result<Entry, String>>), String>;

/// A little-endian integer of `width` bytes.
pub(crate) fn field(data: &[u8], offset: u64, width: usize) -> Result<u64, String> {
    let rest = usize::try_from(offset).ok().and_then(|offset| data.get(offset..));
    let bytes = rest.and_then(|rest| rest.get(..width)).ok_or("its header is cut short")?;
    Ok(bytes.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte)))
}

pub(crate) fn extent(data: &Bytes, offset: u64, size: u64) -> Result<Bytes, String> {
    data.part(offset, size).ok_or_else(|| format!("it claims {size} bytes at offset {offset}, which is past its end"))
}

/// A kind of container.
pub(crate) struct Format {
    pub name: &'static str,
    pub magics: &'static [&'static [u8]],
    pub read: fn(&Bytes) -> Container,
}

impl Format {
    pub fn starts(&self, data: &[u8]) -> bool {
        self.magics.iter().any(|magic| data.starts_with(magic))
    }

    /// The entries of all containers in `data`. After a damaged one, reading goes on at the next magic number.
    pub fn entries(&self, data: &Bytes) -> Vec<Result<Entry, String>> {
        let (mut entries, mut at, mut damaged) = (Vec::new(), 0, 0);
        while let Some(padding) = data.get(at..).and_then(|rest| rest.iter().position(|byte| *byte != 0)) {
            at += padding;
            let Some(rest) = data.part(at as u64, (data.len() - at) as u64) else { break };
            let blame = |why: String| format!("the {} at offset {at:#x}: {why}", self.name);
            let container = if self.starts(&rest) { (self.read)(&rest) } else { Err("its magic is unknown".into()) };
            match container {
                Ok((size, found)) => {
                    entries.extend(found.into_iter().map(|entry| entry.map_err(blame)));
                    at = at.saturating_add(size.max(1) as usize);
                }
                Err(why) => {
                    entries.push(Err(blame(why)));
                    damaged += 1;
                    match self.next_after(&rest).filter(|_| damaged < MAX_DAMAGED) {
                        Some(next) => at += next,
                        None => break,
                    }
                }
            }
        }
        entries
    }

    /// The offset of the first magic number after the one that starts `data`.
    fn next_after(&self, data: &[u8]) -> Option<usize> {
        let rest = data.get(1..)?;
        self.magics.iter().filter_map(|magic| memchr::memmem::find(rest, magic)).min().map(|offset| offset + 1)
    }
}
