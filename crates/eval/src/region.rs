//! The locals of the function around an OpenMP region, which are in the frame that started the region.

use std::sync::Arc;

use offsight_resolver::{Code, Entry, Outcome, Variable};

use crate::run::Runner;
use crate::{Evaluator, StackFrame, refusal};

impl Runner<'_> {
    /// The thread that starts a region has that frame further out. To any other thread it is known if there is only one.
    fn starting_frame(&self, function: Entry) -> Option<StackFrame> {
        let (db, process) = (self.db, self.process);
        let origin = |entry: Entry| (entry.module(db), entry.die(db).declaration().id());
        let is_it = |frame: &StackFrame| {
            !frame.is_guessed() && frame.entry(db).is_some_and(|own| origin(own) == origin(function))
        };
        if let Some(own) = process.frames(db, self.frame.thread()?).skip(self.frame.number() + 1).find(is_it) {
            return Some(own);
        }
        let mut all = (0..process.target().threads().len()).flat_map(|thread| process.frames(db, thread)).filter(is_it);
        all.next().filter(|_| all.next().is_none())
    }

    pub fn outer_variable(&mut self, variable: &Arc<Variable>, function: Entry) -> Outcome<u64> {
        let Some(frame) = self.starting_frame(function) else {
            let message = format!(
                "`{}` is in the frame that started this region, which the stacks do not single out",
                variable.name
            );
            return Err(
                refusal(Code::NotInScope, message).help("choose that frame, in the thread that started the region")
            );
        };
        let evaluator = Evaluator::new(self.db, self.process, &frame);
        let mut outer = Runner::new(&evaluator, std::mem::take(&mut self.scratch));
        let address = outer.variable(variable);
        self.scratch = outer.scratch;
        address
    }
}
