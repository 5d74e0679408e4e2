//! Preprocessed text in, lookups and expansions out.

use offsight_source::{Bodies, DeclarationKind, Excerpt, Key, MacroError, Outline, Wanted, WrittenFile};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn read(text: impl AsRef<[u8]>) -> (Outline, u32) {
    let outline = Outline::read(text.as_ref(), Bodies::All);
    let here = outline.text().find("HERE").unwrap_or(outline.text().len());
    (outline, here as u32)
}

/// What `x` means at `HERE`: the text of each declaration that is found, or `?` for one that is in doubt.
fn x_in(text: impl AsRef<[u8]>) -> Vec<String> {
    let (outline, here) = read(text);
    let (scope, wanted) = (outline.scope_at(here), Wanted::new(Key::of("x"), here, false));
    let namespace = outline.namespace_around(scope);
    let inner = outline.outwards(scope).take_while(|(_, scope)| scope.home != namespace);
    let local = inner.map(|(id, _)| outline.find_in(id, wanted)).find(|found| !found.is_empty());
    let found = local.unwrap_or_else(|| outline.find_outwards(namespace, scope, wanted));
    let shown = found.into_iter().map(|own| match own.kind {
        DeclarationKind::Unsure | DeclarationKind::Using => "?".to_string(),
        _ => outline.one_line(own.extent()),
    });
    shown.collect()
}

fn expanded(text: &str, expression: &str) -> Result<String, MacroError> {
    let (outline, here) = read(text);
    Ok(outline.expand(expression, here, 7)?.map_or(expression.into(), |it| it.text.replace(' ', "")))
}

#[test]
fn a_name_means_the_nearest_declaration_before_the_stop() {
    assert_eq!(x_in("int x; void f() { { long x; } HERE; char x; }"), ["int x"]);
    assert_eq!(x_in("int x; void f() { for (long x = 0; ; ) HERE; }"), ["long x = 0"]);
    assert_eq!(x_in("namespace a { int x; } void f() { using namespace a; HERE; }"), ["int x"]);
    assert_eq!(x_in("int x; namespace a { long x; } void f() { using a::x; HERE; }"), ["long x"]);
    assert_eq!(x_in("void x(int); inline namespace a { void x(char); } void f() { HERE; }").len(), 2);
    assert_eq!(x_in("int x; namespace a { odd words x here; void f() { HERE; } }"), ["?"]);
}

#[test]
fn odd_spellings_declare_the_same() {
    assert_eq!(x_in("\u{feff}int x;\r\nvoid f() {\r\n  HERE;\r\n}\r\n"), ["int x"]);
    assert_eq!(x_in("int x; void f() { g(R\"(\n#define A }\n long x; )\"); HERE; }"), ["int x"]);
    assert_eq!(x_in(b"int x; void f() { g(\"\xff}\"); HERE; }"), ["int x"]);
    assert_eq!(x_in("int x; void f() <% V<::T> v; long x<:2:>; HERE; %>"), ["long x[ 2 ]"]);
}

#[test]
fn macros_expand_as_they_stand_at_the_stop() {
    let text = "#define A 1\n#define F(a, ...) a##2 + #a __VA_OPT__(+ __VA_ARGS__)\n#define R R + A\nHERE\n#undef A\n#define B 2\n";
    assert_eq!(expanded(text, "A + B + __LINE__").unwrap(), "1+B+7");
    assert_eq!(expanded(text, "F(v) + F(w, A)").unwrap(), "v2+\"v\"+w2+\"w\"+1");
    assert_eq!(expanded(text, "R").unwrap(), "R+1");
    assert!(matches!(expanded(text, "F(1"), Err(MacroError::IllFormed(..))));
}

#[test]
fn a_macro_that_explodes_is_refused() {
    let text = "#define D(x) x x\n#define S(x) #x\n#define T(x) S(x x)\n#define J(x) x##x\n#define P(x) J(x)\n";
    for name in ["D", "T", "P"] {
        let expression = format!("{}a{}", format!("{name}(").repeat(60), ")".repeat(60));
        assert_eq!(expanded(text, &expression), Err(MacroError::TooLarge), "{name}");
    }
}

#[test]
fn what_nests_too_deep_is_unsure_and_never_wrong() {
    for (open, close) in [("{", "}"), ("g([] {", "});"), ("if (a) ", ""), ("struct { ", "};")] {
        for depth in [1023, 20_000] {
            let text =
                format!("int x; void f() {{ {} {{ long x; HERE; }} {} }}", open.repeat(depth), close.repeat(depth));
            let found = x_in(&text);
            assert!(found.iter().any(|own| own == "?" || own == "long x"), "{open} {depth}: {found:?}");
            assert!(WrittenFile::new(&text).is_some());
        }
    }
    assert_eq!(x_in(format!("{} int x; HERE", "namespace a { ".repeat(20_000))), ["?"]);
}

#[test]
fn long_runs_of_anything_end() {
    for piece in
        ["a<", "a::", "(", "[]", "a, ", "\\\"\r", "using namespace n; ", "enum a : ", "template <class> ", "a b "]
    {
        for start in ["", "void f() { "] {
            let found = x_in(format!("namespace n {{ }} int x; {start}{} HERE", piece.repeat(20_000)));
            assert!(!found.is_empty(), "{start}{piece}");
        }
    }
    let usings = format!("namespace a {{ int x; {} void f() {{ HERE; }} }}", "using a::x; ".repeat(200));
    assert_eq!(x_in(usings)[0], "int x");
}

#[test]
fn a_namespace_in_text_that_was_not_understood_is_forgotten() {
    assert_eq!(
        x_in("extern \"C\" { } struct { namespace a { namespace b {} } } 1; namespace a { int x; void f() { HERE; } }"),
        ["int x"]
    );
}

#[test]
fn an_excerpt_is_certain_only_of_plain_text() {
    let means = |middle: &str| {
        let text = format!("void f() {{\nint x;\n{middle}\n\n");
        Excerpt::new(text.as_bytes(), 1, false, 4 + middle.matches('\n').count() as u32, 1)
            .is_some_and(|it| it.means_variable("x", 2))
    };
    assert!(means("{ long x; } g(x);"));
    for middle in ["{ long x;", "{ DECLARE(x);", "#define x y", "<% long x;", "{ long x\\\n;"] {
        assert!(!means(middle), "{middle}");
    }
    assert!(Excerpt::new(b"", 0, false, u32::MAX, u32::MAX).is_none());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn shuffled_text_gives_declarations_that_lie_in_it(moves in prop::collection::vec(any::<(Index, Index, bool)>(), 1..12)) {
        let mut words: Vec<&str> = include_str!("unit.ii").split_inclusive(|c: char| !c.is_alphanumeric()).collect();
        for (from, to, is_copy) in moves {
            let (from, to) = (from.index(words.len()), to.index(words.len()));
            if is_copy { words.insert(to, words[from]) } else { words.swap(from, to) }
        }
        let text = words.concat();
        let (outline, _) = read(&text);
        for own in outline.declarations() {
            prop_assert!(outline.text().get(own.extent().range()).is_some());
            let scope = outline.scope_at(own.name);
            outline.find_outwards(outline.namespace_around(scope), scope, Wanted::new(own.key, own.point, false));
            _ = (outline.signature(own), outline.type_text(own), outline.initialiser(own), outline.holder(own.name).is_some());
            _ = (outline.insertion(own.name), outline.expand(outline.slice(own.extent()), own.point, 1));
        }
        if let Some(file) = WrittenFile::new(&text) {
            for token in 0..file.token_from(text.len()) {
                prop_assert!(file.chain(token).is_none_or(|chain| *chain.tokens.end() == token));
                prop_assert!(file.function_at(token).is_none_or(|function| function.start <= token));
            }
        }
    }
}
