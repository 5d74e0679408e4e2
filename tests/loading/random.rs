//! Random programs of an executable and two libraries, whose names clash. Each module prints what its names mean.
//!
//! `OFFSIGHT_PROGRAMS=500` checks that many, and `OFFSIGHT_SEED` chooses the first. One module may leave some names
//! unused. A second build, in which it does use them, then says what the compiler would have made of them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use offsight::Session;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::project::Project;
use crate::{COMPILERS, snapshot};

const MODULES: [&str; 3] = ["m", "a", "b"];
const NAMES: usize = 10;

struct Dice(TestRng);

impl Dice {
    fn new(seed: u64) -> Dice {
        Dice(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat()))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    fn percent(&mut self, chance: u32) -> bool {
        self.0.random_range(0..100) < chance
    }

    fn maybe(&mut self, chance: u32, flag: &'static str) -> &'static str {
        if self.percent(chance) { flag } else { "" }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Variable,
    Array,
    ThreadLocal,
    Function,
    Member,
    InlineVariable,
    InlineThreadLocal,
    StaticOfInlineFunction,
}

const DEFAULT: &str = "[[gnu::visibility(\"default\")]]";
const LINKAGES: [&str; 8] = [
    DEFAULT,
    DEFAULT,
    DEFAULT,
    "",
    "[[gnu::visibility(\"protected\")]]",
    "[[gnu::visibility(\"hidden\")]]",
    "[[gnu::weak, gnu::visibility(\"default\")]]",
    "static",
];

impl Kind {
    fn is_inline(self) -> bool {
        matches!(self, Kind::InlineVariable | Kind::InlineThreadLocal | Kind::StaticOfInlineFunction)
    }

    fn expression(self, name: &str) -> String {
        match self {
            Kind::Array => format!("{name}[1]"),
            Kind::Function | Kind::StaticOfInlineFunction => format!("{name}()"),
            Kind::Member => format!("C{name}::{name}"),
            _ => name.into(),
        }
    }

    fn declaration(self, name: &str) -> String {
        match self {
            Kind::Array => format!("{DEFAULT} extern int {name}[];"),
            Kind::ThreadLocal => format!("{DEFAULT} extern __thread int {name};"),
            Kind::Function => format!("{DEFAULT} int {name}();"),
            Kind::Member => format!("struct {DEFAULT} C{name} {{ static int {name}; }};"),
            _ => format!("{DEFAULT} extern int {name};"),
        }
    }

    fn definition(self, name: &str, linkage: &str, value: usize) -> String {
        let attribute = if linkage == "static" || linkage.contains("weak") { "" } else { linkage };
        match self {
            Kind::Variable => format!("{linkage} int {name} = {value};"),
            Kind::Array => format!("{linkage} int {name}[2] = {{0, {value}}};"),
            Kind::ThreadLocal => format!("{linkage} __thread int {name} = {value};"),
            Kind::Function => format!("{linkage} int {name}() {{ return {value}; }}"),
            Kind::Member => {
                format!("struct {attribute} C{name} {{ static int {name}; }}; int C{name}::{name} = {value};")
            }
            Kind::InlineVariable => format!("{attribute} inline int {name} = {value};"),
            Kind::InlineThreadLocal => format!("{attribute} inline thread_local int {name} = {value};"),
            Kind::StaticOfInlineFunction => {
                format!("{attribute} inline int &{name}() {{ static int held = {value}; return held; }}")
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Loading {
    Linked,
    /// With these flags.
    Opened(u32),
    InNewNamespace,
}

struct Program {
    sources: [String; 3],
    /// It builds the program in the current folder, with `$EXTRA` among the flags.
    script: String,
    command: &'static str,
    /// Each module's expressions, and whether it uses them.
    expressions: [Vec<(String, bool)>; 3],
}

fn choose_loading(dice: &mut Dice) -> Loading {
    const RTLD_GLOBAL: u32 = 0x100;
    const RTLD_DEEPBIND: u32 = 8;
    match dice.0.random_range(0..10) {
        0..3 => Loading::Linked,
        3 => Loading::InNewNamespace,
        _ => Loading::Opened(dice.pick(&[1, 2]) | dice.pick(&[0, RTLD_GLOBAL]) | dice.pick(&[0, 0, RTLD_DEEPBIND])),
    }
}

fn choose_compiler(dice: &mut Dice, is_library: bool) -> String {
    let compiler = dice.pick(&[COMPILERS[0], COMPILERS[0], COMPILERS[1]]);
    let linker = if compiler == "g++" { dice.pick(&["bfd", "gold"]) } else { dice.pick(&["bfd", "lld"]) };
    let mut flags =
        vec![dice.maybe(20, "-fvisibility=hidden"), dice.maybe(20, "-Wl,-z,now"), dice.maybe(15, "-fno-plt")];
    if is_library {
        let binding =
            ["-Wl,-Bsymbolic", "-Wl,-Bsymbolic-functions", "-Wl,--dynamic-list=list", "-fno-semantic-interposition"];
        let descriptors = if linker == "gold" { "" } else { "-mtls-dialect=gnu2" };
        flags.extend(["-shared -fPIC", dice.pick(&["", "", descriptors, "-ftls-model=initial-exec"])]);
        flags.push(if dice.percent(50) { dice.pick(&binding) } else { "" });
        flags.push(dice.maybe(15, "-Wl,--version-script=$MODULE.versions"));
    } else {
        flags.extend([dice.maybe(60, "-rdynamic"), dice.pick(&["", "", "-fno-pie -no-pie", "-fPIC"])]);
    }
    let fixed = "-std=c++17 -g -w -fno-exceptions -pipe -nodefaultlibs -Wl,--no-as-needed";
    format!("{compiler} {fixed} -fuse-ld={linker} {} $EXTRA", flags.join(" "))
}

fn entry_points(module: usize, loadings: [Loading; 2], order: [usize; 2], ending: &str) -> String {
    if module > 0 {
        let own = MODULES[module];
        return format!(
            "extern \"C\" {DEFAULT} void touch_{own}() {{ touch(); }}\n\
             extern \"C\" {DEFAULT} void in_{own}(Say say, void (*next)()) {{ print(say); next(); }}\n"
        );
    }
    let mut text = "extern \"C\" { void *dlopen(const char *, int), *dlmopen(long, const char *, int), *dlsym(void *, const char *);\n\
        int dprintf(int, const char *, ...), dlclose(void *); }\n\
        static void say(const char *module, const char *text, int value) { dprintf(1, \"%s %s %d\\n\", module, text, value); }\n\
        static void (*touches[3])(), (*ins[3])(Say, void (*)());\n\
        static void stop() { __builtin_trap(); }\nstatic void go_on() { ins[2](say, stop); }\n\
        void in_m() { print(say); ins[1](say, go_on); }\nint main() {\n void *library;\n"
        .to_string();
    for index in order {
        let own = MODULES[index];
        let open = match loadings[index - 1] {
            Loading::Linked => format!("dlopen(\"./{own}.so\", 5)"),
            Loading::Opened(flags) => format!("dlopen(\"./{own}.so\", {flags})"),
            Loading::InNewNamespace => format!("dlmopen(-1, \"./{own}.so\", 2)"),
        };
        writeln!(text, " if (!(library = {open})) return 1;").unwrap();
        writeln!(text, " (void *&)touches[{index}] = dlsym(library, \"touch_{own}\");").unwrap();
        writeln!(text, " (void *&)ins[{index}] = dlsym(library, \"in_{own}\");").unwrap();
    }
    text + ending + " touch(); touches[1](); touches[2](); in_m();\n}\n"
}

fn generate(seed: u64) -> Program {
    use Kind::*;
    let dice = &mut Dice::new(seed);
    let (loadings, order) = ([choose_loading(dice), choose_loading(dice)], dice.pick(&[[1, 2], [2, 1]]));
    let (a_needs_b, quiet) = (dice.percent(30), dice.pick(&[0, 1, 2, 3]));
    let compilers = [0, 1, 2].map(|module| choose_compiler(dice, module > 0));
    // Whether the linker can find the definition of one module for another.
    let sees = |user: usize, definer: usize| match definer {
        0 => compilers[0].contains("-rdynamic") && loadings[user - 1] != Loading::InNewNamespace,
        _ if user > 0 && loadings[user - 1] == Loading::InNewNamespace => (user, definer) == (1, 2) && a_needs_b,
        _ => loadings[definer - 1] == Loading::Linked || (user, definer) == (1, 2) && a_needs_b,
    };
    let [mut heads, mut touches, mut prints]: [[String; 3]; 3] = Default::default();
    let mut expressions: [Vec<(String, bool)>; 3] = Default::default();
    for number in 0..NAMES {
        let name = format!("n{number}");
        let plain = dice.pick(&[Variable, Variable, Array, ThreadLocal, Function, Function, Member]);
        let kind = if dice.percent(75) {
            plain
        } else {
            dice.pick(&[InlineVariable, InlineThreadLocal, StaticOfInlineFunction])
        };
        let linkages = [(); 3].map(|()| dice.percent(70).then(|| dice.pick(&LINKAGES)));
        let expression = kind.expression(&name);
        for module in 0..3 {
            let others = || (0..3).filter(move |other| *other != module);
            // Linkers refuse to copy a protected variable.
            let is_importable = !kind.is_inline()
                && others().any(|other| linkages[other] == Some(DEFAULT) && sees(module, other))
                && (module > 0 || !linkages.iter().flatten().any(|linkage| linkage.contains("protected")));
            let head = match linkages[module] {
                Some(linkage) => kind.definition(&name, linkage, 100 * (module + 1) + number),
                None if is_importable => kind.declaration(&name),
                None => continue,
            };
            let is_used = module != quiet || kind.is_inline() || linkages[module] == Some("static") || dice.percent(30);
            let print = format!(" say(\"{}\", \"{expression}\", {expression});\n", MODULES[module]);
            writeln!(heads[module], "{head}").unwrap();
            prints[module] += &if is_used { print } else { format!("#ifdef ALL\n{print}#endif\n") };
            if is_used && kind != Function {
                writeln!(touches[module], " {expression} += {};", 1000 * 10_usize.pow(module as u32)).unwrap();
            }
            expressions[module].push((expression.clone(), is_used));
        }
    }
    // The first library becomes global after the second was bound, and its count of openings does not show it.
    let is_reopened = matches!(loadings[order[0] - 1], Loading::Opened(_)) && dice.percent(30);
    let reopening = format!(" dlclose(dlopen(\"./{}.so\", 0x101));\n", MODULES[order[0]]);
    let ending = if is_reopened { reopening } else { String::new() };
    let sources = [0, 1, 2].map(|module| {
        format!(
            "typedef void (*Say)(const char *, const char *, int);\n{}static void touch() {{\n{}}}\n\
             static void print(Say say) {{\n{}}}\n{}",
            heads[module],
            touches[module],
            prints[module],
            entry_points(module, loadings, order, &ending)
        )
    });
    let linked = order.iter().filter(|index| loadings[**index - 1] == Loading::Linked);
    let linked: Vec<String> = linked.map(|index| format!("./{}.so", MODULES[*index])).collect();
    let script = format!(
        "echo '{{ n0; n1; n2; _Z2n3v; }};' >list\nfor m in a b; do echo \"V$m {{ global: *; }};\" >$m.versions; done\n\
         MODULE=b; {} b.cpp -lc -o b.so\nMODULE=a; {} a.cpp {} -lc -o a.so\n{} m.cpp {} -lc -o m\n",
        compilers[2],
        compilers[1],
        if a_needs_b { "./b.so" } else { "" },
        compilers[0],
        linked.join(" ")
    );
    let command = if dice.percent(15) { "/lib64/ld-linux-x86-64.so.2 ./m" } else { "./m" };
    Program { sources, script, command, expressions }
}

type Printed = BTreeMap<(String, String), String>;

/// Builds and runs the program. `None` if a linker rejects it.
fn run(program: &Program, extra: &str) -> Option<(Project, Printed)> {
    let project = Project::new(&[]);
    for (module, source) in MODULES.iter().zip(&program.sources) {
        fs::write(project.path(&format!("{module}.cpp")), source).unwrap();
    }
    let shell = |script: &str| {
        Command::new("sh").current_dir(project.path("")).env("EXTRA", extra).args(["-ec", script]).output().unwrap()
    };
    if !shell(&program.script).status.success() {
        return None;
    }
    let output = String::from_utf8(shell(&format!("ulimit -c 0; exec {}", program.command)).stdout).unwrap();
    let line = |line: &str| {
        let [module, expression, value] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        ((module.to_string(), expression.to_string()), value.to_string())
    };
    let printed: Printed = output.lines().map(line).collect();
    let expected = program.expressions.iter().flatten().filter(|(_, is_used)| *is_used || !extra.is_empty());
    (printed.len() == expected.count() && !printed.is_empty()).then_some((project, printed))
}

#[derive(Default)]
struct Tally {
    /// The right, refused and wrong answers, by how they were asked for.
    counts: BTreeMap<String, [usize; 3]>,
    complaints: Vec<String>,
}

impl Tally {
    fn check(&mut self, session: &mut Session, how: &str, place: &str, expression: &str, expected: &str) {
        let counts = self.counts.entry(how.into()).or_default();
        match session.evaluate(expression) {
            Ok(answer) if answer.value == expected => counts[0] += 1,
            Ok(answer) => {
                counts[2] += 1;
                self.complaints.push(format!("{place}, {how}: {expression} is {expected}, not {}", answer.value));
            }
            Err(refusal) => {
                counts[1] += 1;
                println!("{place}, {how}: {expression} was refused: {}", refusal.message);
            }
        }
    }
}

/// Returns false if the program cannot be linked or loaded.
fn check(seed: u64, tally: &mut Tally) -> bool {
    let program = generate(seed);
    let Some((project, mut printed)) = run(&program, "") else { return false };
    if program.expressions.iter().flatten().any(|(_, is_used)| !is_used) {
        // An executable that came to use a library's variable would get a copy of it, which the first build lacks.
        let is_executable = program.expressions[0].iter().any(|(_, is_used)| !is_used);
        for (key, value) in run(&program, if is_executable { "-DALL -fPIC" } else { "-DALL" })
            .into_iter()
            .flat_map(|(_, printed)| printed)
        {
            printed.entry(key).or_insert(value);
        }
    }
    project.crash(program.command);
    let complaints = tally.complaints.len();
    for (target, mut session) in [("core", project.open("core")), ("snapshot", snapshot(&project))] {
        for (index, module) in MODULES.iter().enumerate() {
            let place = format!("seed {seed}, {module}");
            session.select_function(&format!("in_{module}")).unwrap_or_else(|error| panic!("{place}: {error}"));
            session.allow_compiling(false);
            let (mut terms, mut sum) = (Vec::new(), 0_u64);
            for (expression, is_used) in &program.expressions[index] {
                let Some(expected) = printed.get(&(module.to_string(), expression.clone())) else { continue };
                let how = format!("{target}, {}", if *is_used { "used" } else { "unused" });
                tally.check(&mut session, &how, &place, expression, expected);
                if *is_used {
                    terms.push(expression.as_str());
                    sum = sum.wrapping_mul(31).wrapping_add(expected.parse().unwrap());
                }
            }
            // Compiling costs more than all the rest, so one module in twelve gets it.
            if target == "core" && index as u64 * 4 == seed % 12 {
                session.allow_compiling(true);
                let hash = terms.iter().fold("0ul".to_string(), |hash, term| format!("({hash} * 31 + {term})"));
                tally.check(&mut session, "compiled", &place, &format!("[] {{ return {hash}; }}()"), &sum.to_string());
            }
        }
    }
    if tally.complaints.len() > complaints {
        println!("seed {seed}:\n{}{}\n{}", program.script, program.command, program.sources.join("\n"));
    }
    true
}

#[test]
#[ignore = "needs g++, clang and lld"]
fn each_name_has_the_value_that_its_module_printed() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (wanted, first) = (number("OFFSIGHT_PROGRAMS", 8), number("OFFSIGHT_SEED", 0));
    let (mut tally, mut checked, mut seed) = (Tally::default(), 0, first);
    while checked < wanted {
        checked += u64::from(check(seed, &mut tally));
        seed += 1;
        assert!(seed - first < 2 * wanted + 8, "most programs cannot be built");
    }
    println!("{checked} programs; {} more could not be linked or loaded", seed - first - checked);
    for (how, [right, refused, wrong]) in &tally.counts {
        println!("{how}: {right} right, {refused} refused, {wrong} wrong");
    }
    assert!(tally.complaints.is_empty(), "{}", tally.complaints.join("\n"));
    let [right, refused, _] = tally.counts["core, used"];
    assert!(refused * 500 < right, "too many names that their modules use were refused");
}
