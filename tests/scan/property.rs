//! The three runners give the same values, refusals and notes.
//!
//! A scan takes the bulk runner, an expression with `$` variables the full one, and most others the direct one.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

use offsight::{Diagnostic, Options, Scan, Session};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{common, index, matches, read_npy, to_npy};

const OPERATORS: [&str; 16] = ["+", "-", "*", "/", "+", "-", "*", "<", "<=", ">", ">=", "==", "!=", "&&", "||", ","];
const INTEGER_OPERATORS: [&str; 6] = ["%", "&", "|", "^", "<<", ">>"];
const TYPES: [&str; 10] = [
    "bool",
    "signed char",
    "unsigned short",
    "int",
    "unsigned",
    "long",
    "unsigned long",
    "float",
    "double",
    "__int128",
];
const INTEGERS: [&str; 4] = ["int", "unsigned", "long", "unsigned long"];
const LEAVES: [&str; 14] =
    ["$i", "$j", "$i", "$j", "$j", "0", "1", "3", "-2", "7u", "2147483640", "0.5f", "1e18", "9223372036854775800L"];
const FUNCTIONS: [&str; 7] =
    ["-#", "!#", "std::sqrt(#)", "std::fabs(#)", "std::isnan(#)", "std::floor(#)", "std::max<long>(#, 2)"];

/// In each form, `#` stands for an operand.
fn expressions(forms: &'static [&'static str]) -> impl Strategy<Value = String> {
    let fill = |form: &str, operands: [String; 3]| {
        operands.iter().fold(form.to_string(), |text, operand| text.replacen('#', operand, 1))
    };
    let index = || select(&["$i", "$j", "$j", "($j - 1)", "(2 - $j)", "($i + $j * 2)", "1"][..]).prop_map(String::from);
    let leaf = prop_oneof![
        select(&LEAVES[..]).prop_map(|leaf| format!("({leaf})")),
        (select(forms), [index(), index(), index()])
            .prop_map(move |(form, operands)| format!("({})", fill(form, operands))),
    ];
    leaf.prop_recursive(3, 10, 2, move |inner| {
        let any = || inner.clone();
        let integer = || (select(&INTEGERS[..]), any()).prop_map(|(ty, operand)| format!("({ty}){operand}"));
        let text = prop_oneof![
            4 => (any(), select(&OPERATORS[..]), any()).prop_map(|(a, op, b)| format!("{a} {op} {b}")),
            2 => (integer(), select(&INTEGER_OPERATORS[..]), integer()).prop_map(|(a, op, b)| format!("{a} {op} {b}")),
            2 => (select(&TYPES[..]), any()).prop_map(|(ty, operand)| format!("({ty}){operand}")),
            1 => (any(), any(), any()).prop_map(|(a, b, c)| format!("{a} ? {b} : {c}")),
            1 => (select(&FUNCTIONS[..]), any()).prop_map(|(form, operand)| form.replace('#', &operand)),
            2 => (select(forms), [integer(), integer(), integer()]).prop_map(move |(form, operands)| fill(form, operands)),
        ];
        text.prop_map(|text| format!("({text})"))
    })
}

/// Short rows share a batch and long ones do not, so both are drawn.
fn ranges() -> impl Strategy<Value = [Range<i64>; 2]> {
    let range =
        |starts: Range<i64>, lengths: Range<i64>| (starts, lengths).prop_map(|(start, length)| start..start + length);
    prop_oneof![[range(-1..2, 1..6), range(-1..2, 1..7)], [range(0..2, 1..3), range(-3..3, 48..56)]]
}

/// How many places each kind of refusal has, and the first of them with its refusal.
type Refusals = Vec<(u64, Vec<i64>, Diagnostic)>;

/// A name is one byte shorter than its `$` variable, so only the ends of spans agree.
fn brief_note(note: &Diagnostic) -> (&'static str, usize) {
    (note.code, note.span.end)
}

fn check_with_numbers(session: &mut Session, text: &str, place: &[i64]) {
    let with_numbers =
        text.replace("$i", &format!("((long){})", place[0])).replace("$j", &format!("((long){})", place[1]));
    let [full, direct] = [text, &with_numbers].map(|text| match session.evaluate(text) {
        Ok(answer) => Ok((answer.scalar, answer.notes.iter().map(|note| note.code).collect::<BTreeSet<_>>())),
        Err(refusal) => Err(refusal.code),
    });
    assert_eq!(direct, full, "{with_numbers}");
}

fn check(session: &mut Session, text: &str, [outer, inner]: [Range<i64>; 2]) {
    let (mut values, mut refusals, mut notes) = (Vec::new(), Refusals::new(), BTreeSet::new());
    for place in outer.clone().flat_map(|i| inner.clone().map(move |j| vec![i, j])) {
        common::value(session, &format!("$i = {}L", place[0]));
        common::value(session, &format!("$j = {}L", place[1]));
        if [inner.start, inner.end - 1].contains(&place[1]) {
            check_with_numbers(session, text, &place);
        }
        match session.evaluate(text) {
            Ok(answer) => {
                notes.extend(answer.notes.iter().map(brief_note));
                values.push((place, answer.scalar.unwrap().parse::<f64>().unwrap()));
            }
            Err(refusal) => {
                match refusals.iter_mut().find(|(.., known)| (known.code, &known.span) == (refusal.code, &refusal.span))
                {
                    Some((count, ..)) => *count += 1,
                    None => refusals.push((1, place, *refusal)),
                }
            }
        }
    }

    // A blank in place of each `$` keeps the spans.
    let scan = Scan::new(text.replace('$', " ")).over(format!("i in {outer:?}")).over(format!("j in {inner:?}"));
    let (found, report) = matches(session, &scan);
    let holding = values.iter().filter(|(_, value)| *value != 0.0).map(|(place, _)| place.clone());
    assert_eq!(found, holding.collect::<Vec<_>>());
    let brief = |count: u64, first, refusal: &Diagnostic| {
        (count, first, refusal.code, refusal.message.clone(), refusal.span.end)
    };
    let failures =
        report.failures.iter().map(|failure| brief(failure.count, index(&failure.first), &failure.diagnostic));
    let expected = refusals.iter().map(|(count, first, refusal)| brief(*count, first.clone(), refusal));
    assert_eq!(failures.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
    // A scan also names the missing code that a model would supply at places without a value.
    let noted: BTreeSet<_> = report.notes.iter().map(brief_note).collect();
    let is_of_value =
        |(code, _): &(&str, usize)| !["never-instantiated", "inlined-everywhere", "removed-by-linker"].contains(code);
    notes.retain(is_of_value);
    if !values.is_empty() {
        assert_eq!(noted.into_iter().filter(is_of_value).collect::<BTreeSet<_>>(), notes);
    }

    if values.is_empty() {
        return;
    }
    // The places without a value are left out, so that the others can be exported.
    let taken = values.iter().map(|(place, _)| format!("i == {} && j == {}", place[0], place[1]));
    let guard = if refusals.is_empty() { "true".to_string() } else { taken.take(12).collect::<Vec<_>>().join(" || ") };
    let mut scan = scan;
    scan.expression = format!("{guard} ? double({}) : -0.125", scan.expression);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("values.npy");
    session.scan_numbers(&scan, &to_npy(&path)).unwrap();
    let (_, data) = read_npy(&path);
    for (place, value) in values.iter().take(if refusals.is_empty() { usize::MAX } else { 12 }) {
        let at = (place[0] - outer.start) * (inner.end - inner.start) + place[1] - inner.start;
        let exported = f64::from_le_bytes(data.as_chunks().0[at as usize]);
        assert!(exported == *value || exported.is_nan() && value.is_nan(), "{exported} for {value} at {place:?}");
    }
}

fn agree(stop: &str, forms: &'static [&'static str]) {
    agree_in(common::open_with(stop, |options| options.no_calls = true), forms);
}

/// `OFFSIGHT_SCAN_CASES` asks for a longer run.
fn agree_in(session: Session, forms: &'static [&'static str]) {
    let session = RefCell::new(session);
    let cases = std::env::var("OFFSIGHT_SCAN_CASES").map_or(40, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(expressions(forms), ranges()), |(text, ranges)| {
        check(&mut session.borrow_mut(), &text, ranges);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn arrays_pointers_and_enums_agree() {
    let forms = &[
        "row[#]",
        "grid[#][#]",
        "cursor[#]",
        "null[#]",
        "text[#]",
        "table[#]",
        "points[#].y",
        "(points + #)->x",
        "((bool *)row)[#]",
        "((float *)grid)[#]",
        "((unsigned char *)table)[400 - #]",
        "cursor[# * 100000]",
        "(# ? points[#] : segment.to).y",
        "Point{int(#), 4}.x",
        "Point(points[#]).y",
        "\"abcdefgh\"[#]",
        "((Flags *)table)[#].negative",
        "Colour(#) - 2",
        "&row[#] - cursor",
        "(# ? &head : nullptr)->next->value",
    ];
    agree("cpp_language/objects", forms);
}

#[test]
fn containers_agree() {
    let forms = &[
        "primes[#]",
        "rows[#][#]",
        "rows.at(#).size()",
        "parts[#].mass",
        "parts[#].holes[#]",
        "sieve[#] == true",
        "corners[#]",
        "window[#]",
        "queue[#]",
        "queue[# * 29]",
        "lengthy[#]",
        "squares.count(#)",
        "squares.at(#)",
        "*(primes.begin() + #)",
        "squares.at(3) + #",
        "squares.at(4) + #",
        "mask.test(#)",
    ];
    agree("std_containers/main", forms);
}

#[test]
fn accessors_agree() {
    let forms =
        &["anAccessor[#][#][#]", "anAccessor[sycl::id<3>(#, #, #)]", "out[#]", "(index + #)[0]", "workItemId[#]"];
    agree("sycl_first/kernel", forms);
}

#[test]
fn variables_in_registers_agree() {
    let forms =
        &["items[#]", "count * #", "gain + #", "(# ? range : Range{1, 2}).last", "((int *)&range)[#]", "bits.high"];
    agree("cpp_optimised/registers", forms);
}

#[test]
fn a_gpus_memories_and_mathematics_agree() {
    let forms = &[
        "near[#]",
        "taps[#]",
        "ids[#]",
        "ids.subspan(#).size()",
        "gid + #",
        "threadIdx.x * #",
        "expf((float)#)",
        "exp(# / 10.0)",
        "powf((float)#, 2)",
        "sqrtf((float)#)",
        "std::fmax(#, 0.1)",
        "(# > 1 ? sinf((float)#) : 0)",
    ];
    let mut options = Options::default();
    options.no_compile = true;
    let mut session = Session::open_core(&common::fixture("cuda/blur-debug.nvcore.xz"), None, &options).unwrap();
    session.select_function("blur").unwrap();
    agree_in(session, forms);
}
