//! Source text: as a preprocessor prints it, and as it is written.

use std::path::Path;

use offsight_source::{Bodies, Excerpt, Outline, Wanted, WrittenFile};

/// Each question may take time in proportion to the text.
const MAX_QUESTIONS: usize = 200;

pub fn sources() -> Vec<Vec<u8>> {
    vec![include_bytes!("../../../crates/source/tests/unit.ii").to_vec()]
}

pub fn source(input: &[u8]) -> bool {
    let outline = Outline::read(input, Bodies::All);
    for own in outline.declarations().iter().take(MAX_QUESTIONS) {
        let (scope, wanted) = (outline.scope_at(own.name), Wanted::new(own.key, own.point, false));
        let namespace = outline.namespace_around(scope);
        _ = (outline.find_outwards(namespace, scope, wanted), outline.find_qualified(namespace, wanted));
        _ = (outline.signature(own), outline.type_text(own), outline.initialiser(own));
        _ = (outline.template_parameters(scope), outline.bases(scope), outline.enumerators(scope));
        _ = (outline.holder(own.name), outline.insertion(own.name), outline.marker_at(own.name));
        _ = outline.expand(outline.slice(own.extent()), own.point, 1);
    }
    _ = outline.bodies_from(0);
    for (line, written) in (1..).zip(input.split(|byte| *byte == b'\n')).take(MAX_QUESTIONS) {
        _ = outline.position(Path::new("unit.cpp"), line, line % 16, written, "run");
        _ = Excerpt::new(input, line.saturating_sub(8), line % 2 == 0, line, 4).map(|it| it.means_variable("x", line));
    }
    if let Some(file) = WrittenFile::new(&String::from_utf8_lossy(input)) {
        for token in (0..file.token_from(input.len())).take(10 * MAX_QUESTIONS) {
            _ = (file.chain(token), file.function_at(token), file.scope_end(token), file.declaration_end(token));
        }
    }
    !outline.declarations().is_empty()
}
