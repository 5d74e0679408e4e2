//! CUDA's fatbins. NVIDIA does not document the layout; this is what nvcc and `fatbinary` write.

use offsight_image::Bytes;

use crate::packing::{Method, Packed};
use crate::stream::{Container, Entry, Format, extent, field};

pub(crate) const FORMAT: Format = Format { name: "fatbin", magics: &[&0xBA55_ED50_u32.to_le_bytes()], read };

const PTX: u64 = 1;
const CUBIN: u64 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// The end of the flags, which every entry's header has.
const MIN_ENTRY_HEADER: u64 = 48;

fn read(data: &Bytes) -> Container {
    let (version, header, size) = (field(data, 4, 2)?, field(data, 6, 2)?, field(data, 8, 8)?);
    if version != 1 || header < 16 {
        return Err(format!("its version, {version}, or its header's size, {header}, is unknown"));
    }
    let body = extent(data, header, size)?;
    let (mut at, mut cubins, mut ptx, mut damage, mut other_kind) = (0, Vec::new(), Vec::new(), None, None);
    while at < size && damage.is_none() {
        match entry(&body, at) {
            Ok((kind, length, entry)) => {
                match kind {
                    CUBIN => cubins.push(Ok(entry)),
                    PTX => ptx.push(Ok(entry)),
                    _ => other_kind = Some(kind),
                }
                at += length;
            }
            Err(why) => damage = Some(Err(format!("its entry at offset {at:#x}: {why}"))),
        }
    }
    // The other kinds describe the same kernels again, so they count only where there is no machine code.
    let mut entries = if cubins.is_empty() { ptx } else { cubins };
    if let Some(kind) = other_kind.filter(|_| entries.is_empty()) {
        entries.push(Err(format!("it has neither a cubin nor PTX, only an entry of kind {kind}")));
    }
    entries.extend(damage);
    Ok((header + size, entries))
}

/// An entry's kind, length and content.
fn entry(body: &Bytes, at: u64) -> Result<(u64, u64, Entry), String> {
    let (kind, header, padded) = (field(body, at, 2)?, field(body, at + 4, 4)?, field(body, at + 8, 8)?);
    if header < MIN_ENTRY_HEADER {
        return Err("its header is cut short".into());
    }
    let (fields, payload) = (extent(body, at, header)?, extent(body, at + header, padded)?);
    let flags = field(&fields, 40, 8)?;
    let packed = match [(LZ4, Method::Lz4), (ZSTD, Method::Zstd)].into_iter().find(|(flag, _)| flags & flag != 0) {
        Some((_, method)) => {
            let data = extent(&payload, 0, field(&fields, 16, 4)?)?;
            Packed::Compressed { data, method, plain_size: field(&fields, 56, 8)? }
        }
        None => Packed::Plain(payload),
    };
    let target = format!("{}_{}", if kind == PTX { "compute" } else { "sm" }, field(&fields, 28, 4)?);
    Ok((kind, header + padded, Entry { target, packed }))
}
