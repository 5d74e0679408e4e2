//! `ar` archives: static libraries, and what `ocloc` writes for several devices.

use offsight_image::Bytes;

use crate::packing::Packed;
use crate::stream::{Container, Entry, Format, extent};

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER: u64 = 60;

pub(crate) const FORMAT: Format = Format { name: "archive", magics: &[MAGIC], read };

/// Only the members that are ELF files count: the others are indexes and padding.
fn read(data: &Bytes) -> Container {
    let (mut at, mut entries, mut long_names) = (MAGIC.len() as u64, Vec::new(), Bytes::EMPTY);
    while let Some(header) = data.part(at, HEADER).filter(|header| header[0] != 0) {
        let size = number(&header[48..58]).ok_or_else(|| "its size is no number".to_string());
        let member = match size.and_then(|size| extent(data, at + HEADER, size)) {
            Ok(member) => member,
            Err(why) => {
                entries.push(Err(format!("its member at offset {at:#x}: {why}")));
                break;
            }
        };
        at += HEADER + (member.len() as u64).next_multiple_of(2);
        if header.starts_with(b"// ") {
            long_names = member;
        } else if member.starts_with(b"\x7fELF") {
            let long = header[..16].strip_prefix(b"/").and_then(|offset| long_names.get(number(offset)? as usize..));
            let name = long.unwrap_or(&header[..16]).iter().take(255).take_while(|byte| **byte != b'/');
            let target = String::from_utf8_lossy(&name.copied().collect::<Vec<u8>>()).trim().into();
            entries.push(Ok(Entry { target, packed: Packed::Plain(member) }));
        }
    }
    Ok((data.len() as u64, entries))
}

fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}
