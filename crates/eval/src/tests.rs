//! Plans run from end to end, on a target that is a few words of memory.

use std::sync::Arc;

use offsight_resolver::{BinaryOp, Code, Database, Input, Node, Outcome, Plan, Scalar, Span, Step, Type, plan};

use crate::mock::Mock;
use crate::{Evaluator, Process, Registers, Saved};

struct Stop {
    db: Database,
    process: Process,
}

impl Stop {
    fn new(target: Mock) -> Stop {
        Stop { db: Database::new(Arc::default(), true), process: Process::new(Arc::new(target), Vec::new()) }
    }

    fn with<T>(&self, act: impl FnOnce(Evaluator<'_>) -> T) -> T {
        act(Evaluator::new(&self.db, &self.process, &self.process.global_frame(&self.db)))
    }

    fn plan(&self, text: &str, inputs: &[Input]) -> Arc<Plan> {
        plan(&self.db, self.process.global_frame(&self.db).scope(&self.db), text, inputs).unwrap()
    }

    fn run(&self, plan: &Plan, inputs: &[&Saved]) -> Outcome<String> {
        self.with(|evaluator| evaluator.show(&evaluator.run(plan, inputs)?, None))
    }

    fn show(&self, text: &str) -> Outcome<String> {
        self.run(&self.plan(text, &[]), &[])
    }
}

#[test]
fn arrays_fold_their_repeats_and_end_where_memory_does() {
    let stop = Stop::new(Mock::with_words(0x5000, &[&[1, 1][..], &[7; 12], &[2]].concat()));
    assert_eq!(stop.show("*(long *)0x5000@15").unwrap(), "{1, 1, 7 <repeats 12 times>, 2}");
    assert_eq!(stop.show("*(long *)0x5070@2").unwrap(), "{2, <unreadable>}");
    assert!(stop.show("*(long *)0x5000@100000000").unwrap().ends_with(" more}"));
}

#[test]
fn what_has_no_value_is_refused_with_its_cause() {
    let stop = Stop::new(Mock::with_words(0x5000, &[0, 2]));
    let code = |text| stop.show(text).unwrap_err().code;
    assert_eq!(code("1 / *(int *)0x5000"), Code::DivisionByZero);
    assert_eq!(code("**(int **)0x5000"), Code::NullDereference);
    assert_eq!(code("*(bool *)0x5008"), Code::Undefined);
    assert_eq!(code("*(int *)0x6000"), Code::Unreadable);
}

#[test]
fn signed_overflow_wraps_with_a_note() {
    let stop = Stop::new(Mock::default());
    let value = stop.with(|evaluator| evaluator.run(&stop.plan("2147483647 + 1", &[]), &[])).unwrap();
    assert_eq!(stop.with(|evaluator| evaluator.scalar(&value)).unwrap(), "-2147483648");
    assert_eq!(value.notes()[0].code, Code::SignedOverflow);
}

#[test]
fn a_saved_pointer_keeps_its_temporary_and_claims_no_address() {
    let stop = Stop::new(Mock::default());
    let value = stop.with(|evaluator| evaluator.run(&stop.plan(r#""hello" + 1"#, &[]), &[])).unwrap();
    assert_eq!(stop.with(|evaluator| evaluator.scalar(&value)), None);
    let saved = stop.with(|evaluator| evaluator.save(&value)).unwrap();
    let later = stop.plan("$text + 1", &[Input { name: "text".into(), ty: saved.ty(), is_index: false }]);
    assert_eq!(stop.run(&later, &[&saved]).unwrap(), r#"<no address> "llo""#);
}

#[test]
fn a_saved_object_is_the_original_until_that_changes() {
    let mut stop = Stop::new(Mock::with_words(0x5000, &[0x5000, 7]));
    let saved =
        stop.with(|evaluator| evaluator.save(&evaluator.run(&stop.plan("*(void *(*)[2])0x5000", &[]), &[])?)).unwrap();
    let inputs = [Input { name: "node".into(), ty: saved.ty(), is_index: false }];
    assert_eq!(stop.run(&stop.plan("$node[0] == $node", &inputs), &[&saved]).unwrap(), "true");
    stop.process = Process::new(Arc::new(Mock::with_words(0x5000, &[0, 0])), Vec::new());
    assert_eq!(stop.run(&stop.plan("(long)$node[1]", &inputs), &[&saved]).unwrap(), "7");
}

#[test]
fn a_loop_over_cyclic_links_stops_at_once() {
    let (span, cursor) = (Span::default(), || Node::new(Step::Slot(0)));
    let next = Step::Load { address: cursor(), ty: Scalar::U64, bits: None, span };
    let condition = Step::Binary(BinaryOp::Ne, Scalar::U64, cursor(), Step::Constant(0).into(), span).into();
    let root =
        Step::Loop { state: vec![(0, Step::Constant(0x5000).into(), next.into())], condition, result: cursor(), span }
            .into();
    let walk = Plan { slots: 1, ..Plan::of_step(Type::SIZE, root) };
    assert_eq!(Stop::new(Mock::with_words(0x5000, &[0x5008, 0x5010, 0])).run(&walk, &[]).unwrap(), "0");
    let refusal = Stop::new(Mock::with_words(0x5000, &[0x5008, 0x5010, 0x5008])).run(&walk, &[]).unwrap_err();
    assert!(refusal.code == Code::Corrupt && refusal.message.contains("cycle"), "{refusal:?}");
}

#[test]
fn a_stack_of_garbage_has_one_frame() {
    let mut target = Mock::with_words(0x5000, &[0x5000, 0x1234]);
    let (mut registers, machine) = (Registers::default(), offsight_machine::Machine::DEFAULT);
    for (number, content) in [(machine.pc, 0), (machine.stack_pointer, 0x5000), (machine.frame_pointer, 0x5000)] {
        registers.set(number, Some(content));
    }
    target.threads.push(offsight_target::Thread { id: 1, signal: None, registers });
    let stop = Stop::new(target);
    assert_eq!(stop.process.frames(&stop.db, 0).map(|frame| frame.pc()).collect::<Vec<_>>(), [Some(0)]);
}
