//! Brings the scratch process's memory up to date for a call, and collects what the call changed.

use std::ops::Range;
use std::sync::Arc;

use offsight_eval::{CallBlock, Changes, MachineCall, MachineResult, Process, Sandbox};
use offsight_resolver::Outcome;

use super::confine;
use super::execution::Execution;
use super::layout::{self, CODE, HEAP_SIZE, HEAP_STATE, HEAP_STATE_SIZE, MIB, STACK, STACK_SIZE, page_size};
use super::pages::Pages;
use super::processor::State;
use super::tracee::Tracee;
use crate::no_sandbox;

/// The copy starts afresh once earlier calls have left this much. Each call compares the writable pages.
const KEPT_HEAP: u64 = 32 * MIB;
const KEPT_RESIDENT: u64 = 256 * MIB;
const KEPT_WRITABLE_PAGES: u64 = 64;
/// Holds the kept heap, then one call's arguments and result, then what it allocates.
const WINDOW: u64 = 512 * MIB;

pub struct ScratchProcess {
    pub(super) tracee: Tracee,
    pub(super) pages: Pages,
    /// The registers of a new process.
    pub(super) blank: State,
    /// Where blocks are made. It is empty before the first call.
    window: Range<u64>,
    next_block: u64,
}

impl ScratchProcess {
    pub fn start() -> Outcome<ScratchProcess> {
        let (tracee, blank) = Tracee::start()?;
        confine::confine(&tracee)?;
        Ok(ScratchProcess { tracee, pages: Pages::default(), blank, window: 0..0, next_block: 0 })
    }

    pub(super) fn is_in_heap(&self, address: u64) -> bool {
        self.window.contains(&address)
    }

    fn start_afresh(&mut self, process: &Process) -> Outcome<()> {
        let start = layout::arena(WINDOW);
        if let Some(used) = [CODE, STACK.start, start, start + WINDOW]
            .into_iter()
            .find(|own| process.target().read(*own, &mut [0]).is_ok())
        {
            return Err(no_sandbox(format!("the program uses the address {used:#x}, which the sandbox needs")));
        }
        confine::clear(&self.tracee)?;
        self.pages.clear();
        (self.window, self.next_block) = (start..start + WINDOW, start);
        self.tracee.map(self.window.clone())
    }

    fn prepare(&mut self, process: &Process, changes: &Changes, heap: u64) -> Outcome<()> {
        for block in changes.blocks.iter().filter(|block| !self.window.contains(&block.address)) {
            self.pages.make_room(&self.tracee, block)?;
        }
        self.pages.prepare(&self.tracee, process, &changes.pages)?;
        let mut state = [0; HEAP_STATE_SIZE];
        state[..24].copy_from_slice([heap, heap, heap + HEAP_SIZE].map(u64::to_le_bytes).as_flattened());
        let blocks = changes.blocks.iter().map(|block| (block.address, &block.bytes[..]));
        self.tracee.write(&blocks.chain([(HEAP_STATE, &state[..])]).collect::<Vec<_>>())
    }

    /// The end of what the call allocated. The function could have written anything there.
    pub(super) fn heap_end(&self, heap: u64) -> Outcome<u64> {
        let mut end = [0; 8];
        self.tracee.read(&mut [(HEAP_STATE, &mut end)])?;
        Ok(u64::from_le_bytes(end).clamp(heap, heap + HEAP_SIZE))
    }

    fn collect(&mut self, changes: &mut Changes) -> Outcome<()> {
        self.pages.collect(&self.tracee, &mut changes.pages)?;
        let mut copies: Vec<Vec<u8>> = changes.blocks.iter().map(|block| vec![0; block.bytes.len()]).collect();
        self.tracee.read(
            &mut changes
                .blocks
                .iter()
                .zip(&mut copies)
                .map(|(block, copy)| (block.address, &mut copy[..]))
                .collect::<Vec<_>>(),
        )?;
        for (block, copy) in changes.blocks.iter_mut().zip(copies).filter(|(block, copy)| *block.bytes != *copy) {
            block.bytes = Arc::new(copy);
        }
        Ok(())
    }

    fn block(&self, range: Range<u64>) -> Outcome<CallBlock> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.tracee.read(&mut [(range.start, &mut bytes)])?;
        Ok(CallBlock { address: range.start, bytes: Arc::new(bytes) })
    }
}

impl Sandbox for ScratchProcess {
    fn next_block(&mut self, process: &Process) -> Outcome<u64> {
        let is_full = self.next_block - self.window.start > KEPT_HEAP
            || self.pages.resident_bytes() > KEPT_RESIDENT
            || self.pages.writable_bytes() > KEPT_WRITABLE_PAGES * page_size();
        if is_full || self.window.is_empty() {
            self.start_afresh(process)?;
        }
        Ok(self.next_block)
    }

    fn forget(&mut self) {
        (self.window, self.next_block) = (0..0, 0);
    }

    fn call(&mut self, process: &Process, call: &MachineCall<'_>, changes: &mut Changes) -> Outcome<MachineResult> {
        let start = self.next_block;
        let heap = start + changes.blocks.last().map_or(0, |own| own.bytes.len() as u64);
        self.prepare(process, changes, heap)?;
        // A stack that is kept needs addresses of its own, and grows by faults so that its extent is known.
        let stack = if call.keeps_stack { layout::arena(2 * STACK_SIZE) + STACK_SIZE } else { STACK.start };
        let mut execution = Execution::new(self, process, call, &mut changes.pages, stack, heap);
        let (outcome, used_stack) = (execution.run(), execution.used_stack());
        // A pointer to the end of the last allocation must still be inside the block.
        let end = self.heap_end(heap).map(|end| if end > heap { end + 1 } else { end })?;
        self.next_block = end.next_multiple_of(64);
        let result = outcome?;
        changes.blocks.pop();
        self.collect(changes)?;
        changes.blocks.push(self.block(start..end)?);
        if call.keeps_stack {
            changes.blocks.push(self.block(used_stack)?);
        }
        Ok(result)
    }
}
