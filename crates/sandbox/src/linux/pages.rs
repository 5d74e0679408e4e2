//! The scratch process's copy of the target's memory.
//!
//! Pages arrive read-only. A first write faults and makes its page writable, so only those pages need to be
//! compared after a call, and put back before the next. A page can be run once it is known to hold no
//! [`ambient`] instruction.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use offsight_eval::{CallBlock, Page, Process};
use offsight_resolver::Outcome;
use offsight_target::LoadedModule;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ambient;
use super::hooks::Hooks;
use super::layout::{CODE, MIB, STACK, blank_page, page_of, page_size, pages_in};
use super::processor::{MAX_INSTRUCTION, top};
use super::tracee::Tracee;
use crate::no_sandbox;

/// How much is fetched around a fault, and ahead of a scan.
const NEARBY: u64 = 64 << 10;
const AHEAD: u64 = MIB;

type Written = BTreeMap<u64, Arc<Page>>;

struct Writable {
    original: Arc<Page>,
    /// `None` from the start of a call until its writes are collected.
    held: Option<Arc<Page>>,
}

#[derive(Default)]
pub struct Pages {
    pub hooks: Hooks,
    /// What the target has of the pages that it does not have whole.
    pub partial: FxHashMap<u64, Arc<Page>>,
    resident: FxHashSet<u64>,
    writable: BTreeMap<u64, Writable>,
    runnable: FxHashSet<u64>,
    /// The pages that are mapped for blocks outside the heap.
    for_blocks: FxHashSet<u64>,
}

fn module_of(process: &Process, page: u64) -> Option<&LoadedModule> {
    // A segment need not start or end with its page.
    (page..page + page_size())
        .step_by(256)
        .chain([page + page_size() - 1])
        .find_map(|address| process.module_at(address))
        .map(|(_, loaded)| loaded)
}

/// Whether the page holds a module's code or constants, and nothing else.
pub fn is_constant(process: &Process, page: u64) -> bool {
    module_of(process, page).is_some_and(|module| {
        let start = page.wrapping_sub(module.bias);
        let mut here = module.image.elf().loads().filter(|segment| {
            segment.address < start.saturating_add(page_size())
                && start < segment.address.saturating_add(segment.memory_size)
        });
        here.next().is_some_and(|first| !first.writable) && here.all(|segment| !segment.writable)
    })
}

/// Whether the page holds code of one of the program's own modules.
fn is_code(process: &Process, page: u64) -> bool {
    let Some((_, module)) = process.module_at(page).or(process.module_at(page + page_size() - 1)) else { return false };
    let start = page.wrapping_sub(module.bias);
    let mut code = module.image.elf().loads().filter(|segment| segment.executable);
    let is_here = code.any(|segment| {
        segment.address < start.saturating_add(page_size())
            && start < segment.address.saturating_add(segment.memory_size)
    });
    module.is_device || is_here && !ambient::is_vdso(module)
}

/// A core leaves a file's pages to the file, which vouches only for its segments. The rest belongs to no object.
fn read_page(process: &Process, page: u64, into: &mut [u8]) -> bool {
    if process.target().read(page, into).is_ok() {
        return true;
    }
    let Some(module) = module_of(process, page).filter(|module| !module.is_device) else { return false };
    into.fill(0);
    module.image.elf().loads().all(|segment| {
        let start = segment.address.wrapping_add(module.bias);
        let (from, to) = (start.max(page), start.saturating_add(segment.memory_size).min(page + page_size()));
        from >= to || process.target().read(from, &mut into[(from - page) as usize..(to - page) as usize]).is_ok()
    })
}

impl Pages {
    /// Forgets all pages, as the scratch process has.
    pub fn clear(&mut self) {
        *self = Pages { hooks: std::mem::take(&mut self.hooks), ..Pages::default() };
    }

    pub fn resident_bytes(&self) -> u64 {
        (self.resident.len() + self.partial.len() + self.for_blocks.len()) as u64 * page_size()
    }

    pub fn writable_bytes(&self) -> u64 {
        self.writable.len() as u64 * page_size()
    }

    pub fn is_resident(&self, page: u64) -> bool {
        self.resident.contains(&page)
    }

    pub fn is_writable(&self, page: u64) -> bool {
        self.writable.contains_key(&page)
    }

    /// Whether the target's memory may be copied to this page.
    pub fn is_vacant(&self, page: u64) -> bool {
        (page_size()..top()).contains(&page)
            && !(CODE..STACK.end).contains(&page)
            && !self.is_resident(page)
            && !self.for_blocks.contains(&page)
    }

    /// Copies a page and its neighbours from the target. Returns false if the target lacks some of the page.
    pub fn fetch(&mut self, tracee: &Tracee, process: &Process, page: u64) -> Outcome<bool> {
        let mut alone = blank_page();
        if !self.is_vacant(page) || self.partial.contains_key(&page) || !read_page(process, page, &mut alone) {
            return Ok(false);
        }
        let first = page - page % NEARBY;
        let is_scan = pages_in(page.saturating_sub(2 * NEARBY)..page).all(|before| self.is_resident(before));
        let window = first..first + if is_scan { AHEAD } else { NEARBY };
        let mut copy = vec![0; (window.end - first) as usize];
        let is_whole = process.target().read(first, &mut copy).is_ok();
        let mut is_added = |other: u64| {
            self.is_vacant(other)
                && (is_whole
                    || read_page(process, other, &mut copy[(other - first) as usize..][..page_size() as usize]))
        };
        let (mut start, mut end) = (page, page + page_size());
        while start > first && is_added(start - page_size()) {
            start -= page_size();
        }
        while end < window.end && is_added(end) {
            end += page_size();
        }
        copy[(page - first) as usize..][..page_size() as usize].copy_from_slice(&alone);
        let copy = &mut copy[(start - first) as usize..(end - first) as usize];
        for module in pages_in(start..end)
            .filter_map(|page| process.module_at(page).or(process.module_at(page + page_size() - 1)))
        {
            let is_executable = process.target().modules().first().is_some_and(|first| std::ptr::eq(first, module.1));
            self.hooks.search(module.1, is_executable);
        }
        self.trap_ambient(process, start, copy);
        self.hooks.apply(start..end, copy);
        tracee.map(start..end)?;
        tracee.write(&[(start, copy)])?;
        self.protect(tracee, start..end, false)?;
        self.resident.extend(pages_in(start..end));
        Ok(true)
    }

    fn trap_ambient(&mut self, process: &Process, start: u64, copy: &mut [u8]) {
        let code: Vec<u64> =
            pages_in(start..start + copy.len() as u64).filter(|page| is_code(process, *page)).collect();
        for run in code.chunk_by(|a, b| a + page_size() == *b) {
            let bytes = &mut copy[(run[0] - start) as usize..][..run.len() * page_size() as usize];
            let unsettled = ambient::trap(process, run[0], bytes);
            let is_settled =
                |page: &&u64| !unsettled.iter().any(|at| (**page..**page + page_size() + MAX_INSTRUCTION).contains(at));
            self.runnable.extend(run.iter().filter(is_settled));
        }
    }

    fn protect(&self, tracee: &Tracee, range: Range<u64>, is_writable: bool) -> Outcome<()> {
        let pages: Vec<u64> = pages_in(range).collect();
        for run in pages.chunk_by(|a, b| self.is_runnable(*a) == self.is_runnable(*b)) {
            tracee.protect(run[0]..run[0] + run.len() as u64 * page_size(), is_writable, self.is_runnable(run[0]))?;
        }
        Ok(())
    }

    pub fn is_runnable(&self, page: u64) -> bool {
        self.runnable.contains(&page)
    }

    /// For a resident page.
    pub fn set_runnable(&mut self, tracee: &Tracee, page: u64, is_runnable: bool) -> Outcome<()> {
        if is_runnable {
            self.runnable.insert(page);
        } else {
            self.runnable.remove(&page);
        }
        self.protect(tracee, page..page + page_size(), self.is_writable(page))
    }

    /// Lets a resident page be written. A run of writes takes the following pages along.
    pub fn allow_writes(&mut self, tracee: &Tracee, process: &Process, page: u64) -> Outcome<()> {
        let run = (1..=AHEAD / page_size())
            .take_while(|back| self.is_writable(page.wrapping_sub(back * page_size())))
            .count()
            .max(1);
        let is_wanted =
            |other: &u64| self.is_resident(*other) && !self.is_writable(*other) && !is_constant(process, *other);
        let end =
            pages_in(page + page_size()..page + run as u64 * page_size()).take_while(is_wanted).last().unwrap_or(page)
                + page_size();
        let mut bytes = vec![0; (end - page) as usize];
        tracee.read(&mut [(page, &mut bytes)])?;
        self.protect(tracee, page..end, true)?;
        for (page, bytes) in pages_in(page..end).zip(bytes.chunks(page_size() as usize)) {
            self.writable.insert(page, Writable { original: bytes.into(), held: None });
        }
        Ok(())
    }

    /// Makes the copy differ from the target in these pages, and in no others.
    pub fn prepare(&mut self, tracee: &Tracee, process: &Process, written: &Written) -> Outcome<()> {
        for &page in written.keys() {
            if !self.is_writable(page) && (self.is_resident(page) || self.fetch(tracee, process, page)?) {
                self.allow_writes(tracee, process, page)?;
            }
        }
        let mut stale = Vec::new();
        for (page, Writable { original, held }) in &mut self.writable {
            let wanted = written.get(page).unwrap_or(original);
            if !held.take().is_some_and(|held| Arc::ptr_eq(&held, wanted)) {
                stale.push((*page, &wanted[..]));
            }
        }
        tracee.write(&stale)
    }

    /// Notes the pages that now differ from the target's.
    pub fn collect(&mut self, tracee: &Tracee, written: &mut Written) -> Outcome<()> {
        let mut copies = vec![blank_page(); self.writable.len()];
        tracee.read(
            &mut self.writable.keys().zip(&mut copies).map(|(page, copy)| (*page, &mut copy[..])).collect::<Vec<_>>(),
        )?;
        for ((page, Writable { original, held }), copy) in self.writable.iter_mut().zip(&copies) {
            *held = Some(if *copy == **original {
                written.remove(page);
                original.clone()
            } else {
                written.entry(*page).insert_entry(copy[..].into()).get().clone()
            });
        }
        Ok(())
    }

    /// Maps the pages of a block that is outside the heap.
    pub fn make_room(&mut self, tracee: &Tracee, block: &CallBlock) -> Outcome<()> {
        let end = (block.address + block.bytes.len() as u64).next_multiple_of(page_size());
        let needed: Vec<u64> =
            pages_in(page_of(block.address)..end).filter(|page| !self.for_blocks.contains(page)).collect();
        if needed.iter().any(|page| !self.is_vacant(*page)) {
            return Err(no_sandbox(format!(
                "the program now uses the address {:#x}, where a kept value lies",
                block.address
            )));
        }
        for run in needed.chunk_by(|a, b| a + page_size() == *b) {
            self.map_for_block(tracee, run[0]..run[0] + run.len() as u64 * page_size())?;
        }
        Ok(())
    }

    pub fn map_for_block(&mut self, tracee: &Tracee, range: Range<u64>) -> Outcome<()> {
        self.for_blocks.extend(pages_in(range.clone()));
        tracee.map(range)
    }
}
