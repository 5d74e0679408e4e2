//! Fills a buffer with an array's elements.

use std::ops::Range;
use std::sync::Arc;

use offsight_eval::{Evaluator, Runner, memory};
use offsight_resolver::{Code, Outcome, Scalar};
use offsight_sweep::{Collect, Question, Sweep, Tile, Words};
use offsight_workspace::Context;

use super::axes::{PORTION, at, volume};
use super::item::{Cell, Item};
use super::{Array, Source, refusal};
use crate::scan::npy::pack;

/// Items that lie further apart are read one by one.
const MAX_STRIDE: u64 = 256;

/// Reads items from the program's memory, and from the temporaries of one value.
struct Reader<'a> {
    evaluator: Evaluator<'a>,
    runner: Runner<'a>,
    window: Vec<u8>,
}

/// The places of an array in the order of its bytes.
struct Order {
    question: Question,
    ranges: Arc<[Range<i64>]>,
    is_reversed: bool,
}

impl<'a> Reader<'a> {
    fn new(evaluator: Evaluator<'a>, value: &offsight_eval::Value) -> Reader<'a> {
        Reader { evaluator, runner: Runner::new(&evaluator, value.scratch().clone()), window: Vec::new() }
    }

    fn bytes(&self, address: u64, out: &mut [u8]) -> Outcome<()> {
        self.runner.scratch.read(self.runner.process.target(), address, out)
    }

    /// Whether the copied bytes of any number of items are values of their types.
    fn is_sound(&self, item: &Item, bytes: &[u8]) -> bool {
        let scratch = &self.runner.scratch;
        if bytes.is_empty() || !item.has_bools && (!item.has_pointers || scratch.count() == 0) {
            return true;
        }
        match &item.cell {
            Cell::Bool => bytes.iter().fold(0, |all, byte| all | byte) <= 1,
            Cell::Pointer => bytes.as_chunks().0.iter().all(|it| scratch.object_at(u64::from_le_bytes(*it)).is_none()),
            Cell::Record(fields) => bytes.chunks_exact(item.element.size() as usize).all(|record| {
                fields.iter().all(|(at, own)| self.is_sound(own, &record[*at as usize..][..own.size() as usize]))
            }),
            _ => true,
        }
    }

    /// Reads the items of evenly spaced objects.
    fn run(&mut self, item: &Item, first: u64, step: u64, out: &mut [u8]) -> Outcome<()> {
        let size = item.size() as usize;
        if item.is_verbatim && self.copy(first.wrapping_add(item.offset), step, size, out) && self.is_sound(item, out) {
            return Ok(());
        }
        let mut objects = out.chunks_exact_mut(size).zip(0..);
        objects.try_for_each(|(out, at)| self.item(item, first.wrapping_add(step.wrapping_mul(at)), out))
    }

    fn copy(&mut self, first: u64, step: u64, size: usize, out: &mut [u8]) -> bool {
        let (distance, last) = ((step as i64).unsigned_abs(), out.len() / size - 1);
        if step == size as u64 || last == 0 {
            return self.bytes(first, out).is_ok();
        } else if distance > MAX_STRIDE {
            return false;
        }
        let (is_falling, span) = ((step as i64) < 0, distance as usize * last);
        let mut window = std::mem::take(&mut self.window);
        window.resize(span + size, 0);
        let is_read = self.bytes(if is_falling { first.wrapping_sub(span as u64) } else { first }, &mut window).is_ok();
        for (at, out) in out.chunks_exact_mut(size).enumerate().filter(|_| is_read) {
            out.copy_from_slice(&window[distance as usize * if is_falling { last - at } else { at }..][..size]);
        }
        self.window = window;
        is_read
    }

    /// Reads one object's item. Where its bytes cannot be copied, it goes part by part, since padding need not be there.
    fn item(&self, item: &Item, object: u64, out: &mut [u8]) -> Outcome<()> {
        let first = object.wrapping_add(item.offset);
        if out.is_empty() || item.is_verbatim && self.bytes(first, out).is_ok() && self.is_sound(item, out) {
            return Ok(());
        }
        for (mut position, out) in (0..).zip(out.chunks_exact_mut(item.element.size() as usize)) {
            self.runner.process.proceed()?;
            let mut address = first;
            for (extent, stride) in item.shape.iter().zip(&item.strides).rev() {
                address = address.wrapping_add(stride.wrapping_mul(position % extent));
                position /= extent;
            }
            self.cell(item, address, out)?;
        }
        Ok(())
    }

    fn cell(&self, item: &Item, address: u64, out: &mut [u8]) -> Outcome<()> {
        let db = self.runner.db;
        let (scalar, bits) = match &item.cell {
            Cell::Record(fields) => {
                out.fill(0);
                return fields.iter().try_for_each(|(at, own)| {
                    self.item(own, address, &mut out[*at as usize..][..own.size() as usize])
                });
            }
            Cell::Bytes => return self.bytes(address, out),
            Cell::Pointer => {
                self.bytes(address, out)?;
                let temporary = || refusal(Code::Unsupported, "the value points to a temporary, which has no address");
                return self.is_sound(item, out).then_some(()).ok_or_else(temporary);
            }
            Cell::Bool => (Scalar::Bool, self.runner.load_raw(address, Scalar::Bool, None)?),
            Cell::Converted(ty, bits) => match self.runner.load_big_endian(*ty, address, *bits)? {
                Some((plain, value)) => (plain.representation(db).unwrap_or(Scalar::U64), value),
                None => {
                    let scalar = ty.representation(db).unwrap_or(Scalar::U64);
                    (scalar, self.runner.load_raw(address, scalar, *bits)?)
                }
            },
            Cell::Computed(Question { plan, .. }) => {
                let mut runner = Runner::new(&self.evaluator, self.runner.scratch.clone());
                (plan.ty.representation(db).unwrap_or(Scalar::U64), runner.run(plan, [address.into()])?)
            }
        };
        if item.element == super::ArrayElement::Bool && bits > 1 {
            let message = format!("a `bool` holds {bits}, which is neither true nor false");
            return Err(refusal(Code::Undefined, message).help("it may not be initialised yet"));
        }
        pack(scalar, &[bits], out);
        Ok(())
    }
}

impl Array {
    fn order(&self) -> Order {
        let (mut question, mut ranges) = (self.question.clone(), self.axes.ranges());
        if self.layout.is_column_major {
            question.indices.reverse();
            ranges.reverse();
        }
        Order { question, ranges: ranges.into(), is_reversed: self.layout.is_column_major }
    }

    fn name(&self, order: &Order, place: u64) -> String {
        let mut index = Vec::new();
        Tile::index_of(&order.ranges, place, &mut index);
        if order.is_reversed {
            index.reverse();
        }
        self.axes.name(&index)
    }

    /// Refuses an array that reaches beyond the program's memory, before room is made for it.
    pub(super) fn check_last(&self, context: &Context<'_>) -> Outcome<()> {
        let (evaluator, counts) = (context.evaluator(), self.axes.counts());
        if self.layout.size() == 0 || counts.is_empty() {
            return Ok(());
        }
        let last = self.question.clone().at(&evaluator, counts.iter().map(|count| *count as i64 - 1));
        let read = last.and_then(|last| match &self.source {
            Source::Memory(item) => {
                Reader::new(evaluator, &last).bytes((last.bits() as u64).wrapping_add(item.offset), &mut [0])
            }
            Source::Computed(_) => Ok(()),
        });
        read.err().filter(|refusal| memory::is_unmapped(refusal)).map_or(Ok(()), |mut refusal| {
            let count = volume(&self.axes.ranges());
            refusal.message = format!("the last of this array's {count} elements is missing: {}", refusal.message);
            Err(refusal)
        })
    }

    /// `out` has the layout's size.
    pub(super) fn read(&self, context: &Context<'_>, out: &mut [u8]) -> Outcome<()> {
        match &self.source {
            _ if out.is_empty() => Ok(()),
            Source::Memory(item) => self.read_items(context, item, out),
            Source::Computed(scalar) => self.compute(context, *scalar, out),
        }
    }

    fn compute(&self, context: &Context<'_>, scalar: Scalar, out: &mut [u8]) -> Outcome<()> {
        let (order, size) = (self.order(), self.layout.element.size() as usize);
        let mut sweep = Sweep::new(context.evaluator(), &order.question, Collect::Numbers);
        for (out, portion) in out.chunks_mut(PORTION as usize * size).zip(0..) {
            let start = portion * PORTION;
            let places = start..start + (out.len() / size) as u64;
            let found = sweep.run(&[Tile { ranges: order.ranges.clone(), places }])?;
            if let Some((places, cause)) = found.failures.first() {
                return Err(at(&self.name(&order, start + places.start), found.causes[*cause].clone().into()));
            } else if scalar == Scalar::Bool && found.numbers.iter().any(|bits| *bits > 1) {
                return Err(refusal(Code::Undefined, "this `bool` is neither true nor false"));
            }
            pack(scalar, &found.numbers, out);
        }
        Ok(())
    }

    fn read_items(&self, context: &Context<'_>, item: &Item, mut out: &mut [u8]) -> Outcome<()> {
        let (mut order, evaluator, size) = (self.order(), context.evaluator(), item.size());
        let (mut sweep, mut place) = (Sweep::new(evaluator, &order.question, Collect::Numbers), 0);
        let mut reader = Reader::new(evaluator, &self.whole);
        while !out.is_empty() {
            context.process.proceed()?;
            let (count, addresses) = sweep.batch(&order.ranges, place, out.len() as u64 / size);
            let (batch, rest) = out.split_at_mut((count * size) as usize);
            let is_read = match addresses {
                Words::Line { first, step } => reader.run(item, first, step, batch).is_ok(),
                Words::Listed(addresses) => {
                    let mut rest = &mut *batch;
                    addresses.chunk_by(|one, next| next.wrapping_sub(*one) == size).all(|run| {
                        let own = rest.split_off_mut(..run.len() * size as usize).expect("each address has its room");
                        reader.run(item, run[0], size, own).is_ok()
                    })
                }
                Words::Unsettled => false,
            };
            // One at a time, each with its own temporaries, and with the right words for a refusal.
            for (out, place) in batch.chunks_exact_mut(size as usize).zip(place..).take_while(|_| !is_read) {
                let mut index = Vec::new();
                Tile::index_of(&order.ranges, place, &mut index);
                let object = order.question.at(&evaluator, index);
                let read = object.and_then(|it| Reader::new(evaluator, &it).item(item, it.bits() as u64, out));
                read.map_err(|refusal| at(&self.name(&order, place), refusal))?;
            }
            (out, place) = (rest, place + count);
        }
        Ok(())
    }
}
