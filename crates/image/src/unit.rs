//! One unit, with the tables that are built from it on demand.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::DwTag;

use crate::die::whole_name::WholeNames;
use crate::dwarf::Reader;
use crate::lines::LineTable;
use crate::names::UnitNames;
use crate::walk::Walk;
use crate::{DebugInfo, Die, UnitId};

/// An entry's place in the tree, which DWARF stores only implicitly.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub offset: u32,
    pub parent: u32,
    /// The index after the last descendant.
    pub end: u32,
    pub tag: DwTag,
}

const NO_PARENT: u32 = u32::MAX;

pub(crate) struct Unit {
    pub id: UnitId,
    pub raw: gimli::Unit<Reader>,
    /// With whether it is whole.
    tree: OnceLock<(Vec<Node>, bool)>,
    functions: OnceLock<Vec<(Range<u64>, u32)>>,
    pub lines: OnceLock<LineTable>,
    pub names: OnceLock<UnitNames>,
    pub whole_names: WholeNames,
}

impl Unit {
    pub fn new(id: UnitId, raw: gimli::Unit<Reader>) -> Unit {
        let (tree, functions, lines, names, whole_names) = Default::default();
        Unit { id, raw, tree, functions, lines, names, whole_names }
    }

    /// All entries in file order, up to the first damaged one.
    pub fn tree(&self) -> &[Node] {
        &self.walked().0
    }

    /// Whether the entries end early, or do not form one tree.
    pub fn is_damaged(&self) -> bool {
        !self.walked().1
    }

    fn walked(&self) -> &(Vec<Node>, bool) {
        self.tree.get_or_init(|| {
            let mut nodes: Vec<Node> = Vec::new();
            let mut parent = NO_PARENT;
            for (offset, shape) in Walk::new(&self.raw) {
                let next = nodes.len() as u32;
                if shape.is_end() {
                    let Some(closed) = nodes.get_mut(parent as usize) else { break };
                    (closed.end, parent) = (next, closed.parent);
                } else {
                    nodes.push(Node { offset, parent, end: next + 1, tag: shape.tag });
                    if shape.has_children {
                        parent = next;
                    }
                }
            }
            let count = nodes.len() as u32;
            let is_whole = parent == NO_PARENT && nodes.first().is_some_and(|root| root.end == count);
            while let Some(open) = nodes.get_mut(parent as usize) {
                (open.end, parent) = (count, open.parent);
            }
            (nodes, is_whole)
        })
    }

    /// Shows each attribute of an entry to `visit`. Unlike reading a [`Die`], this allocates nothing.
    #[inline]
    pub fn attributes(&self, offset: u32, mut visit: impl FnMut(&gimli::Attribute<Reader>)) -> Option<()> {
        let mut entries = self.raw.entries_raw(Some(gimli::UnitOffset(offset as usize))).ok()?;
        for specification in entries.read_abbreviation().ok()??.attributes() {
            visit(&entries.read_attribute_inline(*specification).ok()?);
        }
        Some(())
    }

    pub fn node_at(&self, offset: u32) -> Option<usize> {
        self.tree().binary_search_by_key(&offset, |node| node.offset).ok()
    }

    /// How many code ranges are kept, since any number of entries may share one long list of them.
    pub fn most_ranges(&self) -> usize {
        (self.raw.header.length_including_self() * 16).max(1 << 20)
    }

    /// The code ranges of the unit's functions, sorted, each with its entry's offset.
    pub fn functions(&self, info: &DebugInfo) -> &[(Range<u64>, u32)] {
        self.functions.get_or_init(|| {
            let (mut functions, mut room) = (Vec::new(), self.most_ranges());
            for node in self.tree().iter().filter(|node| node.tag == gimli::DW_TAG_subprogram) {
                let ranges = Die::read(info, self, node.offset).map(|function| function.ranges()).unwrap_or_default();
                let Some(left) = room.checked_sub(ranges.len()) else { break };
                room = left;
                // The linker moves a function that it drops to address 0.
                functions.extend(ranges.into_iter().filter(|range| range.start != 0).map(|range| (range, node.offset)));
            }
            functions.sort_by_key(|(range, _)| range.start);
            functions
        })
    }
}
