use offsight_generator::{Expression, Generator, Kind, Subject, Type};
use offsight_grammar::{Name, NameKind, Oracle, parse_expression};
use proptest::test_runner::{Config, TestCaseError, TestError, TestRng, TestRunner};

const SUBJECTS: [Subject; 4] = [Subject::Language, Subject::Standard, Subject::SyclHost, Subject::SyclKernel];

fn texts(subject: Subject, seed: u64, count: usize) -> Vec<String> {
    subject.program(seed).generator().sample(seed, count).iter().map(Expression::text).collect()
}

/// In the bundled programs, types are capitalised, and templates are in `std` or `sycl` or are `swizzle`.
struct BySpelling;

impl Oracle for BySpelling {
    fn kind(&mut self, name: &Name) -> NameKind {
        let name = name.to_string();
        match name.rsplit("::").next() {
            _ if name.starts_with("std::") || name.starts_with("sycl::") => NameKind::Other,
            Some(last) if last.starts_with(char::is_uppercase) => NameKind::Type,
            _ => NameKind::Value,
        }
    }

    fn is_data_member(&mut self, _: u32) -> bool {
        true
    }
}

#[test]
fn a_seed_decides_the_program_and_the_expressions() {
    for subject in SUBJECTS {
        assert_eq!(subject.program(1).source(), subject.program(1).source());
        assert_ne!(subject.program(1).source(), subject.program(2).source());
        assert_eq!(texts(subject, 1, 50), texts(subject, 1, 50));
        assert_ne!(texts(subject, 1, 50), texts(subject, 2, 50));
    }
}

#[test]
fn every_expression_parses() {
    for subject in SUBJECTS {
        for text in texts(subject, 3, 1500) {
            let parsed = match text.contains(".swizzle<") {
                true => parse_expression(&text, &mut offsight_grammar::NoScope),
                false => parse_expression(&text, &mut BySpelling),
            };
            assert!(parsed.is_ok(), "{text}: {parsed:?}");
        }
    }
}

#[test]
fn the_language_subject_covers_the_operators_and_casts() {
    let all = texts(Subject::Language, 4, 5000).join("\n");
    let binary =
        "+ - * / % << >> < > <= >= <=> == != & ^ | && || ? , .* ->*".split(' ').map(|sign| format!(" {sign} "));
    let words = "static_cast const_cast reinterpret_cast dynamic_cast sizeof alignof decltype __int128 -> ~ ! 0b";
    for wanted in binary.chain(words.split(' ').map(String::from)) {
        assert!(all.contains(&wanted), "no expression has `{wanted}`");
    }
}

#[test]
fn an_index_stays_within_its_bound() {
    let generator = Generator::new().forms(Kind::Integer, ["v.at(#3)"]).depth(0);
    let mut calls: Vec<_> = generator.sample(5, 200).iter().map(Expression::text).collect();
    calls.retain(|text| text.starts_with("v."));
    calls.sort();
    calls.dedup();
    assert_eq!(calls, ["v.at(0)", "v.at(1)", "v.at(2)"]);
}

#[test]
fn proptest_shrinks_a_failure_to_its_cause() {
    let generator = Generator::new().variable("count", &Type::arithmetic("int"));
    let config = Config { failure_persistence: None, ..Config::default() };
    let random = TestRng::deterministic_rng(config.rng_algorithm);
    let outcome = TestRunner::new_with_rng(config, random).run(&generator, |expression| {
        if expression.text().contains(" ^ ") { Err(TestCaseError::fail("no xor")) } else { Ok(()) }
    });
    let Err(TestError::Fail(_, smallest)) = outcome else { panic!("{outcome:?}") };
    assert_eq!(smallest.text(), "1 ^ 1");
}
