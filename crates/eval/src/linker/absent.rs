//! Modules that the program had, and whose files are not at hand. Any of them could define a name.

use offsight_image::is_runtime_library;
use rustc_hash::FxHashSet;

use super::closing::HAS_CLOSED;
use super::{EXECUTABLE, Linker};
use crate::{LoadedModule, memory};

const DT_GNU_HASH: u64 = 0x6fff_fef5;
const MAX_DYNAMIC_ENTRIES: u64 = 1024;
const MAX_CHAIN: u64 = 4096;
const MAX_PATH: u64 = 4096;

/// A snapshot leaves libraries out. It says of each that it does, and which names it shares with the kept modules.
fn dropped_fact(link_map: u64) -> String {
    format!("{link_map:x} is left out")
}

fn export_fact(link_map: u64, name: &str) -> String {
    format!("{link_map:x} exports {name}")
}

fn gnu_hash(name: &str) -> u32 {
    name.bytes().fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()))
}

impl Linker {
    pub(super) fn file_name_in(&self, link_map: u64) -> Option<String> {
        let start = memory::word_at(&*self.target, link_map, 1).ok()?;
        let bytes = (0..MAX_PATH).map_while(|at| memory::number(&*self.target, start.wrapping_add(at), 1).ok());
        let path: Vec<u8> = bytes.map(|byte| byte as u8).take_while(|byte| *byte != 0).collect();
        let name = path.rsplit(|byte| *byte == b'/').next().filter(|name| !name.is_empty())?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    /// Whether the module's hash table has the name's hash. A core holds a small module's table, in its first page.
    fn is_in_hash_table(&self, link_map: u64, name: &str) -> Option<bool> {
        let word = |array, index| memory::word_at(&*self.target, array, index).ok();
        let int =
            |array: u64, index: u64| Some(memory::number(&*self.target, array.wrapping_add(index * 4), 4).ok()? as u64);
        let (bias, dynamic) = (word(link_map, 0)?, word(link_map, 2)?);
        let tags = (0..MAX_DYNAMIC_ENTRIES).map_while(|index| word(dynamic, index * 2).filter(|tag| *tag != 0));
        let (_, index) = tags.zip(0..).find(|(tag, _)| *tag == DT_GNU_HASH)?;
        // glibc adds the bias in place, unless the dynamic section is read-only.
        let table = word(dynamic, index * 2 + 1)?;
        let table = if table < bias { table.wrapping_add(bias) } else { table };
        let (bucket_count, first_symbol, filter_words) = (int(table, 0)?, int(table, 1)?, int(table, 2)?);
        let hash = u64::from(gnu_hash(name));
        let buckets = table.wrapping_add(16 + filter_words * 8);
        let symbol = int(buckets, hash.checked_rem(bucket_count)?)?;
        if symbol == 0 {
            return Some(false);
        }
        let chain = bucket_count + symbol.checked_sub(first_symbol)?;
        for index in chain..chain + MAX_CHAIN {
            // The lowest bit marks the end of a chain.
            let entry = int(buckets, index)?;
            if entry | 1 == hash | 1 || entry & 1 == 1 {
                return Some(entry | 1 == hash | 1);
            }
        }
        None
    }

    /// Why the module with this link map may hold the definition that is looked for, if it may.
    pub(super) fn absent_definer(&self, link_map: u64, name: &str) -> Option<String> {
        if self.target.recorded_fact(&dropped_fact(link_map)).is_some() {
            self.target.recorded_fact(&export_fact(link_map, name))?;
            return Some("a library that this snapshot leaves out defines it".into());
        }
        let is_executable = self.loaded(EXECUTABLE).link_map == Some(link_map);
        let file = if is_executable { Some(self.name(EXECUTABLE)) } else { self.file_name_in(link_map) };
        // Programs do not define the runtime's names, unless they mean to replace them. Then they come first.
        let may_define = || !file.as_deref().is_some_and(is_runtime_library);
        if !self.is_in_hash_table(link_map, name).unwrap_or_else(may_define) {
            return None;
        }
        let file = file.map_or("a library".into(), |file| format!("`{file}`"));
        Some(format!("{file} may define it, and its file is missing or not used"))
    }

    /// Reads what binding needs, so that a recording target can note it, and gives the facts to record with that.
    pub(crate) fn record(&self, is_kept: &dyn Fn(&LoadedModule) -> bool) -> Vec<(String, u64)> {
        let (kept, dropped): (Vec<usize>, Vec<usize>) = self.hosts().partition(|index| is_kept(self.loaded(*index)));
        // An executable alone has no namesakes to tell apart.
        if kept.len() < 2 {
            return Vec::new();
        }
        let mut names = FxHashSet::default();
        for &index in &kept {
            self.read_got(index);
            for member in self.scopes(index).iter().flat_map(|scopes| &scopes.now) {
                if member.module.is_none() {
                    self.file_name_in(member.link_map);
                }
            }
            names.extend(self.loaded(index).image.symbols().iter().map(|symbol| symbol.name));
        }
        let mut facts = vec![(HAS_CLOSED.to_string(), self.may_have_closed().into())];
        for index in dropped {
            let Some(link_map) = self.loaded(index).link_map else { continue };
            facts.push((dropped_fact(link_map), 1));
            let shared = self.dynamic(index).exports().filter(|export| names.contains(export.symbol.name));
            facts.extend(shared.map(|export| (export_fact(link_map, export.symbol.name), 1)));
        }
        facts
    }
}
