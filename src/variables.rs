//! `$name` variables, and the history `$1`, `$`, `$$` and `$$2`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use offsight_eval::{Frame, Saved, Value};

/// Older values are forgotten, so that a long batch runs in bounded memory.
const HISTORY_LENGTH: usize = 4096;

#[derive(Clone, Default)]
pub(crate) struct Variables {
    pub named: BTreeMap<String, Saved>,
    /// The indices that are in scope while a scan's text is resolved.
    pub indices: Vec<String>,
    /// An object that is not a copy is copied when an expression names it. `None` if it was lost before that.
    history: VecDeque<Option<(Value, Arc<Frame>)>>,
    /// The numbers of the values that are not copies.
    uncopied: VecDeque<usize>,
    count: usize,
}

impl Variables {
    /// Returns the value's number.
    pub fn remember(&mut self, value: Value, frame: Arc<Frame>) -> usize {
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
    pub fn in_history(&self, name: &str) -> Option<&(Value, Arc<Frame>)> {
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
