//! Breakpoints for the calls of a function that was inlined or optimised, and the calls that none can see.

use offsight_image::{DieId, SourceLine};
use offsight_machine::Kind;
use offsight_workspace::{Context, Error, escape};
use rustc_hash::FxHashMap;

use super::arrival::function;
use super::body::Body;
use super::breakpoints::{Breakpoint, breakpoint, code_at, optimiser, settle, starts};
use super::inlined::InlinedCopy;
use super::{Location, Locator, recursion};

/// How many of a function's lines with code are searched for the first that an inlined copy has.
const MAX_FIRST_LINES: usize = 3;

/// A line's number, and its [`starts`] in all copies.
type LineStarts = (Option<u32>, Vec<u64>);

/// Keeps what the copies of a function have in common.
pub(super) struct Calls<'a> {
    context: &'a Context<'a>,
    locator: &'a Locator,
    /// The first lines with code of each function, by its symbol.
    first_lines: FxHashMap<String, Vec<LineStarts>>,
    /// The starts of a line, by the innermost function or copy that has them.
    repetitions: FxHashMap<SourceLine, FxHashMap<DieId, Vec<u64>>>,
    bodies: FxHashMap<String, Body>,
}

impl<'a> Calls<'a> {
    pub fn new(context: &'a Context<'a>, locator: &'a Locator) -> Calls<'a> {
        let (first_lines, repetitions, bodies) = Default::default();
        Calls { context, locator, first_lines, repetitions, bodies }
    }

    fn first_lines(&mut self, function: &Location) -> &[LineStarts] {
        let (context, locator, mut next) = (self.context, self.locator, function.line);
        let read = || {
            let mut found = locator.locate_line(function.file.as_ref()?, next?).ok()?.locations;
            found.retain(|it| it.is_loaded && it.symbol == function.symbol);
            let line = found.first()?.line;
            next = line?.checked_add(1);
            Some((line, found.iter().flat_map(|it| starts(context, it, true)).collect()))
        };
        let lines = || std::iter::from_fn(read).take(MAX_FIRST_LINES).collect();
        self.first_lines.entry(function.symbol.clone()).or_insert_with(lines)
    }

    /// Each repetition of the statement at an address, in the innermost inlined call there.
    fn repetitions(&mut self, address: u64) -> Option<Vec<u64>> {
        let (context, locator) = (self.context, self.locator);
        let innermost = |address: u64| context.process.frames_at_address(address).next();
        let frame = innermost(address)?;
        let by_function = self.repetitions.entry(frame.line()?.clone()).or_insert_with_key(|at| {
            let found = locator.locate_line(&at.file, at.line).map(|it| it.locations).unwrap_or_default();
            let mut all = FxHashMap::<DieId, Vec<u64>>::default();
            for start in found.iter().filter(|it| it.is_loaded).flat_map(|it| starts(context, it, true)) {
                innermost(start)
                    .as_ref()
                    .and_then(function)
                    .into_iter()
                    .for_each(|id| all.entry(id).or_default().push(start));
            }
            all
        });
        by_function.get(&function(&frame)?).cloned()
    }

    /// The first instruction of an inlined copy, and the number of its frame there.
    fn start(&self, location: &Location, is_clangs: bool) -> Option<(u64, usize)> {
        let first = location.break_address()?;
        // clang counts the padding before a loop as part of the call that the loop starts with.
        let padding = code_at(self.context, first).into_iter().take_while(|it| is_clangs && it.kind == Kind::Padding);
        let after_padding = padding.last().and_then(|last| settle(self.context, location, false, last.end));
        after_padding.or_else(|| settle(self.context, location, false, first))
    }

    pub fn in_inlined_copy(&mut self, location: &Location) -> Option<Vec<Breakpoint>> {
        let (context, optimiser) = (self.context, optimiser(self.context, location));
        let (start, number) = self.start(location, optimiser.is_some_and(|it| !it.starts_with("GNU")))?;
        let frame = context.process.frames_at_address(start).nth(number)?;
        let copy = InlinedCopy::of(context, &frame, start)?;
        // g++ mostly marks the start of each call, with the function's own line. Otherwise its first statement must serve.
        let is_marked = frame.blocks().first()?.has(gimli::DW_AT_entry_pc);
        let mut starts = Vec::new();
        if optimiser.is_some() {
            let lines = self.first_lines(location).iter().filter(|it| !is_marked || it.0 == location.line);
            let in_copy =
                |(line, all): &LineStarts| (*line, Vec::from_iter(all.iter().copied().filter(|at| copy.contains(*at))));
            let (line, own) = lines.map(in_copy).find(|(_, own)| !own.is_empty()).unwrap_or_default();
            let starts_with_call =
                !is_marked && number > 0 && (own.is_empty() || frame.line().map(|at| at.line) < line);
            starts = starts_with_call.then(|| self.repetitions(start)).flatten().unwrap_or(own);
        }
        // clang marks no statement where the code before has the same line, even if that is another call's.
        let place = |at: u64| context.process.frames_at_address(at).next().map(|it| (it.line().cloned(), it.column()));
        if starts.first().is_none_or(|first| (is_marked || place(*first) == place(start)) && !starts.contains(&start)) {
            starts.insert(0, start);
        }
        let entries =
            copy.first_of_calls(starts).into_iter().flat_map(|start| copy.entries(start, optimiser.is_some()));
        Some(entries.filter_map(|entry| breakpoint(context, &frame, entry)).collect())
    }

    /// Why the breakpoints of a function's optimised code will not see all of its calls, where that shows.
    pub fn why_missed(&mut self, location: &Location, own: &[Breakpoint]) -> Option<Error> {
        let (why, flags) = match own.first() {
            None => ("the optimiser has left no code of its own where it inlined it", "-O0 or -fno-inline"),
            Some(first) => {
                let frame = self.context.process.frames_at_address(first.address).nth(first.number)?;
                let body = self.bodies.entry(location.symbol.clone()).or_insert_with(|| Body::of(self.context, &frame));
                recursion::has_lost_calls(self.context, &frame, body, first.address)?.then_some(())?;
                ("the optimiser has removed its recursion", "-O0 or -fno-optimize-sibling-calls")
            }
        };
        let cause = escape(&format!("calls of `{}` would be missed: {why}", location.name));
        Some(Error::new(cause, format!("build its file with {flags}")))
    }
}
