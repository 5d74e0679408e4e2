//! A sweep over a target that is a few bytes of memory.

use std::sync::Arc;

use offsight_eval::{Evaluator, Process, Saved};
use offsight_resolver::{Code, Database, Input, Type, plan};
use offsight_sweep::{Collect, Question, Sweep, Tile};
use offsight_target::{LoadedModule, MemoryCause, MemoryError, Target, Thread};

struct At5000(&'static [u8]);

impl Target for At5000 {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let held = address.checked_sub(0x5000).and_then(|offset| self.0.get(offset as usize..)?.get(..buffer.len()));
        buffer.copy_from_slice(held.ok_or(MemoryError { address, cause: MemoryCause::Unmapped })?);
        Ok(())
    }

    fn modules(&self) -> &[LoadedModule] {
        &[]
    }

    fn threads(&self) -> &[Thread] {
        &[]
    }
}

#[test]
fn a_bool_that_is_neither_true_nor_false_does_not_choose_for_its_neighbours() {
    let db = Database::new(Arc::default(), true);
    let process = Process::new(Arc::new(At5000(&[2, 0, 1, 11, 12, 13])), Vec::new());
    let (frame, text) = (process.global_frame(&db), "((bool *)0x5000)[$i] ? 7 : ((char *)0x5003)[$i]");
    let plan =
        plan(&db, frame.scope(&db), text, &[Input { name: "i".into(), ty: Type::LONG, is_index: false }]).unwrap();
    let question = Question { plan, inputs: vec![Saved::index(Type::LONG, 0)], indices: vec![Some(0)] };
    let all = Tile { ranges: std::iter::once(0..3).collect(), places: 0..3 };
    let findings = Sweep::new(Evaluator::new(&db, &process, &frame), &question, Collect::Numbers).run(&[all]).unwrap();
    assert_eq!((&findings.numbers[1..], findings.causes[0].code), (&[12, 7][..], Code::Undefined));
}
