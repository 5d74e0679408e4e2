//! Compares the part of a long value that its text leaves out.

use serde::{Deserialize, Serialize};

use crate::Value;

/// For the values that are compared at once.
const MAX_PARTS: u64 = 1 << 16;
const MAX_DEPTH: usize = 32;

/// What is known of the part of a value that its text leaves out. Values are the same if that and their texts are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Rest {
    /// The text is whole.
    #[default]
    Nothing,
    /// It has this digest.
    Equal([u8; 16]),
    /// It is too large or cannot be read, so values are alike only as far as the text goes.
    Unread,
}

/// Every cut leaves three dots. A string that has its own is only read once more.
pub fn may_be_cut(text: &str) -> bool {
    text.contains("...")
}

fn add_parts(value: &Value, hasher: &mut blake3::Hasher, budget: &mut u64, depth: usize) -> Option<()> {
    let total = value.children(0..0).ok()?.total;
    *budget = budget.checked_sub(total).filter(|_| total > 0 && depth < MAX_DEPTH)?;
    hasher.update(&total.to_le_bytes());
    let mut done = 0;
    while done < total {
        let page = Some(value.children(done..total).ok()?.items).filter(|page| !page.is_empty())?;
        done += page.len() as u64;
        for child in page {
            let part = child.value.ok().filter(|_| !may_be_cut(&child.name))?;
            let text = part.answer().ok()?.value;
            hasher.update(child.name.as_bytes()).update(b"\0").update(text.as_bytes()).update(b"\0");
            if may_be_cut(&text) {
                add_parts(&part, hasher, budget, depth + 1)?;
            } else if total == 1 {
                // As for a `char *`, the only part is less than was shown.
                return None;
            }
        }
    }
    Some(())
}

impl Rest {
    /// That of some values whose texts are cut. It rests on their parts' texts, so padding and addresses do not count.
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Rest {
        let (mut hasher, mut budget, mut rest) = (blake3::Hasher::new(), MAX_PARTS, Rest::Nothing);
        for value in values {
            if add_parts(value, &mut hasher, &mut budget, 0).is_none() {
                return Rest::Unread;
            }
            rest = hasher.finalize().as_bytes().first_chunk().copied().map_or(Rest::Unread, Rest::Equal);
        }
        rest
    }
}
