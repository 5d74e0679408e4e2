//! Barriers in a GPU's dumps.

use offsight::{Absentees, BarrierKind};

use crate::common::open;
use crate::open_dump;

#[test]
fn lanes_before_and_just_past_the_instruction_wait_at_its_line() {
    for name in ["blur-debug", "blur-lineinfo", "blur-clang"] {
        let [barrier] = &open_dump(name).barriers().unwrap()[..] else { panic!("{name} has one barrier") };
        assert_eq!((barrier.kind, barrier.place.as_ref().unwrap().line), (BarrierKind::Explicit, Some(107)));
        assert_eq!((barrier.waiting.count, &barrier.notes[..]), (138, &[][..]));
        let summary = |absent: &Absentees| (absent.party.count, absent.place.clone().unwrap().function.unwrap());
        assert_eq!(barrier.missing.iter().map(summary).collect::<Vec<_>>(), [(1, "fetch".into()), (47, "park".into())]);
        assert_eq!(barrier.missing[0].party.lanes[0].to_string(), "block (2,0,0) thread (5,2,0)");
    }
}

#[test]
fn a_program_without_barriers_has_none() {
    for session in [open_dump("library"), open("cpp_language/worker")] {
        assert_eq!((session.barriers().unwrap(), session.barrier_ahead()), (Vec::new(), None));
    }
}
