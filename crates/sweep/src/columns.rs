//! The values of one batch of places.

use crate::program::{Program, Reg, Repr};

/// The most places in a batch. A few columns of this length fit in the first-level cache.
pub const BATCH: usize = 2048;

/// `first + step * place`, wrapped to the column's width. Indices and the addresses made from them have this form,
/// so they cost the same for a batch as for one place.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Affine {
    pub first: u64,
    pub step: u64,
}

impl Affine {
    pub fn flat(first: u64) -> Affine {
        Affine { first, step: 0 }
    }

    #[inline]
    fn at(self, place: usize) -> u64 {
        self.first.wrapping_add(self.step.wrapping_mul(place as u64))
    }

    #[inline]
    pub fn slope(self, repr: Repr) -> i64 {
        if repr.is_wide() { self.step as i64 } else { (self.step as i32).into() }
    }
}

#[derive(Default)]
pub struct Column {
    /// Stands in for the words.
    line: Option<Affine>,
    /// The line that the words were last filled from, and how far.
    filled: Option<(Affine, usize)>,
    narrow: Vec<u32>,
    wide: Vec<u64>,
}

pub trait Word: Copy + Default {
    fn cut(word: u64) -> Self;
    fn of(column: &Column) -> &[Self];
    fn of_mut(column: &mut Column) -> &mut Vec<Self>;
}

/// A type that columns compute in.
pub trait Primitive: Copy {
    type Word: Word;
    fn from_word(word: Self::Word) -> Self;
    fn word(self) -> Self::Word;
}

macro_rules! words {
    ($word:ty, $field:ident, $signed:ty, $float:ty) => {
        impl Word for $word {
            #[inline]
            fn cut(word: u64) -> $word {
                word as $word
            }
            #[inline]
            fn of(column: &Column) -> &[$word] {
                &column.$field
            }
            #[inline]
            fn of_mut(column: &mut Column) -> &mut Vec<$word> {
                &mut column.$field
            }
        }
        words!($word as $word, std::convert::identity, std::convert::identity);
        words!($signed as $word, <$word>::cast_signed, <$signed>::cast_unsigned);
        words!($float as $word, <$float>::from_bits, <$float>::to_bits);
    };
    ($scalar:ty as $word:ty, $from:expr, $to:expr) => {
        impl Primitive for $scalar {
            type Word = $word;
            #[inline]
            fn from_word(word: $word) -> $scalar {
                $from(word)
            }
            #[inline]
            fn word(self) -> $word {
                $to(self)
            }
        }
    };
}

words!(u32, narrow, i32, f32);
words!(u64, wide, i64, f64);

pub struct Columns {
    columns: Vec<Column>,
    /// How many places the batch has.
    pub count: usize,
}

impl Columns {
    pub fn new(program: &Program) -> Columns {
        let blank = |_| Column { line: Some(Affine::default()), ..Column::default() };
        let mut columns = Columns { columns: (0..program.columns).map(blank).collect(), count: 0 };
        program.constants.iter().for_each(|(reg, word)| columns.set_line(*reg, Affine::flat(*word)));
        columns
    }

    #[inline]
    pub fn line(&self, reg: Reg) -> Option<Affine> {
        self.columns[reg.at].line
    }

    pub fn set_line(&mut self, reg: Reg, line: Affine) {
        self.columns[reg.at].line = Some(line);
    }

    /// The value, if it is known to be the same at every place.
    #[inline]
    pub fn uniform(&self, reg: Reg) -> Option<i128> {
        self.line(reg).filter(|line| line.step == 0 || self.count == 1).map(|line| reg.repr.value(line.first))
    }

    /// The first and last values of a line that does not wrap. All others lie evenly between them.
    pub fn ends(&self, reg: Reg) -> Option<[i128; 2]> {
        let line = self.line(reg)?;
        let first = reg.repr.value(line.first);
        let last = first + i128::from(line.slope(reg.repr)) * (self.count as i128 - 1);
        reg.repr.holds(last).then_some([first, last])
    }

    #[inline]
    pub fn get(&self, reg: Reg, place: usize) -> i128 {
        let column = &self.columns[reg.at];
        reg.repr.value(match column.line {
            Some(line) => line.at(place),
            None if reg.repr.is_wide() => column.wide[place],
            None => column.narrow[place].into(),
        })
    }

    /// Writes a line out as words. A constant is written once for all batches.
    pub fn fill<W: Word>(&mut self, reg: Reg) {
        let column = &mut self.columns[reg.at];
        let Some(line) = column.line else { return };
        if !column.filled.is_some_and(|(held, count)| held == line && count >= self.count) {
            column.filled = Some((line, self.count));
            let (words, mut next) = (W::of_mut(column), line.first);
            words.resize(BATCH, W::default());
            for word in &mut words[..self.count] {
                *word = W::cut(next);
                next = next.wrapping_add(line.step);
            }
        }
    }

    /// The words of a column that is filled, or is not a line.
    #[inline]
    pub fn words<W: Word>(&self, reg: Reg) -> &[W] {
        &W::of(&self.columns[reg.at])[..self.count]
    }

    /// Lets `write` set a column's words while it reads the other columns.
    #[inline]
    pub fn write<W: Word, T>(&mut self, to: Reg, write: impl FnOnce(&Columns, &mut [W]) -> T) -> T {
        let mut words = self.take(to);
        let result = write(self, &mut words[..self.count]);
        self.put(to, words);
        result
    }

    /// Lends out a column's words, until [`Columns::put`].
    pub fn take<W: Word>(&mut self, reg: Reg) -> Vec<W> {
        let mut words = std::mem::take(W::of_mut(&mut self.columns[reg.at]));
        words.resize(BATCH, W::default());
        words
    }

    pub fn put<W: Word>(&mut self, reg: Reg, words: Vec<W>) {
        let column = &mut self.columns[reg.at];
        *W::of_mut(column) = words;
        (column.line, column.filled) = (None, None);
    }

    /// `f` gives a result, and whether it is sound. Returns whether all were.
    pub fn map<A: Primitive, R: Primitive>(&mut self, to: Reg, from: Reg, f: impl Fn(A) -> (R, bool)) -> bool {
        self.zip(to, from, from, |a, _| f(a))
    }

    /// As [`Columns::map`]. The loop has no branch, so that it can be vectorised.
    #[inline(never)]
    pub fn zip<A: Primitive, R: Primitive>(&mut self, to: Reg, a: Reg, b: Reg, f: impl Fn(A, A) -> (R, bool)) -> bool {
        self.fill::<A::Word>(a);
        self.fill::<A::Word>(b);
        self.write(to, |columns, results: &mut [R::Word]| {
            let mut are_sound = true;
            for (result, (a, b)) in results.iter_mut().zip(columns.words(a).iter().zip(columns.words(b))) {
                let (value, is_sound) = f(A::from_word(*a), A::from_word(*b));
                *result = value.word();
                are_sound &= is_sound;
            }
            are_sound
        })
    }

    /// How many places have a true condition. One that has failed, or is not reached, may hold any byte.
    pub fn count_true(&mut self, reg: Reg) -> usize {
        if let Some(value) = self.uniform(reg) {
            return if value == 0 { 0 } else { self.count };
        }
        self.fill::<u32>(reg);
        self.words::<u32>(reg).iter().fold(0_u32, |sum, word| sum.wrapping_add((*word != 0).into())) as usize
    }

    pub fn select<W: Word>(&mut self, to: Reg, condition: Reg, then: Reg, otherwise: Reg) {
        self.fill::<u32>(condition);
        self.fill::<W>(then);
        self.fill::<W>(otherwise);
        self.write(to, |columns, results: &mut [W]| {
            let arms = columns.words::<W>(then).iter().zip(columns.words(otherwise));
            for ((result, holds), (then, otherwise)) in
                results.iter_mut().zip(columns.words::<u32>(condition)).zip(arms)
            {
                *result = std::hint::select_unpredictable(*holds != 0, *then, *otherwise);
            }
        });
    }
}
