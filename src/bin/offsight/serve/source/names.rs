//! Which declaration a name in the source refers to. In doubt, a name counts as declared: that only hides a value.

use std::ops::RangeInclusive;

use super::outline::{Braces, Outline, REACH};
use super::tokens::Kind;

const CONTROL_WORDS: [&str; 6] = ["if", "constexpr", "for", "while", "switch", "catch"];
/// After these a name is no variable.
const INTRODUCERS: [&str; 9] =
    ["struct", "class", "union", "enum", "typename", "namespace", "using", "goto", "operator"];

/// A variable with the members and subscripts that lead to the name under the cursor, such as `rows[i].first`.
pub struct Chain {
    pub tokens: RangeInclusive<usize>,
    /// Those of its names that are looked up in the scope: `rows` and `i`.
    pub roots: Vec<usize>,
}

impl Outline<'_> {
    /// It is looked up in the scope, and not in an object, a class or a namespace.
    pub fn is_unqualified(&self, index: usize) -> bool {
        self.is_name(index) && !matches!(self.before(index), "." | "->" | "::" | "template")
    }

    /// Whether a name looks like the one that a declaration introduces.
    pub fn declares(&self, index: usize) -> bool {
        let (last, next) = (self.before(index), self.text(index + 1));
        if !self.is_unqualified(index) || !matches!(next, "=" | ";" | "," | ":" | "(" | ")" | "[" | "]" | "{" | "}") {
            return false;
        }
        let parent = self.parents[index].unwrap_or(usize::MAX);
        if self.text(parent) == "[" {
            let is_binding = self.text(self.before_pointers(parent)) == "auto";
            let is_capture = self.lambda_body(parent).is_some() && matches!(next, "=" | "(" | "{");
            return matches!(last, "[" | "," | "&") && (is_binding || is_capture);
        }
        if self.braces.get(parent) == Some(&Some(Braces::OpenMembers)) && matches!(last, "{" | ",") {
            return true;
        }
        let kind = self.before_pointers(index);
        if self.text(kind) != "," {
            return self.follows_type(index, kind);
        }
        // As `b` in `int a = 1, *b;`.
        let is_statement = self.text(parent) == "{" || self.before(parent) == "for";
        let earlier = self.earlier_siblings(kind).take_while(|earlier| self.text(*earlier) != ";");
        let is_first = |earlier: &usize| {
            self.is_unqualified(*earlier) && matches!(self.text(earlier + 1), "=" | "," | "(" | "[" | "{")
        };
        is_statement && earlier.filter(is_first).any(|first| self.follows_type(first, self.before_pointers(first)))
    }

    fn before_pointers(&self, index: usize) -> usize {
        let mut earlier = (0..index).rev().take(REACH);
        earlier.find(|at| !matches!(self.text(*at), "*" | "&" | "...")).unwrap_or(usize::MAX)
    }

    /// Backwards from a token, with each group's opening bracket standing for it.
    fn earlier_siblings(&self, last: usize) -> impl Iterator<Item = usize> {
        let step = |index: usize| self.partners.get(index).filter(|partner| **partner <= index).copied();
        std::iter::successors(step(last), move |index| step(index.wrapping_sub(1))).take(REACH)
    }

    /// Whether the tokens up to `last` are the type of the name at `index`, and not an operand as in `a * b`.
    fn follows_type(&self, index: usize, last: usize) -> bool {
        if last.wrapping_add(1) == index && self.is_name(last) {
            return true;
        }
        let is_decltype = self.text(last) == ")" && self.before(self.partners[last]) == "decltype";
        if !self.is_name(last) && self.text(last) != ">" && !is_decltype {
            return false;
        }
        let mut angles = 0;
        let boundary = self.earlier_siblings(last).find(|at| {
            angles += i32::from(self.text(*at) == ">") - i32::from(self.text(*at) == "<");
            let is_part = matches!(self.text(*at), "::" | "<") || self.is_name(*at) || self.before(*at) == "decltype";
            self.text(*at) == ";" || angles < 0 || angles == 0 && !is_part
        });
        let boundary = boundary.map_or("", |at| self.text(at));
        let (parent, next) = (self.parents[index].unwrap_or(usize::MAX), self.text(index + 1));
        angles == 0
            && match self.text(parent) {
                "(" if self.before(parent) == "catch" => true,
                "(" if CONTROL_WORDS.contains(&self.before(parent)) => {
                    boundary.is_empty() && matches!(next, "=" | ":" | "{")
                }
                "(" => matches!(boundary, "" | ",") && self.function_at(index).is_some_and(|it| index < it.open),
                _ => matches!(boundary, "" | ";" | "{" | ":" | "[") && next != "}",
            }
    }

    /// The last token that sees the name declared at `index`.
    pub fn scope_end(&self, index: usize) -> usize {
        if let Some(function) = self.function_at(index).filter(|function| index < function.open) {
            return function.close;
        }
        for open in self.ancestors(index) {
            let (head, next) = (open.wrapping_sub(1), self.after(open));
            match self.text(open) {
                "{" if self.braces[open] != Some(Braces::OpenMembers) => return self.partners[open],
                "[" if let Some(body) = self.lambda_body(open) => return self.partners[body],
                "(" if self.text(head) == "constexpr" => return self.statement_end(head.saturating_sub(1)),
                "(" if CONTROL_WORDS.contains(&self.text(head)) => return self.statement_end(head),
                // A macro that heads a statement, as `FOR_EACH(item, list) use(item);`.
                "(" if self.is_name(head) && (self.text(next) == "{" || self.is_name(next)) => {
                    return self.statement_end(next);
                }
                _ => {}
            }
        }
        self.tokens.len()
    }

    /// The `using` declarations and directives in effect at a token that may bring in `name`.
    pub fn imports(&self, index: usize, name: &str) -> Vec<usize> {
        let may_import = |using: &usize| {
            matches!(self.text(using + 1), "namespace" | "enum")
                || self
                    .siblings(*using)
                    .take(REACH)
                    .map(|at| self.text(at))
                    .take_while(|it| *it != ";")
                    .any(|it| it == name)
        };
        let usings = (0..index).filter(|at| self.text(*at) == "using");
        usings.filter(may_import).filter(|using| index <= self.scope_end(*using)).collect()
    }

    /// There is none for what is called, is a type, a label or a designator, or hangs on a call's result.
    pub fn chain(&self, last: usize) -> Option<Chain> {
        let (previous, next) = (self.before(last), self.text(last + 1));
        let is_label = next == ":" && matches!(previous, ";" | "{" | "}" | ":");
        let is_offset = self.parents[last].is_some_and(|open| self.before(open).ends_with("offsetof"));
        if !self.is_name(last) || matches!(next, "::" | "(" | "{") || is_label || is_offset {
            return None;
        }
        let mut first = last;
        while matches!(self.before(first), "." | "->" | "::") && last - first < REACH {
            let mut object = first.wrapping_sub(2);
            while self.text(object) == "]" && self.before(first) != "::" {
                object = self.partners[object].wrapping_sub(1);
            }
            if self.is_name(object) {
                first = object;
            } else if self.before(first) == "::" && !matches!(self.text(object), ">" | ")") {
                first -= 1;
                break;
            } else {
                return None;
            }
        }
        let is_plain = |at: usize| {
            self.tokens[at].kind == Kind::Literal
                || self.is_name(at)
                || matches!(self.text(at), "." | "->" | "::" | "[" | "]" | "+" | "-" | "*" | "/" | "%")
        };
        let is_whole = self.text(first) == "::" || self.is_unqualified(first);
        let roots = (first..=last).filter(|at| self.is_unqualified(*at)).collect();
        (is_whole && !INTRODUCERS.contains(&self.before(first)) && (first..=last).all(is_plain))
            .then_some(Chain { tokens: first..=last, roots })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// For each `x` in turn, the number of the `x` that declares it, or `-`.
    fn declarations(source: &str) -> String {
        let outline = Outline::new(source).unwrap();
        let all: Vec<usize> = (0..outline.tokens.len()).filter(|at| outline.text(*at) == "x").collect();
        let meaning = |used: &usize| {
            let found =
                all.iter().rposition(|at| at <= used && outline.declares(*at) && *used <= outline.scope_end(*at));
            found.map_or("-".to_string(), |number| number.to_string())
        };
        all.iter().map(meaning).collect()
    }

    #[test]
    fn a_name_refers_to_the_innermost_declaration_around_it() {
        for (source, expected) in [
            ("void f(int x) { x; { long x = 1; x; } x; } void g() { x; }", "00220-"),
            ("void f() { for (T *x = a; x; ) if (b) x; else x; x; }", "0000-"),
            ("void f() { if (auto x = g()) {} else if (c) { x; } else x; x; }", "000-"),
            ("void f() { try {} catch (const E &x) { x; } catch (...) { x; } }", "00-"),
            ("void f(int x) { g([x](V<A, B> &x) { x; }, [x = 1] { x; }, x); }", "0022440"),
            ("void f() { { auto &[a, x] = p; x; } { int a = g(1, 2), *x; x; } { enum { x }; x; } }", "002244"),
            ("void f() { y = a * x; g(a & x, b, x); if (a && x) s >> x; return a < b && c > x; }", "------"),
            ("namespace n VISIBLE(default) { void f(T &&x) { g(1, LAMBDA(T &x) { x; }, x); } }", "0110"),
            ("struct S { S(int x) : a{x}, b(x) { x; } void g() { x; } };", "0000-"),
        ] {
            assert_eq!(declarations(source), expected, "{source}");
        }
    }

    #[test]
    fn a_chain_reaches_back_to_its_variable() {
        let chain = |source: &str| {
            let outline = Outline::new(source).unwrap();
            let last = outline.tokens.iter().position(|token| token.text == "x").unwrap();
            outline.chain(last).map(|chain| chain.tokens.map(|at| outline.text(at)).collect::<String>())
        };
        assert_eq!(chain("1 + a.b[i + 1][2]->x.y").unwrap(), "a.b[i+1][2]->x");
        assert_eq!(chain("return ::n::x;").unwrap(), "::n::x");
        for source in ["f().x", "a[i++].x", "{.x = 1}", "T<int>::x", "x(1)", "x::y", "goto x;", "; x: ;", "struct x *p"]
        {
            assert_eq!(chain(source), None, "{source}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_scope_of_any_text_holds_its_declaration(
            source in "(x |int |if |else |for |constexpr |using |enum |::|[;,*&<>=:.]|\\((x|int x|)\\)|\\[x?\\]|\\{(int x;|x|if|)\\}){0,24}"
        ) {
            let outline = Outline::new(&source).unwrap();
            for index in 0..outline.tokens.len() {
                prop_assert!(outline.chain(index).is_none_or(|chain| *chain.tokens.end() == index));
                prop_assert!(outline.imports(index, "x").iter().all(|using| *using < index));
                prop_assert!(!outline.declares(index) || outline.scope_end(index) >= index);
            }
        }
    }
}
