//! The registers of AVX and AVX-512, in the area that `xsave` writes.
//!
//! The upper halves of the ymm registers have one place on all processors. AVX-512's state lies 256 bytes earlier on
//! AMD's than on Intel's, and only cores from Linux 6.12 on say where. Otherwise the area must show who wrote it.

use super::registers::{HIGH_XMM, MASKS, XMM};
use crate::Registers;

/// The numbers of the state components, which are also their bits in XCR0.
const YMM_HIGH: u32 = 2;
const BOUNDS: u32 = 3;
const OPMASK: u32 = 5;
const ZMM_HIGH: u32 = 6;
const HIGH_ZMM: u32 = 7;

const MXCSR_MASK: usize = 28;
/// AMD's processors also have bit 17, for misaligned SSE operands.
const INTELS_MXCSR_MASK: u64 = 0xffff;
/// The last bytes of the `fxsave` area are the kernel's. In a core and for ptrace, they start with XCR0.
pub(super) const SOFTWARE: usize = 464;
/// XSTATE_BV. A component without its bit holds zeros, whatever the area has in its place.
const IN_USE: usize = 512;
const FIRST_COMPONENT: usize = 576;
/// Where AVX-512's state starts, and where it ends.
const ON_AMD: (usize, usize) = (832, 2432);
const ON_INTEL: (usize, usize) = (1088, 2688);
/// No more than this is needed, with the protection keys.
pub(super) const MAX_SIZE: usize = ON_INTEL.1 + 8;
const DEFAULT_PROTECTION_KEYS: u64 = 0x5555_5554;

pub(super) fn number(data: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(data.get(offset..)?.get(..size)?.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte)))
}

/// Where AVX-512's state starts, if that is certain.
fn start_of_avx512(area: &[u8], enabled: u64) -> Option<usize> {
    if area.len() < ON_INTEL.1 {
        return (area.len() >= ON_AMD.1).then_some(ON_AMD.0);
    }
    // gdb before 14 gives the area Intel's size on any processor, and leaves the mask out. On AMD's it misses the
    // protection keys, which follow this state.
    let is_intels = enabled >> BOUNDS & 1 == 1
        || number(area, MXCSR_MASK, 4) == Some(INTELS_MXCSR_MASK)
        || number(area, ON_INTEL.1, 4) == Some(DEFAULT_PROTECTION_KEYS);
    is_intels.then_some(ON_INTEL.0)
}

fn offset_of(component: u32, area: &[u8], enabled: u64, layout: Option<&[u8]>) -> Option<usize> {
    if let Some(layout) = layout {
        // Each `x86_xfeat_component` has a type, a size, an offset and flags.
        let listed = layout.as_chunks::<16>().0.iter().find(|entry| number(*entry, 0, 4) == Some(component.into()))?;
        return usize::try_from(number(listed, 8, 4)?).ok();
    }
    match component {
        YMM_HIGH => Some(FIRST_COMPONENT),
        OPMASK => start_of_avx512(area, enabled),
        ZMM_HIGH => Some(start_of_avx512(area, enabled)? + 64),
        _ => Some(start_of_avx512(area, enabled)? + 64 + 512),
    }
}

/// Adds the registers that `fxsave` lacks. `enabled` is XCR0, and `layout` an `NT_X86_XSAVE_LAYOUT`.
pub(super) fn read(registers: &mut Registers, area: &[u8], enabled: u64, layout: Option<&[u8]>) {
    let Some(in_use) = number(area, IN_USE, 8) else { return };
    let components = [
        (YMM_HIGH, XMM, 1..2, 16),
        (OPMASK, MASKS, 0..1, 8),
        (ZMM_HIGH, XMM, 2..4, 16),
        (HIGH_ZMM, HIGH_XMM, 0..4, 16),
    ];
    let mut found = Vec::new();
    for (component, numbers, lanes, size) in components {
        let length = numbers.len() * lanes.len() * size;
        let stored = offset_of(component, area, enabled, layout).and_then(|offset| area.get(offset..)?.get(..length));
        let Some(stored) = stored.filter(|_| enabled >> component & 1 == 1) else { continue };
        let places = numbers.flat_map(|number| lanes.clone().map(move |lane| Registers::lane(number, lane)));
        for (place, bytes) in places.zip(stored.chunks(size)) {
            let mut content = [0; 16];
            if in_use >> component & 1 == 1 {
                content[..size].copy_from_slice(bytes);
            }
            found.push((place, u128::from_le_bytes(content)));
        }
    }
    registers.add_new(found);
}

#[cfg(test)]
mod tests {
    use super::*;

    const AVX512: u64 = 0x2e7;

    /// An area in which the upper lanes of zmm1 hold 1, 2 and 3, the lanes of zmm17 4 to 7, and k1 holds 9.
    fn area(size: usize, start: usize, marks: &[(usize, u64)]) -> Vec<u8> {
        let mut area = vec![0; size];
        let (upper, high) = (start + 64 + 32, start + 576 + 64);
        let lanes = [592, upper, upper + 16, high, high + 16, high + 32, high + 48].into_iter().zip(1..);
        for (offset, value) in lanes.chain([(start + 8, 9), (IN_USE, AVX512)]).chain(marks.iter().copied()) {
            area[offset..][..4].copy_from_slice(&value.to_le_bytes()[..4]);
        }
        area
    }

    fn known(area: &[u8], enabled: u64, layout: Option<&[u8]>) -> Vec<u128> {
        let mut registers = Registers::default();
        read(&mut registers, area, enabled, layout);
        let lanes = [18, 68].into_iter().flat_map(|number| (0..4).map(move |lane| Registers::lane(number, lane)));
        lanes.chain([119]).filter_map(|number| registers.get(number)).collect()
    }

    #[test]
    fn each_vendors_layout_is_recognised() {
        let all = [1, 2, 3, 4, 5, 6, 7, 9];
        assert_eq!(known(&area(2440, 832, &[(MXCSR_MASK, 0x2ffff)]), AVX512, None), all);
        assert_eq!(known(&area(11008, 1088, &[(MXCSR_MASK, 0xffff)]), AVX512, None), all);
        assert_eq!(known(&area(2696, 1088, &[(2688, DEFAULT_PROTECTION_KEYS)]), AVX512, None), all);
        let listed = [[2, 256, 576, 0], [5, 64, 4096, 0], [6, 512, 4160, 0], [7, 1024, 4672, 0]];
        let layout: Vec<u8> = listed.as_flattened().iter().copied().flat_map(u32::to_le_bytes).collect();
        assert_eq!(known(&area(8192, 4096, &[]), AVX512, Some(&layout)), all);
    }

    #[test]
    fn what_has_no_certain_place_is_not_read() {
        let by_old_gdb_on_amd = area(2696, 832, &[(2432, DEFAULT_PROTECTION_KEYS)]);
        assert_eq!(known(&by_old_gdb_on_amd, AVX512, None), [1]);
        assert_eq!(known(&area(2440, 832, &[]), 0x207, None), [1]);
        assert_eq!(known(&area(2440, 832, &[])[..600], AVX512, None), []);
    }

    #[test]
    fn a_component_that_is_not_in_use_holds_zeros() {
        assert_eq!(known(&area(2440, 832, &[(IN_USE, 0x83)]), AVX512, None), [0, 0, 0, 4, 5, 6, 7, 0]);
    }
}
