//! Domains, failures, limits and cancellation.

use std::ops::ControlFlow;

use offsight::{Scan, ScanError, ScanExports, ScanKind, ScanPlace, Session};

use crate::common::open;
use crate::{index, matches};

fn values(session: &mut Session, scan: &Scan) -> Vec<String> {
    let mut values = Vec::new();
    let outcome = session.scan_values(scan, |_, cell| {
        values.push(cell.value.unwrap_or_else(|refusal| refusal.code.to_string()));
        ControlFlow::Continue(())
    });
    outcome.map(|_| values).unwrap()
}

#[test]
fn an_index_hides_a_variable_but_not_a_member_or_a_dollar_variable() {
    let mut session = open("cpp_language/objects");
    session.evaluate("$x = 100").unwrap();
    assert_eq!(values(&mut session, &Scan::new("a + b").over("a in 10..=11")), ["12", "13"]);
    assert_eq!(values(&mut session, &Scan::new("points[x].x + $x").over("x in 0..3")), ["101", "103", "105"]);
    assert_eq!(session.evaluate("a + $x").unwrap().value, "101");
}

#[test]
fn inner_bounds_may_name_outer_indices() {
    let mut session = open("std_containers/main");
    let ragged = Scan::new("rows[i][j]").over("i in 0..rows.size()").over("j in 0..rows[i].size()");
    assert_eq!(values(&mut session, &ragged), ["1.5", "2.5", "3.5", "4.5", "5.5"]);
    let triples = Scan::new("a * a + b * b == c * c").over("a in 1..14").over("b in a + 1..14").over("c in b + 1..14");
    let (found, report) = matches(&mut session, &triples);
    assert_eq!((found, report.visited), (vec![vec![3, 4, 5], vec![5, 12, 13], vec![6, 8, 10]], 286));
}

#[test]
fn anything_array_like_is_scanned_by_its_elements() {
    let mut session = open("cpp_language/objects");
    assert_eq!(values(&mut session, &Scan::new("grid")), ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(values(&mut session, &Scan::new("*cursor@b")), ["30", "40"]);
    assert_eq!(values(&mut session, &Scan::new("points"))[2], "{x = 5, y = 6}");
    let (found, report) = matches(&mut session, &Scan::new("table"));
    assert_eq!((found, report.domain.kind), (vec![vec![200]], ScanKind::Elements));
    assert_eq!(values(&mut open("std_containers/main"), &Scan::new("window")), ["3", "5", "7", "11"]);
}

#[test]
fn a_long_scan_keeps_its_order_and_counts_every_place_without_a_value() {
    let scan = Scan::new("i % 9973 == 5000 || j == 2 && 100 / (i % 10000) < 0").over("i in 0..30000").over("j in 0..3");
    let (found, report) = matches(&mut open("tour/main"), &scan);
    let expected = [5000, 14973, 24946].iter().flat_map(|i| (0..3).map(|j| vec![*i, j]));
    assert_eq!(found, expected.collect::<Vec<_>>());
    let [failure] = &report.failures[..] else { panic!("{report:?}") };
    assert_eq!((failure.count, index(&failure.first), failure.diagnostic.code), (3, vec![0, 2], "division-by-zero"));
}

#[test]
fn a_limit_ends_the_scan_at_that_match() {
    let mut scan = Scan::new("i % 10 >= 7").over("i in 0..1L << 40");
    scan.limit = Some(5);
    let (found, report) = matches(&mut open("tour/main"), &scan);
    assert_eq!((found.concat(), report.matches, report.visited), (vec![7, 8, 9, 17, 18], 5, 19));
}

#[test]
fn each_thread_uses_its_innermost_frame_that_has_the_names() {
    let mut session = open("cpp_language/worker");
    assert_eq!(values(&mut session, &Scan::new("perThread")), ["6", "55"]);
    let (found, report) = matches(&mut session, &Scan::new("result != 0"));
    assert_eq!(found, [[1]]);
    let [failure] = &report.failures[..] else { panic!("{report:?}") };
    assert!(failure.is_elsewhere && matches!(failure.first, ScanPlace::Thread { number: 2, .. }));

    let mut in_main = Scan::new("perThread");
    in_main.frame = Some("main".into());
    assert_eq!(values(&mut session, &in_main), ["not-in-scope", "55"]);
}

#[test]
fn ranges_look_outwards_for_their_names_and_leave_the_place_as_it_was() {
    let mut session = open("tour/bottom");
    let (found, report) = matches(&mut session, &Scan::new("samples[i] < 0").over("i in 0..8"));
    assert_eq!((found.concat(), report.domain.frame.unwrap().function.unwrap()), (vec![3, 7], "main".into()));
    assert_eq!(session.frame().number, 0);
}

#[test]
fn statistics_set_nans_and_infinities_apart() {
    let mut exports = ScanExports::default();
    exports.histogram = true;
    let scan = Scan::new("i == 6 ? 1.0f / 0 : std::sqrt(samples[i] * samples[i] * samples[i])").over("i in 0..9");
    let report = open("tour/main").scan_numbers(&scan, &exports).unwrap();
    let all = report.statistics.as_ref().unwrap();
    let (least, greatest) = (all.minimum.as_ref().unwrap(), all.maximum.as_ref().unwrap());
    assert_eq!((all.count, all.nans.count, all.infinities.count, report.failed()), (8, 2, 1, 1));
    assert_eq!((&*least.value, &*greatest.value, index(&greatest.first)), ("0", "8", vec![5]));
    assert_eq!(index(all.nans.first.as_ref().unwrap()), [3]);
    assert!((all.mean.unwrap() - (9.0 + 8_f64.sqrt() + 27_f64.sqrt()) / 5.0).abs() < 1e-6);
    assert_eq!(all.histogram.iter().map(|bin| bin.count).sum::<u64>(), 5);
}

#[test]
fn statistics_are_exact_for_wide_integers_and_do_not_overflow() {
    let (mut session, mut exports) = (open("tour/main"), ScanExports::default());
    exports.histogram = true;
    let mut statistics =
        |text| session.scan_numbers(&Scan::new(text).over("i in 0..3"), &exports).unwrap().statistics.unwrap();
    let wide = statistics("~0UL - i");
    assert_eq!(wide.minimum.unwrap().value, "18446744073709551613");
    assert_eq!(wide.histogram.iter().map(|bin| bin.count).collect::<Vec<_>>(), [1, 1, 1]);
    let huge = statistics("i == 2 ? -1.5e308 : 1.5e308");
    assert_eq!((huge.mean, huge.histogram[0].count, huge.histogram[15].count), (Some(0.5e308), 1, 2));
}

#[test]
fn a_scan_can_be_cancelled() {
    let mut session = open("tour/main");
    let canceller = session.canceller();
    let outcome = session.scan_matches(&Scan::new("i % 7 == 9").over("i in 0..1L << 40"), |_, _| {
        canceller.cancel();
        ControlFlow::Continue(())
    });
    assert!(matches!(outcome, Err(ScanError::Refused { diagnostic, .. }) if diagnostic.code == "cancelled"));
}
