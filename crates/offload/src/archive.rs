//! `ar` archives: static libraries, and what `ocloc` writes for several devices.

use object::read::archive::ArchiveFile;
use offsight_image::Bytes;

use crate::packing::Packed;
use crate::stream::{Container, Entry, Format, extent};

pub(crate) const FORMAT: Format = Format { name: "archive", magics: &[&object::archive::MAGIC], read };

/// Only the members that are ELF files count: the others are indexes and padding.
fn read(data: &Bytes) -> Container {
    let archive = match ArchiveFile::parse(&data[..]) {
        Ok(archive) => archive,
        Err(why) => return Ok((data.len() as u64, vec![Err(format!("its first member: {why}"))])),
    };
    let (mut entries, mut end) = (Vec::new(), 0);
    for member in archive.members() {
        let content = member.map_err(|why| why.to_string()).and_then(|member| {
            let (offset, size) = member.file_range();
            Ok((member.name(), extent(data, offset, size)?, offset + size))
        });
        match content {
            Ok((name, content, next)) => {
                end = next;
                if content.starts_with(&object::elf::ELFMAG) {
                    let target = String::from_utf8_lossy(&name[..name.len().min(255)]).into();
                    entries.push(Ok(Entry { target, packed: Packed::Plain(content) }));
                }
            }
            // A section pads an archive with zeros.
            Err(_) if data.get(end.next_multiple_of(2) as usize) == Some(&0) => break,
            Err(why) => {
                entries.push(Err(format!("its member after offset {end:#x}: {why}")));
                break;
            }
        }
    }
    Ok((data.len() as u64, entries))
}
