//! LLVM's offload binaries, which OpenMP and clang's new driver use. See `llvm/Object/OffloadBinary.h`.

use offsight_image::Bytes;

use crate::packing::Packed;
use crate::stream::{Container, Entry, Format, extent, field};

pub(crate) const FORMAT: Format = Format { name: "offload binary", magics: &[&[0x10, 0xFF, 0x10, 0xAD]], read };

const MAX_STRINGS: u64 = 256;
const MAX_STRING: usize = 256;

fn read(data: &Bytes) -> Container {
    let (version, size) = (field(data, 4, 4)?, field(data, 8, 8)?);
    if version != 1 {
        return Err(format!("its version, {version}, is unknown"));
    }
    let data = extent(data, 0, size)?;
    let entry = extent(&data, field(&data, 16, 8)?, 40)?;
    let strings = extent(&data, field(&entry, 8, 8)?, field(&entry, 16, 8)?.min(MAX_STRINGS) * 16)?;
    let text = |offset: &[u8]| {
        let rest = data.get(field(offset, 0, 8).ok()? as usize..)?;
        std::ffi::CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_STRING)]).ok()?.to_str().ok()
    };
    let value = |key| {
        let pair = strings.chunks_exact(16).find(|pair| text(pair) == Some(key))?;
        text(&pair[8..]).filter(|value| !value.is_empty())
    };
    let target = value("arch").or_else(|| value("triple")).unwrap_or_default().into();
    let image = extent(&data, field(&entry, 24, 8)?, field(&entry, 32, 8)?)?;
    Ok((size, vec![Ok(Entry { target, packed: Packed::Plain(image) })]))
}
