//! Section 6.8 of AAPCS64: up to four floating members of one type take a vector register each, and any other value of
//! up to 16 bytes goes in general registers.

use super::AArch64;
use crate::{Convention, Eightbyte, Leaf, LeafKind, Taken};

const REGISTERS: u8 = 8;
const MAX_MEMBERS: u64 = 4;

/// The size of each member, if the value is a homogeneous aggregate or one such member alone.
fn homogeneous(leaves: &[Leaf], size: u64) -> Option<u64> {
    let member = |leaf: &Leaf| match leaf.kind {
        LeafKind::Float => Some((false, leaf.size)),
        LeafKind::Complex => Some((false, leaf.size / 2)),
        LeafKind::Vector => Some((true, leaf.size)),
        LeafKind::Integer | LeafKind::Extended => None,
    };
    let first @ (_, each) = member(leaves.first()?).filter(|(_, each)| matches!(each, 2 | 4 | 8 | 16))?;
    let is_filled = |at: u64| leaves.iter().any(|leaf| at.wrapping_sub(leaf.offset) < leaf.size);
    let fits = size.is_multiple_of(each)
        && size <= MAX_MEMBERS * each
        && leaves.iter().all(|leaf| member(leaf) == Some(first) && leaf.offset.is_multiple_of(each))
        && (0..size).step_by(each as usize).all(is_filled);
    fits.then_some(each)
}

/// A value that does not fit leaves no register of its kind to the later ones.
fn take(taken: &mut u8, count: u64) -> Option<u8> {
    let first = std::mem::replace(taken, REGISTERS);
    *taken = u8::try_from(u64::from(first) + count).ok().filter(|after| *after <= REGISTERS)?;
    Some(first)
}

impl Convention for AArch64 {
    fn available(&self) -> Taken {
        Taken { integers: REGISTERS, vectors: REGISTERS }
    }

    fn largest(&self) -> u64 {
        MAX_MEMBERS * 16
    }

    fn result_address(&self) -> u8 {
        8
    }

    fn passes_copy(&self, leaves: Option<&[Leaf]>, size: u64) -> bool {
        size > 16 && leaves.is_none_or(|leaves| homogeneous(leaves, size).is_none())
    }

    fn goes_by_members_alignment(&self) -> bool {
        true
    }

    fn argument(&self, leaves: &[Leaf], size: u64, taken: &mut Taken) -> Option<Vec<Eightbyte>> {
        let starts = (0..size).step_by(8);
        if let Some(each) = homogeneous(leaves, size) {
            let first = take(&mut taken.vectors, size / each)?;
            let place = |start: u64| match first + (start / each) as u8 {
                register if each < 8 && size > each => Eightbyte::Spread { register, size: each as u8 },
                register => Eightbyte::Vector { register, is_high: !start.is_multiple_of(each) },
            };
            return Some(starts.map(place).collect());
        } else if size > 16 {
            return None;
        }
        if leaves.iter().any(|leaf| leaf.alignment >= 16) {
            taken.integers = taken.integers.next_multiple_of(2);
        }
        let first = take(&mut taken.integers, size.div_ceil(8))?;
        Some(starts.map(|start| Eightbyte::Integer(first + (start / 8) as u8)).collect())
    }

    fn result(&self, leaves: &[Leaf], size: u64) -> Option<Vec<Eightbyte>> {
        self.argument(leaves, size, &mut Taken::default())
    }

    fn long_complex_result(&self) -> Vec<Eightbyte> {
        let halves = |register| [false, true].map(|is_high| Eightbyte::Vector { register, is_high });
        [halves(0), halves(1)].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(count: u64) -> Vec<Leaf> {
        (0..count).map(|index| Leaf { offset: 4 * index, size: 4, alignment: 4, kind: LeafKind::Float }).collect()
    }

    #[test]
    fn four_floats_take_a_register_each_and_five_are_copied() {
        let spread = [0, 2].map(|register| Eightbyte::Spread { register, size: 4 });
        assert_eq!(AArch64.result(&floats(4), 16).unwrap(), spread);
        assert!(AArch64.passes_copy(Some(&floats(5)), 20));
        // Padding makes it an ordinary aggregate.
        assert_eq!(AArch64.result(&floats(3), 16).unwrap(), [0, 1].map(Eightbyte::Integer));
    }

    #[test]
    fn a_wide_integer_starts_at_an_even_register_and_none_is_filled_in_later() {
        let wide = [Leaf { offset: 0, size: 16, alignment: 16, kind: LeafKind::Integer }];
        let mut taken = Taken { integers: 3, vectors: 0 };
        assert_eq!(AArch64.argument(&wide, 16, &mut taken).unwrap(), [4, 5].map(Eightbyte::Integer));
        taken.integers = 7;
        assert_eq!(AArch64.argument(&wide, 16, &mut taken), None);
        assert_eq!(AArch64.argument(&[Leaf::word(LeafKind::Integer)], 8, &mut taken), None);
    }
}
