//! A cubin has no checksums of its sources, but its line table has their sizes.

use std::path::Path;

use gimli::{AttributeValue, DebugLine, DebugLineOffset, LittleEndian};
use object::{Object, ObjectSection};
use offsight_image::{Image, UnitId};
use offsight_resolver::{Code, Diagnostic, Outcome, Span};

use crate::freshness::{RESTORE, comes_with_the_compiler};
use crate::survey::Survey;

/// Libraries that come with CUDA or the compiler differ from release to release. Their layouts are still compared.
fn is_toolchains(file: &Path, toolkit: &Path) -> bool {
    file.starts_with(toolkit) || file.starts_with("/usr/include") || comes_with_the_compiler(file)
}

/// Each file's name, without its folder, and its size.
fn recorded_sizes(image: &Image, unit: UnitId) -> Option<Vec<(String, u64)>> {
    let files = image.debug_info().ok()?.unit_files(unit);
    let section = object::File::parse(&*image.elf().bytes).ok()?.section_by_name(".debug_line")?.data().ok()?;
    let (table, mut offset, mut sizes) = (DebugLine::new(section, LittleEndian), 0, Vec::new());
    while let Ok(program) = table.program(DebugLineOffset(offset), 8, None, None) {
        let header = program.header();
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
        sizes.extend(header.file_names().iter().filter(|file| file.size() != 0).filter_map(|file| {
            let AttributeValue::String(path) = file.path_name() else { return None };
            Some((path.to_string_lossy().rsplit('/').next()?.to_string(), file.size()))
        }));
    }
    sizes.retain(|(name, _)| files.iter().any(|(file, _)| file.ends_with(name)));
    Some(sizes)
}

/// Refuses if no file that is read now under a recorded name has a size that is recorded for it.
pub(crate) fn check_sizes(image: &Image, unit: UnitId, survey: &Survey, toolkit: &Path) -> Outcome<()> {
    let recorded = recorded_sizes(image, unit).unwrap_or_default();
    for (name, was) in &recorded {
        let namesakes = || survey.files.iter().filter(|(file, _)| file.ends_with(name));
        let is_recorded = |size| recorded.iter().any(|(other, known)| other == name && *known == size);
        if !namesakes().any(|(file, stamp)| is_toolchains(file, toolkit) || is_recorded(stamp.size))
            && let Some((file, stamp)) = namesakes().next()
        {
            let (file, is) = (file.display(), stamp.size);
            let message = format!("`{file}` has changed since the program was built: it had {was} bytes, and has {is}");
            return Err(Diagnostic::new(Code::SourceChanged, message, Span::default()).help(RESTORE));
        }
    }
    Ok(())
}
