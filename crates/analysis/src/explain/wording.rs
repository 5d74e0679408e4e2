//! Pieces of a summary.

use offsight_workspace::FrameInfo;

const MAX_NAME: usize = 80;

/// The text, with its end left out if it has more than so many bytes.
pub(super) fn clipped(text: &str, length: usize) -> String {
    match text.len() > length {
        true => format!("{}...", &text[..text.floor_char_boundary(length.saturating_sub(3))]),
        false => text.into(),
    }
}

/// Such as ` in total at mesh.cpp:12`.
pub(super) fn place(frame: Option<&FrameInfo>) -> String {
    let Some(frame) = frame else { return String::new() };
    let function = frame.function.as_ref().map_or(String::new(), |name| format!(" in {}", clipped(name, MAX_NAME)));
    match (frame.file.as_ref().and_then(|file| file.file_name()).zip(frame.line), &frame.module) {
        (Some((file, line)), _) => format!("{function} at {}:{line}", file.display()),
        (None, Some(module)) => format!("{function} in {module}"),
        (None, None) => function,
    }
}
