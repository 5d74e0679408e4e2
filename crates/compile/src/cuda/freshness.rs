//! A cubin has no checksums of its sources, but its line table has their sizes and times.

use std::path::PathBuf;

use gimli::{AttributeValue, DebugLine, DebugLineOffset, LittleEndian};
use object::{Object, ObjectSection};
use offsight_image::{Image, UnitId};

/// Each file's name, without its folder, with its size and its time.
pub(crate) fn recorded_sizes(image: &Image, unit: UnitId) -> Option<Vec<(PathBuf, u64, u64)>> {
    let files = image.debug_info().ok()?.unit_files(unit);
    let section = object::File::parse(&*image.elf().bytes).ok()?.section_by_name(".debug_line")?.data().ok()?;
    let (table, mut offset, mut sizes) = (DebugLine::new(section, LittleEndian), 0, Vec::new());
    while let Ok(program) = table.program(DebugLineOffset(offset), 8, None, None) {
        let header = program.header();
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
        sizes.extend(header.file_names().iter().filter(|file| file.size() != 0).filter_map(|file| {
            let AttributeValue::String(path) = file.path_name() else { return None };
            Some((path.to_string_lossy().rsplit('/').next()?.into(), file.size(), file.timestamp()))
        }));
    }
    sizes.retain(|(name, ..): &(PathBuf, u64, u64)| files.iter().any(|(file, _)| file.ends_with(name)));
    Some(sizes)
}
