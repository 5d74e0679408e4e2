//! Compares the part of a long value that its text leaves out.

use offsight_workspace::Value;
use serde::{Deserialize, Serialize};

use crate::fold::Digest;

/// For one value of one member.
const MAX_PARTS: u64 = 1 << 16;
const MAX_DEPTH: usize = 32;

/// What is known of the part of a group's value that its text leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Rest {
    /// The text is whole.
    Nothing,
    /// It is the same in all members, and has this digest.
    Equal([u8; 16]),
    /// It is too large or cannot be read, so the members are alike only as far as the text goes.
    Unread,
}

/// Every cut leaves three dots. A string that has its own is only read once more.
pub(crate) fn may_be_cut(text: &str) -> bool {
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

/// Of the texts of all its parts, so that padding and the addresses of nodes do not count.
pub(crate) fn digest(value: &Value) -> Option<Digest> {
    let (mut hasher, mut budget) = (blake3::Hasher::new(), MAX_PARTS);
    add_parts(value, &mut hasher, &mut budget, 0)?;
    hasher.finalize().as_bytes().first_chunk().copied()
}
