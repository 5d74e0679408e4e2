//! Where a kernel's parameters lie. Every cubin says so in `.nv.info.KERNEL`, with or without debug info.

use std::ops::Range;

use crate::container::Container;

/// `EIFMT_SVAL`: the value's size follows the attribute. The other formats have two bytes of value there.
const SIZED: u8 = 4;
/// `EIATTR_KPARAM_INFO`.
const PARAMETER: u8 = 0x17;

/// Each one's offsets from the first, in their order. `None` if one is missing.
pub(crate) fn of(cubin: &Container, kernel: &str) -> Option<Vec<Range<usize>>> {
    let (mut rest, mut found) = (cubin.section(&format!(".nv.info.{kernel}")), Vec::new());
    while let Some((&[format, attribute, low, high], after)) = rest.split_first_chunk() {
        let size = if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
        let (value, after) = after.split_at_checked(size)?;
        if let (PARAMETER, &[_, _, _, _, a, b, c, d, _, _, e, f]) = (attribute, value) {
            let [ordinal, offset, size] = [[a, b], [c, d], [e, f]].map(|bytes| usize::from(u16::from_le_bytes(bytes)));
            found.push((ordinal, offset..offset + (size >> 2)));
        }
        rest = after;
    }
    found.sort_by_key(|(ordinal, _)| *ordinal);
    let is_whole = found.iter().enumerate().all(|(index, (ordinal, _))| index == *ordinal)
        && found.is_sorted_by(|(_, before), (_, after)| before.end <= after.start);
    is_whole.then(|| found.into_iter().map(|(_, range)| range).collect())
}
