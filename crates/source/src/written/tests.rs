use super::WrittenFile;

fn all_x(file: &WrittenFile<'_>) -> Vec<usize> {
    (0..file.tokens.len()).filter(|at| file.text(*at) == "x").collect()
}

/// For each `x` in turn, the number of the `x` that declares it, or `-`.
fn declarations(source: &str) -> String {
    let file = WrittenFile::new(source).unwrap();
    let all = all_x(&file);
    let meaning = |used: &usize| {
        let found = all.iter().rposition(|at| at <= used && file.declares(*at) && *used <= file.scope_end(*at));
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
        ("struct S { S(int x) : a{x}, b(x) { x; } void g() { x; } };", "0000-"),
    ] {
        assert_eq!(declarations(source), expected, "{source}");
    }
}

#[test]
fn macros_hide_neither_functions_nor_scopes() {
    for (source, expected) in [
        ("namespace n VISIBLE(default) { void f(T &&x) { g(1, LAMBDA(T &x) { x; }, x); } }", "0110"),
        ("template <class T> __host__ __device__ T f(T x) { g([=] __device__ (int x) { x; }, x); }", "0110"),
        ("__global__ void __launch_bounds__(256) f(float *RESTRICT x) { x; { __shared__ T x[2]; x; } }", "0022"),
        ("BEGIN class API S : B { Q_OBJECT public: void f(int x) NOEXCEPT { x; } void g() { x; } };", "00-"),
        ("class API S { void f(int x) { x; } };", "00"),
        ("TEST(a, b) { int x; FOR_EACH(i, v) { int x; x; } EACH(i) use(x); }", "0110"),
    ] {
        assert_eq!(declarations(source), expected, "{source}");
        let file = WrittenFile::new(source).unwrap();
        assert!(all_x(&file).into_iter().all(|at| file.function_at(at).is_some()), "{source}");
    }
}

#[test]
fn conditionals_whose_branches_do_not_fit_together_are_read_by_the_first() {
    let text = "#if 0\n}\n#elif A\nvoid f(int x) {\n#else\nvoid f(long x) {\n#endif\nx; /* x */ \"x\"; }";
    assert_eq!(declarations(text), "00");
    assert!(WrittenFile::new("void f() { (} )").is_none());
}

#[test]
fn a_chain_reaches_back_to_its_variable() {
    let chain = |source: &str| {
        let file = WrittenFile::new(source).unwrap();
        file.chain(all_x(&file)[0]).map(|chain| chain.tokens.map(|at| file.text(at)).collect::<String>())
    };
    assert_eq!(chain("1 + a.b[i + 1][2]->x.y").unwrap(), "a.b[i+1][2]->x");
    assert_eq!(chain("return ::n::x;").unwrap(), "::n::x");
    for source in ["f().x", "a[i++].x", "{.x = 1}", "T<int>::x", "x(1)", "x::y", "goto x;", "; x: ;", "struct x *p"] {
        assert_eq!(chain(source), None, "{source}");
    }
}
