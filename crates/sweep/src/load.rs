//! Reads a column from memory, in one block if its addresses lie close together.

use offsight_resolver::{Bits, Code, Diagnostic, Scalar};

use crate::columns::Primitive;
use crate::program::{Cause, Reg};
use crate::runner::ColumnRunner;

/// A block is read if it has at most this many bytes for each place. Beyond that, single reads are cheaper.
const MAX_STRIDE: u64 = 256;

fn blame(refusal: &Diagnostic, cause: Cause) -> Cause {
    match refusal.code {
        Code::Unreadable => cause.variant(1),
        Code::NotInSnapshot => cause.variant(2),
        Code::NullDereference => cause.variant(3),
        _ => Cause::UNKNOWN,
    }
}

impl ColumnRunner<'_> {
    pub fn load(&mut self, to: Reg, address: Reg, ty: Scalar, bits: Option<Bits>, cause: Cause) {
        let is_loaded = match (ty.size(), ty.is_signed()) {
            _ if bits.is_some() || self.columns.uniform(address).is_some() => false,
            (1, true) => self.gather(to, address, |bytes| i32::from(i8::from_le_bytes(bytes))),
            (1, false) => self.gather(to, address, |bytes| u32::from(u8::from_le_bytes(bytes))),
            (2, true) => self.gather(to, address, |bytes| i32::from(i16::from_le_bytes(bytes))),
            (2, false) => self.gather(to, address, |bytes| u32::from(u16::from_le_bytes(bytes))),
            (4, _) => self.gather(to, address, u32::from_le_bytes),
            _ => self.gather(to, address, u64::from_le_bytes),
        };
        if !is_loaded {
            self.each(to, &[address], |machine, place| {
                let loaded = machine.runner.load_raw(machine.columns.get(address, place) as u64, ty, bits);
                loaded.map_err(|refusal| blame(&refusal, cause))
            });
        }
        if ty == Scalar::Bool {
            self.fail_unless(cause, |machine, place| machine.columns.get(to, place) <= 1);
        }
    }

    pub fn probe(&mut self, address: Reg, size: usize) {
        if self.read_window(address, size).is_none() {
            for place in 0..self.columns.count {
                if self.is_live(place) && !self.read(self.columns.get(address, place) as u64, size) {
                    self.fail(place, Cause::UNKNOWN);
                }
            }
        }
    }

    fn read(&mut self, address: u64, size: usize) -> bool {
        if self.window.len() < size {
            self.window.resize(size, 0);
        }
        self.runner.scratch.read(self.runner.process.target(), address, &mut self.window[..size]).is_ok()
    }

    /// Reads a block that holds `size` bytes at each of the addresses, and returns where it starts.
    fn read_window(&mut self, address: Reg, size: usize) -> Option<u64> {
        let (low, high) = match self.columns.ends(address) {
            Some([first, last]) => (first.min(last) as u64, first.max(last) as u64),
            None => {
                self.columns.fill::<u64>(address);
                let words = self.columns.words::<u64>(address).iter();
                words.fold((u64::MAX, 0), |(low, high), word| (low.min(*word), high.max(*word)))
            }
        };
        (high - low <= MAX_STRIDE * self.columns.count as u64 && self.read(low, (high - low) as usize + size))
            .then_some(low)
    }

    /// Returns false if the addresses are scattered, or some cannot be read.
    fn gather<const N: usize, T: Primitive>(&mut self, to: Reg, address: Reg, decode: impl Fn([u8; N]) -> T) -> bool {
        let Some(start) = self.read_window(address, N) else { return false };
        let window = &self.window;
        if self.columns.line(address).is_some_and(|line| line.step == N as u64) {
            self.columns.write(to, |_, words: &mut [T::Word]| {
                words.iter_mut().zip(window.as_chunks().0).for_each(|(word, bytes)| *word = decode(*bytes).word());
            });
        } else {
            self.columns.fill::<u64>(address);
            self.columns.write(to, |columns, words: &mut [T::Word]| {
                for (word, address) in words.iter_mut().zip(columns.words::<u64>(address)) {
                    let bytes = window[(address - start) as usize..].first_chunk();
                    *word = decode(*bytes.expect("the window spans every address")).word();
                }
            });
        }
        true
    }
}
