//! A document's text, and LSP's positions in it, which count UTF-16 units.

use std::fs::File;
use std::io::Read;
use std::ops;
use std::path::Path;

use lsp_types::{Position, Range};

const MAX_FILE: u64 = 16 << 20;

pub struct Text {
    content: String,
    line_starts: Vec<usize>,
}

impl Text {
    pub fn new(content: String) -> Text {
        let bytes = content.as_bytes();
        let ends_line = |at: &usize| bytes[*at] == b'\n' || bytes[*at] == b'\r' && bytes.get(at + 1) != Some(&b'\n');
        let line_starts = [0].into_iter().chain((0..bytes.len()).filter(ends_line).map(|end| end + 1)).collect();
        Text { content, line_starts }
    }

    /// A file as an editor shows it: without a byte order mark, and as Latin-1 if it is not UTF-8.
    pub fn read(path: &Path) -> Option<Text> {
        path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_FILE)?;
        let mut bytes = Vec::new();
        File::open(path).ok()?.take(MAX_FILE).read_to_end(&mut bytes).ok()?;
        let content =
            String::from_utf8(bytes).unwrap_or_else(|other| other.into_bytes().into_iter().map(char::from).collect());
        Some(Text::new(content.trim_start_matches('\u{feff}').to_string()))
    }

    pub fn content(&self) -> &str {
        &self.content
    }

    /// The bytes of a line, without its end.
    pub fn line(&self, number: u32) -> ops::Range<usize> {
        let start_of = |number: usize| self.line_starts.get(number).copied().unwrap_or(self.content.len());
        let start = start_of(number as usize);
        let line = &self.content[start..start_of(number as usize + 1)];
        let start = start + if number == 0 { line.len() - line.trim_start_matches('\u{feff}').len() } else { 0 };
        start..start + self.content[start..start_of(number as usize + 1)].trim_end_matches(['\r', '\n']).len()
    }

    pub fn lines(&self) -> impl Iterator<Item = ops::Range<usize>> {
        (0..self.line_starts.len() as u32).map(|number| self.line(number))
    }

    pub fn line_of(&self, offset: usize) -> u32 {
        self.line_starts.partition_point(|start| *start <= offset) as u32 - 1
    }

    /// A position past the end of its line means that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(start) = self.line_starts.get(position.line as usize) else { return self.content.len() };
        let (end, mut units) = (self.line(position.line).end, 0);
        let reached = self.content[*start..end].char_indices().find(|(_, c)| {
            units += c.len_utf16();
            units > position.character as usize
        });
        reached.map_or(end, |(offset, _)| start + offset)
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.content.floor_char_boundary(offset);
        let line = self.line_of(offset);
        Position::new(line, self.content[self.line_starts[line as usize]..offset].encode_utf16().count() as u32)
    }

    pub fn range(&self, bytes: ops::Range<usize>) -> Range {
        Range::new(self.position(bytes.start), self.position(bytes.end))
    }

    /// Replaces a range, or else the whole text.
    pub fn edit(&mut self, range: Option<Range>, new: &str) {
        let start = range.map_or(0, |range| self.offset(range.start));
        let end = range.map_or(self.content.len(), |range| self.offset(range.end));
        self.content.replace_range(start..end.max(start), new);
        *self = Text::new(std::mem::take(&mut self.content));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn positions_count_utf16_units_and_every_kind_of_line_end() {
        let text = Text::new("a\r\né𝛑x\rlast\n".into());
        assert_eq!(text.position(text.content().find('x').unwrap()), Position::new(1, 3));
        assert_eq!(&text.content()[text.line(2)], "last");
        assert_eq!(text.offset(Position::new(0, 99)), 1);
        assert_eq!(text.offset(Position::new(1, 2)), text.content().find('𝛑').unwrap());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_position_leads_to_an_offset_that_leads_back(content in "[a𝛑é\r\n\u{feff}]{0,12}", line in 0..6u32, unit in 0..9u32) {
            let text = Text::new(content);
            let offset = text.offset(Position::new(line, unit));
            prop_assert_eq!(text.offset(text.position(offset)), offset);
        }
    }
}
