//! What the program had at an address.

use offsight_target::MemoryCause;
use offsight_workspace::Context;

pub(super) const PAGE: u64 = 4096;

/// An access that faulted.
#[derive(Clone, Copy)]
pub(super) struct Failed {
    pub address: u64,
    pub is_write: Option<bool>,
}

/// An unsigned number of up to 8 bytes.
pub(super) fn number(context: &Context<'_>, address: u64, size: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    address.checked_add(8)?;
    context.target().read(address, bytes.get_mut(..size)?).ok().map(|()| u64::from_le_bytes(bytes))
}

pub(super) fn word(context: &Context<'_>, address: u64) -> Option<u64> {
    number(context, address, 8)
}

/// Whether the program had no memory there, as against a core that leaves it out.
pub(super) fn is_unmapped(context: &Context<'_>, address: u64) -> bool {
    address == u64::MAX
        || context.target().read(address, &mut [0]).is_err_and(|error| error.cause == MemoryCause::Unmapped)
}

/// Whether it is in a module's code or constants.
pub(super) fn is_constant(context: &Context<'_>, address: u64) -> bool {
    context.process.module_at(address).is_some_and(|(_, loaded)| {
        let own = address.wrapping_sub(loaded.bias);
        loaded
            .image
            .elf()
            .loads()
            .any(|segment| !segment.writable && own.wrapping_sub(segment.address) < segment.memory_size)
    })
}

/// Whether a null pointer with a small offset leads there.
pub(super) fn is_near_null(address: u64) -> bool {
    address.cast_signed().unsigned_abs() < PAGE
}

impl Failed {
    /// What is wrong with a pointer that has this value, if the access failed because of it.
    pub fn verdict(&self, context: &Context<'_>, pointer: u64) -> Option<String> {
        Some(match pointer {
            0 => "is null".into(),
            _ if is_near_null(pointer) => format!("is {pointer:#x}, which is null plus an offset"),
            _ if is_unmapped(context, pointer) => format!("is {pointer:#x}, where the program has no memory"),
            _ if self.is_write != Some(false)
                && is_constant(context, pointer)
                && is_constant(context, self.address) =>
            {
                format!("is {pointer:#x}, in read-only memory")
            }
            _ if pointer / PAGE == self.address / PAGE => format!("is {pointer:#x}, in memory that refused the access"),
            _ => return None,
        })
    }
}
