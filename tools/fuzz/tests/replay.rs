//! Runs the fuzz targets without a fuzzer: on their seeds, on past findings, and on seeded random damage.

use std::path::Path;

use offsight_fuzz::TARGETS;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A target that accepted none of its seeds would test only the first check of its parser.
#[test]
fn each_target_accepts_a_seed() {
    for target in TARGETS {
        assert!((target.seeds)().iter().any(|seed| (target.run)(seed)), "{}", target.name);
    }
}

/// `findings/` holds what a fuzzer found, and inputs that were made to have no end. Each is named `TARGET-what_it_does`.
#[test]
fn past_findings_end_without_a_panic() {
    let findings = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("findings")).unwrap();
    let mut count = 0;
    for path in findings.map(|entry| entry.unwrap().path()) {
        let (name, _) = path.file_name().unwrap().to_str().unwrap().split_once('-').unwrap();
        (offsight_fuzz::target(name).unwrap().run)(&std::fs::read(&path).unwrap());
        count += 1;
    }
    assert!(count > 0);
}

/// `OFFSIGHT_MUTATIONS` sets the count for each target.
#[test]
fn damaged_seeds_end_without_a_panic() {
    let cases = std::env::var("OFFSIGHT_MUTATIONS").map_or(12, |count| count.parse().unwrap());
    for target in TARGETS {
        let seeds = (target.seeds)();
        let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let damage = (any::<Index>(), prop::collection::vec(any::<(Index, u8)>(), 1..20));
        let outcome = TestRunner::new(config).run(&damage, |(seed, changes)| {
            let mut input = seed.get(&seeds).clone();
            if !input.is_empty() {
                changes.iter().for_each(|(place, byte)| *place.get_mut(&mut input) = *byte);
            }
            (target.run)(&input);
            Ok(())
        });
        assert!(outcome.is_ok(), "{}: {outcome:?}", target.name);
    }
}
