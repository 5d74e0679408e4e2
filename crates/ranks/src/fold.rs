//! Equal findings of many members, kept once.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Members, Name};

/// Members that have something in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group<T> {
    /// Who they are.
    pub members: Members,
    /// What they have. Where that is only alike, it is the first one's.
    pub value: T,
}

pub(crate) type Digest = [u8; 16];

pub(crate) fn digest(value: &impl Serialize) -> Digest {
    let text = serde_json::to_vec(value).expect("findings have only text, numbers and lists");
    *blake3::hash(&text).as_bytes().first_chunk().expect("a hash has 32 bytes")
}

/// A finding that can be folded with others.
pub(crate) trait Alike: Serialize + Sized {
    /// Those with the same key are one group.
    fn key(&self) -> Digest {
        digest(self)
    }

    /// Takes in what another of its group adds.
    fn absorb(&mut self, _other: Self) {}
}

pub(crate) struct Fold<T> {
    /// Each with its first member. The sets are put in order only at the end.
    groups: Vec<(Option<Name>, Group<T>)>,
    /// It is empty in a fold that was read from another node, which is only merged into another.
    by_key: FxHashMap<Digest, usize>,
}

impl<T> Default for Fold<T> {
    fn default() -> Fold<T> {
        Fold { groups: Vec::new(), by_key: FxHashMap::default() }
    }
}

impl<T: Alike> Fold<T> {
    pub fn add(&mut self, name: &Name, value: T) {
        self.add_group(Group { members: [name.clone()].into_iter().collect(), value });
    }

    pub fn add_group(&mut self, mut group: Group<T>) {
        let (first, count) = (group.members.first(), self.groups.len());
        let index = *self.by_key.entry(group.value.key()).or_insert(count);
        let Some((known_first, known)) = self.groups.get_mut(index) else { return self.groups.push((first, group)) };
        if first < *known_first {
            *known_first = first;
            std::mem::swap(&mut known.value, &mut group.value);
        }
        match group.members.first() {
            Some(only) if group.members.len() == 1 => known.members.push(only),
            _ => known.members.append(&group.members),
        }
        known.value.absorb(group.value);
    }

    pub fn merge(&mut self, other: Fold<T>) {
        other.into_groups().into_iter().for_each(|group| self.add_group(group));
    }
}

impl<T> Fold<T> {
    /// Those of a fold that was read from another node, whose sets are in order.
    pub fn received(&self) -> impl Iterator<Item = &Group<T>> + Clone {
        self.groups.iter().map(|(_, group)| group)
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// In the order of their first members.
    pub fn into_groups(mut self) -> Vec<Group<T>> {
        self.groups.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.groups
            .into_iter()
            .map(|(_, Group { members, value })| Group { members: members.sorted(), value })
            .collect()
    }
}

impl<T: Serialize> Serialize for Fold<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.groups.iter().map(|(_, group)| (group.members.clone().sorted(), &group.value)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Fold<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Fold<T>, D::Error> {
        let pairs = Vec::<(Members, T)>::deserialize(input)?.into_iter();
        let groups = pairs.map(|(members, value)| (members.first(), Group { members, value })).collect();
        Ok(Fold { groups, by_key: FxHashMap::default() })
    }
}

/// Finds the group of a rank.
pub(crate) struct ByRank<T> {
    pub groups: Vec<Group<T>>,
    indices: Vec<u32>,
}

impl<T> ByRank<T> {
    pub fn new(fold: Fold<T>) -> ByRank<T> {
        let groups = fold.into_groups();
        let size = groups.iter().filter_map(|group| group.members.last_rank()).max().map_or(0, |last| last + 1);
        let mut indices = vec![u32::MAX; size as usize];
        for (group, index) in groups.iter().zip(0..) {
            group.members.ranks().for_each(|rank| indices[rank as usize] = index);
        }
        ByRank { groups, indices }
    }

    pub fn index(&self, rank: u32) -> Option<usize> {
        self.indices.get(rank as usize).filter(|index| **index != u32::MAX).map(|index| *index as usize)
    }

    pub fn get(&self, rank: u32) -> Option<&T> {
        Some(&self.groups[self.index(rank)?].value)
    }
}
