//! OpenMP's directives in a source file. g++ calls one function for most barriers, and gives those that it inserts
//! the line of a neighbouring statement.

/// How far a directive is looked for, in lines.
const MAX_DISTANCE: usize = 10_000;
const MAX_CONTINUATIONS: usize = 64;

pub(super) struct Source(Vec<String>);

pub(super) struct Directive {
    /// From 1.
    pub line: u32,
    /// The line after its last.
    next: usize,
    words: Vec<String>,
}

impl Directive {
    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }

    fn shares_work(&self) -> bool {
        ["for", "loop", "sections", "single"].iter().any(|word| self.is(word))
    }

    pub fn is(&self, word: &str) -> bool {
        self.words.first().is_some_and(|own| own == word)
    }
}

/// Blanks out comments and the insides of literals, and keeps the lines.
fn code_only(text: &str) -> String {
    let (mut code, mut closer, mut rest) = (String::new(), "", text);
    while let Some(first) = rest.chars().next() {
        let openers = [("//", "\n"), ("/*", "*/"), ("\"", "\""), ("'", "'")];
        let is_separator = first == '\'' && code.ends_with(|c: char| c.is_ascii_digit());
        let opener = openers.iter().find(|(start, _)| closer.is_empty() && !is_separator && rest.starts_with(start));
        let mut taken = first.len_utf8();
        if let Some((start, end)) = opener {
            (closer, taken) = (end, start.len());
        } else if first == '\n' || closer.is_empty() {
            code.push(first);
            closer = if closer == "*/" { closer } else { "" };
        } else if rest.starts_with("\\\\") || rest.starts_with("\\\"") || rest.starts_with("\\'") {
            taken = 2;
        } else if rest.starts_with(closer) {
            (taken, closer) = (closer.len(), "");
        }
        rest = &rest[taken..];
    }
    code
}

impl Source {
    pub fn new(text: &str) -> Source {
        Source(code_only(text.trim_start_matches('\u{feff}')).lines().map(|line| line.trim().to_string()).collect())
    }

    pub fn directive_at(&self, line: u32) -> Option<Directive> {
        let first = (line as usize).checked_sub(1)?;
        let lines = self.0.get(first..).filter(|lines| lines.first().is_some_and(|text| text.starts_with('#')))?;
        let count =
            (lines.iter().take(MAX_CONTINUATIONS).take_while(|text| text.ends_with('\\')).count() + 1).min(lines.len());
        let words = lines[..count].iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let mut words = words.filter(|word| !word.is_empty());
        let is_directive = words.next() == Some("pragma") && words.next() == Some("omp");
        is_directive.then(|| Directive { line, next: first + count, words: words.map(String::from).collect() })
    }

    /// The last line of the statement that a directive applies to.
    fn last_line(&self, directive: &Directive) -> Option<usize> {
        let mut depth = 0_usize;
        let mut lines = self.0.iter().zip(1..).skip(directive.next).take(MAX_DISTANCE);
        let ends = |(text, _): &(&String, usize)| {
            text.chars().any(|c| {
                depth = if "({".contains(c) { depth + 1 } else { depth.saturating_sub(")}".contains(c).into()) };
                depth == 0 && ";}".contains(c)
            })
        };
        lines.find(ends).map(|(_, line)| line)
    }

    /// The innermost `for`, `sections` or `single` whose directive or statement has the line.
    pub fn construct_around(&self, line: u32) -> Option<Directive> {
        let mut above = (1..=line).rev().take(MAX_DISTANCE).filter_map(|line| self.directive_at(line));
        let nearest = above.find(Directive::shares_work)?;
        (line as usize <= self.last_line(&nearest)?).then_some(nearest)
    }

    /// How many barriers the parallel region around a line has, or else the whole file.
    pub fn barriers_around(&self, line: u32) -> usize {
        let mut above = (1..=line).rev().take(MAX_DISTANCE).filter_map(|line| self.directive_at(line));
        let nearest = above.find(|it| it.is("parallel")).and_then(|it| Some(it.line..=self.last_line(&it)? as u32));
        let lines = nearest.filter(|lines| lines.contains(&line)).unwrap_or(1..=self.0.len() as u32);
        let directives = lines.filter_map(|line| self.directive_at(line));
        directives.filter(|it| it.is("barrier") || it.shares_work() && !it.has("nowait")).count()
    }

    /// The `single` that is on the line, or else is the next directive.
    pub fn single_from(&self, line: u32) -> Option<Directive> {
        let next = || (line.saturating_add(1)..=u32::MAX).take(MAX_DISTANCE).find_map(|line| self.directive_at(line));
        self.directive_at(line).filter(|it| it.is("single")).or_else(next).filter(|it| it.is("single"))
    }
}

#[cfg(test)]
mod tests {
    use super::Source;

    #[test]
    fn a_line_belongs_to_the_construct_whose_statement_has_it() {
        let text = "\u{feff}# pragma omp for \\\r\n  reduction(+ : s)\r\nfor (;;) { // }\r\n  s += f(\"};\", '}', 1'000);\r\n}\r\n\
                    g(); /*\r\n#pragma omp barrier */\r\n#pragma omp single\r\nh();";
        let source = Source::new(text);
        let around = (1..=9).map(|line| source.construct_around(line).map_or(0, |directive| directive.line));
        assert_eq!(around.collect::<Vec<_>>(), [1, 1, 1, 1, 1, 0, 0, 8, 8]);
        assert!(source.directive_at(1).unwrap().has("reduction") && source.directive_at(7).is_none());
        assert_eq!(source.single_from(6).unwrap().line, 8);
    }
}
