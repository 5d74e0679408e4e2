use super::{Builder, repeated};
use crate::Kind::{Floating, Integer};
use crate::Program;

pub fn program(mut builder: Builder) -> Program {
    sequences(&mut builder);
    strings(&mut builder);
    associative(&mut builder);
    wrappers(&mut builder);
    numerics(&mut builder);
    let (headers, locals) = (include_str!("standard.hpp"), builder.take_declarations());
    builder.modelled(format!("{headers}\nint main() {{\n{locals}    /*STOP*/ return 0;\n}}\n"))
}

fn sequences(builder: &mut Builder) {
    let [ints, reals, fixed, linked, flags] = [40, 12, 8, 12, 150].map(|most| builder.random.within(1..=most));
    let skipped = builder.random.below(ints);
    builder.declare(&format!("std::vector<int> ints{{{}}}; ints.reserve(50);", repeated("%i", ints)));
    builder.declare(&format!("std::vector<double> reals{{{}}};", repeated("%f", reals)));
    builder.declare(&format!("std::array<short, {fixed}> fixed{{{}}};", repeated("%i", fixed)));
    builder.declare(&format!("std::span<int> window(ints.data() + {skipped}, {});", ints - skipped));
    builder.declare(&format!("std::list<long> linked{{{}}};", repeated("%i", linked)));
    builder.declare(&format!(
        "std::vector<bool> flags; for (int i = 0; i < {flags}; i++) flags.push_back((i * i + %i) % 3);"
    ));
    builder.declare("std::vector<std::vector<int>> nested{{%i, %i}, {%i, %i, %i}, {%i, %i}}; std::vector<int> none;");
    // Enough at both ends to cross blocks in either library.
    let (back, front) = (builder.random.within(1..=1500), builder.random.below(1500));
    builder.declare(&format!("std::deque<int> queue; for (int i = 0; i < {back}; i++) queue.push_back(i * 3 + %i);"));
    builder.declare(&format!("for (int i = 0; i < {front}; i++) queue.push_front(%i - i);"));

    let indexed = [("ints", ints), ("fixed", fixed), ("window", ints - skipped), ("queue", back + front)];
    for (name, length) in indexed {
        let mut patterns = format!("@[#{length}]\n@[#{length}]\n@.`front;back;size;empty`()\n*@.begin()\n");
        patterns += &format!("*(@.begin() + #{length})\n@.end() - @.begin()\n@.begin()[#{length}]");
        if name != "window" {
            patterns += &format!("\n@.at(#{length})");
        }
        if name != "queue" {
            patterns += &format!("\n@.data()[#{length}]");
        }
        builder.forms(Integer, name, &patterns);
    }
    let length = ints - skipped;
    builder.forms(
        Integer,
        "window",
        &format!("@.size_bytes()\n@.`subspan;first;last`(#{length}).size()\n@.subspan(#{length})[0]"),
    );
    builder.forms(Floating, "reals", &format!("@[#{reals}]\n@.at(#{reals})\n@.`front;back`()"));
    builder.forms(Integer, "linked", "@.`front;back;size;empty`()\n*@.begin()");
    builder.forms(Integer, "flags", &format!("(bool)@[#{flags}]\n@.size()"));
    builder.forms(Integer, "nested", "@[#3][#2]\n@.at(#3).`size;back`()\nnone.`size;empty`()\nints.capacity()");
}

fn letters(builder: &mut Builder, length: usize) -> String {
    (0..length).map(|_| *builder.random.pick(&['a', 'b', 'c', 'd'])).collect()
}

fn strings(builder: &mut Builder) {
    // One string fits the small buffer, and one does not.
    for (name, of, lengths) in
        [("brief", "string", 1..=15), ("text", "string", 23..=60), ("view", "string_view", 1..=30)]
    {
        let length = builder.random.within(lengths);
        let content = letters(builder, length);
        builder.declare(&format!("std::{of} {name} = \"{content}\";"));
        let literal = format!("\"`{content};{};{};ab;c;`\"", &content[..length / 2], &content[length / 2..]);
        let reading = format!("@[#{length}]\n@.at(#{length})\n@.`size;length;empty;front;back`()\n@.data()[#{length}]");
        builder.forms(Integer, name, &reading);
        let searching = format!(
            "@ `==;!=;<;>=` {literal}
             @ `==;!=;<` `brief;text`
             @.`find;rfind;starts_with;ends_with`({literal})
             @.`find;rfind`('`a;b;d;z`'`;, #{length}`)
             @.substr(#{length}`;, #9`).size()
             @.substr(#{length}, #4) == {literal}
             @.compare({literal}) `<;==` 0"
        );
        builder.forms(Integer, name, &searching);
    }
}

fn associative(builder: &mut Builder) {
    for (prefix, family) in [("ordered", "std::"), ("hashed", "std::unordered_")] {
        let count = builder.random.within(1..=40);
        let keys: Vec<String> = (0..count).map(|_| (builder.random.below(90) as i64 - 20).to_string()).collect();
        let words: Vec<String> = (0..count).map(|at| format!("\"{}\"", letters(builder, 1 + at % 20))).collect();
        let pairs = |keys: &[String], value| keys.iter().map(|key| format!("{{{key}, {value}}}, ")).collect::<String>();
        builder.declare(&format!("{family}map<int, long> {prefix}_map{{{}}};", pairs(&keys, "%i")));
        builder.declare(&format!("{family}map<std::string, double> {prefix}_names{{{}}};", pairs(&words, "%f")));
        builder.declare(&format!("{family}set<long> {prefix}_set{{{}}};", keys.join(", ")));
        let (key, word) = (format!("`{}`", keys.join(";")), format!("`{}`", words.join(";")));
        let lookup =
            format!("@.`size;empty`()\n@.`count;contains`(`#70;(int)$a`)\n@.count({key})\n@.find(#70) `==;!=` @.end()");
        builder.forms(Integer, &format!("{prefix}_set"), &format!("{lookup}\n*@.find({key})"));
        let values = format!("{lookup}\n@.at({key})\n@[{key}]\n@.find({key})->`first;second`");
        builder.forms(Integer, &format!("{prefix}_map"), &values);
        builder.forms(
            Integer,
            &format!("{prefix}_names"),
            &format!("@.`count;contains`({word})\n@.count(\"`a;ab;zz`\")"),
        );
        builder.forms(Floating, &format!("{prefix}_names"), &format!("@.at({word})\n@[{word}]"));
    }
    builder.forms(Integer, "ordered_map", "@.begin()->`first;second`\n*ordered_set.`begin;rbegin`()");
}

fn wrappers(builder: &mut Builder) {
    builder.declare("std::optional<int> some = %i; std::optional<double> nothing;");
    builder.forms(Integer, "some", "*@\n@.`value;has_value`()\n@.value_or((int)$a)\n`(bool);!`nothing\n@ `==;<` #50");
    builder.forms(Floating, "nothing", "@.value_or($m)");

    let held = builder.random.below(3);
    let (of, kind) = [("int", Integer), ("double", Floating), ("char", Integer)][held];
    builder.declare(&format!("std::variant<int, double, char> choice = {of}(%f);"));
    builder.forms(kind, "choice", &format!("std::get<`{held};{of}`>(@)"));
    builder.forms(Integer, "choice", "@.index()\nstd::holds_alternative<`int;double;char`>(@)");

    builder.declare("std::tuple<char, double, long> triple{%i, %f, %i}; std::pair<short, float> couple{%i, %f};");
    builder.forms(Integer, "triple", "std::get<`0;2;char;long`>(@)\ncouple.first\nstd::get<0>(couple)");
    builder.forms(Floating, "triple", "std::get<`1;double`>(@)\ncouple.second\nstd::get<1>(couple)");

    let copies = builder.random.below(5);
    builder.declare("auto owned = std::make_unique<int>(%i); std::unique_ptr<int> null;");
    builder.declare("std::unique_ptr<long[]> many(new long[3]{%i, %i, %i});");
    builder.declare("auto shared = std::make_shared<std::pair<int, double>>(%i, %f);");
    builder.declare(&format!("std::vector<decltype(shared)> copies({copies}, shared);"));
    builder.declare("std::weak_ptr<std::pair<int, double>> weak = shared;");
    builder.forms(Integer, "owned", "*@\n*@.get()\n`(bool);!``@;null`\n`@;null` `==;!=` nullptr\nmany[#3]");
    builder.forms(Integer, "shared", "@->first\n(*@).first\n`@;weak`.use_count()\nweak.expired()");
    builder.forms(Floating, "shared", "@->second\n@.get()->second");
}

fn numerics(builder: &mut Builder) {
    builder.declare("std::complex<double> wave(%f, %f), other(%f, %f);");
    builder.forms(
        Floating,
        "wave",
        "@.`real;imag`()\n(@ `+;-;*` `other;2.5`).`real;imag`()\nstd::`real;imag;norm`(@)\nstd::conj(@).imag()",
    );
    builder.forms(Integer, "wave", "@ `==;!=` `@;other`");

    let width = builder.random.within(1..=150);
    let digits: String = (0..width).map(|_| *builder.random.pick(&['0', '1'])).collect();
    builder.declare(&format!("std::bitset<{width}> mask(\"{digits}\");"));
    builder.forms(Integer, "mask", &format!("@.test(#{width})\n(bool)@[#{width}]\n@.`count;size;any;all;none`()"));

    builder.declare("std::chrono::milliseconds wait(%i * 997); std::chrono::seconds limit(%i);");
    // The libraries choose `long` or `long long` for the count.
    let durations = "(long)`@;limit`.count()
        (long)(@ `+;-` limit).count()
        (long)(@ * #9).count()
        @ `<;==;>=` limit
        (long)std::chrono::duration_cast<std::chrono::`seconds;microseconds`>(@).count()";
    builder.forms(Integer, "wait", durations);

    builder.forms(Integer, "", "std::`min;max`((int)$a, (int)$b)\nstd::`min;max`<long>($a, $b)\nstd::abs((short)$a)");
    builder.forms(Floating, "", "std::`min;max`((double)$m, (double)$n)\nstd::`abs;floor;ceil`($x)");
}
