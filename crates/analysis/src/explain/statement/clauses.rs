//! Finds the statement at a place in a file, and the expressions in it.

use std::ops::Range;

use offsight_grammar::Lexical;

use super::tokens::Tokens;

const MAX_CLAUSES: usize = 8;
const MAX_NESTING: usize = 16;
const TYPE_WORDS: [&str; 11] =
    ["auto", "bool", "char", "double", "float", "int", "long", "short", "signed", "unsigned", "void"];
const SPECIFIERS: [&str; 14] = [
    "const",
    "volatile",
    "constexpr",
    "static",
    "thread_local",
    "inline",
    "register",
    "struct",
    "class",
    "enum",
    "typename",
    "__restrict",
    "__restrict__",
    "__shared__",
];

/// A simple statement, or one clause in the head of an `if`, a `switch` or a loop. Its ranges are of tokens.
#[derive(Default)]
pub(super) struct Clause<'a> {
    pub extent: Range<usize>,
    pub expressions: Vec<Range<usize>>,
    /// The variables that it declares, which may have no value yet.
    pub declared: Vec<&'a str>,
    /// It is a `delete` of its expression.
    pub deletes: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Statement,
    Condition,
    /// What stands before a block: a function's head, or a macro that acts as a loop.
    Head,
}

/// Each expression in a list, such as a constructor's arguments.
pub(super) fn elements(tokens: &Tokens<'_>, open: usize, nesting: usize) -> Vec<Range<usize>> {
    let element = |mut range: Range<usize>| {
        if tokens.at(range.start) == "." && tokens.at(range.start + 2) == "=" {
            range.start += 3;
        }
        initialiser(tokens, range, nesting + 1)
    };
    tokens.split(tokens.inside(open), ",").into_iter().flat_map(element).collect()
}

fn initialiser(tokens: &Tokens<'_>, range: Range<usize>, nesting: usize) -> Vec<Range<usize>> {
    match tokens.at(range.start) {
        _ if range.is_empty() || nesting > MAX_NESTING => Vec::new(),
        "{" => elements(tokens, range.start, nesting),
        _ => vec![range],
    }
}

/// The index of the name that a declarator at this index declares.
fn declared_name(tokens: &Tokens<'_>, mut at: usize, end: usize, form: Form) -> Option<usize> {
    while matches!(tokens.at(at), "*" | "&" | "&&") || SPECIFIERS.contains(&tokens.at(at)) {
        at += 1;
    }
    let is_declarator = match tokens.at(at + 1) {
        "=" | "{" | ":" => true,
        _ if form == Form::Condition => false,
        "(" => tokens.before(at) != "&&",
        next => matches!(next, "[" | ",") || at + 1 == end,
    };
    (at < end && tokens.is(at, Lexical::Word) && is_declarator).then_some(at)
}

impl<'a> Clause<'a> {
    fn new(tokens: &Tokens<'a>, extent: Range<usize>, mut body: Range<usize>, form: Form) -> Clause<'a> {
        let mut clause = Clause { extent, ..Clause::default() };
        match tokens.at(body.start) {
            _ if form == Form::Head => clause.read_head(tokens, body),
            "break" | "continue" | "goto" | "using" | "typedef" | "static_assert" | "asm" | "__asm__" => {}
            "return" | "co_return" | "co_yield" | "throw" => {
                clause.expressions = initialiser(tokens, body.start + 1..body.end, 0)
            }
            "delete" => {
                body.start += if tokens.at(body.start + 1) == "[" { 3 } else { 1 };
                (clause.expressions, clause.deletes) = (initialiser(tokens, body, 0), true);
            }
            _ if clause.read_declaration(tokens, body.clone(), form).is_some() => {}
            _ => clause.expressions = initialiser(tokens, body, 0),
        }
        clause
    }

    fn read_head(&mut self, tokens: &Tokens<'a>, body: Range<usize>) {
        let Some(colon) = tokens.outermost(body.clone()).find(|at| tokens.at(*at) == ":") else { return };
        let members = tokens.outermost(colon..body.end).filter(|at| matches!(tokens.at(*at), "(" | "{"));
        self.expressions = members.flat_map(|open| elements(tokens, open, 0)).collect();
    }

    /// `None` if it is no declaration.
    fn read_declaration(&mut self, tokens: &Tokens<'a>, body: Range<usize>, form: Form) -> Option<()> {
        let (mut at, mut has_type) = (body.start, false);
        while SPECIFIERS.contains(&tokens.at(at)) || TYPE_WORDS.contains(&tokens.at(at)) {
            has_type |= TYPE_WORDS.contains(&tokens.at(at));
            at += 1;
        }
        if !has_type {
            at = tokens.after_name(at)?;
        }
        let bindings = at + usize::from(matches!(tokens.at(at), "&" | "&&"));
        let first = if has_type && tokens.at(bindings) == "[" {
            self.declared.extend(tokens.inside(bindings).map(|name| tokens.at(name)));
            bindings
        } else {
            declared_name(tokens, at, body.end, form)?
        };
        let commas = tokens.outermost(first..body.end).filter(|at| tokens.at(*at) == ",");
        let later = commas.filter_map(|comma| Some((comma, declared_name(tokens, comma + 1, body.end, form)?)));
        let mut name = first;
        for (end, next) in later.chain([(body.end, body.end)]) {
            self.declared.push(tokens.at(name));
            let start = tokens.outermost(tokens.skip(name)..end).find(|at| tokens.at(*at) != "[");
            self.expressions.extend(match start.map(|start| (start, tokens.at(start))) {
                Some((start, "=" | ":")) => initialiser(tokens, start + 1..end, 0),
                Some((start, "(" | "{")) => elements(tokens, start, 0),
                _ => Vec::new(),
            });
            name = next;
        }
        Some(())
    }
}

/// The clause of the head that starts at `keyword` which holds a token.
fn in_head<'a>(tokens: &Tokens<'a>, keyword: usize, open: usize, wanted: usize) -> Option<Clause<'a>> {
    let parts = tokens.split(tokens.inside(open), ";");
    let index = parts.iter().position(|part| wanted <= part.end)?;
    let (body, is_last) = (parts[index].clone(), index + 1 == parts.len());
    let extent = if index == 0 { keyword } else { body.start }..body.end + usize::from(is_last);
    let form = if index == 0 && !is_last { Form::Statement } else { Form::Condition };
    Some(Clause::new(tokens, extent, body, form))
}

/// Where a statement that starts at `start` ends, and whether a block follows it in place of a `;`.
fn end_of_statement(tokens: &Tokens<'_>, start: usize, limit: usize) -> (usize, Form) {
    let mut is_in_lambda = false;
    for at in tokens.outermost(start..limit) {
        if tokens.at(at) == ";" {
            return (at, Form::Statement);
        } else if tokens.is_block(at) && !std::mem::take(&mut is_in_lambda) {
            return (at, Form::Head);
        }
        is_in_lambda |= tokens.starts_lambda(at);
    }
    (limit, Form::Statement)
}

fn clause_at<'a>(tokens: &Tokens<'a>, wanted: usize) -> Option<Clause<'a>> {
    let block = tokens.block_around(wanted);
    let mut at = block.start;
    while at <= wanted {
        at = match (tokens.at(at), tokens.at(at + 1)) {
            ("if" | "while" | "for" | "switch" | "catch", next) => {
                let open = at + 1 + usize::from(next == "constexpr");
                if wanted < tokens.skip(open) {
                    return in_head(tokens, at, open, wanted).filter(|_| tokens.at(at) != "catch");
                }
                tokens.skip(open)
            }
            ("case", _) => tokens.outermost(at..block.end).find(|at| tokens.at(*at) == ":")? + 1,
            ("else" | "do" | "try" | ";" | "{", _) | ("[", "[") => tokens.skip(at),
            (_, ":") => at + 2,
            _ if tokens.is(at, Lexical::Directive) => at + 1,
            _ => match end_of_statement(tokens, at, block.end) {
                (end, form) if wanted < end + usize::from(form == Form::Statement) => {
                    return Some(Clause::new(tokens, at..end, at..end, form));
                }
                (end, _) => end,
            },
        };
    }
    None
}

/// The clause at a byte, or else all that have a part in the line. `line` is a range of bytes.
pub(super) fn clauses<'a>(tokens: &Tokens<'a>, line: Range<usize>, byte: Option<usize>) -> Vec<Clause<'a>> {
    let from = |byte: usize| tokens.all.partition_point(|token| token.range.end <= byte);
    let on_line = from(line.start)..tokens.all.partition_point(|token| token.range.start < line.end);
    if let Some(wanted) = byte.map(from).filter(|wanted| on_line.contains(wanted)) {
        let own = clause_at(tokens, wanted).filter(|clause| !clause.expressions.is_empty());
        // The code at a block's end runs destructors.
        if own.is_some() || tokens.at(wanted) == "}" {
            return own.into_iter().collect();
        }
    }
    let (mut found, mut at) = (Vec::new(), on_line.start);
    for _ in 0..8 * MAX_CLAUSES {
        if at >= on_line.end || found.len() == MAX_CLAUSES {
            break;
        }
        let clause = clause_at(tokens, at).unwrap_or_default();
        let is_new = found.last().is_none_or(|last: &Clause<'_>| last.extent != clause.extent);
        at = clause.extent.end.max(at + 1);
        found.extend(Some(clause).filter(|clause| is_new && !clause.expressions.is_empty()));
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The expressions of the statement at the `@`.
    fn expressions(marked: &str) -> Vec<String> {
        let text = marked.replace('@', "");
        let tokens = Tokens::new(&text);
        let found = clauses(&tokens, 0..text.len(), marked.find('@'));
        found.iter().flat_map(|clause| &clause.expressions).map(|range| text[tokens.bytes(range)].to_string()).collect()
    }

    #[test]
    fn a_place_leads_to_the_expressions_of_its_own_statement() {
        let cases: [(&str, &[&str]); 17] = [
            ("int f() { a(); return @p->x +\n q; }", &["p->x +\n q"]),
            ("void f() { if (p) x = @*p; else y = 1; }", &["x = *p"]),
            ("void f() { @if (a && b) g(); }", &["a && b"]),
            ("void f() { if (auto *q = @p->next) g(); }", &["p->next"]),
            ("void f() { for (int i = 0; @i < n; i++) {} }", &["i < n"]),
            ("void f() { for (auto &[k, v] : @*all) {} }", &["*all"]),
            ("void f() { std::map<int, long> a(@x, y), *b = &a; }", &["x", "y", "&a"]),
            ("void f() { const auto a = g<1, 2>(@x); }", &["g<1, 2>(x)"]),
            ("void f() { P a{.x = @p->x, {1, y}}; }", &["p->x", "1", "y"]),
            ("void f() { switch (k) { case A::B: default: @delete[] p; } }", &["p"]),
            ("void f() { auto g = [&](int i) { return @v[i]; }; }", &["v[i]"]),
            ("void f() { auto g = [&] { a; }; @h(g); }", &["h(g)"]),
            ("void f() { EACH(x) { a; } @b = 1; }", &["b = 1"]),
            ("struct S { public: S(int *p) : a(@*p), b{p[1]} {} };", &["*p", "p[1]"]),
            ("namespace n { int a; } int b = @*p;", &["*p"]),
            ("[[gnu::noinline]] int @f(int *p) { return *p; }", &["*p"]),
            ("void f() { T t(1); @}", &[]),
        ];
        for (source, expected) in cases {
            assert_eq!(expressions(source), expected, "{source}");
        }
    }

    proptest! {
        #[test]
        fn any_text_can_be_split(text in r"(if|for|case|int|auto|delete|a|é|#|::|[(){}\[\];:,=<>*&. @\n]){0,30}") {
            expressions(&text);
        }
    }
}
