//! Numbers, enums and pointers, and the format letters that change how they look.

use offsight_image::demangle;
use offsight_resolver::scalar;
use offsight_resolver::{Class, Enumeration, Kind, Numeric, Outcome, Scalar, Type, enumeration};

use super::{Printer, escape, placeholder, text};

/// How the scalars in a value are written. The letters are gdb's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    Hex,
    Octal,
    Binary,
    Signed,
    Unsigned,
    Character,
    Address,
    PaddedHex,
    Float,
    String,
}

impl Format {
    pub const LETTERS: &str = "xotducazfs";

    pub fn from_letter(letter: char) -> Option<Format> {
        use Format::*;
        let all = [Hex, Octal, Binary, Signed, Unsigned, Character, Address, PaddedHex, Float, String];
        Format::LETTERS.find(letter).map(|at| all[at])
    }
}

fn character(ty: Numeric, bits: u128) -> String {
    format!("{} {}", scalar::text(ty.scalar, bits), text::literal(ty, &[bits as u32], '\''))
}

/// A scalar in a format that makes it a number. The bases show a floating value's encoding.
fn formatted(format: Format, ty: Numeric, bits: u128) -> Option<String> {
    let width = u32::from(ty.size()) * 8;
    let unsigned = scalar::extend(bits, width, false);
    let whole = || {
        if ty.is_float() {
            scalar::convert(ty.scalar, Scalar::I64, bits).ok().map(|whole| (whole, 64))
        } else {
            Some((bits, width))
        }
    };
    Some(match format {
        Format::Hex => format!("{unsigned:#x}"),
        Format::PaddedHex => format!("0x{unsigned:0digits$x}", digits = usize::from(ty.size()) * 2),
        Format::Octal if unsigned == 0 => "0".to_string(),
        Format::Octal => format!("0{unsigned:o}"),
        Format::Binary => format!("{unsigned:b}"),
        Format::Signed => whole().map(|(bits, width)| scalar::extend(bits, width, true) as i128)?.to_string(),
        Format::Unsigned => whole().map(|(bits, width)| scalar::extend(bits, width, false))?.to_string(),
        Format::Character if ty.is_character() => character(ty, bits),
        Format::Character => character(Numeric::CHAR, Numeric::CHAR.scalar.wrap(whole()?.0)),
        Format::Float => scalar::text(ty.scalar, bits),
        Format::Address | Format::String => return None,
    })
}

/// An enumerator's name, or those of the flags that make up the value.
fn enumerator(enumeration: &Enumeration, bits: u128) -> Option<String> {
    let all = &enumeration.enumerators;
    if let Some((name, _)) = all.iter().find(|(_, value)| *value == bits) {
        return Some(name.clone());
    }
    let flags = || all.iter().filter(|(_, value)| value.is_power_of_two());
    let mask = flags().fold(0, |mask, (_, value)| mask | value);
    // An enum that counts 0, 1, 2, 3 is no set of flags, though 3 is made of 1 and 2.
    let is_counting = all.len() > 3 && all.array_windows().all(|[(_, a), (_, b)]| a.wrapping_add(1) == *b);
    if is_counting
        || mask.count_ones() < 2
        || bits & mask == 0
        || (bits as i128) < 0
        || all.iter().any(|(_, value)| value & !mask != 0)
    {
        return None;
    }
    let (mut names, mut rest) = (Vec::new(), bits);
    for (name, value) in flags() {
        if rest & value != 0 {
            names.push(name.clone());
            rest &= !value;
        }
    }
    names.extend((rest != 0).then(|| format!("{rest:#x}")));
    Some(names.join(" | "))
}

impl Printer<'_> {
    pub(super) fn scalar(&mut self, ty: Type, bits: u128) -> Outcome<()> {
        let db = self.runner.db;
        let representation = ty.representation(db).unwrap_or(Scalar::U64);
        let numeric = match ty.kind {
            Kind::Arithmetic(own) => own,
            Kind::Enum(entry) => enumeration(db, entry).underlying,
            _ => representation.into(),
        };
        let is_synthetic = matches!(ty.kind, Kind::Pointer(_)) && self.runner.scratch.object_at(bits as u64).is_some();
        if let Some(text) = self.format.filter(|_| !is_synthetic).and_then(|format| formatted(format, numeric, bits)) {
            self.out += &text;
            return Ok(());
        }
        match ty.kind {
            _ if self.format == Some(Format::Address) && !representation.is_float() => self.address(bits as u64),
            Kind::Nullptr => self.out += "nullptr",
            Kind::Pointer(pointee) => self.pointer(pointee.get(db), bits as u64),
            Kind::MemberPointer(class, member) => self.member_pointer(class, member.get(db), bits),
            Kind::Enum(entry) => {
                self.out += &enumerator(enumeration(db, entry), bits)
                    .map_or_else(|| scalar::text(representation, bits), |name| escape(&name))
            }
            Kind::Arithmetic(Numeric::BOOL) if bits <= 1 => self.out += if bits == 1 { "true" } else { "false" },
            Kind::Arithmetic(Numeric::BOOL) => self.out += &format!("<invalid bool: {bits}>"),
            _ if numeric.is_character() => self.out += &character(numeric, bits),
            _ => self.out += &scalar::text(representation, bits),
        }
        Ok(())
    }

    /// An address, with the symbol that holds it.
    pub(super) fn address(&mut self, address: u64) {
        if self.runner.scratch.object_at(address).is_some() {
            self.out += "<no address>";
            return;
        }
        self.out += &format!("{address:#x}");
        if let Some((symbol, offset)) = self.runner.process.symbol_at(address).filter(|_| address != 0) {
            let offset = if offset == 0 { String::new() } else { format!("+{offset}") };
            self.out += &format!(" <{}{offset}>", escape(&demangle(symbol.name)));
        }
    }

    fn pointer(&mut self, pointee: Type, address: u64) {
        let db = self.runner.db;
        if address == 0 {
            self.out += "nullptr";
            return;
        }
        if let Some(class) = pointee.class().filter(|class| class.has_vtable(db))
            && let Ok(complete) = self.runner.complete_object(address, class)
            && !complete.class.is_some_and(|derived| derived.same(db, class))
        {
            let name = complete.class.map_or_else(|| escape(&complete.name), |derived| self.spell(derived.into()));
            self.address(address);
            self.out += &format!(" (in a {name})");
            return;
        }
        self.address(address);
        let asked = (self.format == Some(Format::String)).then_some(Numeric::CHAR);
        if let Some(character) = pointee.arithmetic().filter(|ty| ty.is_character()).or(asked) {
            self.out.push(' ');
            self.out += &text::terminated(&self.runner, character, address).unwrap_or_else(|cause| placeholder(&cause));
        }
    }

    fn member_pointer(&mut self, class: Class, member: Type, bits: u128) {
        let (db, word) = (self.runner.db, bits as u64);
        let mark = if self.runner.process.machine.data.marks_virtual_in_adjustment { bits >> 64 } else { bits };
        let text = match member.kind {
            Kind::Function(_) if word == 0 && mark % 2 == 0 => "nullptr".to_string(),
            Kind::Function(_) => match self.runner.process.symbol_at(word) {
                _ if mark % 2 == 1 => format!("<virtual function {} of {}>", word / 8, self.spell(class.into())),
                Some((symbol, 0)) => format!("&{}", escape(&demangle(symbol.name))),
                _ => format!("{word:#x}"),
            },
            _ if word == u64::MAX => "nullptr".to_string(),
            _ => {
                let fields = class.layout(db).into_iter().flat_map(|layout| &layout.fields);
                let mut named = fields
                    .filter(|field| field.offset == word && field.ty.same_unqualified(db, member))
                    .filter_map(|field| field.name.as_deref());
                let class = self.spell(class.into());
                named.next().map_or_else(
                    || format!("<member of {class} at offset {}>", word.cast_signed()),
                    |name| format!("&{class}::{}", escape(name)),
                )
            }
        };
        self.out += &text;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_letters_keep_to_the_types_width() {
        let shown =
            |letter| formatted(Format::from_letter(letter).unwrap(), Scalar::I16.into(), -191_i128 as u128).unwrap();
        assert_eq!(
            ['x', 'o', 't', 'd', 'u', 'c'].map(shown),
            ["0xff41", "0177501", "1111111101000001", "-191", "65345", "65 'A'"]
        );
        assert_eq!(formatted(Format::PaddedHex, Numeric::INT, 10).unwrap(), "0x0000000a");
    }

    #[test]
    fn only_flags_are_combined() {
        let of = |values: &[u128]| Enumeration {
            underlying: Numeric::UNSIGNED,
            is_scoped: false,
            enumerators: ["A", "B", "C", "D"].map(String::from).into_iter().zip(values.iter().copied()).collect(),
        };
        assert_eq!(enumerator(&of(&[1, 2, 4]), 13).unwrap(), "A | C | 0x8");
        assert_eq!(enumerator(&of(&[0, 1, 2, 3]), 2).unwrap(), "C");
        assert_eq!(enumerator(&of(&[0, 1, 2, 3]), 5), None);
    }
}
