//! Finds what is left of the arguments and the environment outside the place where the kernel put them.
//!
//! String functions load them into vector registers, and the dynamic linker and signals save those on the stack. So
//! pieces lie in variables that were never set, in padding and in freed memory.

use std::collections::BTreeSet;
use std::ops::Range;

use offsight_machine::Registers;
use offsight_target::{RecordedFrame, Target, Text, TextKind, Thread};
use rustc_hash::FxHashMap;

use crate::HostTarget;
use crate::binary::PAGE;
use crate::memory::{Ranges, extent};
use crate::notes::Auxv;

/// The shortest piece that is looked for, apart from whole values. Shorter ones occur by chance.
const PIECE: usize = 8;
const SHORTEST_VALUE: usize = 4;
const VECTOR: u64 = 16;
const RANDOM_SIZE: u64 = 16;
/// The kernel allows three quarters of this.
const MAX_STRINGS: u64 = 8 << 20;
const MAX_NAME: usize = 64;

#[derive(Clone, Copy)]
struct Piece {
    /// An index into the names.
    string: u32,
    /// In some string, no letter or digit follows.
    ends_word: bool,
}

/// What a snapshot lacks, and what it still has, of the arguments and the environment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Cleared {
    pub bytes: u64,
    pub registers: usize,
    /// The strings that those were pieces of, such as `an argument` or `$HOME`.
    pub from: BTreeSet<String>,
    /// The strings of which a variable holds a copy, or part of one.
    pub kept: BTreeSet<String>,
}

pub(super) struct Residue<'a> {
    stop: &'a HostTarget,
    /// By their bytes. A short value is there with its terminator, and with ones for the rest.
    pieces: FxHashMap<u64, Piece>,
    names: Vec<String>,
    pub cleared: Cleared,
}

fn key(bytes: &[u8]) -> u64 {
    let mut word = [0xff; PIECE];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

/// As much as can be read from the start of a range.
fn read_prefix(stop: &HostTarget, range: Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    if let Err(missing) = stop.read(range.start, &mut bytes) {
        bytes.truncate(missing.address.saturating_sub(range.start) as usize);
    }
    bytes
}

/// The kernel's strings in one run: the platform, padding, the arguments, the environment and the executable's path.
fn kernel_strings(stop: &HostTarget) -> Option<Vec<u8>> {
    let start = stop.auxv.get(Auxv::RANDOM)?.checked_add(RANDOM_SIZE)?;
    let last = stop.auxv.get(Auxv::EXECUTED).filter(|last| *last > start).unwrap_or(u64::MAX);
    let end = stop.mapped.holding(start)?.end.min(last.saturating_add(PAGE)).min(start.saturating_add(MAX_STRINGS));
    let bytes = read_prefix(stop, start..end);
    (start + bytes.len() as u64 >= last.min(end)).then_some(bytes)
}

/// Never a value. An argument that looks like a variable of the environment goes by its name.
fn name_of(string: &[u8]) -> String {
    let name = string.iter().position(|byte| *byte == b'=').map(|end| &string[..end]);
    let is_name = |name: &&[u8]| {
        (1..=MAX_NAME).contains(&name.len()) && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
    };
    name.filter(is_name).map_or("an argument".into(), |name| format!("${}", String::from_utf8_lossy(name)))
}

/// The length of the text that the bytes start with.
fn text_length(bytes: &[u8]) -> usize {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    valid.find(|c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\x1b')).unwrap_or(valid.len())
}

impl<'a> Residue<'a> {
    /// `None` if the stop lacks the strings themselves.
    pub fn of(stop: &'a HostTarget) -> Option<Residue<'a>> {
        let all = kernel_strings(stop)?;
        let mut residue =
            Residue { stop, pieces: FxHashMap::default(), names: Vec::new(), cleared: Cleared::default() };
        let mut start = 0;
        for string in all.split_inclusive(|byte| *byte == 0) {
            let here = start..start + string.len();
            start = here.end;
            if string == [0] {
                continue;
            }
            let index = residue.names.len() as u32;
            residue.names.push(name_of(string));
            for at in here {
                // A piece that is mostly zeros would match small numbers.
                let Some(bytes) =
                    all.get(at..at + PIECE).filter(|it| it.iter().filter(|byte| **byte == 0).count() <= 2)
                else {
                    continue;
                };
                let ends_word = all.get(at + PIECE).is_none_or(|next| !next.is_ascii_alphanumeric());
                residue.pieces.entry(key(bytes)).or_insert(Piece { string: index, ends_word }).ends_word |= ends_word;
            }
            let value = string.iter().position(|byte| *byte == b'=').map_or(string, |at| &string[at + 1..]);
            if (SHORTEST_VALUE + 1..PIECE).contains(&value.len()) {
                residue.pieces.insert(key(value), Piece { string: index, ends_word: true });
            }
        }
        Some(residue)
    }

    /// The piece that the bytes start with, and its length.
    fn piece_at(&self, bytes: &[u8]) -> Option<(Piece, usize)> {
        let bytes = &bytes[..bytes.len().min(PIECE)];
        if bytes.first().is_none_or(|first| *first == 0) {
            return None;
        }
        let whole = bytes.iter().position(|byte| *byte == 0).map(|end| end + 1).filter(|size| *size > SHORTEST_VALUE);
        let mut sizes = (bytes.len() == PIECE).then_some(PIECE).into_iter().chain(whole);
        sizes.find_map(|size| Some((*self.pieces.get(&key(&bytes[..size]))?, size)))
    }

    fn pieces_in<'b>(&'b self, bytes: &'b [u8]) -> impl Iterator<Item = (Range<usize>, Piece)> + 'b {
        (0..bytes.len()).filter_map(|at| self.piece_at(&bytes[at..]).map(|(piece, size)| (at..at + size, piece)))
    }

    /// The part of a variable's characters that is its value, unless they look like a saved register.
    fn value_of(&self, text: &Text) -> Option<Range<u64>> {
        let Text { room, kind } = text;
        if *kind == TextKind::Counted {
            return Some(room.clone());
        }
        let bytes = read_prefix(self.stop, room.start..room.end.saturating_add(PIECE as u64));
        let size = ((room.end - room.start) as usize).min(bytes.len());
        let length = text_length(&bytes[..size]);
        let is_terminated = bytes.get(length) == Some(&0);
        if *kind == TextKind::Array && length < size && !is_terminated {
            return None;
        }
        let found: Vec<_> = self.pieces_in(&bytes[..bytes.len().min(length + PIECE)]).collect();
        let runs: Ranges = found.iter().map(|(at, _)| at.start as u64..at.end as u64).collect();
        for (at, piece) in &found {
            // A copy of a string ends with it. A register also has the start of the next, or stops within a word.
            let has_next = is_terminated && at.start < length && at.end >= length + 3 && bytes[length + 1] != 0;
            let run = runs.holding(at.start as u64).filter(|run| run.end == at.end as u64);
            let is_cut = run.is_some_and(|run| run.end - run.start >= VECTOR)
                && (room.start + at.end as u64).is_multiple_of(VECTOR)
                && !piece.ends_word
                && at.end <= length
                && at.end + 1 < size;
            if has_next || is_cut {
                return None;
            }
        }
        Some(extent(room.start, (length + 1).min(size) as u64))
    }

    /// The memory without the pieces that no variable has as its text.
    pub fn clear_memory(&mut self, memory: &Ranges, texts: &[Text]) -> Ranges {
        let mut found = Vec::new();
        for range in memory.iter() {
            // A piece may lie across an edge of what is kept.
            let before = read_prefix(self.stop, range.start.saturating_sub(PIECE as u64 - 1)..range.start);
            let start = if before.len() == PIECE - 1 { range.start - before.len() as u64 } else { range.start };
            let bytes = read_prefix(self.stop, start..range.end.saturating_add(PIECE as u64 - 1));
            for (at, piece) in self.pieces_in(&bytes) {
                let here = (start + at.start as u64).max(range.start)..(start + at.end as u64).min(range.end);
                match found.last_mut() {
                    Some((Range { end, .. }, string)) if *string == piece.string && here.start <= *end => {
                        *end = here.end.max(*end)
                    }
                    _ => found.push((here, piece.string)),
                }
            }
        }
        let pieces: Ranges = found.iter().map(|(range, _)| range.clone()).collect();
        let values: Ranges =
            texts.iter().filter(|text| pieces.meets(&text.room)).filter_map(|text| self.value_of(text)).collect();
        let gone = pieces.without(&values);
        for (range, string) in found {
            let name = &self.names[string as usize];
            self.cleared.from.extend(gone.meets(&range).then(|| name.clone()));
            self.cleared.kept.extend(values.meets(&range).then(|| name.clone()));
        }
        self.cleared.bytes += gone.iter().map(|range| range.end - range.start).sum::<u64>();
        memory.without(&gone)
    }

    pub fn clear_threads(&mut self, threads: &mut [Thread], stacks: &mut [Vec<RecordedFrame>]) {
        for thread in threads {
            // A core's notes cannot lack a register. Values come from the recorded frames, which can.
            let lanes = self.clear_registers(&mut thread.registers);
            lanes.iter().for_each(|lane| thread.registers.set(*lane, Some(0)));
            self.cleared.registers += lanes.into_iter().map(Registers::owner).collect::<BTreeSet<_>>().len();
        }
        for frame in stacks.iter_mut().flatten() {
            self.clear_registers(&mut frame.registers);
        }
    }

    /// Marks the registers' lanes that hold any of a piece as lost, and returns their numbers.
    fn clear_registers(&mut self, registers: &mut Registers) -> BTreeSet<u32> {
        let (mut lanes, mut strings) = (BTreeSet::new(), Vec::new());
        for owner in registers.iter().map(|(lane, _)| Registers::owner(lane)).collect::<BTreeSet<_>>() {
            let lane = |offset: usize| Registers::lane(owner, (offset as u64 / VECTOR) as u32);
            let contents = (0..4).map(|index| registers.get(Registers::lane(owner, index)).unwrap_or(0));
            let bytes: Vec<u8> = contents.flat_map(u128::to_le_bytes).collect();
            for (at, piece) in self.pieces_in(&bytes) {
                let held = [lane(at.start), lane(at.end - 1)];
                lanes.extend(held.into_iter().filter(|lane| registers.get(*lane).is_some()));
                strings.push(piece.string);
            }
        }
        self.cleared.from.extend(strings.into_iter().map(|string| self.names[string as usize].clone()));
        lanes.iter().for_each(|lane| registers.set(*lane, None));
        lanes
    }
}
