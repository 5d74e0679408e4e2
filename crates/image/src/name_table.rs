//! The names of all units in one hash table, which has the same bytes in memory and in the cache.
//!
//! The size of the head comes first. The head has the units and the namespaces. Then come the index of each bucket's
//! first row, and the rows. A lookup reads the head and one bucket.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use crate::UnitId;
use crate::names::{Entry, Namespace, UnitNames};
use crate::records::{put, take};
use crate::stored::Stored;

/// Few buckets keep the sort within the processor's cache, and a bucket is still read in microseconds.
const ROWS_PER_BUCKET: usize = 128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Row {
    pub entry: Entry,
    unit: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct UnitRecord {
    file: u32,
    index: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct NamespaceRecord {
    parent: u32,
    is_named: u8,
    is_inline: u8,
}

pub(crate) struct NameTable {
    /// These two borrow from `data`.
    units: &'static [UnitRecord],
    namespaces: Vec<Namespace>,
    buckets: usize,
    /// Where the buckets' indexes start.
    body: usize,
    data: Stored,
}

/// The namespaces of all units without repeats, and for each unit where its own are among them.
fn merge_namespaces(units: &[(UnitId, Cow<'_, UnitNames>)]) -> (Vec<Namespace>, Vec<Vec<u32>>) {
    let (mut all, mut known) = (Vec::new(), FxHashMap::default());
    let places = units.iter().map(|(_, names)| {
        let mut places: Vec<u32> = Vec::with_capacity(names.namespaces.len());
        for own in &names.namespaces {
            let merged = Namespace { parent: places.get(own.parent as usize).copied().unwrap_or(own.parent), ..*own };
            places.push(*known.entry(merged).or_insert_with(|| {
                all.push(merged);
                all.len() as u32 - 1
            }));
        }
        places
    });
    let places = places.collect();
    (all, places)
}

fn head(units: &[(UnitId, Cow<'_, UnitNames>)], namespaces: &[Namespace], buckets: usize) -> Vec<u8> {
    let mut head = Vec::new();
    put(&mut head, &[(buckets as u32).to_le_bytes()]);
    put(&mut head, &units.iter().map(|(id, _)| UnitRecord { file: id.file, index: id.index }).collect::<Vec<_>>());
    for Namespace { name, parent, is_inline } in namespaces.iter().copied() {
        put(&mut head, &[NamespaceRecord { parent, is_named: name.is_some().into(), is_inline: is_inline.into() }]);
        put(&mut head, name.unwrap_or_default().as_bytes());
    }
    head
}

impl NameTable {
    pub fn build(units: &[(UnitId, Cow<'_, UnitNames>)]) -> Option<NameTable> {
        let count = u32::try_from(units.iter().map(|(_, names)| names.entries.len()).sum::<usize>()).ok()? as usize;
        let buckets = (count / ROWS_PER_BUCKET).next_power_of_two();
        let bucket_of = |entry: &Entry| entry.hash as usize & (buckets - 1);
        let mut starts = vec![0u32; buckets + 1];
        units.iter().flat_map(|(_, names)| &names.entries).for_each(|entry| starts[bucket_of(entry) + 1] += 1);
        (0..buckets).for_each(|bucket| starts[bucket + 1] += starts[bucket]);

        let (namespaces, places) = merge_namespaces(units);
        let mut data = Vec::new();
        put(&mut data, &head(units, &namespaces, buckets));
        data.extend_from_slice(bytemuck::cast_slice(&starts));
        let first_row = data.len();
        data.resize(first_row + count * size_of::<Row>(), 0);
        let rows: &mut [Row] = bytemuck::cast_slice_mut(&mut data[first_row..]);
        for (((_, names), places), unit) in units.iter().zip(&places).zip(0..) {
            for entry in &names.entries {
                let namespace = places.get(entry.namespace as usize).copied().unwrap_or(entry.namespace);
                let next = &mut starts[bucket_of(entry)];
                rows[*next as usize] = Row { entry: Entry { namespace, ..*entry }, unit };
                *next += 1;
            }
        }
        NameTable::open(Stored::trusted(data.into()))
    }

    pub fn open(data: Stored) -> Option<NameTable> {
        let body = usize::try_from(u64::from_le_bytes(*data.get(0..8)?.first_chunk()?)).ok()?.checked_add(8)?;
        let mut head = take::<u8>(&mut data.through(0..body)?)?;
        let buckets = Some(u32::from_le_bytes(*take(&mut head)?.first()?) as usize).filter(|n| n.is_power_of_two())?;
        let units = take(&mut head)?;
        let mut namespaces = Vec::new();
        while !head.is_empty() {
            let NamespaceRecord { parent, is_named, is_inline } = *take(&mut head)?.first()?;
            let name = Some(str::from_utf8(take(&mut head)?).ok()?).filter(|_| is_named != 0);
            // A parent that came later could close a cycle.
            let parent = if (parent as usize) < namespaces.len() { parent } else { u32::MAX };
            namespaces.push(Namespace { name, parent, is_inline: is_inline != 0 });
        }
        Some(NameTable { units, namespaces, buckets, body, data })
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        self.data.get(0..self.data.len())
    }

    pub fn namespaces(&self) -> &[Namespace] {
        &self.namespaces
    }

    pub fn unit(&self, row: &Row) -> Option<UnitId> {
        self.units.get(row.unit as usize).map(|unit| UnitId { file: unit.file, index: unit.index })
    }

    /// The rows that may have this hash. `None` if the cache is damaged there.
    pub fn bucket(&self, hash: u32) -> Option<&[Row]> {
        let at = |bucket: usize| self.body + bucket * size_of::<u32>();
        let bucket = hash as usize & (self.buckets - 1);
        let bounds: [u32; 2] = bytemuck::pod_read_unaligned(self.data.get(at(bucket)..at(bucket + 2))?);
        let [start, end] = bounds.map(|row| at(self.buckets + 1) + row as usize * size_of::<Row>());
        bytemuck::try_cast_slice(self.data.get(start..end)?).ok()
    }
}
