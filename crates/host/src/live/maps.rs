//! A process's mappings, as `/proc` lists them.

use std::ops::Range;

use crate::notes::Mapping;

/// One mapping. Only `smaps` has what follows its name.
pub(super) struct Area<'a> {
    pub range: Range<u64>,
    /// As in `rw-p`.
    pub permissions: &'a [u8],
    pub offset: u64,
    pub name: &'a [u8],
    /// Two letters each, as in `rd wr dd`.
    flags: &'a [u8],
    /// The process has written to pages that are its own.
    pub is_written: bool,
}

impl<'a> Area<'a> {
    /// The line has the range, permissions, offset, device, inode and name.
    fn read(line: &'a [u8]) -> Option<Area<'a>> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let (range, permissions) = (hex(start)?..hex(end)?, fields.next()?);
        let offset = hex(str::from_utf8(fields.next()?).ok()?)?;
        let name = fields.nth(2).unwrap_or_default().trim_ascii_start();
        Some(Area { range, permissions, offset, name, flags: b"", is_written: false })
    }

    pub fn has_flag(&self, flag: &[u8; 2]) -> bool {
        self.flags.split(|byte| *byte == b' ').any(|own| own == flag)
    }

    pub fn mapping(&self) -> Option<Mapping> {
        self.name.starts_with(b"/").then(|| Mapping::new(self.range.clone(), self.offset, self.name))
    }
}

/// Reads `maps` or `smaps`.
pub(super) fn areas(text: &[u8]) -> Vec<Area<'_>> {
    let mut areas: Vec<Area<'_>> = Vec::new();
    for line in text.split(|byte| *byte == b'\n') {
        if let Some(area) = Area::read(line) {
            areas.push(area);
        } else if let Some(area) = areas.last_mut() {
            area.flags = line.strip_prefix(b"VmFlags:").unwrap_or(area.flags);
            let size = line.strip_prefix(b"Anonymous:").or_else(|| line.strip_prefix(b"Swap:"));
            area.is_written |= size.is_some_and(|size| size.trim_ascii() != b"0 kB");
        }
    }
    areas
}
