//! `$name` variables, and the history `$1`, `$`, `$$` and `$$2`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use offsight_eval::{Saved, StackFrame, Value};

/// Older values are forgotten, so that a long batch runs in bounded memory.
const HISTORY_LENGTH: usize = 4096;

/// What an evaluation leaves to be kept.
pub enum Update {
    /// The variable of this name.
    Named(String, Saved),
    /// The next of the history, with the frame that it was evaluated in.
    History(Value, Arc<StackFrame>),
}

/// The `$` variables and the history.
#[derive(Clone, Default)]
pub struct Variables {
    pub(crate) named: BTreeMap<String, Saved>,
    /// An object that is not a copy is copied when an expression names it. `None` if it was lost before that.
    history: VecDeque<Option<(Value, Arc<StackFrame>)>>,
    /// The numbers of the values that are not copies.
    uncopied: VecDeque<usize>,
    count: usize,
}

impl Variables {
    /// There are none.
    pub const fn new() -> Variables {
        Variables { named: BTreeMap::new(), history: VecDeque::new(), uncopied: VecDeque::new(), count: 0 }
    }

    /// Returns the value's number, if it enters the history.
    pub fn apply(&mut self, update: Update) -> Option<usize> {
        match update {
            Update::Named(name, saved) => self.named.insert(name, saved).and(None),
            Update::History(value, frame) => Some(self.remember(value, frame)),
        }
    }

    fn remember(&mut self, value: Value, frame: Arc<StackFrame>) -> usize {
        if self.history.len() == HISTORY_LENGTH {
            self.history.pop_front();
        }
        self.count += 1;
        if !value.is_self_contained() {
            if self.uncopied.len() == HISTORY_LENGTH {
                self.uncopied.pop_front();
            }
            self.uncopied.push_back(self.count);
        }
        self.history.push_back(Some((value, frame)));
        self.count
    }

    /// The memory that these values would be read from is about to change.
    pub fn forget_uncopied(&mut self) {
        for number in self.uncopied.drain(..) {
            if let Some(entry) = self.history.iter_mut().nth_back(self.count - number) {
                *entry = None;
            }
        }
    }

    /// `name` is without its first `$`.
    pub(crate) fn in_history(&self, name: &str) -> Option<&(Value, Arc<StackFrame>)> {
        let steps_back = match name.strip_prefix('$') {
            Some("") => 1,
            Some(steps) => steps.parse().ok()?,
            None if name.is_empty() => 0,
            None => self.count.checked_sub(name.parse().ok()?)?,
        };
        self.history.iter().nth_back(steps_back)?.as_ref()
    }
}

/// What follows each `$` in the text, with the offset of that `$`.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let dollar = position + text[position..].find('$')?;
        let word = dollar + 1 + usize::from(text[dollar + 1..].starts_with('$'));
        position =
            text[word..].find(|c: char| !c.is_alphanumeric() && c != '_').map_or(text.len(), |length| word + length);
        Some((dollar, &text[dollar + 1..position]))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_of_dollar_name_is_found() {
        let names: Vec<&str> = super::names_in("$ + $$ * $$2 - $10[$größe].x+$").map(|(_, name)| name).collect();
        assert_eq!(names, ["", "$", "$2", "10", "größe", ""]);
    }
}
