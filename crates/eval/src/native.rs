//! The operations that models need and an expression cannot say.

use offsight_resolver::{Code, Native, Outcome, Scalar};

use crate::memory::PAGE;
use crate::run::Runner;
use crate::scratch::{MAX_OBJECT_SIZE, Object};
use crate::{math, refusal, sycl};

/// The most bytes that one operation reads.
const MAX_TEXT: u64 = MAX_OBJECT_SIZE;

fn too_long<T>() -> Outcome<T> {
    Err(refusal(Code::Limit, "the text is longer than 16 MiB").help("the object may be corrupt or not initialised"))
}

/// Reads characters in blocks where it can, and never fails for one that is not taken.
pub(crate) struct Characters<'r, 'a> {
    runner: &'r Runner<'a>,
    address: u64,
    size: usize,
    block: [u8; 64],
    unread: std::ops::Range<usize>,
}

impl Characters<'_, '_> {
    pub fn take(&mut self) -> Outcome<u32> {
        if self.unread.is_empty() {
            let (scratch, target) = (&self.runner.scratch, self.runner.process.target());
            let room = ((PAGE - self.address % PAGE) as usize).min(self.block.len());
            let mut length = (room - room % self.size).max(self.size);
            if scratch.object_at(self.address).is_some()
                || scratch.read(target, self.address, &mut self.block[..length]).is_err()
            {
                length = self.size;
                scratch.read(target, self.address, &mut self.block[..length])?;
            }
            (self.address, self.unread) = (self.address.wrapping_add(length as u64), 0..length);
        }
        let bytes = &self.block[self.unread.start..][..self.size];
        self.unread.start += self.size;
        Ok(bytes.iter().rfold(0, |unit, byte| unit << 8 | u32::from(*byte)))
    }
}

impl<'a> Runner<'a> {
    /// The characters from an address on, each of 1 to 4 bytes.
    pub(crate) fn characters(&self, address: u64, size: u8) -> Characters<'_, 'a> {
        Characters { runner: self, address, size: size.clamp(1, 4).into(), block: [0; 64], unread: 0..0 }
    }

    pub fn native(&mut self, native: &Native, operands: &[u128]) -> Outcome<u128> {
        match (native, operands) {
            (Native::Math(name, ty), _) => math::call_in(self.mode(&[*ty]), name, *ty, operands),
            (Native::Compare(ty), &[a, b, count]) if ty.size() <= 4 => {
                self.compare(*ty, a as u64, b as u64, count as u64)
            }
            (Native::Length(size), &[text]) => {
                let mut characters = self.characters(text as u64, *size);
                for length in 0..MAX_TEXT {
                    if characters.take()? == 0 {
                        return Ok(length.into());
                    }
                }
                too_long()
            }
            (Native::Join, &[a, a_size, b, b_size]) => {
                let joined = [self.bytes(a, a_size)?, self.bytes(b, b_size)?, vec![0; 4]].concat();
                Ok(self.scratch.add(Object::of(joined))?.into())
            }
            (Native::ByteOrder(ty), &[value]) => self.check_byte_order(*ty, value),
            (Native::MurmurHash, &[data, size]) => Ok(hash_bytes(&self.bytes(data, size)?).into()),
            (Native::WorkItem(name), [] | [_]) => {
                Ok(sycl::property(self.process, &self.frame.call, name, operands.first().copied().unwrap_or(0))?.into())
            }
            _ => Err(refusal(Code::BadModel, format!("a model gives {native:?} the wrong operands"))),
        }
    }

    fn bytes(&self, address: u128, size: u128) -> Outcome<Vec<u8>> {
        if size > MAX_TEXT.into() {
            return too_long();
        }
        let mut bytes = vec![0; size as usize];
        self.scratch.read(self.process.target(), address as u64, &mut bytes)?;
        Ok(bytes)
    }

    fn compare(&self, ty: Scalar, a: u64, b: u64, count: u64) -> Outcome<u128> {
        let value = |unit: u32| ty.wrap(unit.into()) as i128;
        let (mut a, mut b) = (self.characters(a, ty.size()), self.characters(b, ty.size()));
        for _ in 0..count.min(MAX_TEXT) {
            let order = value(a.take()?).cmp(&value(b.take()?));
            if order.is_ne() {
                return Ok(order as i128 as u128);
            }
        }
        if count > MAX_TEXT { too_long() } else { Ok(0) }
    }
}

/// MurmurHash64A with the seed of libstdc++'s `std::hash`.
fn hash_bytes(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xc70f_6907;
    const FACTOR: u64 = 0xc6a4_a793_5bd1_e995;
    let mix = |value: u64| value ^ value >> 47;
    let (words, tail) = bytes.as_chunks::<8>();
    let mut hash = SEED ^ (bytes.len() as u64).wrapping_mul(FACTOR);
    for word in words {
        hash = (hash ^ mix(u64::from_le_bytes(*word).wrapping_mul(FACTOR)).wrapping_mul(FACTOR)).wrapping_mul(FACTOR);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte))).wrapping_mul(FACTOR);
    }
    mix(mix(hash).wrapping_mul(FACTOR))
}

#[cfg(test)]
mod tests {
    use super::hash_bytes;

    #[test]
    fn strings_hash_as_in_libstdcxx() {
        assert_eq!(hash_bytes(b"key"), 0xe4db_7b66_e958_b9f7);
        assert_eq!(hash_bytes(b"a longer key"), 0x89d0_1e9b_3f30_42e4);
    }
}
