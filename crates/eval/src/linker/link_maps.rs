//! The lists of modules that glibc searches for a module's symbols, read from its `link_map`s.
//!
//! Only the first members of a `link_map` are public, and the others move between versions. But the executable's holds
//! pointers to its own members, which show where they are.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{EXECUTABLE, Linker};
use crate::memory;

const NEXT: u64 = 24;
const PREVIOUS: u64 = 32;
/// `l_real`. It leads from a namespace's stand-in for the dynamic linker to the real entry.
const REAL: u64 = 40;
/// `l_scope_max` comes after `l_info`, which has at least 76 entries, and well before this end.
const SCOPE_SIZE_OFFSETS: std::ops::Range<u64> = 64 + 76 * 8..1536;
/// From `l_searchlist` to `l_symbolic_searchlist`, `l_loader`, `l_direct_opencount`, and the word with `l_type`.
const SYMBOLIC_LIST: u64 = 16;
const LOADER: u64 = 32;
const OPEN_COUNT: u64 = 88;
const TYPE: u64 = 92;
/// `lt_loaded`.
const LOADED_LATER: u64 = 2;
const MAX_MAPS: usize = 8192;
const MAX_SCOPES: u64 = 256;

/// Offsets in a `link_map`.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    search_list: u64,
    scope: u64,
}

/// A module in a scope.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Member {
    pub link_map: u64,
    /// Its index, if its file is at hand.
    pub module: Option<usize>,
    /// It or its opener may have been opened more than once, and so it may have become global only after the searching module was loaded.
    pub may_be_late: bool,
}

/// What is searched for one module, in order.
pub(super) struct Scopes {
    /// When it was loaded, which is when its variables were bound.
    pub at_load: Vec<Member>,
    /// At the stop. A call that is bound lazily sees these.
    pub now: Vec<Member>,
    /// All modules of its namespace, in the order in which they were loaded.
    pub namespace: Vec<Member>,
}

impl Linker {
    fn word(&self, address: u64, offset: u64) -> Option<u64> {
        memory::word(&*self.target, address.checked_add(offset)?).ok()
    }

    fn int(&self, address: u64, offset: u64) -> Option<u64> {
        Some(memory::number(&*self.target, address.checked_add(offset)?, 4).ok()? as u64)
    }

    /// `l_scope_mem[4]` is followed by its length, by `l_scope`, which points at it, and by a pointer to `l_searchlist`.
    fn layout(&self) -> Option<Layout> {
        *self.layout.get_or_init(|| {
            let map = self.loaded(EXECUTABLE).link_map?;
            for offset in SCOPE_SIZE_OFFSETS.step_by(8) {
                if self.word(map, offset)? == 4 && self.word(map, offset + 8)? == map + offset - 32 {
                    let search_list = self.word(map, offset + 16)?.checked_sub(map).filter(|at| *at < offset)?;
                    return Some(Layout { search_list, scope: offset + 8 });
                }
            }
            None
        })
    }

    /// The maps of a namespace in the order of their loading, from any one of them.
    pub(super) fn namespace_of(&self, map: u64) -> Option<Vec<u64>> {
        let follow = |link| {
            let mut maps = vec![map];
            while maps.len() < MAX_MAPS {
                match self.word(maps[maps.len() - 1], link)? {
                    0 => return Some(maps),
                    other => maps.push(other),
                }
            }
            None
        };
        let mut maps = follow(PREVIOUS)?;
        maps.reverse();
        maps.extend(&follow(NEXT)?[1..]);
        Some(maps)
    }

    fn search_list(&self, scope: u64) -> Option<Vec<u64>> {
        let (list, count) = (self.word(scope, 0)?, self.int(scope, 8).filter(|count| *count <= MAX_MAPS as u64)?);
        (0..count).map(|index| self.word(list, index * 8)).collect()
    }

    fn read_scopes(&self, from: usize) -> Option<Scopes> {
        let (own, Layout { search_list, scope }) = (self.loaded(from).link_map?, self.layout()?);
        let maps = self.namespace_of(own)?;
        // A batch is what the program's start or one `dlopen` loaded. Only the first of a later one has no loader.
        let (mut batches, mut batch) = (FxHashMap::default(), 0);
        for (position, map) in maps.iter().enumerate() {
            let is_root = position > 0
                && self.int(*map, search_list + TYPE)? & 3 == LOADED_LATER
                && self.word(*map, search_list + LOADER)? == 0
                && self.word(*map, REAL)? == *map;
            batch += usize::from(is_root);
            batches.insert(*map, batch);
        }
        let own_batch = batches[&own];
        let indexes: FxHashMap<u64, usize> =
            self.hosts().filter_map(|index| Some((self.loaded(index).link_map?, index))).collect();
        let member = |link_map: u64| {
            let module = indexes.get(&link_map).or_else(|| indexes.get(&self.word(link_map, REAL)?)).copied();
            Member { link_map, module, may_be_late: false }
        };
        let namespace = maps.iter().copied().map(member).collect();
        let mut scopes = Scopes { at_load: Vec::new(), now: Vec::new(), namespace };
        let (array, mut has_closed) = (self.word(own, scope)?, None);
        for index in 0..MAX_SCOPES {
            let element = self.word(array, index * 8)?;
            if element == 0 {
                for members in [&mut scopes.at_load, &mut scopes.now] {
                    let mut seen = FxHashSet::default();
                    members.retain(|member| seen.insert((member.link_map, member.may_be_late)));
                }
                return Some(scopes);
            }
            let (list, root) = (self.search_list(element)?, element.wrapping_sub(search_list));
            if !list.iter().all(|map| batches.contains_key(map) || indexes.contains_key(map)) {
                return None;
            }
            scopes.now.extend(list.iter().copied().map(member));
            if root == maps[0] {
                // The global scope grows at its end, and a batch joins it only after it was bound.
                let start = scopes.at_load.len();
                for map in list {
                    let batch = *batches.get(&map).unwrap_or(&0);
                    if batch >= own_batch.max(1) {
                        break;
                    }
                    let is_root = batch > 0 && self.word(map, search_list + LOADER)? == 0;
                    // What a library needs becomes global with it.
                    let follows_late = !is_root && scopes.at_load.last().is_some_and(|last| last.may_be_late);
                    let may_be_late = batch > 0
                        && (self.int(map, search_list + OPEN_COUNT)? > u64::from(is_root)
                            || follows_late
                            || *has_closed.get_or_insert_with(|| self.may_have_closed()));
                    if !may_be_late {
                        scopes.at_load[start..].iter_mut().for_each(|earlier| earlier.may_be_late = false);
                    }
                    scopes.at_load.push(Member { may_be_late, ..member(map) });
                }
            } else if root == own.wrapping_add(SYMBOLIC_LIST) || *batches.get(&root)? <= own_batch {
                scopes.at_load.extend(list.into_iter().map(member));
            }
        }
        None
    }

    /// `None` if the C library is not glibc, or the memory is not there.
    pub(super) fn scopes(&self, from: usize) -> Option<&Scopes> {
        self.state(from).scopes.get_or_init(|| self.read_scopes(from)).as_ref()
    }
}
