//! numpy's `.npy` format, version 1.0.

use std::io::{self, Write};

use offsight_resolver::Scalar;

/// Older versions of numpy load no more.
const MAX_RANK: usize = 32;

pub struct Npy {
    ty: Scalar,
    header: Vec<u8>,
    bytes: Vec<u8>,
}

/// Stores numbers side by side, as numpy does.
pub fn pack(ty: Scalar, numbers: &[u128], bytes: &mut [u8]) {
    fn cut<const N: usize>(bytes: &mut [u8], numbers: &[u128], shift: u32) {
        for (place, bits) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(numbers) {
            place.copy_from_slice(&(bits << shift).to_le_bytes()[..N]);
        }
    }
    match ty.size() {
        // numpy lacks this type, whose bits are the top half of the equal `float`.
        _ if ty == Scalar::BF16 => cut::<4>(bytes, numbers, 16),
        1 => cut::<1>(bytes, numbers, 0),
        2 => cut::<2>(bytes, numbers, 0),
        4 => cut::<4>(bytes, numbers, 0),
        8 => cut::<8>(bytes, numbers, 0),
        _ => cut::<16>(bytes, numbers, 0),
    }
}

impl Npy {
    /// With `is_complex`, the last axis holds real and imaginary parts. The error says what numpy lacks.
    pub fn new(ty: Scalar, mut shape: &[u64], is_complex: bool) -> Result<Npy, String> {
        let descr = match (ty, ty.size()) {
            (Scalar::I128 | Scalar::U128 | Scalar::F128, _) => {
                return Err(format!("numpy has no type for `{}`", ty.text()));
            }
            (Scalar::Bool, _) => "|b1".to_string(),
            (Scalar::BF16, _) => "<f4".to_string(),
            (_, size @ 4..) if ty.is_float() && is_complex && shape.last() == Some(&2) => {
                shape = &shape[..shape.len() - 1];
                format!("<c{}", 2 * size)
            }
            (_, size) if ty.is_float() => format!("<f{size}"),
            (_, size) => {
                format!("{}{}{size}", if size == 1 { '|' } else { '<' }, if ty.is_signed() { 'i' } else { 'u' })
            }
        };
        if shape.len() > MAX_RANK {
            return Err(format!("numpy's arrays have at most {MAX_RANK} dimensions"));
        }
        let extents: Vec<String> = shape.iter().map(u64::to_string).collect();
        let shape = extents.join(", ") + if extents.len() == 1 { "," } else { "" };
        let text = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
        // With the ten bytes before it and its newline, the text ends at a multiple of 64.
        let length = (10 + text.len() + 1).next_multiple_of(64) - 10;
        let text = format!("{text:0$}\n", length - 1);
        let header = [&b"\x93NUMPY\x01\x00"[..], &(length as u16).to_le_bytes(), text.as_bytes()].concat();
        Ok(Npy { ty, header, bytes: Vec::new() })
    }

    /// The first call writes the header too.
    pub fn write(&mut self, numbers: &[u128], out: &mut impl Write) -> io::Result<()> {
        let size = if self.ty == Scalar::BF16 { 4 } else { self.ty.size().into() };
        self.bytes.resize(numbers.len() * size, 0);
        pack(self.ty, numbers, &mut self.bytes);
        out.write_all(&std::mem::take(&mut self.header))?;
        out.write_all(&self.bytes)
    }
}
