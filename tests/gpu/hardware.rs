//! What a dump records beside its lanes: an SM's exception, and the size of a block's cluster.

use serde_json::{Value, json};

use crate::common::{offsight_alone, printed};
use crate::dump::{self, Dump, saved, set_word};
use crate::variables::check;

/// As if the warp that faulted had exited before the GPU stopped.
fn with_the_fault_on_the_sm_alone() -> Dump {
    let mut dump = Dump::read("blur-debug");
    dump.of_kind(dump::WARPS).flat_map(|table| table.rows()).for_each(|row| row[20..28].fill(0));
    dump.of_kind(dump::LANES).flat_map(|table| table.rows()).for_each(|row| set_word(row, 32, 0));
    dump
}

fn threads(dump: &Dump, flags: &[&str]) -> String {
    let file = saved(&dump.bytes());
    printed(&offsight_alone().args(["threads", "--core"]).arg(file.path()).args(flags).output().unwrap())
}

#[test]
fn an_sm_keeps_the_exception_of_warps_that_have_exited() {
    let dump = with_the_fault_on_the_sm_alone();
    let stop = dump.open().gpu_stop().unwrap();
    let fault = stop.sm_fault.unwrap();
    assert_eq!((stop.fault, fault.cause.as_str(), fault.place.unwrap().line), (None, "illegal address", Some(58)));

    let text = threads(&dump, &[]);
    assert!(text.starts_with(&format!("illegal address on SM {}, in lanes that have exited", fault.sm)), "{text}");
    assert!(text.contains("the load through a pointer") && !text.contains("at fault"), "{text}");
    let line: Value = serde_json::from_str(threads(&dump, &["--json"]).lines().next().unwrap()).unwrap();
    assert_eq!((&line["fault"]["cause"], &line["fault"]["block"]), (&json!("illegal address"), &Value::Null));
}

#[test]
fn an_sm_need_not_know_the_instruction() {
    let mut dump = with_the_fault_on_the_sm_alone();
    dump.of_kind(dump::SMS).flat_map(|table| table.rows()).for_each(|row| set_word(row, 12, 0));
    let fault = dump.open().gpu_stop().unwrap().sm_fault.unwrap();
    assert_eq!((fault.cause.as_str(), fault.place, fault.access), ("illegal address", None, None));
}

#[test]
fn a_warp_whose_lanes_have_no_exception_takes_that_of_its_sm() {
    let mut dump = Dump::read("blur-debug");
    dump.of_kind(dump::LANES).flat_map(|table| table.rows()).for_each(|row| set_word(row, 32, 0));
    let stop = dump.open().gpu_stop().unwrap();
    assert_eq!((stop.fault.unwrap().cause.as_str(), stop.sm_fault), ("illegal address", None));
}

#[test]
fn an_older_drivers_dump_does_not_prove_that_nothing_faulted() {
    let mut dump = with_the_fault_on_the_sm_alone();
    for table in dump.of_kind(dump::SMS) {
        table.data = table.rows().flat_map(|row| row[..8].to_vec()).collect();
        table.entry_size = 8;
    }
    assert!(threads(&dump, &[]).starts_with("no fault is recorded for the lanes in the dump"));
}

#[test]
fn a_block_has_the_size_of_its_own_cluster() {
    let set = |row: &mut [u8], at: usize, x: u32| {
        [x, 1, 1].into_iter().zip([0, 4, 8]).for_each(|(size, axis)| set_word(row, at + axis, size));
    };
    let mut dump = Dump::read("blur-debug");
    dump.of_kind(dump::GRIDS).flat_map(|table| table.rows()).for_each(|row| set(row, 104, 2));
    dump.of_kind(dump::BLOCKS).flat_map(|table| table.rows()).for_each(|row| set(row, 40, 0));
    check(&mut dump.open(), "blur", &[("clusterDim.x", "2")]);
    dump.of_kind(dump::BLOCKS).flat_map(|table| table.rows()).for_each(|row| set(row, 40, 4));
    check(&mut dump.open(), "blur", &[("clusterDim.x", "4"), ("blockTag", "702")]);
}
