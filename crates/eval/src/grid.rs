//! The indices of a container that its model shows as a grid.

use offsight_resolver::{Outcome, Plan};

use crate::run::Runner;

impl Runner<'_> {
    /// Outermost first.
    pub fn extents(&mut self, shape: &[Plan], object: u128) -> Outcome<Vec<u128>> {
        shape.iter().map(|extent| self.run(extent, [object])).collect()
    }
}

pub(crate) fn element_count(extents: &[u128]) -> u128 {
    extents.iter().fold(1, |count, extent| count.saturating_mul(*extent))
}

/// The last index runs fastest. `position` must be below the count of elements.
pub(crate) fn indices_at(mut position: u128, extents: &[u128]) -> Vec<u128> {
    let mut indices = vec![0; extents.len()];
    for (index, extent) in indices.iter_mut().zip(extents).rev() {
        (*index, position) = (position % extent, position / extent);
    }
    indices
}
