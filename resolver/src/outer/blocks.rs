//! Which blocks a lambda was written in. Compilers list its class under the function, however deep it stands.

use std::collections::BTreeMap;

use gimli::constants::*;
use offsight_image::Die;

use super::code::Unoptimised;
use super::mangled::function_around;
use super::{MAX_BLOCK_DEPTH, function_of, own_entries};
use crate::names::Parent;
use crate::{Db, Entry, Storage, variable};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Enclosing {
    /// Innermost first.
    pub scopes: Vec<Parent>,
    /// Blocks that may have ended before the lambda, each after the one of `scopes` that holds it.
    pub doubtful: Vec<(Entry, Entry)>,
}

/// Adds what is missing from the chain of scopes around a function, which starts with the innermost.
pub(crate) fn enclosing_from(db: &dyn Db, mut function: Option<Entry>, mut chain: Vec<Parent>) -> Enclosing {
    let mut enclosing = Enclosing::default();
    for at in 0..MAX_BLOCK_DEPTH * 4 {
        if let (Some(&Parent::Class(class)), Some(&Parent::Block(mut block))) = (enclosing.scopes.last(), chain.get(at))
        {
            let symbol = function.and_then(|function| function.die(db).linkage_name());
            if let Some(real) = symbol.and_then(|symbol| function_around(&block.die(db), symbol)) {
                block = block.sibling(db, &real);
                chain.splice(at.., Parent::Block(block).outwards(db));
            }
            function = function_of(&block.die(db)).map(|outer| block.sibling(db, &outer));
            if let Some(class) = class.entry(db)
                && let Some(line) = line_of(&class.die(db))
            {
                Lambda { db, class, line }.add_blocks_inside(block, &mut enclosing);
            }
        }
        let Some(scope) = chain.get(at) else { break };
        enclosing.scopes.push(*scope);
    }
    enclosing
}

/// Where each line of an unoptimised function starts. The last is left out: clang gives it to cleanups in any block.
#[salsa::tracked]
fn line_starts(db: &dyn Db, function: Entry) -> BTreeMap<u32, u64> {
    let (die, module, mut starts) = (function.die(db), function.module(db), BTreeMap::new());
    let (Some(code), Some(info), Some(declared)) = (
        Unoptimised::of(module.image(db), &die),
        module.debug_info(db),
        die.declared_at().or_else(|| die.declaration().parent()?.declared_at()),
    ) else {
        return starts;
    };
    let calls = die.descendants_with(|tag| tag == DW_TAG_inlined_subroutine);
    let inlined: BTreeMap<u64, u64> = calls
        .filter(|call| call.parent().and_then(|outer| function_of(&outer)).is_some_and(|outer| outer.id() == die.id()))
        .flat_map(|call| call.ranges())
        .map(|range| (range.start, range.end))
        .collect();
    let is_own = |address: &u64| inlined.range(..=address).next_back().is_none_or(|(_, end)| end <= address);
    for address in code.instructions.iter().map(|instruction| instruction.address).filter(is_own) {
        if let Some(at) = info.line_at(address).filter(|at| at.line != 0 && at.file == declared.file) {
            starts.entry(at.line).or_insert(address);
        }
    }
    starts.pop_last();
    starts
}

/// The line that declares something, or makes an inlined call.
fn line_of(die: &Die<'_>) -> Option<u32> {
    let attribute = if die.tag() == DW_TAG_inlined_subroutine { DW_AT_call_line } else { DW_AT_decl_line };
    die.unsigned(attribute).map(|line| line as u32).filter(|line| *line != 0)
}

struct Lambda<'a> {
    db: &'a dyn Db,
    class: Entry,
    line: u32,
}

impl Lambda<'_> {
    fn add_blocks_inside(&self, outermost: Entry, enclosing: &mut Enclosing) {
        let (db, innermost) = (self.db, enclosing.scopes.len());
        let mut holder = outermost;
        for _ in 0..MAX_BLOCK_DEPTH {
            let die = holder.die(db);
            let lines = self.lines_in(holder, &die);
            let judged = die
                .children_with(|tag| tag == DW_TAG_lexical_block)
                .map(|block| (self.is_in(holder, &lines, &block), block));
            let open: Vec<_> = judged.filter(|(is_in, _)| *is_in != Some(false)).collect();
            if let [block] =
                open.iter().filter(|(is_in, _)| is_in.is_some()).map(|(_, block)| block).collect::<Vec<_>>()[..]
            {
                holder = holder.sibling(db, block);
                enclosing.scopes.insert(innermost, Parent::Block(holder));
                continue;
            }
            for (_, block) in open {
                let nested = block.descendants_with(|tag| tag == DW_TAG_lexical_block);
                let own = nested
                    .filter(|inner| function_of(inner).map(|own| own.id()) == function_of(&die).map(|own| own.id()));
                enclosing.doubtful.extend(own.chain([block]).map(|block| (holder, holder.sibling(db, &block))));
            }
            break;
        }
    }

    /// The lines that are certain to be in a block.
    fn lines_in(&self, holder: Entry, block: &Die<'_>) -> Vec<u32> {
        // clang, which writes no columns, lists statics under the function. A variable with no location may be one.
        let is_placed = |die: &Die<'_>| {
            die.tag() != DW_TAG_variable || die.has(DW_AT_decl_column) || {
                let local = variable(self.db, holder.sibling(self.db, die));
                local.is_automatic() && local.storage != Storage::Gone
            }
        };
        own_entries(block).iter().filter(|die| is_placed(die)).filter_map(line_of).collect()
    }

    /// `None` if nothing shows it. `around` are the lines of the block's holder.
    fn is_in(&self, holder: Entry, around: &[u32], block: &Die<'_>) -> Option<bool> {
        let (db, entries) = (self.db, own_entries(block));
        let declared = block.children().chain(entries.iter().cloned()).filter_map(|die| line_of(&die));
        let lines: Vec<u32> = declared.collect();
        let Some(first) = lines.iter().copied().min().filter(|first| *first <= self.line) else { return Some(false) };
        let holds_it = |local: &Die<'_>| {
            local.tag() == DW_TAG_variable
                && line_of(local).is_some_and(|line| line <= self.line)
                && variable(db, holder.sibling(db, local)).ty.class().and_then(|class| class.entry(db))
                    == Some(self.class)
        };
        let goes_on = lines.iter().any(|line| *line >= self.line && *line > first) || entries.iter().any(holds_it);
        let between = |lines: &[u32]| lines.iter().filter(|line| first < **line && **line <= self.line).count();
        let has_ended = between(around) > between(&self.lines_in(holder, block));
        match (goes_on, has_ended) {
            (true, true) => None,
            (false, false) => self.is_in_code(holder, block, first),
            _ => Some(goes_on),
        }
    }

    /// Judges by the code of the nearest lines before and after the lambda's.
    fn is_in_code(&self, holder: Entry, block: &Die<'_>, first: u32) -> Option<bool> {
        let (starts, ranges) = (line_starts(self.db, holder.sibling(self.db, &function_of(block)?)), block.ranges());
        let is_inside = |address: &u64| ranges.iter().any(|range| range.contains(address));
        let (line, before) = starts.range(..=self.line).next_back().filter(|_| !ranges.is_empty())?;
        match is_inside(before) {
            true => starts.range(self.line..).next().filter(|(_, after)| is_inside(after)).map(|_| true),
            false => (*line > first).then_some(false),
        }
    }
}
