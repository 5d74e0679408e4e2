//! Section 3.2.3 of the psABI: each eight bytes of a small value get a class, and each class its registers.

use super::X86_64;
use crate::{Convention, Eightbyte, Leaf, LeafKind, Taken};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    None,
    Integer,
    Sse,
    SseUp,
    X87,
    X87Up,
    Memory,
}

impl Class {
    fn merge(self, other: Class) -> Class {
        use Class::*;
        match (self, other) {
            (a, b) if a == b => a,
            (None, only) | (only, None) => only,
            (Memory, _) | (_, Memory) => Memory,
            (Integer, _) | (_, Integer) => Integer,
            (X87 | X87Up, _) | (_, X87 | X87Up) => Memory,
            _ => Sse,
        }
    }
}

/// `None` for a value that goes through memory.
fn classify(leaves: &[Leaf], size: u64) -> Option<Vec<Class>> {
    let mut classes = [Class::None; 2];
    for &Leaf { offset, size, alignment, kind } in leaves {
        let [low, high] = match kind {
            _ if !offset.is_multiple_of(alignment.max(1)) => return None,
            LeafKind::Integer => [Class::Integer; 2],
            LeafKind::Float | LeafKind::Vector => [Class::Sse, Class::SseUp],
            LeafKind::Complex => [Class::Sse; 2],
            LeafKind::Extended => [Class::X87, Class::X87Up],
        };
        let is_split = size > 8 || offset % 8 + size > 8;
        for (class, index) in [low, high].into_iter().zip(offset / 8..).take(1 + usize::from(is_split)) {
            let held = classes.get_mut(index as usize)?;
            *held = held.merge(class);
        }
    }
    let classes = match classes {
        [Class::Memory, _] | [_, Class::Memory] => return None,
        [low, Class::X87Up] if low != Class::X87 => return None,
        [low, Class::SseUp] if low != Class::Sse => [low, Class::Sse],
        classes => classes,
    };
    Some(classes.get(..size.div_ceil(8) as usize)?.to_vec())
}

fn assign(classes: &[Class], taken: &mut Taken) -> Vec<Eightbyte> {
    let take = |count: &mut u8| std::mem::replace(count, *count + 1);
    let place = |class: &Class| match class {
        Class::None | Class::Memory => Eightbyte::Padding,
        Class::Integer => Eightbyte::Integer(take(&mut taken.integers)),
        Class::Sse => Eightbyte::Vector { register: take(&mut taken.vectors), is_high: false },
        Class::SseUp => Eightbyte::Vector { register: taken.vectors - 1, is_high: true },
        Class::X87 | Class::X87Up => Eightbyte::Extended { register: 0, is_high: *class == Class::X87Up },
    };
    classes.iter().map(place).collect()
}

impl Convention for X86_64 {
    fn available(&self) -> Taken {
        Taken { integers: 6, vectors: 8 }
    }

    fn largest(&self) -> u64 {
        16
    }

    fn argument(&self, leaves: &[Leaf], size: u64, taken: &mut Taken) -> Option<Vec<Eightbyte>> {
        let (classes, mut after, available) = (classify(leaves, size)?, *taken, self.available());
        let places = assign(&classes, &mut after);
        if after.integers > available.integers || after.vectors > available.vectors || classes.contains(&Class::X87) {
            return None;
        }
        *taken = after;
        Some(places)
    }

    fn result(&self, leaves: &[Leaf], size: u64) -> Option<Vec<Eightbyte>> {
        Some(assign(&classify(leaves, size)?, &mut Taken::default()))
    }

    fn long_complex_result(&self) -> Vec<Eightbyte> {
        let halves = |register| [false, true].map(|is_high| Eightbyte::Extended { register, is_high });
        [halves(0), halves(1)].concat()
    }
}
