//! The recorded flags that change types and literals.

use offsight_grammar::Arithmetic;
use offsight_machine::Machine;

use crate::{Numeric, Scalar};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Flags {
    char: Option<Scalar>,
    has_short_wchar: bool,
    long_double: Option<Scalar>,
    /// `1.5` is a `float`.
    pub has_single_constants: bool,
    /// `u8"text"` is made of `char`, as before C++20.
    pub lacks_char8: bool,
    /// `float` and `double` are computed in x87 registers, with their precision.
    pub computes_on_x87: bool,
    /// `-fpack-struct`, which leaves no trace in a class whose members end up aligned.
    pub packs: bool,
    pub optimises: bool,
    /// g++'s `-fexpensive-optimizations`, which `-O2` implies.
    pub is_expensive: bool,
    /// What `-ffp-contract` says, or a flag that implies it.
    pub contract: Option<String>,
    /// Whether an x86-64 has the instructions that fuse. `None` if only the name of a processor says so.
    pub has_fma: Option<bool>,
    /// These two are `None` for Unicode.
    pub narrow_charset: Option<Charset>,
    pub wide_charset: Option<Charset>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Charset {
    pub name: String,
    pub extends_ascii: bool,
}

impl Charset {
    fn named(name: &str, usual: &str) -> Option<Charset> {
        let plain = name.to_ascii_lowercase().replace(['-', '_'], "");
        let families = ["iso8859", "latin", "ascii", "usascii", "cp125", "windows125", "koi8", "gb", "euc"];
        let extends_ascii = families.iter().any(|family| plain.starts_with(family));
        (plain != usual).then(|| Charset { name: name.to_string(), extends_ascii })
    }
}

fn has_fma(processor: &str) -> Option<bool> {
    let with = "x86-64-v3 x86-64-v4 haswell core-avx2 broadwell skylake cascadelake cooperlake icelake tigerlake \
                rocketlake alderlake sapphirerapids emeraldrapids graniterapids znver";
    let without = "x86-64 nocona core2 nehalem westmere sandybridge ivybridge";
    let lists = [(with, true), (without, false)];
    lists.into_iter().find(|(list, _)| list.split(' ').any(|name| processor.starts_with(name))).map(|(_, has)| has)
}

impl Flags {
    /// g++ puts its flags after its version, as clang does on request. icpx has an attribute for them.
    pub fn parse(producer: &str, separate: Option<&str>) -> Option<Flags> {
        let recorded = separate.or(producer.contains(" -").then_some(producer))?;
        let is_gnu = producer.starts_with("GNU ");
        let dialect = producer.strip_prefix("GNU C++").and_then(|rest| rest.get(..2));
        let mut flags = Flags { lacks_char8: matches!(dialect, Some("11" | "14" | "17")), ..Flags::default() };
        let (mut fma, mut expensive, mut processor) = (None, None, "x86-64");
        for flag in recorded.split(' ') {
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("-funsigned-char" | "-fno-signed-char", _) => flags.char = Some(Scalar::U8),
                ("-fsigned-char" | "-fno-unsigned-char", _) => flags.char = Some(Scalar::I8),
                ("-fshort-wchar", _) => flags.has_short_wchar = true,
                ("-fno-short-wchar", _) => flags.has_short_wchar = false,
                ("-mlong-double-64", _) => flags.long_double = Some(Scalar::F64),
                ("-mlong-double-80", _) => flags.long_double = None,
                ("-mlong-double-128", _) => flags.long_double = Some(Scalar::F128),
                // clang accepts this flag, and ignores it.
                ("-fsingle-precision-constant", _) => flags.has_single_constants = is_gnu,
                ("-fno-single-precision-constant", _) => flags.has_single_constants = false,
                ("-fchar8_t", _) => flags.lacks_char8 = false,
                ("-fno-char8_t", _) => flags.lacks_char8 = true,
                ("-mfpmath", unit) => flags.computes_on_x87 = unit == "387",
                ("-fexec-charset", name) => flags.narrow_charset = Charset::named(name, "utf8"),
                ("-fwide-exec-charset", name) => flags.wide_charset = Charset::named(name, "utf32le"),
                ("-fpack-struct", _) => flags.packs = true,
                ("-ffp-contract", mode) => flags.contract = Some(mode.into()),
                ("-ffp-model" | "-fp-model", "strict") => flags.contract = Some("off".into()),
                ("-ffp-model" | "-fp-model", "precise") => flags.contract = Some("on".into()),
                ("-ffp-model" | "-fp-model" | "-ffast-math", _) if !is_gnu => flags.contract = Some("fast".into()),
                ("-fexpensive-optimizations", _) => expensive = Some(true),
                ("-fno-expensive-optimizations", _) => expensive = Some(false),
                ("-mfma", _) => fma = Some(true),
                _ if flag.starts_with("-mavx512") => fma = fma.or(Some(true)),
                ("-mno-fma" | "-mno-avx", _) => fma = Some(false),
                ("-march", name) => processor = name,
                _ if flag.starts_with("-x") && flag.contains(char::is_uppercase) => processor = "native",
                _ if let Some(level) = flag.strip_prefix("-O") => {
                    (flags.optimises, flags.is_expensive) = (!matches!(level, "0" | "g"), !matches!(level, "" | "1"));
                    flags.contract = (level == "fast" && !is_gnu).then(|| "fast".into()).or(flags.contract);
                }
                _ => {}
            }
        }
        flags.is_expensive = expensive.unwrap_or(flags.is_expensive);
        flags.has_fma = fma.or(has_fma(processor));
        Some(flags)
    }

    pub fn numeric(&self, machine: &Machine, name: Arithmetic) -> Numeric {
        let scalar = match (name, self.long_double) {
            (Arithmetic::Char, _) if let Some(scalar) = self.char => scalar,
            (Arithmetic::WideChar, _) if self.has_short_wchar => Scalar::U16,
            (Arithmetic::LongDouble, Some(format)) => format,
            _ => Numeric::on(machine, name).scalar,
        };
        Numeric { name, scalar }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scalar(producer: &str, name: Arithmetic) -> Option<Scalar> {
        Flags::parse(producer, None).map(|flags| flags.numeric(Machine::DEFAULT, name).scalar)
    }

    #[test]
    fn the_last_flag_decides() {
        assert_eq!(scalar("GNU C++17 12.2.0 -g -funsigned-char", Arithmetic::Char), Some(Scalar::U8));
        assert_eq!(scalar("GNU C++17 12.2.0 -funsigned-char -fsigned-char", Arithmetic::Char), Some(Scalar::I8));
        assert_eq!(scalar("GNU C++17 12.2.0 -mlong-double-64", Arithmetic::LongDouble), Some(Scalar::F64));
    }

    #[test]
    fn a_version_alone_says_nothing() {
        assert_eq!(scalar("Debian clang version 19.1.7 (3~deb12u1-1)", Arithmetic::Char), None);
    }
}
