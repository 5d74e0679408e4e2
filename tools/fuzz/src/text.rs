//! Inputs that people type: expressions, type names and models.

use std::cell::RefCell;

use offsight::Session;
use offsight_grammar::{NoScope, normalise_name, parse_signature, parse_type};
use offsight_image::{demangle, demangle_name, demangle_type, generic_signature};

use crate::fixtures::{self, all_in, options};

const STOPS: [&str; 4] = ["cpp_language/numbers", "cpp_language/objects", "std_containers/main", "sycl_first/kernel"];

fn open(stop: &str, options: &offsight::Options) -> Result<Session, offsight::Error> {
    Session::open_core(&fixtures::path(&format!("fixtures/stops/{stop}.core")), None, options)
}

thread_local! {
    static SESSIONS: RefCell<[Session; 4]> = RefCell::new(STOPS.map(|stop| open(stop, &options()).unwrap()));
}

/// The first byte of an input chooses the stop.
pub fn expressions() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (number, (suite, stop)) in STOPS.iter().filter_map(|stop| stop.split_once('/')).enumerate() {
        let cases = String::from_utf8(fixtures::read(&format!("fixtures/suites/{suite}.cases"))).unwrap();
        let heading = format!("[{stop}]");
        let lines = cases.lines().skip_while(|line| *line != heading).skip(1);
        let own = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once(" => "));
        seeds.extend(own.map(|(expression, _)| [&[number as u8], expression.as_bytes()].concat()));
    }
    seeds.extend(["\0/x $a = seven", "\0ptype Flags", "\x02*primes.data()@$$", "\0$rip + $1"].map(Vec::from));
    seeds
}

pub fn expression(input: &[u8]) -> bool {
    let Some((stop, Ok(text))) = input.split_first().map(|(stop, text)| (stop, str::from_utf8(text))) else {
        return false;
    };
    SESSIONS.with_borrow_mut(|sessions| {
        let session = &mut sessions[usize::from(*stop) % STOPS.len()];
        let _ = (session.complete(text), session.lower(text), session.suggest(&[text]));
        match session.evaluate(text) {
            Ok(answer) => answer.notes.iter().all(|note| !note.render(text, false).is_empty()),
            Err(refusal) => refusal.render(text, false).is_empty(),
        }
    })
}

/// Names and symbols, as the fixtures' debug info has them.
pub fn type_names() -> Vec<Vec<u8>> {
    let strings = crate::debug_info::section_of("fixtures/stops/sycl_first/sycl_first", ".debug_str");
    let names = strings.split(|byte| *byte == 0).filter(|name| name.contains(&b'<') || name.starts_with(b"_Z"));
    names.filter(|name| name.len() < 300).step_by(20).map(Vec::from).collect()
}

pub fn type_name(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let _ = (normalise_name(text), parse_signature(text), demangle_name(text), demangle_type(text));
    let _ = generic_signature(text).map(|signature| parse_signature(&signature));
    parse_type(text, &mut NoScope).is_ok() || demangle(text) != text
}

const OWN_MODEL: &str = r#"["img::MatrixView<T>"]
layout.v2 = { first = "storage.pointer", step = "storage.pitch" }
layout.v1 = { first = "data", step = "pitch" }
"operator()(int r, int c)" = "first[$index(r, rows) * step + $index(c, cols)]"
"@()" = { for = "height=rows size=cols", is = "+@" }
"operator[](int r)" = { is = "first + r * step", requires = "r >= 0 && r < rows" }
shape = ["rows", "cols"]
"#;

/// Each built-in section is also applied to a class that the program has.
pub fn models() -> Vec<Vec<u8>> {
    let mut seeds = vec![OWN_MODEL.into()];
    for file in all_in("resolver/models/std", ".toml").into_iter().chain(all_in("resolver/models/sycl", ".toml")) {
        for section in String::from_utf8(file).unwrap().split("\n[").skip(1).filter(|section| section.len() < 2000) {
            let body = section.split_once('\n').map_or("", |(_, body)| body);
            seeds.extend([format!("[{section}"), format!("[\"img::MatrixView<T>\"]\n{body}")].map(Vec::from));
        }
    }
    seeds
}

pub fn model(input: &[u8]) -> bool {
    let mut options = options();
    options.model_files.push(fixtures::temporary("model.toml", input));
    let Ok(mut session) = open("tour/main", &options) else { return false };
    let _ = session.inspect("view").and_then(|value| session.children(&value, 0..4));
    let uses = ["view", "view(1, 1)", "view[1]", "view.size()", "*view.begin()", "view == view", "view + 1", "!view"];
    uses.map(|text| session.lower(text).is_ok() | session.evaluate(text).is_ok()).contains(&true)
}
