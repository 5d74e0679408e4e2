//! Clang's offload bundles, which HIP uses: <https://clang.llvm.org/docs/ClangOffloadBundler.html>.

use offsight_image::Bytes;

use crate::packing::{Method, Packed};
use crate::stream::{Container, Entry, Format, extent, field};

/// It also starts the names of the sections that hold one entry each.
pub(crate) const MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const MAX_ENTRIES: u64 = 1024;
const MAX_ID: u64 = 1024;

pub(crate) const FORMAT: Format =
    Format { name: "offload bundle", magics: &[MAGIC.as_bytes(), COMPRESSED_MAGIC], read };

fn read(data: &Bytes) -> Container {
    if data.starts_with(COMPRESSED_MAGIC) { compressed(data) } else { plain(data) }
}

fn plain(data: &Bytes) -> Container {
    let count = field(data, MAGIC.len() as u64, 8)?;
    if count > MAX_ENTRIES {
        return Err(format!("it claims {count} entries, and the limit is {MAX_ENTRIES}"));
    }
    let (mut at, mut end, mut total, mut entries) = (MAGIC.len() as u64 + 8, 0, 0, Vec::new());
    for _ in 0..count {
        let (offset, size, id_length) = (field(data, at, 8)?, field(data, at + 8, 8)?, field(data, at + 16, 8)?);
        if id_length > MAX_ID {
            return Err(format!("it claims an id of {id_length} bytes, and the limit is {MAX_ID}"));
        }
        let id = String::from_utf8_lossy(&extent(data, at + 24, id_length)?).into_owned();
        at += 24 + id_length;
        match extent(data, offset, size) {
            Ok(image) => {
                (end, total) = (end.max(offset + size), total + size);
                if size != 0 && !id.starts_with("host-") {
                    entries.push(Ok(Entry { target: target(&id).into(), packed: Packed::Plain(image) }));
                }
            }
            Err(why) => entries.push(Err(format!("`{id}`: {why}"))),
        }
    }
    if total > end { Err("its entries overlap".into()) } else { Ok((end.max(at), entries)) }
}

/// The processor and its features, in an id such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
pub(crate) fn target(id: &str) -> &str {
    id.find("-gfx").or_else(|| id.find("-sm_")).map_or(id, |at| &id[at + 1..])
}

fn compressed(data: &Bytes) -> Container {
    let (header, size, plain_size) = match field(data, 4, 2)? {
        // The first version does not record its own size.
        1 => {
            let next = memchr::memmem::find(&data[1..], &data[..6]).map_or(data.len(), |offset| offset + 1);
            (20, next as u64, field(data, 8, 4)?)
        }
        2 => (24, field(data, 8, 4)?, field(data, 12, 4)?),
        3 => (32, field(data, 8, 8)?, field(data, 16, 8)?),
        version => return Err(format!("its version, {version}, is unknown")),
    };
    let method = match field(data, 6, 2)? {
        0 => Method::Zlib,
        1 => Method::Zstd,
        method => return Err(format!("its compression method, {method}, is unknown")),
    };
    let data = extent(data, header, size.checked_sub(header).ok_or("it is smaller than its header")?)?;
    Ok((size, vec![Ok(Entry { target: String::new(), packed: Packed::Compressed { data, method, plain_size } })]))
}
