//! Choosing lanes, and listing them.

use offsight::ThreadGroup;

use crate::common::value;
use crate::dump::{self, Dump, number, open, set_word};
use crate::variables::{check, refused};

#[test]
fn every_lane_has_its_own_registers_and_memory() {
    let mut session = open("blur-debug");
    for (block, x, y) in (0..3).flat_map(|block| (0..62).map(move |at| (block, at % 8, at / 8))) {
        session.select_lane([block, 0, 0], [x, y, 0]).unwrap();
        let gid = y * 32 + block * 8 + x;
        let expected = [gid, gid * 10 + 4, 700 + block].map(|number| number.to_string());
        check(&mut session, "blur", &[("gid", &expected[0]), ("history[4]", &expected[1]), ("blockTag", &expected[2])]);
    }
}

#[test]
fn a_lane_that_is_gone_refuses_each_expression() {
    let mut session = open("blur-debug");
    for (block, thread, why) in [
        ([1, 0, 0], [7, 7, 0], "has exited"),
        ([3, 0, 0], [0, 0, 0], "not in the dump"),
        ([4, 0, 0], [0, 0, 0], "gridDim is (4,1,1)"),
        ([0, 0, 0], [0, 0, 1], "blockDim is (8,8,1)"),
    ] {
        assert!(session.select_lane(block, thread).unwrap_err().cause.contains(why));
        refused(&mut session, "gArrived", "no-such-lane", why);
    }
    session.select_lane([0; 3], [3, 1, 0]).unwrap();
    check(&mut session, "park", &[("doubled", "10070")]);
}

#[test]
fn a_kept_value_stays_that_of_its_lane() {
    let mut session = open("blur-debug");
    session.select_function("blur").unwrap();
    value(&mut session, "$kept = history");
    session.select_lane([0; 3], [0; 3]).unwrap();
    assert_eq!(value(&mut session, "$kept[1] - history[1]"), "850");
}

#[test]
fn groups_hold_each_lane_once() {
    let groups = open("blur-debug").lane_groups().unwrap();
    let counts: Vec<(usize, bool)> = groups.iter().map(|group| (group.count, group.is_at_fault)).collect();
    assert_eq!(counts, [(1, true), (15, false), (32, false), (48, false), (90, false)]);
    for group in groups {
        let size = |range: &offsight::LaneRange| {
            range.blocks.iter().chain(&range.threads).map(|axis| axis.clone().count()).product::<usize>()
        };
        assert_eq!(group.ranges.iter().map(size).sum::<usize>(), group.count);
    }
}

#[test]
fn a_warp_steps_together_until_it_diverges() {
    let mut session = open("blur-debug");
    assert_eq!((session.stop_together(), session.step_together()), (ThreadGroup::Device, ThreadGroup::Warp));
    assert_eq!(session.lanes_in_step(), [session.lane().unwrap()]);
    session.select_lane([0; 3], [0, 4, 0]).unwrap();
    assert_eq!(session.lanes_in_step().len(), 30);
    assert_eq!(crate::common::open("sycl_first/kernel").step_together(), ThreadGroup::Thread);
}

#[test]
fn each_grid_has_its_own_lanes_and_shape() {
    let mut dump = Dump::read("blur-debug");
    let grids = dump.of_kind(dump::GRIDS).next().unwrap();
    let mut second = grids.data.clone();
    set_word(&mut second, 0, 2);
    set_word(&mut second, 72, 9);
    grids.data.extend(second);
    // Block 1 becomes the second grid's block 0.
    for row in dump.of_kind(dump::BLOCKS).flat_map(|table| table.rows()).filter(|row| number(row, 8..12) == 1) {
        set_word(row, 0, 2);
        set_word(row, 8, 0);
    }
    let mut session = dump.open();
    let lanes: Vec<usize> = session.gpu_stop().unwrap().kernels.iter().map(|kernel| kernel.lanes).collect();
    assert_eq!(lanes, [124, 62]);
    session.select_lane([0; 3], [0; 3]).unwrap();
    check(&mut session, "blur", &[("blockTag", "700"), ("gridDim.x", "4")]);
    session.select_lane_in(2, [0; 3], [0; 3]).unwrap();
    check(&mut session, "blur", &[("blockTag", "701"), ("gridDim.x", "9")]);
    assert!(session.select_lane([2, 0, 0], [0; 3]).is_err());
    assert!(session.select_lane_in(3, [0; 3], [0; 3]).unwrap_err().cause.contains("no grid 3"));
}

#[test]
fn the_fault_may_be_on_a_second_device() {
    let mut dump = Dump::read("blur-debug");
    let table = dump.sections.iter().position(|section| section.kind == dump::DEVICES).unwrap() as u32;
    dump.sections.iter_mut().filter(|section| section.table == table).for_each(|section| section.row = 1);
    dump.of_kind(dump::DEVICES).for_each(|devices| devices.data.extend_from_within(..));
    let mut session = dump.open();
    let stop = session.gpu_stop().unwrap();
    assert_eq!((stop.devices.len(), stop.kernels[0].device), (2, 1));
    check(&mut session, "blur", &[("gid", "85")]);
}
