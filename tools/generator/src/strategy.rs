use crate::random::Random;
use crate::{Expression, Generator};
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

impl Strategy for Generator {
    type Tree = ExpressionTree;
    type Value = Expression;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let seed = proptest::num::u64::ANY.new_tree(runner)?.current();
        Ok(ExpressionTree { current: self.expression(&mut Random(seed)), failing: None, untried: Vec::new() })
    }
}

/// proptest's state while it shrinks an [`Expression`].
#[derive(Debug)]
pub struct ExpressionTree {
    current: Expression,
    failing: Option<Expression>,
    /// Simplifications of `failing`, the shortest last.
    untried: Vec<Expression>,
}

impl ValueTree for ExpressionTree {
    type Value = Expression;

    fn current(&self) -> Expression {
        self.current.clone()
    }

    fn simplify(&mut self) -> bool {
        self.untried = self.current.simplifications();
        self.untried.reverse();
        self.failing = Some(self.current.clone());
        self.complicate()
    }

    fn complicate(&mut self) -> bool {
        let next = self.untried.pop();
        let moved = next.is_some();
        if let Some(next) = next.or_else(|| self.failing.take()) {
            self.current = next;
        }
        moved
    }
}
