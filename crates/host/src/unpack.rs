//! Dumps as they are stored: plain, or compressed as `systemd-coredump` and people do it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use offsight_image::{Bytes, DebugSearch};

use crate::OpenError;

/// Untouched memory is dumped as zeros, which take no disk, so this bounds the time alone.
const MAX_SIZE: u64 = 256 << 30;
/// The most that is written to disk for each byte of the packed file, beyond [`FREE_ALLOWANCE`].
const MAX_GROWTH: u64 = 4096;
const FREE_ALLOWANCE: u64 = 1 << 30;
/// A decoder keeps this much of its output in memory at most: 2 GiB, which is what `zstd --long=31` asks for.
const MAX_WINDOW_LOG: u32 = 31;
const BLOCK: usize = 64 << 10;

fn decoder(packed: &[u8]) -> Option<io::Result<Box<dyn Read + '_>>> {
    Some(match packed {
        // pzstd starts with a frame that is skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => {
            zstd::Decoder::with_buffer(packed).and_then(|mut decoder| {
                decoder.window_log_max(MAX_WINDOW_LOG)?;
                Ok(Box::new(decoder) as _)
            })
        }
        [0x04, 0x22, 0x4d, 0x18, ..] => Ok(Box::new(lz4_flex::frame::FrameDecoder::new(packed))),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Ok(Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, 1 << (MAX_WINDOW_LOG - 10))))
        }
        [0x1f, 0x8b, ..] => Ok(Box::new(flate2::bufread::MultiGzDecoder::new(packed))),
        _ => return None,
    })
}

/// A file without a name, which so goes away however offsight ends. `/tmp` is often memory, and comes second.
fn scratch_file(search: &DebugSearch) -> io::Result<File> {
    let in_cache = |folder: &Path| {
        let own = folder.join("unpacked");
        offsight_image::create_private_folder(&own).and_then(|()| tempfile::tempfile_in(own)).ok()
    };
    search.cache_dir.as_deref().and_then(in_cache).map_or_else(tempfile::tempfile, Ok)
}

/// The content of a dump. A compressed one that is cut short gives what it holds, as a plain one would.
pub fn read_dump(path: &Path, search: &DebugSearch) -> Result<Bytes, OpenError> {
    let refuse = |why: &str, remedy| OpenError::file("core", path, why, remedy);
    let packed = Bytes::map(path).map_err(|error| OpenError::io("core", path, &error))?;
    let Some(decoder) = decoder(&packed) else { return Ok(packed) };
    let damaged = |error| refuse(&format!("it is compressed, and does not unpack: {error}"), "copy it again");
    let no_room = |error| {
        refuse(&format!("it cannot be unpacked: {error}"), "free disk space, or point XDG_CACHE_HOME to a larger disk")
    };
    let (mut decoder, plain) = (decoder.map_err(damaged)?, scratch_file(search).map_err(no_room)?);
    let task = search.monitor.start(format!("unpacking {}", path.display()), None);
    let (mut size, mut stored, mut block) = (0, 0, Vec::with_capacity(BLOCK));
    loop {
        block.clear();
        let read = decoder.by_ref().take(BLOCK as u64).read_to_end(&mut block);
        if size == 0 && read.is_ok() && !block.starts_with(b"\x7fELF") {
            return Err(refuse(
                "it is compressed, and what it holds is not a core",
                "take the core out of its archive",
            ));
        }
        if block != [0; BLOCK] {
            plain.write_all_at(&block, size).map_err(no_room)?;
            stored += block.len() as u64;
        }
        size += block.len() as u64;
        match read {
            Ok(0) => break,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && size > 0 => break,
            Err(error) => return Err(damaged(error)),
            Ok(_) if size > MAX_SIZE || stored > FREE_ALLOWANCE + MAX_GROWTH * packed.len() as u64 => {
                return Err(refuse("it unpacks to more than the limit", "unpack it yourself, if you trust it"));
            }
            Ok(_) if search.monitor.is_cancelled() => return Err(refuse("unpacking was cancelled", "open it again")),
            Ok(_) => task.report(size),
        }
    }
    plain.set_len(size).and_then(|()| Bytes::map_file(&plain)).map_err(no_room)
}
