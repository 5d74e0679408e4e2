//! The compression of containers and their entries.

use std::io::Read;

use offsight_image::Bytes;

/// One part may inflate to this many bytes.
const MAX_PLAIN_SIZE: u64 = 2 << 30;
/// Bundles of many similar architectures reach a few hundred to one.
const MAX_INFLATION: u64 = 4096;
/// An LZ4 block cannot do better.
const MAX_LZ4_INFLATION: u64 = 255;

#[derive(Clone, Copy)]
pub(crate) enum Method {
    Lz4,
    Zlib,
    Zstd,
}

#[derive(Clone)]
pub(crate) enum Packed {
    Plain(Bytes),
    Compressed { data: Bytes, method: Method, plain_size: u64 },
}

impl Packed {
    /// A zstd frame that has no other header.
    pub fn zstd_frame(data: Bytes) -> Result<Packed, String> {
        let size = zstd::zstd_safe::get_frame_content_size(&data).ok().flatten();
        Ok(Packed::Compressed { plain_size: size.ok_or("its zstd frame has no size")?, data, method: Method::Zstd })
    }

    pub fn inflate(&self) -> Result<Bytes, String> {
        let (data, method, size) = match self {
            Packed::Plain(data) => return Ok(data.clone()),
            Packed::Compressed { data, method, plain_size } => (&data[..], *method, *plain_size),
        };
        let ratio = if matches!(method, Method::Lz4) { MAX_LZ4_INFLATION } else { MAX_INFLATION };
        let mut plain = Vec::new();
        if size > MAX_PLAIN_SIZE.min(ratio * data.len() as u64) || plain.try_reserve_exact(size as usize).is_err() {
            return Err(format!("it claims to inflate from {} to {size} bytes, which is over the limit", data.len()));
        }
        let done = match method {
            Method::Lz4 => {
                plain.resize(size as usize, 0);
                lz4_flex::block::decompress_into(data, &mut plain).is_ok_and(|written| written == plain.len())
            }
            // Reading past the end has the decoder compare its checksum.
            Method::Zlib => flate2::bufread::ZlibDecoder::new(data).take(size + 1).read_to_end(&mut plain).is_ok(),
            // Padding may follow the frame.
            Method::Zstd => zstd::zstd_safe::find_frame_compressed_size(data)
                .is_ok_and(|length| zstd::zstd_safe::decompress(&mut plain, &data[..length]).is_ok()),
        };
        if done && plain.len() as u64 == size { Ok(plain.into()) } else { Err("it does not inflate".into()) }
    }
}
