//! A frame's variables as trees. A page cannot ask for more later, so each is read to a depth that a budget allows.

use offsight_workspace::{Diagnostic, Frame, Value, escape};
use serde::Serialize;

use crate::names;

const MAX_DEPTH: usize = 6;
const MAX_CHILDREN: u64 = 50;
const MAX_TEXT: usize = 300;

#[derive(Serialize)]
pub(super) struct Node {
    name: String,
    type_name: String,
    text: String,
    /// The text says why there is no value.
    is_missing: bool,
    children: Vec<Node>,
    /// How many more children it has.
    more: u64,
    #[serde(skip)]
    value: Option<Value>,
}

impl Node {
    fn new(name: String, value: Result<Value, Box<Diagnostic>>) -> Node {
        let type_name = value.as_ref().map(|value| escape(&names::shorten(&value.type_name(), 60))).unwrap_or_default();
        let (text, value) = match value.and_then(|value| Ok((value.answer()?.value, value))) {
            Ok((text, value)) => (text, Some(value)),
            Err(refusal) => (escape(&refusal.message), None),
        };
        let text = crate::explain::statement::head(&text, MAX_TEXT);
        Node { name, type_name, text, is_missing: value.is_none(), children: Vec::new(), more: 0, value }
    }

    /// Gives how many children that took.
    fn expand(&mut self, most: u64) -> u64 {
        let Some(Ok(page)) = self.value.take().map(|value| value.children(0..most)) else { return 0 };
        self.more = page.total - page.items.len() as u64;
        self.children = page.items.into_iter().map(|child| Node::new(child.name, child.value)).collect();
        // A pointer to a class opens straight to its members.
        if let [only] = &mut self.children[..]
            && only.name == "*"
            && only.expand(most) > 0
        {
            (self.more, self.children) = (only.more, std::mem::take(&mut only.children));
        }
        self.children.len() as u64
    }
}

/// All the variables get their first level before any gets its second. `budget` counts the nodes below them.
pub(super) fn of(frame: &Frame, mut budget: u64) -> Vec<Node> {
    let mut roots: Vec<Node> =
        frame.locals().into_iter().map(|local| Node::new(escape(&local.name), local.value)).collect();
    let mut level: Vec<&mut Node> = roots.iter_mut().collect();
    for _ in 0..MAX_DEPTH {
        for node in &mut level {
            budget -= if budget == 0 { 0 } else { node.expand(budget.min(MAX_CHILDREN)) };
        }
        level = level.into_iter().flat_map(|node| &mut node.children).collect();
    }
    roots
}
