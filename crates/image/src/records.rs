//! Arrays of plain records, laid out one after another so that they can be used where they are mapped.

use bytemuck::Pod;

/// Appends the array's size in bytes, then the array.
pub(crate) fn put<T: Pod>(out: &mut Vec<u8>, records: &[T]) {
    out.extend((size_of_val(records) as u64).to_le_bytes());
    out.extend_from_slice(bytemuck::cast_slice(records));
}

/// Takes an array that [`put`] wrote. `T` is packed, so that any place suits it.
pub(crate) fn take<'a, T: Pod>(rest: &mut &'a [u8]) -> Option<&'a [T]> {
    const { assert!(align_of::<T>() == 1) };
    let (size, after) = rest.split_first_chunk()?;
    let (records, after) = after.split_at_checked(usize::try_from(u64::from_le_bytes(*size)).ok()?)?;
    *rest = after;
    bytemuck::try_cast_slice(records).ok()
}
