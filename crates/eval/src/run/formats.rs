//! Refuses a value whose bytes contradict a format that the debug info leaves open.

use offsight_resolver::{Code, Kind, Outcome, Scalar, Type, enumeration};

use super::Runner;
use crate::refusal;

/// Where IEEE's 128-bit format has its exponent, and the x87's has padding.
const QUAD_EXPONENT: u64 = 14;

impl Runner<'_> {
    /// For a `long double` that is about to be read in the x87's format.
    pub fn check_x87(&self, address: u64) -> Outcome<()> {
        let exponent = self.load_raw(address.wrapping_add(QUAD_EXPONENT), Scalar::U16, None).unwrap_or(0) & 0x7fff;
        if exponent == 0 || !self.frame.scope(self.db).presumes_x87(self.db) {
            return Ok(());
        }
        let message =
            "this `long double` may be from `-mlong-double-128`, and the debug info does not record the flags";
        Err(refusal(Code::Ambiguous, message)
            .help("if it is, read it as `*(__float128 *)&x`; or build with `-grecord-command-line`"))
    }

    /// For an enum whose byte order is not recorded. It must not make as much sense with its bytes reversed.
    pub fn check_byte_order(&self, ty: Type, value: u128) -> Outcome<u128> {
        let Kind::Enum(entry) = ty.kind else { return Ok(value) };
        let own = enumeration(self.db, entry);
        let scalar = own.underlying.scalar;
        let reversed = scalar.wrap(value.swap_bytes() >> (128 - u32::from(scalar.size()) * 8));
        let is_named = |bits| own.enumerators.iter().any(|(_, named)| *named == bits);
        let flags = own.enumerators.iter().fold(0, |flags, (_, named)| flags | named);
        let sense = |bits: u128| (is_named(bits), bits & !flags == 0);
        if reversed == value || sense(reversed) == (false, false) || sense(value) > sense(reversed) {
            return Ok(value);
        }
        let message = format!(
            "this `{}` is {}, or {} if its structure is big-endian, which gcc before 14 does not record for enums",
            ty.spell(self.db),
            value as i128,
            reversed as i128
        );
        Err(refusal(Code::Ambiguous, message).help("build with a newer gcc, or give the structure an integer member"))
    }
}
