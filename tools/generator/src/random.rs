use std::ops::RangeInclusive;

/// SplitMix64. It is written out here so that a seed names the same case whatever the dependencies' versions.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound.max(1) as u64) as usize
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end() - range.start() + 1)
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }

    /// A number whose size is random too, and which is often next to a power of two.
    pub fn magnitude(&mut self) -> u64 {
        match self.below(5) {
            0 | 1 => self.bits() % 20,
            2 => (u64::MAX >> self.pick(&[0, 1, 32, 33, 48, 49, 56, 57])).wrapping_add(self.bits() % 2),
            _ => self.bits() >> self.below(64),
        }
    }
}
