//! Damaged dumps, and those of other drivers.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::common::value;
use crate::dump::{self, Dump, Section, number, try_open, unpacked};
use crate::variables::{check, refused, stack};

fn only_warning(session: &offsight::Session) -> String {
    let [warning] = &session.warnings()[..] else { panic!("{:?}", session.warnings()) };
    warning.cause.clone()
}

#[test]
fn a_dump_without_its_section_headers_still_has_types() {
    let bytes = unpacked("blur-debug");
    let mut session = try_open(&bytes[..number(&bytes, 40..48) as usize - 1000]).unwrap();
    assert!(only_warning(&session).contains("section headers, which come last, are gone"));
    assert_eq!(value(&mut session, "sizeof(img::MatrixView<float>)"), "24");
    refused(&mut session, "gArrived", "unreadable-memory", "truncated");
    assert!(try_open(&bytes[..4096]).err().unwrap().cause.contains("truncated before its first cubin"));
}

#[test]
fn a_dump_with_some_section_headers_has_some_lanes() {
    let bytes = unpacked("blur-debug");
    let mut session = try_open(&bytes[..bytes.len() - 200 * 64 - 7]).unwrap();
    assert!(only_warning(&session).contains("only 742 of its 943 section headers"));
    check(&mut session, "blur", &[("gid", "85"), ("gArrived", "186")]);
    let lost = (0..2).find_map(|block| session.select_lane([block, 0, 0], [0, 7, 0]).err());
    assert!(lost.unwrap().cause.contains("incomplete"));
}

fn with_entry_sizes(resize: impl Fn(&Section) -> Option<usize>) -> Dump {
    let mut dump = Dump::read("blur-debug");
    for table in &mut dump.sections {
        let Some(size) = resize(table) else { continue };
        table.data = table.rows().flat_map(|row| row.iter().copied().chain([0xee; 64]).take(size)).collect();
        table.entry_size = size;
    }
    dump
}

#[test]
fn a_newer_drivers_entries_are_larger() {
    let mut session = with_entry_sizes(|table| (table.entry_size >= 8).then_some(table.entry_size + 24)).open();
    assert_eq!(session.warnings(), []);
    check(&mut session, "blur", &[("gid", "85"), ("blockTag", "702"), ("wild", "0xdead0000")]);
}

#[test]
fn an_older_drivers_entries_are_smaller() {
    let sizes = [(dump::SMS, 8), (dump::GRIDS, 104), (dump::BLOCKS, 24), (dump::WARPS, 32), (dump::LANES, 48)];
    let mut session =
        with_entry_sizes(|table| sizes.iter().find(|(kind, _)| *kind == table.kind).map(|(_, size)| *size)).open();
    check(&mut session, "blur", &[("gid", "85"), ("blockTag", "702")]);
}

#[test]
fn an_unknown_section_is_named_and_passed_over() {
    let mut dump = Dump::read("blur-debug");
    dump.sections.push(Section { kind: 0x63, data: vec![1; 40], ..Section::default() });
    let mut session = dump.open();
    assert!(only_warning(&session).contains("0x80000063"));
    check(&mut session, "blur", &[("gid", "85")]);
}

#[test]
fn a_cubin_without_debug_info_has_a_stack_and_symbols() {
    let mut dump = Dump::read("blur-lineinfo");
    let cubin = &mut dump.of_kind(dump::CUBIN).next().unwrap().data;
    while let Some(at) = cubin.windows(11).position(|name| name == b".debug_line") {
        cubin[at] = b'_';
    }
    let mut session = dump.open();
    assert_eq!(stack(&session), ["probe:0", "blur<float, 8>:0"]);
    check(&mut session, "blur", &[("*(int *)&gArrived", "186"), ("threadIdx.x", "5")]);
    refused(&mut session, "gid", "no-debug-info", "-lineinfo");
}

#[test]
fn a_damaged_cubin_leaves_the_lanes() {
    let mut dump = Dump::read("blur-debug");
    dump.of_kind(dump::CUBIN).for_each(|cubin| cubin.data.truncate(5000));
    let session = dump.open();
    assert!(only_warning(&session).contains("section headers cannot be read"));
    assert_eq!(session.lane().unwrap().thread, [5, 2, 0]);
    assert_eq!(session.frames(1).unwrap().count(), 2);
}

#[test]
fn a_call_stack_ends_at_a_missing_level() {
    let mut dump = Dump::read("blur-debug");
    dump.of_kind(dump::CALL_STACK).flat_map(|stack| stack.rows()).for_each(|row| row[16] += 1);
    assert_eq!(stack(&dump.open()), ["fetch:58", "probe:68"]);
}

/// Returns how many of the damaged copies opened.
fn damage(name: &str, part: impl Fn(&[u8]) -> std::ops::Range<usize>) -> u32 {
    let bytes = Dump::read(name).without(&[dump::GLOBAL_MEMORY]).bytes();
    let cases = std::env::var("PROPTEST_CASES").map_or(8, |cases| cases.parse().unwrap());
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 0, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff)];
    let opened = std::cell::Cell::new(0);
    let attempt = |changes: Vec<(usize, u8)>| {
        let mut bytes = bytes.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        if let Ok(mut session) = try_open(&bytes) {
            opened.set(opened.get() + 1);
            drop((session.gpu_stop(), session.lane_groups(), session.locals()));
            drop((session.select_function("blur"), session.locals(), session.evaluate("*cursor + threadIdx.x")));
        }
        Ok(())
    };
    runner.run(&prop::collection::vec((part(&bytes), byte), 1..120), attempt).unwrap();
    opened.get()
}

#[test]
fn damage_anywhere_is_no_panic() {
    for name in ["blur-debug", "blur-lineinfo"] {
        assert!(damage(name, |bytes| 64..bytes.len()) > 0);
    }
    assert!(damage("blur-debug", |bytes| number(bytes, 40..48) as usize..bytes.len()) > 0);
    // The cubin's debug sections.
    assert!(damage("blur-debug", |_| 0x13000..0x1d000) > 0);
    assert!(damage("blur-lineinfo", |_| 0x200..0x2400) > 0);
}
