use super::{Builder, repeated};
use crate::operators::{FLOATS, INTEGERS};
use crate::{Class, Program, Type, literals};

impl Builder {
    fn variable(&mut self, name: &str, of: impl Into<Type>, declaration: &str) {
        let mut declaration = declaration.replace('@', name);
        while declaration.contains("%n") {
            declaration = declaration.replacen("%n", &self.any_bits(), 1);
        }
        self.declare(&declaration);
        self.generator = std::mem::take(&mut self.generator).variable(name, &of.into());
    }

    fn any_bits(&mut self) -> String {
        format!("{}{:#x}ull", self.random.pick(&["", "", "-"]), self.random.magnitude())
    }
}

pub fn program(mut builder: Builder) -> Program {
    numbers(&mut builder, "g");
    let globals = builder.take_declarations();
    numbers(&mut builder, "l");
    enums(&mut builder);
    arrays(&mut builder);
    records(&mut builder);
    hierarchies(&mut builder);
    let (types, locals) = (include_str!("language.hpp"), builder.take_declarations());
    let source = format!("{types}\n{globals}\nint main() {{\n{locals}    /*STOP*/ return 0;\n}}\n");
    Program::new(source, builder.generator)
}

fn numbers(builder: &mut Builder, prefix: &str) {
    let name_of = |of: &str| format!("{prefix}_{}", of.replace("unsigned ", "u").replace([' ', '_'], ""));
    for (of, bits, _) in INTEGERS {
        let value = if bits > 64 { "(unsigned __int128)%n << 64 ^ %n" } else { "%n" };
        builder.variable(&name_of(of), Type::arithmetic(of), &format!("{of} @ = {value};"));
    }
    for of in FLOATS {
        let value = format!("{}{}L", builder.random.pick(&["", "-"]), literals::floating(&mut builder.random));
        builder.variable(&name_of(of), Type::arithmetic(of), &format!("{of} @ = {value};"));
    }
}

fn mode() -> Type {
    Type::scoped_enum("Mode", &["off", "slow", "reverse"])
}

fn enums(builder: &mut Builder) {
    let unscoped: [(_, _, &[_]); 4] = [
        ("colour", "Colour", &["red", "green", "blue"]),
        ("sign", "Signed", &["below", "level", "above"]),
        ("tiny", "Tiny", &["least", "most"]),
        ("far", "Far", &["behind", "ahead"]),
    ];
    for (name, of, enumerators) in unscoped {
        let value = builder.random.pick(enumerators);
        builder.variable(name, Type::unscoped_enum(of, enumerators), &format!("{of} @ = {value};"));
    }
    builder.variable("mode", mode(), "Mode @ = Mode(%i);");
    builder.variable("port", Type::scoped_enum("net::Port", &["echo", "last"]), "net::Port @ = net::Port(%n);");
}

fn arrays(builder: &mut Builder) {
    let of = Type::arithmetic;
    let (length, rows, columns) = (builder.random.within(2..=9), builder.random.within(1..=4), 3);
    let at = builder.random.below(length);
    builder.variable("ints", of("int").array(length), &format!("int @[] = {{{}}};", repeated("int(%n)", length)));
    let grid = format!("double @[{rows}][{columns}] = {{{}}};", repeated("%f", rows * columns));
    builder.variable("grid", of("double").array(columns).array(rows), &grid);
    builder.variable("row", of("double").array(columns).pointer_into(0, rows), "auto* @ = grid;");
    let inner = of("int").pointer_into(at, length - at);
    builder.variable("inner", inner.clone(), &format!("const int* @ = ints + {at};"));
    builder.variable("twice", inner.pointer(), "const int** @ = &inner;");
    builder.variable("word", of("char").pointer_into(0, 6), r#"const char* @ = "caf\xc3\xa9";"#);
    builder.variable("alias", of("short"), "short& @ = l_short;");
    builder.variable("moved", of("float"), "float&& @ = %f;");
    builder.variable("all", of("int").array(length), "auto& @ = ints;");
    builder.variable("fixed", of("unsigned int"), "const unsigned @ = l_uint;");
}

fn records(builder: &mut Builder) {
    let of = Type::arithmetic;
    let fields = ["one", "small", "wide", "full", "flag", "big", "narrow", "tiny"];
    let bits = fields.iter().fold(Class::new("Bits"), |class, field| class.member(field, Type::bit_field()));
    let assignments: String = fields.iter().map(|field| format!(" @.{field} = %n;")).collect();
    builder.variable("bits", bits.clone(), &format!("Bits @;{assignments}"));
    builder.variable("to_bits", Type::from(bits).pointer(), "Bits* @ = &bits;");

    let point = Class::new("Point").member("x", of("short")).member("y", of("double")).member("z", of("int"));
    let point = point.member("tag", of("unsigned char").array(3)).member_pointer("to_z", of("int"));
    let (point, value) = (Type::from(point), "{%i, %f, int(%n), {(unsigned char)%n, 7, (unsigned char)%n}}");
    builder.declare("int Point::*to_z = &Point::z;");
    builder.variable("points", point.clone().array(3), &format!("Point @[] = {{{}}};", repeated(value, 3)));
    let segment = Class::new("Segment").member("from", point.clone()).member("mode", mode());
    let segment = segment.member("to", point.pointer_into(1, 2));
    builder.variable("segment", segment, &format!("Segment @ = {{{value}, Mode::slow, points + 1}};"));
    builder.variable("either", Class::new("Word").member("whole", of("unsigned int")), "Word @ = {unsigned(%n)};");
}

fn hierarchies(builder: &mut Builder) {
    let with = |class, member, of| Class::new(class).member(member, Type::arithmetic(of));
    let second = with("Second", "second", "long").member_pointer("to_second", Type::arithmetic("long"));
    let both = with("Both", "own", "float").base(with("First", "first", "char")).base(second.clone());
    builder.declare("long Second::*to_second = &Second::second;");
    builder.variable("both", both, "Both @ = {{char(%i)}, {long(%n)}, %f};");
    builder.variable("as_second", second, "Second& @ = both;");

    let root = with("Root", "root", "int").polymorphic();
    let left = with("Left", "left", "unsigned short").virtual_base(root.clone()).polymorphic();
    let right = with("Right", "right", "double").virtual_base(root.clone()).polymorphic();
    let diamond = with("Diamond", "bottom", "long long").base(left).base(right.clone());
    builder.variable("diamond", diamond, "Diamond @; @.root = %n; @.left = %n; @.right = %f; @.bottom = %n;");
    builder.variable("as_right", Type::from(right).pointer(), "Right* @ = &diamond;");
    builder.variable("as_root", root, "Root& @ = diamond;");
}
