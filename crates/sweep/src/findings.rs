//! What a stretch of places gave.

use std::ops::Range;

use offsight_resolver::{Diagnostic, Outcome};

use offsight_eval::{Evaluator, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collect {
    /// Where a plan of type `bool` is true.
    Matches,
    /// The bits of a scalar at each place.
    Numbers,
    /// Any value, as text.
    Texts,
}

/// A value for people and, if it is a scalar, for programs.
#[derive(Clone, Debug)]
pub struct Shown {
    pub value: String,
    pub scalar: Option<String>,
}

/// Places count from 0 at the start of the stretch. Of the three kinds of results, only the wanted one is filled.
#[derive(Clone, Debug)]
pub struct Findings {
    wanted: Collect,
    pub count: u64,
    pub matches: Vec<Range<u64>>,
    /// A place without a value has a 0.
    pub numbers: Vec<u128>,
    pub texts: Vec<Outcome<Shown>>,
    /// The places without a value, in order, each with its index in `causes`.
    pub failures: Vec<(Range<u64>, usize)>,
    /// For each code and span, the refusal at the first place that had it.
    pub causes: Vec<Diagnostic>,
    /// For each code and span, the first note and its place.
    pub notes: Vec<(u64, Diagnostic)>,
}

fn is_alike(a: &Diagnostic, b: &Diagnostic) -> bool {
    (a.code, a.span) == (b.code, b.span)
}

impl Findings {
    pub fn new(wanted: Collect) -> Findings {
        let (count, matches, numbers, texts, failures, causes, notes) = Default::default();
        Findings { wanted, count, matches, numbers, texts, failures, causes, notes }
    }

    /// Adds the next place.
    pub fn add(&mut self, evaluator: &Evaluator<'_>, outcome: Outcome<Value>) {
        let value = match outcome {
            Ok(value) => value,
            Err(refusal) => return self.refuse(refusal),
        };
        for note in value.notes() {
            if !self.notes.iter().any(|(_, known)| is_alike(known, note)) {
                self.notes.push((self.count, note.clone()));
            }
        }
        if self.wanted != Collect::Texts {
            return self.add_bits(value.bits());
        }
        match evaluator.show(&value, None) {
            Ok(text) => {
                self.texts.push(Ok(Shown { value: text, scalar: evaluator.scalar(&value) }));
                self.count += 1;
            }
            Err(refusal) => self.refuse(refusal),
        }
    }

    /// Adds notes that hold wherever there is a value, as those of a plan's inputs do.
    pub(crate) fn add_notes_of_every_value<'a>(&mut self, notes: impl IntoIterator<Item = &'a Diagnostic>) {
        let first =
            self.failures.iter().fold(0, |first, (places, _)| if places.start == first { places.end } else { first });
        for note in notes.into_iter().filter(|_| first < self.count) {
            self.notes.retain(|(_, known)| !is_alike(known, note));
            self.notes.insert(0, (first, note.clone()));
        }
    }

    /// Adds the next place, which has no value.
    pub fn refuse(&mut self, refusal: Box<Diagnostic>) {
        let cause = self.causes.iter().position(|known| is_alike(known, &refusal)).unwrap_or_else(|| {
            self.causes.push((*refusal).clone());
            self.causes.len() - 1
        });
        if self.wanted == Collect::Texts {
            self.texts.push(Err(refusal));
        }
        self.refuse_again(cause);
    }

    pub(crate) fn refuse_again(&mut self, cause: usize) {
        match self.failures.last_mut() {
            Some((places, same)) if places.end == self.count && *same == cause => places.end += 1,
            _ => self.failures.push((self.count..self.count + 1, cause)),
        }
        self.add_bits(0);
    }

    pub(crate) fn add_bits(&mut self, bits: u128) {
        match self.wanted {
            Collect::Matches => return self.add_run(1, bits != 0),
            Collect::Numbers => self.numbers.push(bits),
            Collect::Texts => {}
        }
        self.count += 1;
    }

    pub(crate) fn add_run(&mut self, count: usize, holds: bool) {
        let places = self.count..self.count + count as u64;
        self.count = places.end;
        match self.matches.last_mut() {
            _ if !holds => {}
            Some(last) if last.end == places.start => last.end = places.end,
            _ => self.matches.push(places),
        }
    }

    /// Adds places by their zeros and ones. Long stretches of either are passed over quickly.
    pub(crate) fn add_truths(&mut self, truths: &[u32]) {
        for group in truths.chunks(128) {
            match group.iter().fold(0_u32, |sum, truth| sum.wrapping_add(*truth)) as usize {
                ones if ones == 0 || ones == group.len() => self.add_run(group.len(), ones > 0),
                _ => group.chunk_by(u32::eq).for_each(|run| self.add_run(run.len(), run[0] != 0)),
            }
        }
    }

    /// Forgets the places from `count` on.
    pub fn truncate(&mut self, count: u64) {
        let cut = |places: &mut Range<u64>| {
            places.end = places.end.min(count);
            places.start < count
        };
        self.count = self.count.min(count);
        self.matches.retain_mut(cut);
        self.failures.retain_mut(|(places, _)| cut(places));
        self.notes.retain(|(place, _)| *place < count);
        self.numbers.truncate(count as usize);
        self.texts.truncate(count as usize);
    }
}
