//! Call frame information. gimli cannot read it, as the register numbers overflow 16 bits.
#![allow(non_upper_case_globals)]

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use gimli::constants::*;
use gimli::{Format, LittleEndian, Reader as _};
use rustc_hash::FxHashMap;

use crate::Register;
use crate::container::is_loaded;
use crate::dwarf::Reader;

const MAX_REMEMBERED: usize = 64;
/// A GPU has about 330 registers of all classes.
const MAX_RULES: usize = 1024;

/// Where the caller's content of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Lost,
    In(Register),
    /// In local memory, at this offset from the CFA.
    At(i64),
}

/// The rules at one address.
#[derive(Clone, Debug, Default)]
pub struct Unwinding {
    /// The CFA is this register plus this offset. It is an offset in local memory, and the caller's stack pointer.
    pub cfa: Option<(Register, i64)>,
    rules: FxHashMap<u32, Rule>,
}

impl Unwinding {
    pub fn rule(&self, register: Register) -> Rule {
        self.rules.get(&register.number()).copied().unwrap_or(Rule::Lost)
    }
}

pub(crate) struct Tables {
    /// Each function's code and its entry's offset, sorted.
    functions: Vec<(Range<u64>, usize)>,
    known: RwLock<FxHashMap<u64, Option<Arc<Unwinding>>>>,
}

struct Record<'a> {
    /// `None` for a common entry itself.
    common: Option<usize>,
    body: Reader<'a>,
    end: usize,
}

fn record(section: &[u8], offset: usize) -> Option<Record<'_>> {
    let mut rest = Reader::new(section.get(offset..)?, LittleEndian);
    let (length, format) = rest.read_initial_length().ok()?;
    let mut body = rest.split(length).ok()?;
    let id = body.read_offset(format).ok()?;
    let is_common = id == if format == Format::Dwarf64 { usize::MAX } else { u32::MAX as usize };
    Some(Record { common: (!is_common).then_some(id), body, end: section.len() - rest.len() })
}

fn code_range(body: &mut Reader<'_>) -> Option<Range<u64>> {
    let start = body.read_u64().ok()?;
    Some(start..start.checked_add(body.read_u64().ok()?)?)
}

impl Tables {
    pub fn index(section: &[u8]) -> Tables {
        let (mut functions, mut offset) = (Vec::new(), 0);
        while let Some(mut found) = record(section, offset) {
            let range = found.common.and_then(|_| code_range(&mut found.body));
            functions.extend(range.filter(|range| is_loaded(range.start)).map(|range| (range, offset)));
            offset = found.end;
        }
        functions.sort_by_key(|(range, _)| range.start);
        Tables { functions, known: RwLock::default() }
    }

    pub fn at<'a>(&self, address: u64, section: impl FnOnce() -> &'a [u8]) -> Option<Arc<Unwinding>> {
        if let Some(known) = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&address) {
            return known.clone();
        }
        let found = self.work_out(section(), address).map(Arc::new);
        self.known.write().unwrap_or_else(PoisonError::into_inner).insert(address, found.clone());
        found
    }

    fn work_out(&self, section: &[u8], address: u64) -> Option<Unwinding> {
        let before = &self.functions[..self.functions.partition_point(|(range, _)| range.start <= address)];
        let mut own = record(section, before.last().filter(|(range, _)| range.contains(&address))?.1)?;
        let mut common = record(section, own.common?).filter(|common| common.common.is_none())?.body;
        let version = common.read_u8().ok()?;
        if !matches!(version, 1 | 3) || !common.read_null_terminated_slice().ok()?.is_empty() {
            return None;
        }
        let mut machine = CfiInterpreter {
            code_factor: common.read_uleb128().ok()?,
            data_factor: common.read_sleb128().ok()?,
            location: code_range(&mut own.body)?.start,
            ..CfiInterpreter::default()
        };
        // The return address's column: a dump lists return addresses itself.
        if version == 1 { common.skip(1) } else { common.skip_leb128() }.ok()?;
        machine.run(common, address)?;
        machine.initial = machine.row.clone();
        machine.run(own.body, address)?;
        Some(machine.row)
    }
}

#[derive(Default)]
struct CfiInterpreter {
    code_factor: u64,
    data_factor: i64,
    location: u64,
    row: Unwinding,
    initial: Unwinding,
    remembered: Vec<Unwinding>,
}

fn register(code: &mut Reader<'_>) -> Option<Option<Register>> {
    Some(u32::try_from(code.read_uleb128().ok()?).ok().and_then(Register::numbered))
}

impl CfiInterpreter {
    /// Gives up on an instruction that it does not know.
    fn run(&mut self, mut code: Reader<'_>, address: u64) -> Option<()> {
        while self.location <= address && !code.is_empty() {
            let byte = code.read_u8().ok()?;
            let advance = match DwCfa(if byte & 0xc0 == 0 { byte } else { byte & 0xc0 }) {
                DW_CFA_advance_loc => u64::from(byte & 0x3f),
                DW_CFA_advance_loc1 => code.read_u8().ok()?.into(),
                DW_CFA_advance_loc2 => code.read_u16().ok()?.into(),
                DW_CFA_advance_loc4 => code.read_u32().ok()?.into(),
                other => self.change(other, &mut code).map(|()| 0)?,
            };
            self.location = self.location.checked_add(advance.checked_mul(self.code_factor)?)?;
        }
        Some(())
    }

    fn change(&mut self, instruction: DwCfa, code: &mut Reader<'_>) -> Option<()> {
        let unsigned = |code: &mut Reader<'_>| i64::try_from(code.read_uleb128().ok()?).ok();
        match instruction {
            DW_CFA_nop => {}
            DW_CFA_def_cfa => self.row.cfa = register(code)?.zip(Some(unsigned(code)?)),
            DW_CFA_def_cfa_register => self.row.cfa = register(code)?.zip(Some(self.row.cfa?.1)),
            DW_CFA_def_cfa_offset => self.row.cfa = Some((self.row.cfa?.0, unsigned(code)?)),
            DW_CFA_remember_state if self.remembered.len() < MAX_REMEMBERED => self.remembered.push(self.row.clone()),
            DW_CFA_restore_state => self.row = self.remembered.pop()?,
            _ => {
                let own = register(code)?;
                let rule = match instruction {
                    DW_CFA_undefined => Rule::Lost,
                    DW_CFA_same_value => own.map_or(Rule::Lost, Rule::In),
                    DW_CFA_register => register(code)?.map_or(Rule::Lost, Rule::In),
                    DW_CFA_offset_extended => Rule::At(unsigned(code)?.checked_mul(self.data_factor)?),
                    DW_CFA_offset_extended_sf => Rule::At(code.read_sleb128().ok()?.checked_mul(self.data_factor)?),
                    DW_CFA_restore_extended => own.map_or(Rule::Lost, |own| self.initial.rule(own)),
                    DW_CFA_expression | DW_CFA_val_expression => {
                        let length = code.read_uleb128().ok()?;
                        code.skip(length as usize).ok().map(|()| Rule::Lost)?
                    }
                    _ => return None,
                };
                self.row.rules.extend(own.map(|own| (own.number(), rule)));
            }
        }
        (self.row.rules.len() <= MAX_RULES).then_some(())
    }
}
