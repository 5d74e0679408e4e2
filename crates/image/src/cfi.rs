//! Call frame information: the rules that give a caller's registers.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindContext, UnwindSection};

use crate::dwarf::Reader;
use crate::expression::{self, Expression};
use crate::{Bytes, Elf};

#[derive(Clone, Debug)]
pub enum CfaRule {
    Register { register: u32, offset: i64 },
    Expression(Expression),
}

#[derive(Clone, Debug)]
pub enum RegisterRule {
    Undefined,
    Same,
    /// Saved at this offset from the CFA.
    At(i64),
    /// Is the CFA plus this offset.
    Is(i64),
    In(u32),
    AtExpression(Expression),
    IsExpression(Expression),
}

#[derive(Clone, Debug)]
pub struct UnwindRow {
    /// The code that the row's table covers: a function, or a part that the compiler split off.
    pub function: Range<u64>,
    pub cfa: CfaRule,
    pub registers: Vec<(u32, RegisterRule)>,
    /// The number whose rule gives the return address.
    pub return_address: u32,
    /// The caller was interrupted by a signal, so its pc is not a return address.
    pub is_signal_frame: bool,
}

/// The start address and section offset of each entry, sorted.
type Entries = Vec<(u64, usize)>;

pub(crate) struct Cfi {
    bases: BaseAddresses,
    /// One operation means different things on different machines.
    vendor: gimli::Vendor,
    eh_frame: Bytes,
    eh_frame_header: Bytes,
    /// For an `.eh_frame` that has no search table.
    eh_entries: OnceLock<Entries>,
    debug_frame: OnceLock<(Bytes, Entries)>,
}

fn entries<S: UnwindSection<Reader>>(section: &S, bases: &BaseAddresses) -> Entries {
    let mut found = Vec::new();
    let mut all = section.entries(bases);
    while let Ok(Some(entry)) = all.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(S::cie_from_offset)
            && fde.len() > 0
        {
            found.push((fde.initial_address(), fde.offset()));
        }
    }
    found.sort_unstable();
    found
}

fn entry_before(entries: &Entries, address: u64) -> Option<usize> {
    entries[..entries.partition_point(|(start, _)| *start <= address)].last().map(|(_, offset)| *offset)
}

/// gimli knows neither `B`, for return addresses that are signed with the second key, nor `G`, for a tagged stack. They
/// bring no data, so this takes them out of each CIE's augmentation, and ends its instructions with `DW_CFA_nop` instead.
fn without_arm_marks(section: Bytes) -> Bytes {
    /// The length, the id and the version come first.
    const AUGMENTATION: usize = 9;
    let (mut at, mut copy) = (0, None::<Vec<u8>>);
    while let Some(length) = section.get(at..).and_then(|rest| rest.first_chunk()).map(|it| u32::from_le_bytes(*it)) {
        let Some(entry) = section[at..].get(..4 + length as usize).filter(|it| it.len() > AUGMENTATION) else { break };
        let letters = entry[AUGMENTATION..].split(|byte| *byte == 0).next().filter(|_| entry[4..8] == [0; 4]);
        for (index, _) in
            letters.unwrap_or_default().iter().enumerate().take(8).rev().filter(|(_, it)| b"BG".contains(it))
        {
            let rest = &mut copy.get_or_insert_with(|| section.to_vec())[at + AUGMENTATION + index..at + entry.len()];
            rest[0] = gimli::DW_CFA_nop.0;
            rest.rotate_left(1);
        }
        at += entry.len();
    }
    copy.map_or(section, Bytes::from)
}

impl Cfi {
    pub fn new(elf: &Elf) -> Cfi {
        let address = |name| elf.section(name).map_or(0, |section| section.address());
        let bases =
            BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_eh_frame_hdr(address(".eh_frame_hdr"));
        let (is_arm, eh_frame) =
            (elf.machine == object::elf::EM_AARCH64, elf.contents(".eh_frame").unwrap_or(Bytes::EMPTY));
        Cfi {
            bases: bases.set_text(address(".text")).set_got(address(".got")),
            vendor: if is_arm { gimli::Vendor::AArch64 } else { gimli::Vendor::Default },
            eh_frame: if is_arm { without_arm_marks(eh_frame) } else { eh_frame },
            eh_frame_header: elf.contents(".eh_frame_hdr").unwrap_or(Bytes::EMPTY),
            eh_entries: OnceLock::new(),
            debug_frame: OnceLock::new(),
        }
    }

    pub fn row<'a>(&self, address: u64, debug_file: impl FnOnce() -> &'a Elf) -> Option<UnwindRow> {
        self.eh_row(address).or_else(|| {
            let section = |data: &Bytes| {
                let mut section = DebugFrame::new(data.unbound(), LittleEndian);
                section.set_vendor(self.vendor);
                section
            };
            let (data, entries) = self.debug_frame.get_or_init(|| {
                let data = debug_file().contents(".debug_frame").unwrap_or(Bytes::EMPTY);
                let entries = entries(&section(&data), &self.bases);
                (data, entries)
            });
            self.row_in(&section(data), entry_before(entries, address)?, address)
        })
    }

    fn eh_row(&self, address: u64) -> Option<UnwindRow> {
        let mut section = EhFrame::new(self.eh_frame.unbound(), LittleEndian);
        section.set_vendor(self.vendor);
        let header = EhFrameHdr::new(&self.eh_frame_header, LittleEndian).parse(&self.bases, 8).ok();
        let offset = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                let entry = table.lookup(address, &self.bases).ok()?.direct().ok()?;
                entry.checked_sub(header.as_ref()?.eh_frame_ptr().direct().ok()?)? as usize
            }
            None => entry_before(self.eh_entries.get_or_init(|| entries(&section, &self.bases)), address)?,
        };
        self.row_in(&section, offset, address)
    }

    fn row_in<S: UnwindSection<Reader>>(&self, section: &S, offset: usize, address: u64) -> Option<UnwindRow> {
        let fde = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let mut context = Box::new(UnwindContext::new());
        let row = fde.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        let decode = |at: &gimli::UnwindExpression<usize>| {
            Some(expression::decode(at.get(section).ok()?.0, fde.cie().encoding(), None))
        };
        let cfa = match row.cfa() {
            gimli::CfaRule::RegisterAndOffset { register, offset } => {
                CfaRule::Register { register: register.0.into(), offset: *offset }
            }
            gimli::CfaRule::Expression(at) => CfaRule::Expression(decode(at)?),
        };
        let rule = |rule: &gimli::RegisterRule<usize>| {
            Some(match rule {
                gimli::RegisterRule::SameValue => RegisterRule::Same,
                gimli::RegisterRule::Offset(offset) => RegisterRule::At(*offset),
                gimli::RegisterRule::ValOffset(offset) => RegisterRule::Is(*offset),
                gimli::RegisterRule::Register(other) => RegisterRule::In(other.0.into()),
                gimli::RegisterRule::Expression(at) => RegisterRule::AtExpression(decode(at)?),
                gimli::RegisterRule::ValExpression(at) => RegisterRule::IsExpression(decode(at)?),
                _ => return None,
            })
        };
        let registers =
            row.registers().map(|(register, how)| (register.0.into(), rule(how).unwrap_or(RegisterRule::Undefined)));
        let function = fde.initial_address()..fde.end_address();
        Some(UnwindRow {
            function,
            cfa,
            registers: registers.collect(),
            return_address: fde.cie().return_address_register().0.into(),
            is_signal_frame: fde.is_signal_trampoline(),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_mark_of_the_second_key_is_taken_out_of_a_cie() {
        let cie = |rest: &[u8]| [b"\x10\0\0\0\0\0\0\0\x01", rest].concat();
        let marked = cie(b"zRB\0\x04\x78\x1e\x01\x1b\x0c\x1f");
        assert_eq!(*super::without_arm_marks(marked.into()), cie(b"zR\0\x04\x78\x1e\x01\x1b\x0c\x1f\0"));
    }
}
