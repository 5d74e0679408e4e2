//! What the members of a job are called, and sets of them.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use offsight_workspace::escape;
use serde::{Deserialize, Serialize};

/// No rank is this high, which bounds every table by rank.
pub(crate) const MAX_RANKS: u32 = 1 << 24;
/// A label names so many ranges, and so many files.
const MAX_RANGES: usize = 24;
const MAX_NAMES: usize = 6;

/// What a member is called.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    /// Its rank in the job.
    Rank(u32),
    /// Its file's name, or `pid 12`, if it is no rank of the job. It is not escaped.
    Other(Arc<str>),
}

impl Name {
    /// Its rank, if it has one.
    pub fn rank(&self) -> Option<u32> {
        if let Name::Rank(rank) = self { Some(*rank) } else { None }
    }

    /// `rank 4`, or the other name, escaped.
    pub fn label(&self) -> String {
        if self.rank().is_some() { format!("rank {self}") } else { self.to_string() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Name::Rank(rank) => write!(f, "{rank}"),
            Name::Other(name) => f.write_str(&escape(name)),
        }
    }
}

impl FromStr for Name {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Name, Infallible> {
        Ok(text.parse().map_or_else(|_| Name::Other(text.into()), Name::Rank))
    }
}

/// Some members of a job. It is shown as in `0-3,5-7`, and a long one is cut short.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Vec<[u32; 2]>", into = "Vec<[u32; 2]>")]
pub struct Members {
    /// The first and last rank of each run. They rise, and no two touch.
    ranges: Vec<[u32; 2]>,
    others: Vec<Arc<str>>,
}

impl TryFrom<Vec<[u32; 2]>> for Members {
    type Error = &'static str;

    fn try_from(ranges: Vec<[u32; 2]>) -> Result<Members, &'static str> {
        let is_sound = ranges.iter().all(|[first, last]| first <= last && *last < MAX_RANKS)
            && ranges.windows(2).all(|pair| pair[0][1] + 1 < pair[1][0]);
        is_sound.then_some(Members { ranges, others: Vec::new() }).ok_or("ranks are out of order")
    }
}

impl From<Members> for Vec<[u32; 2]> {
    fn from(members: Members) -> Vec<[u32; 2]> {
        members.ranges
    }
}

impl FromIterator<Name> for Members {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Members {
        let mut members = Members::default();
        names.into_iter().for_each(|name| members.push(name));
        members.sorted()
    }
}

impl FromIterator<u32> for Members {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Members {
        ranks.into_iter().map(Name::Rank).collect()
    }
}

impl Members {
    /// The ranks below `size`.
    pub(crate) fn below(size: u32) -> Members {
        Members { ranges: size.checked_sub(1).map(|last| [0, last]).into_iter().collect(), others: Vec::new() }
    }

    /// The set is not in order again until [`Members::sorted`].
    pub(crate) fn push(&mut self, name: Name) {
        match (name, self.ranges.last_mut()) {
            (Name::Rank(rank), Some([_, last])) if last.checked_add(1) == Some(rank) => *last = rank,
            (Name::Rank(rank), _) => self.ranges.push([rank; 2]),
            (Name::Other(name), _) => self.others.push(name),
        }
    }

    /// As [`Members::push`].
    pub(crate) fn append(&mut self, more: &Members) {
        self.ranges.extend(&more.ranges);
        self.others.extend(more.others.iter().cloned());
    }

    pub(crate) fn sorted(mut self) -> Members {
        self.ranges.sort_unstable();
        self.ranges.dedup_by(|[first, last], [_, end]| {
            let touches = *first <= end.saturating_add(1);
            if touches {
                *end = (*end).max(*last);
            }
            touches
        });
        self.others.sort_unstable();
        self.others.dedup();
        self
    }

    /// Those of any of these sets.
    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Members>) -> Members {
        let mut all = Members::default();
        sets.into_iter().for_each(|set| all.append(set));
        all.sorted()
    }

    /// Its ranks that are not among the other's.
    pub(crate) fn without(&self, holes: &Members) -> Members {
        let mut ranges = Vec::new();
        for &[mut first, last] in &self.ranges {
            let later = &holes.ranges[holes.ranges.partition_point(|[_, end]| *end < first)..];
            for &[start, end] in later.iter().take_while(|[start, _]| *start <= last) {
                ranges.extend((first < start).then(|| [first, start - 1]));
                first = end + 1;
            }
            ranges.extend((first <= last).then_some([first, last]));
        }
        Members { ranges, others: Vec::new() }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.ranges.iter().map(|[first, last]| (last - first) as usize + 1).sum::<usize>() + self.others.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.others.is_empty()
    }

    /// The ranks among them, rising.
    pub fn ranks(&self) -> impl Iterator<Item = u32> {
        self.ranges.iter().flat_map(|[first, last]| *first..=*last)
    }

    /// The names of those that are no ranks.
    pub fn others(&self) -> &[Arc<str>] {
        &self.others
    }

    /// The ranks, and then the others.
    pub fn iter(&self) -> impl Iterator<Item = Name> {
        self.ranks().map(Name::Rank).chain(self.others.iter().cloned().map(Name::Other))
    }

    /// The first of [`Members::iter`].
    pub fn first(&self) -> Option<Name> {
        self.iter().next()
    }

    pub(crate) fn last_rank(&self) -> Option<u32> {
        self.ranges.last().map(|[_, last]| *last)
    }

    /// Whether this one is among them.
    pub fn contains(&self, name: &Name) -> bool {
        match name {
            Name::Rank(rank) => {
                let run = self.ranges.get(self.ranges.partition_point(|[_, last]| last < rank));
                run.is_some_and(|[first, _]| first <= rank)
            }
            Name::Other(name) => self.others.binary_search(name).is_ok(),
        }
    }

    /// As in `rank 4`, `ranks 0-3,5-7` or `core.1, core.2`.
    pub fn label(&self) -> String {
        match self.len() - self.others.len() {
            0 => self.to_string(),
            1 => format!("rank {self}"),
            _ => format!("ranks {self}"),
        }
    }
}

impl fmt::Display for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let run = |[first, last]: &[u32; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
        let ranks = self.ranges.iter().take(MAX_RANGES).map(run).collect::<Vec<_>>().join(",");
        let others = self.others.iter().take(MAX_NAMES).map(|name| escape(name));
        let parts: Vec<String> = Some(ranks).filter(|ranks| !ranks.is_empty()).into_iter().chain(others).collect();
        f.write_str(&parts.join(", "))?;
        if self.ranges.len() > MAX_RANGES || self.others.len() > MAX_NAMES {
            write!(f, ", … ({} in all)", self.len())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_fold_into_ranges() {
        let members: Members = [7, 1, 0, 3, 2, 5, 6, 2].into_iter().collect();
        assert_eq!((members.label().as_str(), members.len()), ("ranks 0-3,5-7", 7));
        assert_eq!(Members::below(10).without(&members).to_string(), "4,8-9");
        assert!(members.contains(&Name::Rank(5)) && !members.contains(&Name::Rank(4)));
        assert!((0..100).map(|rank| 2 * rank).collect::<Members>().to_string().ends_with("44,46, … (100 in all)"));
    }

    #[test]
    fn ranges_from_elsewhere_must_be_in_order() {
        for text in ["[[3,1]]", "[[0,4],[5,6]]", "[[4,5],[0,1]]", "[[0,4294967295]]"] {
            assert!(serde_json::from_str::<Members>(text).is_err(), "{text}");
        }
    }
}
