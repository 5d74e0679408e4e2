//! A program's lines, in groups that can be dropped.

use std::collections::BTreeSet;

/// The statement at which the program dies.
pub const STOP: &str = "*nowhere = 0;";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum File {
    /// Both units include it.
    Shared,
    /// The header that the stop may be in.
    Inner,
    App,
    Other,
}

impl File {
    pub const ALL: [File; 4] = [File::Shared, File::Inner, File::App, File::Other];

    pub fn name(self) -> &'static str {
        ["shared.h", "inner.h", "app.cpp", "other.cpp"][self as usize]
    }
}

#[derive(Clone, Debug)]
struct Line {
    file: File,
    text: String,
    /// The declarations and statements that it is part of, outermost first.
    groups: Vec<usize>,
    /// It goes on the line of the one before.
    is_joined: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Text {
    lines: Vec<Line>,
    open: Vec<usize>,
    groups: usize,
    /// Without these groups the program would not reach its stop.
    pinned: BTreeSet<usize>,
}

impl Text {
    pub fn begin(&mut self) {
        self.open.push(self.groups);
        self.groups += 1;
    }

    pub fn end(&mut self) {
        self.open.pop();
    }

    /// Keeps the groups that are open from being dropped.
    pub fn pin(&mut self) {
        self.pinned.extend(&self.open);
    }

    pub fn push(&mut self, file: File, text: String, is_joined: bool) {
        self.lines.push(Line { file, text, groups: self.open.clone(), is_joined });
    }

    fn rows(&self, file: File) -> Vec<Vec<&Line>> {
        let mut rows: Vec<Vec<&Line>> = Vec::new();
        let stands_alone = |line: &Line| line.text.starts_with('#') || line.text == STOP;
        for line in self.lines.iter().filter(|line| line.file == file) {
            match rows.last_mut() {
                Some(row) if line.is_joined && !stands_alone(line) && !stands_alone(row[0]) => row.push(line),
                _ => rows.push(vec![line]),
            }
        }
        rows
    }

    pub fn render(&self, file: File) -> String {
        let mut text = String::new();
        for row in self.rows(file) {
            let parts: Vec<&str> = row.iter().map(|line| line.text.as_str()).collect();
            text += &format!("{}{}\n", "  ".repeat(row[0].groups.len().saturating_sub(1)), parts.join(" "));
        }
        text
    }

    pub fn stop(&self) -> Option<(File, usize)> {
        let line_in = |file| self.rows(file).iter().position(|row| row[0].text == STOP);
        File::ALL.into_iter().find_map(|file| Some((file, line_in(file)? + 1)))
    }

    fn droppable<'a>(&self, lines: impl Iterator<Item = &'a Line>) -> BTreeSet<usize> {
        lines.filter_map(|line| line.groups.last().copied()).filter(|group| !self.pinned.contains(group)).collect()
    }

    /// The groups to drop for errors on these lines of a file.
    pub fn groups_at(&self, file: File, numbers: &[usize]) -> BTreeSet<usize> {
        let rows = self.rows(file);
        self.droppable(numbers.iter().filter_map(|number| rows.get(number.wrapping_sub(1))).flatten().copied())
    }

    pub fn groups(&self) -> Vec<usize> {
        self.droppable(self.lines.iter()).into_iter().collect()
    }

    pub fn without(&self, groups: &BTreeSet<usize>) -> Text {
        let mut text = self.clone();
        text.lines.retain(|line| !line.groups.iter().any(|group| groups.contains(group)));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_drops_the_whole_declaration_unless_it_holds_the_stop() {
        let mut text = Text::default();
        for (head, body) in [("struct A {", "int a;"), ("void run() {", STOP)] {
            text.begin();
            for line in [head, body, "};"] {
                text.push(File::App, line.into(), false);
            }
            if body == STOP {
                text.pin();
            }
            text.end();
        }
        let text = text.without(&text.groups_at(File::App, &[1, 4]));
        assert_eq!(text.render(File::App), "void run() {\n*nowhere = 0;\n};\n");
        assert_eq!(text.stop(), Some((File::App, 2)));
    }
}
