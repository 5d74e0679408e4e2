//! Where a bad address lies, seen from the kernel's arguments and from the device's memory.

use std::ops::Range;

use offsight_target::{FaultingAccess, Gpu, Space};
use offsight_workspace::{KernelArgument, LaneInfo};

/// What has no type counts as a pointer only if it looks like one of those that a GPU's allocator gives.
const LIKELY_POINTERS: Range<u64> = 1 << 40..1 << 57;

/// A pointer that the kernel was given, by itself or in a class.
struct Pointer {
    name: String,
    /// Among the kernel's parameters.
    offset: u64,
    value: u64,
}

/// `12 bytes`, `4 TiB` or `about 1.5 MiB`.
fn distance(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10) as usize;
    let (unit, name) = (1_u64 << (10 * power), ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]);
    match bytes {
        1 => "1 byte".into(),
        _ if bytes.is_multiple_of(unit) => format!("{} {name}", bytes / unit),
        ..10_000 => format!("{bytes} bytes"),
        _ => format!("about {:.1} {name}", bytes as f64 / unit as f64),
    }
}

fn pointers(arguments: &[KernelArgument]) -> Vec<Pointer> {
    let mut found = Vec::new();
    for (index, argument) in arguments.iter().enumerate().filter(|(_, it)| it.offset.is_multiple_of(8)) {
        let whole =
            argument.name.as_ref().map_or(format!("argument {index}"), |name| format!("argument {index}, `{name}`"));
        for (word, offset) in argument.bytes.as_chunks().0.iter().zip((0..).step_by(8)) {
            let value = u64::from_le_bytes(*word);
            if argument.is_pointer.unwrap_or(LIKELY_POINTERS.contains(&value)) {
                let name = if argument.bytes.len() == 8 {
                    whole.clone()
                } else {
                    format!("the pointer at byte {offset} of {whole}")
                };
                found.push(Pointer { name, offset: argument.offset + offset, value });
            }
        }
    }
    found
}

/// Such as `4 TiB past argument 0`.
fn bearing(address: u64, pointer: &Pointer) -> String {
    let away = address.wrapping_sub(pointer.value) as i64;
    match away {
        0 => pointer.name.clone(),
        1.. => format!("{} past {}", distance(away as u64), pointer.name),
        _ => format!("{} before {}", distance(away.unsigned_abs()), pointer.name),
    }
}

/// The one pointer that the instructions added to.
fn base<'a>(access: &FaultingAccess, pointers: &'a [Pointer]) -> Option<&'a Pointer> {
    let mut added = pointers.iter().filter(|pointer| access.summands.contains(&pointer.offset));
    added.next().filter(|_| added.next().is_none())
}

fn from_arguments(access: &FaultingAccess, address: u64, pointers: &[Pointer]) -> Option<String> {
    let Some(base) = base(access, pointers) else {
        let nearest =
            pointers.iter().filter(|it| it.value != 0 || address == 0).min_by_key(|it| it.value.abs_diff(address))?;
        let remark = if nearest.value == address { "" } else { ", the nearest that is a pointer" };
        return Some(format!("the address is {}{remark}", bearing(address, nearest)));
    };
    let mut text = format!("the address is {}", bearing(address, base));
    let away = address.wrapping_sub(base.value) as i64;
    if base.value == 0 {
        text += ", which is null";
    } else if let Some(size) = access.size.map(i64::from).filter(|size| away != 0 && *size > 1 && away % size == 0) {
        text += &format!(": index {}, for elements of {size} bytes", away / size);
    }
    Some(text)
}

fn from_memory(address: u64, ranges: &[Range<u64>]) -> Option<String> {
    let gap = |range: &&Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
    let nearest = ranges.iter().min_by_key(gap).filter(|range| !range.contains(&address))?;
    let side = match gap(&nearest) {
        0 => "just past the end of".into(),
        gap if address < nearest.start => format!("{} before", distance(gap)),
        gap => format!("{} past the end of", distance(gap)),
    };
    let size = distance(nearest.end - nearest.start);
    Some(format!("it lies {side} the nearest device memory, {size} at {:#x}", nearest.start))
}

/// Where the dump does not show which lanes were at fault, their addresses are still facts.
fn of_suspects(access: &FaultingAccess, pointers: &[Pointer]) -> Vec<String> {
    let known: Vec<_> = access.suspects.iter().filter_map(|suspect| Some((suspect.address?, suspect.lane))).collect();
    let (lowest, highest) = (known.iter().min_by_key(|it| it.0), known.iter().max_by_key(|it| it.0));
    let Some((lowest, highest)) = lowest.zip(highest).filter(|_| known.len() == access.suspects.len()) else {
        return vec![
            "the lanes' addresses are lost: the warp has overwritten the registers that they came from".into(),
        ];
    };
    let describe = |which: &str, (address, lane): &(u64, offsight_target::Lane)| {
        let from = base(access, pointers).map_or(String::new(), |base| format!(", {}", bearing(*address, base)));
        format!("the {which} address is {address:#x}{from}, in {}", LaneInfo::of(lane))
    };
    vec![describe("lowest", lowest), describe("highest", highest)]
}

pub(super) fn notes(gpu: &dyn Gpu, access: &FaultingAccess, arguments: &[KernelArgument]) -> Vec<String> {
    let pointers = if access.space == Space::Generic { pointers(arguments) } else { Vec::new() };
    let Some(address) = access.suspects.first().and_then(|first| first.address).filter(|_| access.is_certain) else {
        return of_suspects(access, &pointers);
    };
    let mut notes = Vec::from_iter(from_arguments(access, address, &pointers));
    if let Some(size) = access.size.filter(|size| !address.is_multiple_of((*size).into())) {
        notes.push(format!("an access of {size} bytes needs an address that is a multiple of {size}"));
    } else if access.space == Space::Generic {
        notes.extend(from_memory(address, &gpu.memory_ranges()));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distance_is_exact_or_says_that_it_is_not() {
        let all = [1, 12, 4096, 4100, 1 << 42, (1 << 42) + 4, u64::MAX].map(distance);
        assert_eq!(all, ["1 byte", "12 bytes", "4 KiB", "4100 bytes", "4 TiB", "about 4.0 TiB", "about 16.0 EiB"]);
    }

    #[test]
    fn the_nearest_memory_may_be_on_either_side() {
        let note = |address| from_memory(address, &[0x1000..0x2000, 0x9000..0xb000]).unwrap_or_default();
        assert_eq!(note(0x2000), "it lies just past the end of the nearest device memory, 4 KiB at 0x1000");
        assert_eq!(note(0x8ff0), "it lies 16 bytes before the nearest device memory, 8 KiB at 0x9000");
        assert_eq!(note(0x9000), "");
    }
}
