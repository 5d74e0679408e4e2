//! Carrying out an instruction on values that may not be known.

/// The content of a register, or of up to eight bytes of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    bits: u64,
    /// How many of the low bytes are known.
    known: u8,
    /// The caller's name for a value that is not known, and how many of that one's low bytes this is a copy of.
    pub label: Option<(u32, u8)>,
}

pub(crate) fn mask(size: u8) -> u64 {
    u64::MAX.unbounded_shr(64 - 8 * u32::from(size.min(8)))
}

impl Word {
    pub const UNKNOWN: Word = Word { bits: 0, known: 0, label: None };

    pub fn of(bits: u64) -> Word {
        Word { bits, known: 8, label: None }
    }

    pub fn labelled(label: u32) -> Word {
        Word { label: Some((label, 8)), ..Word::UNKNOWN }
    }

    /// The low bytes, if they are known.
    pub fn get(self, size: u8) -> Option<u64> {
        (size <= self.known).then(|| self.bits & mask(size))
    }

    /// A copy of the low bytes.
    pub fn low(self, size: u8) -> Word {
        let known = self.known.min(size);
        Word { bits: self.bits & mask(known), known, label: self.label.map(|(label, own)| (label, own.min(size))) }
    }

    pub fn is_unknown(self) -> bool {
        self.known == 0
    }
}

/// Registers and memory, as far as they are known. An address is `None` if it is not.
pub trait Storage {
    fn register(&mut self, number: u32) -> Word;
    fn set_register(&mut self, number: u32, word: Word);
    fn load(&mut self, address: Option<u64>, size: u8) -> Word;
    fn store(&mut self, address: Option<u64>, size: usize, word: Word);
}
