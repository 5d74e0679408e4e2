//! A fast pass over a unit's entries, in which each abbreviation is compiled to a program that skips its attributes.

use gimli::constants::*;
use gimli::{Abbreviation, UnitOffset};
use rustc_hash::FxHashMap;

use crate::dwarf::Reader;

/// Compilers number abbreviations from 1, so nearly all are found by index.
const MAX_INDEXED_CODE: u64 = 2048;

/// What an abbreviation says about its entries.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub tag: DwTag,
    pub has_children: bool,
    pub is_declaration: bool,
    /// It has an address or ranges.
    pub has_code: bool,
}

impl Shape {
    const END: Shape = Shape { tag: DW_TAG_null, has_children: false, is_declaration: false, has_code: false };

    /// It is no entry, but the end of a list of children.
    #[inline]
    pub fn is_end(self) -> bool {
        self.tag == DW_TAG_null
    }
}

/// A value whose size is not fixed.
#[derive(Clone, Copy)]
enum Varying {
    Number,
    Text,
    Block,
    /// Its length is in this many bytes.
    SizedBlock(u8),
    Indirect,
}

#[derive(Clone, Copy)]
struct Program {
    shape: Shape,
    /// A range of [`Walk::steps`].
    steps: (u32, u32),
    /// The fixed size after the last step.
    tail: u32,
}

/// Yields each entry's offset and shape in file order, up to the first damaged one.
pub(crate) struct Walk<'a> {
    unit: &'a gimli::Unit<Reader>,
    rest: &'a [u8],
    /// The unit's offset at the end of `rest`.
    end: usize,
    common: Vec<Option<Program>>,
    rare: FxHashMap<u64, Program>,
    /// Each skips a fixed size, then one value.
    steps: Vec<(u32, Varying)>,
}

#[inline]
fn number(rest: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

impl<'a> Walk<'a> {
    pub fn new(unit: &'a gimli::Unit<Reader>) -> Walk<'a> {
        let root = unit.header.root_offset();
        let rest = unit.header.range_from(root..).map_or(&[][..], |entries| entries.slice());
        let (common, rare, steps) = Default::default();
        Walk { unit, rest, end: root.0 + rest.len(), common, rare, steps }
    }

    #[allow(non_upper_case_globals)]
    fn compile(&mut self, abbreviation: &Abbreviation) -> Option<Program> {
        let mut shape = Shape { tag: abbreviation.tag(), has_children: abbreviation.has_children(), ..Shape::END };
        let (first, mut fixed) = (self.steps.len() as u32, 0u32);
        for attribute in abbreviation.attributes() {
            shape.is_declaration |= attribute.name() == DW_AT_declaration;
            shape.has_code |= matches!(attribute.name(), DW_AT_low_pc | DW_AT_ranges);
            if let Some(size) = attribute.size(&self.unit.header) {
                fixed = fixed.checked_add(size as u32)?;
                continue;
            }
            let varying = match attribute.form() {
                DW_FORM_sdata | DW_FORM_udata | DW_FORM_ref_udata | DW_FORM_strx | DW_FORM_addrx => Varying::Number,
                DW_FORM_loclistx | DW_FORM_rnglistx | DW_FORM_GNU_str_index | DW_FORM_GNU_addr_index => Varying::Number,
                DW_FORM_string => Varying::Text,
                DW_FORM_block | DW_FORM_exprloc => Varying::Block,
                DW_FORM_block1 => Varying::SizedBlock(1),
                DW_FORM_block2 => Varying::SizedBlock(2),
                DW_FORM_block4 => Varying::SizedBlock(4),
                _ => Varying::Indirect,
            };
            self.steps.push((std::mem::take(&mut fixed), varying));
        }
        Some(Program { shape, steps: (first, self.steps.len() as u32), tail: fixed })
    }

    #[cold]
    fn program(&mut self, code: u64) -> Option<Program> {
        if let Some(known) = self.rare.get(&code) {
            return Some(*known);
        }
        let unit = self.unit;
        let program = self.compile(unit.abbreviations.get(code)?)?;
        if code < MAX_INDEXED_CODE {
            self.common.resize(self.common.len().max(code as usize + 1), None);
            self.common[code as usize] = Some(program);
        } else {
            self.rare.insert(code, program);
        }
        Some(program)
    }

    /// Leaves the entry to gimli, when the abbreviation alone does not give a form.
    #[cold]
    fn skip_slowly(&mut self, offset: u32) -> Option<()> {
        let mut entries = self.unit.entries_raw(Some(UnitOffset(offset as usize))).ok()?;
        let abbreviation = entries.read_abbreviation().ok()??;
        entries.skip_attributes(abbreviation.attributes()).ok()?;
        self.rest = self.rest.get(entries.next_offset().0.checked_sub(self.end - self.rest.len())?..)?;
        Some(())
    }
}

impl Iterator for Walk<'_> {
    type Item = (u32, Shape);

    #[inline(always)]
    fn next(&mut self) -> Option<(u32, Shape)> {
        let offset = u32::try_from(self.end - self.rest.len()).ok()?;
        let mut rest = self.rest;
        let code = number(&mut rest)?;
        let program = match self.common.get(code as usize) {
            _ if code == 0 => {
                self.rest = rest;
                return Some((offset, Shape::END));
            }
            Some(Some(program)) => *program,
            _ => self.program(code)?,
        };
        for step in program.steps.0..program.steps.1 {
            let (fixed, varying) = self.steps[step as usize];
            rest = rest.get(fixed as usize..)?;
            let size = match varying {
                Varying::Number => rest.iter().position(|byte| *byte < 0x80)? + 1,
                Varying::Text => memchr::memchr(0, rest)? + 1,
                Varying::Block => number(&mut rest)? as usize,
                Varying::SizedBlock(width) => {
                    rest.split_off(..usize::from(width))?.iter().rfold(0, |size, byte| size << 8 | usize::from(*byte))
                }
                Varying::Indirect => return self.skip_slowly(offset).map(|()| (offset, program.shape)),
            };
            rest = rest.get(size..)?;
        }
        self.rest = rest.get(program.tail as usize..)?;
        Some((offset, program.shape))
    }
}
