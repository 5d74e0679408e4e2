//! Accessor subscripts for any range and offset, on copies of a real stop whose accessor is reshaped.

mod common;

use common::{fixture, open, recorded};
use offsight::{Options, Session};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The recorded buffer holds this many `int`s, counting up from `FIRST`.
const ELEMENTS: u64 = 336;
const FIRST: u64 = 999;

/// Overwrites 64-bit words in an ELF core's memory.
fn poke(core: &mut [u8], address: u64, words: &[u64]) {
    let word = |at: usize| u64::from_le_bytes(core[at..at + 8].try_into().unwrap());
    let mut headers =
        (0..usize::from(u16::from_le_bytes([core[56], core[57]]))).map(|index| word(32) as usize + index * 56);
    let header =
        headers.find(|at| core[*at] == 1 && (word(at + 16)..word(at + 16) + word(at + 32)).contains(&address)).unwrap();
    let start = (word(header + 8) + address - word(header + 16)) as usize;
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    core[start..start + bytes.len()].copy_from_slice(&bytes);
}

fn number(session: &mut Session, expression: &str) -> u64 {
    session.evaluate(expression).unwrap().scalar.unwrap().parse().unwrap()
}

/// For one dimension: the buffer's extent, the accessor's offset and range, and an index in that range.
fn dimension() -> impl Strategy<Value = [u64; 4]> {
    let offset = (1..=6u64).prop_flat_map(|memory| (Just(memory), 0..memory));
    let range = offset.prop_flat_map(|(memory, offset)| (Just(memory), Just(offset), 1..=memory - offset));
    range.prop_flat_map(|(memory, offset, range)| (0..range).prop_map(move |index| [memory, offset, range, index]))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn chained_and_id_subscripts_name_the_element_that_arithmetic_does(dimensions in [dimension(), dimension(), dimension()], in_kernel: bool) {
        let [memory, offset, range, index] = [0, 1, 2, 3].map(|part| dimensions.map(|dimension| dimension[part]));
        let linear = |at: [u64; 3]| (at[0] * memory[1] + at[1]) * memory[2] + at[2];
        prop_assert!(memory.iter().product::<u64>() <= ELEMENTS);
        let (stop, acc, members) = match in_kernel {
            true => ("sycl_first/kernel", "anAccessor", ["impl.MemRange", "impl.Offset", "impl.AccessRange"]),
            false => ("sycl_first/host", "onHost", ["MAccData->MMemoryRange", "MAccData->MOffset", "MAccData->MAccessRange"]),
        };

        let (mut original, mut core) = (open(stop), std::fs::read(recorded(stop)).unwrap());
        for (member, words) in members.iter().zip([memory, offset, range]) {
            poke(&mut core, number(&mut original, &format!("&{acc}.{member}")), &words);
        }
        if in_kernel {
            // DPC++ adds the offset to a kernel's pointer when the kernel starts.
            let first = number(&mut original, "anAccessor.MData") + 4 * linear(offset);
            poke(&mut core, number(&mut original, "&anAccessor.MData"), &[first]);
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, core).unwrap();
        let mut session = Session::open_core(file.path(), Some(&fixture("stops/sycl_first/sycl_first")), &Options::default()).unwrap();

        let [i, j, k] = index;
        let expected = FIRST + linear([0, 1, 2].map(|d| offset[d] + index[d]));
        prop_assert_eq!(number(&mut session, &format!("{acc}[{i}][{j}][{k}]")), expected);
        prop_assert_eq!(number(&mut session, &format!("{acc}[sycl::id<3>({i}, {j}, {k})]")), expected);
        let past_the_end = session.evaluate(&format!("{acc}[{i}][{}][{k}]", range[1]));
        prop_assert_eq!(past_the_end.unwrap_err().code, "out-of-range");
    }
}
