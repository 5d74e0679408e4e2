//! The name that Hydra gives to a job. No variable has it, but `MPI_Init` leaves it on each rank's heap.

use offsight_image::Elf;

/// The heap follows the program's own data, and the name is near its start.
const MAX_OF_SEGMENT: u64 = 16 << 20;
const MAX_SEARCHED: u64 = 64 << 20;
const PREFIX: &[u8] = b"kvs_";
const MAX_NAME: usize = 256;

/// It goes on with the launcher's pid and the group's number. Since MPICH 3.3, a random number and the host follow.
fn name_in(memory: &[u8]) -> Option<&[u8]> {
    memchr::memmem::find_iter(memory, PREFIX).find_map(|start| {
        let rest = &memory[start..];
        let name = &rest[..rest.iter().take(MAX_NAME).position(|byte| !byte.is_ascii_graphic())?];
        let is_number = |part: &&[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
        let numbers = name[PREFIX.len()..].split(|byte| *byte == b'_').take_while(is_number);
        // A message that holds the name may have been overwritten in part.
        let is_whole = rest[name.len()] == 0 && (start == 0 || memory[start - 1] != b'=');
        (is_whole && numbers.count() >= 2).then_some(name)
    })
}

pub(super) fn job_name(core: &Elf) -> Option<Vec<u8>> {
    let mut budget = MAX_SEARCHED;
    core.loads().filter(|segment| segment.writable).find_map(|segment| {
        let size = segment.file_size.min(MAX_OF_SEGMENT).min(budget);
        budget -= size;
        name_in(&core.bytes.part(segment.offset, size)?).map(Vec::from)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_format_and_a_message_are_no_names() {
        let memory = b"kvs_%d_%d\0kvs_put\0kvsname=kvs_41_0_7\0kvs_41_0_77_node3\0";
        assert_eq!(super::name_in(memory), Some(&b"kvs_41_0_77_node3"[..]));
    }
}
