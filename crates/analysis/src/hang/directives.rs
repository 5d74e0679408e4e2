//! OpenMP's directives in a source file. g++ calls one function for most barriers, and gives those that it inserts
//! the line of a neighbouring statement.

use offsight_text::{Lexical, cpp_tokens};

/// How far a directive is looked for, in lines.
const MAX_DISTANCE: u32 = 10_000;

pub(super) struct Directives {
    directives: Vec<Directive>,
    /// The brackets and semicolons, each with its line.
    punctuation: Vec<(u32, u8)>,
}

#[derive(Clone)]
pub(super) struct Directive {
    /// From 1.
    pub line: u32,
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

impl Directives {
    pub fn new(text: &str) -> Directives {
        let (mut directives, mut punctuation, mut line, mut counted) = (Vec::new(), Vec::new(), 1_u32, 0);
        for token in cpp_tokens(text.as_bytes()) {
            line = line.saturating_add(text[counted..token.range.start].matches('\n').count() as u32);
            counted = token.range.start;
            match token.kind {
                Lexical::Symbol(symbol @ (b'(' | b')' | b'{' | b'}' | b';')) => punctuation.push((line, symbol)),
                Lexical::Directive => {
                    let text = &text[token.range];
                    let words = cpp_tokens(text.as_bytes()).without_directives().filter(|it| it.kind == Lexical::Word);
                    let mut words = words.map(|word| &text[word.range]);
                    if words.next() == Some("pragma") && words.next() == Some("omp") {
                        directives.push(Directive { line, words: words.map(String::from).collect() });
                    }
                }
                _ => {}
            }
        }
        Directives { directives, punctuation }
    }

    fn between(&self, first: u32, last: u32) -> &[Directive] {
        let rest = &self.directives[self.directives.partition_point(|own| own.line < first)..];
        &rest[..rest.partition_point(|own| own.line <= last)]
    }

    /// Nearest first.
    fn above(&self, line: u32) -> impl Iterator<Item = &Directive> {
        self.between(line.saturating_sub(MAX_DISTANCE), line).iter().rev()
    }

    pub fn directive_at(&self, line: u32) -> Option<Directive> {
        self.between(line, line).first().cloned()
    }

    /// The last line of the statement that a directive applies to.
    fn last_line(&self, directive: &Directive) -> Option<u32> {
        let mut depth = 0_usize;
        for (line, symbol) in &self.punctuation[self.punctuation.partition_point(|(line, _)| *line <= directive.line)..]
        {
            match symbol {
                b'(' | b'{' => depth += 1,
                b')' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth == 0 && matches!(symbol, b';' | b'}') {
                return Some(*line);
            }
        }
        None
    }

    /// The innermost `for`, `sections` or `single` whose directive or statement has the line.
    pub fn construct_around(&self, line: u32) -> Option<Directive> {
        let nearest = self.above(line).find(|it| it.shares_work())?;
        (line <= self.last_line(nearest)?).then(|| nearest.clone())
    }

    /// How many barriers the parallel region around a line has, or else the whole file.
    pub fn barriers_around(&self, line: u32) -> usize {
        let nearest = self.above(line).find(|it| it.is("parallel")).and_then(|it| Some((it.line, self.last_line(it)?)));
        let (first, last) = nearest.filter(|(_, last)| line <= *last).unwrap_or((1, u32::MAX));
        self.between(first, last).iter().filter(|it| it.is("barrier") || it.shares_work() && !it.has("nowait")).count()
    }

    /// The `single` that is on the line, or else is the next directive.
    pub fn single_from(&self, line: u32) -> Option<Directive> {
        let next = self.between(line.saturating_add(1), line.saturating_add(MAX_DISTANCE)).first();
        self.between(line, line).iter().chain(next).find(|it| it.is("single")).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::Directives;

    #[test]
    fn a_line_belongs_to_the_construct_whose_statement_has_it() {
        let text = "\u{feff}# pragma omp for \\\r\n  reduction(+ : s)\r\nfor (;;) { // }\r\n  s += f(\"};\", '}', 1'000);\r\n}\r\n\
                    g(); /*\r\n#pragma omp barrier */\r\n#pragma omp single\r\nh();";
        let source = Directives::new(text);
        let around = (1..=9).map(|line| source.construct_around(line).map_or(0, |directive| directive.line));
        assert_eq!(around.collect::<Vec<_>>(), [1, 1, 1, 1, 1, 0, 0, 8, 8]);
        assert!(source.directive_at(1).unwrap().has("reduction") && source.directive_at(7).is_none());
        assert_eq!(source.single_from(6).unwrap().line, 8);
    }
}
