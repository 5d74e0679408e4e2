//! Text in, tree or error out.

use offsight_grammar::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Capitalised names are types, `tmpl` and `sycl::…` are templates, and the rest are values.
struct ByCase;

impl Oracle for ByCase {
    fn kind(&mut self, name: &Name) -> NameKind {
        match name.last().identifier.as_str() {
            "tmpl" => NameKind::Other,
            "decltype" => NameKind::Type,
            _ if name.segments[0].identifier == "sycl" => NameKind::Other,
            last if last.starts_with(char::is_uppercase) => NameKind::Type,
            _ => NameKind::Value,
        }
    }
}

fn parse(text: &str) -> Expr {
    parse_expression(text, &mut ByCase).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn error(text: &str) -> (String, std::ops::Range<usize>) {
    let error = parse_expression(text, &mut ByCase).unwrap_err();
    (error.message, error.span.range())
}

#[test]
fn less_than_opens_arguments_only_after_a_template() {
    assert!(matches!(parse("a < b > c").kind, ExprKind::Binary(BinaryOp::Gt, ..)));
    assert!(matches!(parse("a<b>>1").kind, ExprKind::Binary(BinaryOp::Lt, ..)));
    assert!(matches!(parse("tmpl<b>(c)").kind, ExprKind::Call(..)));
    assert!(matches!(parse("Wrap<Wrap<int>>::uses >> 1").kind, ExprKind::Binary(BinaryOp::Shr, ..)));
    assert!(matches!(parse("Ring<short, (8 >> 1)>::capacity < 5").kind, ExprKind::Binary(BinaryOp::Lt, ..)));
    assert!(matches!(parse("v.swizzle<2, 0>()").kind, ExprKind::Call(..)));
    assert!(matches!(parse("p.x < 1 && p.y > 2").kind, ExprKind::Binary(BinaryOp::And, ..)));
}

#[test]
fn parentheses_are_a_cast_only_around_a_type() {
    assert!(matches!(parse("(Point) - 1").kind, ExprKind::Cast(..)));
    assert!(matches!(parse("(point) - 1").kind, ExprKind::Binary(..)));
    assert!(matches!(parse("(T)(U)(x)").kind, ExprKind::Cast(..)));
    assert!(matches!(parse("(a * (b))").kind, ExprKind::Paren(..)));
    assert!(matches!(parse("a * (*(b))[0]").kind, ExprKind::Binary(..)));
    assert!(matches!(parse("tmpl(*(b + 0))").kind, ExprKind::Call(..)));
    assert!(matches!(parse("(int(x))").kind, ExprKind::Paren(..)));
    assert!(matches!(parse("(int)::x").kind, ExprKind::Cast(..)));
    assert!(matches!(parse("sizeof(int) * 2").kind, ExprKind::Binary(BinaryOp::Mul, ..)));
}

#[test]
fn types_print_in_one_spelling() {
    for (written, printed) in [
        ("long const unsigned int", "const unsigned long"),
        ("char const*const*", "const char *const *"),
        ("int(*)[3]", "int (*)[3]"),
        ("int*[3][4]", "int *[3][4]"),
        ("int (Shape::*)(Foo, ...) const", "int (Shape::*)(Foo, ...) const"),
        ("void (*(*)(int))(void)", "void (*(*)(int))()"),
        ("std::function<int(Foo const&)>", "std::function<int (const Foo &)>"),
    ] {
        assert_eq!(parse_type(written, &mut NoScope).unwrap().to_string(), printed);
    }
}

#[test]
fn both_compilers_names_normalise_alike() {
    let gcc = normalise_name("array<std::pair<long unsigned int, char const*>, 4>");
    assert_eq!(gcc, normalise_name("array<std::pair<unsigned long, const char *>, 4UL>"));
    assert_eq!(normalise_name("f<main()::<lambda(int)> >"), "f<main()::<lambda(int)> >");
}

#[test]
fn literals_have_their_values() {
    for (written, printed) in [
        ("1'000ULL", "1000ull"),
        ("0b101", "0x5"),
        ("0x1.8P3F", "0x1.8p3f"),
        (r#""a" R"x(\n)x" u8"é""#, r#"u8"a\\n\303\251""#),
        (r"U'\U0001F600'", r"U'\x1f600'"),
        (r"'\x41'", "'A'"),
    ] {
        assert_eq!(parse(written).to_string(), printed);
    }
}

#[test]
fn an_error_says_where_and_what_was_expected() {
    assert_eq!(error("index +"), ("expected an expression, but the text ends".into(), 7..7));
    assert_eq!(error("acc[1 2]"), ("expected an operator or `]`, found `2`".into(), 6..7));
    assert_eq!(error("p.+"), ("expected a name, found `+`".into(), 2..3));
    assert_eq!(error("1 + 089"), ("`089` is not a number in base 8".into(), 4..7));
    assert_eq!(error("x;").1, 1..2);
}

#[test]
fn deep_nesting_is_refused() {
    for unit in ["(", "-", "!", "a[", "1+", "(int)", "tmpl<", "a?b:"] {
        let closers = match unit {
            "(" => ")",
            "a[" => "]",
            "tmpl<" => "> ",
            _ => "",
        };
        let text = format!("{}1{}", unit.repeat(100_000), closers.repeat(100_000));
        assert!(parse_expression(&text, &mut ByCase).unwrap_err().over_limit, "{unit}");
    }
    assert!(parse_type(&format!("int{}", "*".repeat(100_000)), &mut NoScope).unwrap_err().over_limit);
}

#[test]
fn a_signature_may_leave_types_out() {
    let signature = parse_signature("operator()<T>(const map<T, int> &a, b = 1, rest...)").unwrap();
    assert_eq!(signature.name.to_string(), "operator()<T>");
    let [a, b, rest] = &signature.params[..] else { panic!("{signature:?}") };
    assert_eq!(a.ty.as_ref().unwrap().to_string(), "const map<T, int> &");
    assert!(b.ty.is_none() && b.default.is_some() && rest.is_pack);
}

fn expr(kind: ExprKind) -> Expr {
    Expr::new(kind, Span::default())
}

/// Wraps `inner` in parentheses unless it binds at least as tightly as `level`.
fn at(level: u8, inner: Expr) -> Box<Expr> {
    let own = match &inner.kind {
        ExprKind::Binary(op, ..) => op.precedence(),
        ExprKind::Conditional(..) | ExprKind::Assign(..) => 2,
        ExprKind::Cast(CastKind::CStyle, ..) => 16,
        ExprKind::Unary(..) | ExprKind::Sizeof(_) | ExprKind::Literal(_) => 17,
        _ => 18,
    };
    Box::new(if own >= level { inner } else { expr(ExprKind::Paren(Box::new(inner))) })
}

fn name(pattern: &'static str) -> impl Strategy<Value = Name> {
    pattern.prop_map(|identifier| Name::simple(identifier, Span::default()))
}

fn types() -> impl Strategy<Value = TypeId> {
    let named = name("T[a-c]").prop_map(|name| TypeId::Named { name, elaborated: false });
    let base = prop_oneof![prop::sample::select(Arithmetic::ALL).prop_map(TypeId::Arithmetic), named];
    let base = (base, any::<bool>()).prop_map(|(ty, is_const)| ty.qualified(Cv { is_const, is_volatile: false }));
    base.prop_recursive(3, 8, 2, |inner| {
        let pointer = |ty| TypeId::Pointer(Box::new(ty));
        prop_oneof![
            inner.clone().prop_map(pointer),
            inner.clone().prop_map(move |ty| pointer(TypeId::Array(Box::new(ty), Some(Box::new(parse("3")))))),
            (name("T[a-c]"), inner.clone()).prop_map(|(class, ty)| TypeId::MemberPointer(class, Box::new(ty))),
            (inner.clone(), prop::collection::vec(inner, 0..3), any::<bool>()).prop_map(
                move |(result, params, variadic)| {
                    pointer(TypeId::Function { result: Box::new(result), params, variadic, cv: Cv::NONE })
                }
            ),
        ]
    })
}

fn expressions() -> impl Strategy<Value = Expr> {
    let integer = (any::<u64>(), any::<bool>(), any::<bool>()).prop_map(|(value, decimal, unsigned)| {
        Literal::Integer { value, decimal, unsigned, suffix: IntegerSuffix::None }
    });
    let string = prop::collection::vec(0..0x300u32, 0..4).prop_map(|units| Literal::String(Encoding::Utf32, units));
    let leaf = prop_oneof![
        prop_oneof![integer, string].prop_map(ExprKind::Literal),
        name("v[a-c]").prop_map(ExprKind::Name),
        types()
            .prop_map(|ty| ExprKind::Sizeof(Box::new(expr(ExprKind::Type(Box::new(TypeId::Pointer(Box::new(ty)))))))),
    ];
    leaf.prop_map(expr).prop_recursive(5, 40, 3, |inner| {
        use UnaryOp::*;
        let args = prop::collection::vec(inner.clone().prop_map(|arg| *at(2, arg)), 0..3);
        let unary = prop::sample::select(&[Plus, Minus, Not, Complement, Deref, AddressOf, PreIncrement][..]);
        let binary = prop::sample::select(BinaryOp::ALL);
        prop_oneof![
            (unary, inner.clone()).prop_map(|(op, a)| ExprKind::Unary(op, at(16, a))),
            (binary, inner.clone(), inner.clone()).prop_map(|(op, a, b)| {
                // `v.m < a > (b)` would need the member's type.
                let level = if op == BinaryOp::Lt && a.to_string().ends_with("field") { 19 } else { op.precedence() };
                ExprKind::Binary(op, at(level, a), at(op.precedence() + 1, b))
            }),
            (inner.clone(), inner.clone(), inner.clone()).prop_map(|(a, b, c)| ExprKind::Conditional(
                at(3, a),
                at(0, b),
                at(2, c)
            )),
            (inner.clone(), any::<bool>(), name("field")).prop_map(|(object, arrow, member)| ExprKind::Member {
                object: at(18, object),
                arrow,
                member
            }),
            (inner.clone(), args.clone()).prop_map(|(a, args)| ExprKind::Call(at(18, a), args)),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| ExprKind::Subscript(at(18, a), vec![*at(2, b)])),
            (types(), inner.clone()).prop_map(|(ty, a)| ExprKind::Cast(CastKind::CStyle, Box::new(ty), at(16, a))),
            (types(), inner).prop_map(|(ty, a)| ExprKind::Cast(CastKind::Static, Box::new(ty), at(0, a))),
            (name("T[a-c]"), types(), args).prop_map(|(mut name, arg, args)| {
                name.segments[0].args = Some(vec![expr(ExprKind::Type(Box::new(TypeId::Pointer(Box::new(arg)))))]);
                ExprKind::Construct { ty: Box::new(TypeId::Named { name, elaborated: false }), braces: true, args }
            }),
        ]
        .prop_map(expr)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn printing_then_parsing_gives_the_same_tree(tree in expressions()) {
        let text = tree.to_string();
        prop_assert_eq!(parse_expression(&text, &mut ByCase), Ok(tree), "{}", text);
    }

    #[test]
    fn any_text_gives_a_tree_or_an_error_inside_it(text in prop_oneof![
        any::<String>(),
        r#"( |a|T|tmpl|int|const|sizeof|decltype|operator|static_cast|::|::\*|\.\.\.|>>|R"|u8|0x|1e|é|[-+*&<>()\[\]{},.?:='"\\$@0-9]){0,24}"#,
    ]) {
        for error in [parse_expression(&text, &mut ByCase).err(), parse_type(&text, &mut NoScope).err(), parse_signature(&text).err()] {
            prop_assert!(error.is_none_or(|error| text.get(error.span.range()).is_some()));
        }
    }
}
