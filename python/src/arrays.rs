//! Memory that numpy takes over as it is.

use memmap2::{Advice, MmapMut};
use offsight::{ArrayElement, ArrayField, ArrayLayout};
use pyo3::prelude::*;
use serde_json::{Value as Json, json};

/// Suits every element.
const ALIGNMENT: usize = 16;
/// From this size on, huge pages save most of the time that filling takes. numpy asks for them likewise.
const HUGE: usize = 4 << 20;

pub enum Block {
    /// With room to align it.
    Small(Vec<u8>),
    Large(MmapMut),
}

/// The bytes of an array. Only numpy reads and writes them from now on.
#[pyclass(frozen, module = "offsight._native")]
pub struct Memory {
    _block: Block,
    #[pyo3(get)]
    address: usize,
    #[pyo3(get)]
    size: usize,
}

#[derive(IntoPyObject)]
pub struct Array {
    memory: Memory,
    shape: Vec<u64>,
    /// As JSON: a type's string, or a record's size and fields.
    dtype: String,
    is_column_major: bool,
}

impl Block {
    pub fn zeroed(size: usize) -> Option<Block> {
        if size < HUGE {
            return Some(Block::Small(vec![0; size + ALIGNMENT]));
        }
        let mapping = MmapMut::map_anon(size).ok()?;
        let _ = mapping.advise(Advice::HugePage);
        Some(Block::Large(mapping))
    }
}

impl AsMut<[u8]> for Block {
    fn as_mut(&mut self) -> &mut [u8] {
        match self {
            Block::Small(bytes) => {
                let (start, size) = (bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT, bytes.len() - ALIGNMENT);
                &mut bytes[start..][..size]
            }
            Block::Large(mapping) => mapping,
        }
    }
}

fn dtype(element: &ArrayElement) -> Json {
    let letter = match element {
        ArrayElement::Bool => 'b',
        ArrayElement::Signed(_) => 'i',
        ArrayElement::Unsigned(_) => 'u',
        ArrayElement::Floating(_) => 'f',
        ArrayElement::Complex(_) => 'c',
        ArrayElement::Record(size, fields) => {
            let field = |it: &ArrayField| json!([it.name, it.offset, it.shape, dtype(&it.element)]);
            return json!([size, fields.iter().map(field).collect::<Json>()]);
        }
        _ => 'V',
    };
    format!("<{letter}{}", element.size()).into()
}

impl Array {
    pub fn new(layout: ArrayLayout, mut block: Block) -> Array {
        let bytes = block.as_mut();
        let memory = Memory { address: bytes.as_mut_ptr().expose_provenance(), size: bytes.len(), _block: block };
        let dtype = dtype(&layout.element).to_string();
        Array { memory, dtype, is_column_major: layout.is_column_major, shape: layout.shape }
    }
}
