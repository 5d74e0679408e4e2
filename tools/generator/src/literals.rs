use crate::Kind;
use crate::random::Random;

const WORDS: &str = r#"true false 'a' 'Z' '0' '\n' '\0' '\\' '\'' '\t' '\x7f' '\xff' '\101' '\377' u8'k' u'x' u'\u00e9'
    u'\xffff' U'y' U'\U0001F600' L'w' L'\x1234' "text"[2] "a\tb"[1] "end"[3] L"wide"[1] u"ab"[0] U"ab"[1] u8"ab"[1]"#;

pub fn of_kind(kind: Kind, wide_types: bool, random: &mut Random) -> String {
    match kind {
        Kind::Index(bound) => random.below(bound).to_string(),
        Kind::Floating => {
            let suffixes: &[&str] = if wide_types { &["", "", "f", "F", "L", "l"] } else { &["", "f"] };
            floating(random) + *random.pick(suffixes)
        }
        _ if random.percent(20) => random.pick(&WORDS.split_whitespace().collect::<Vec<_>>()).to_string(),
        _ => integer(random),
    }
}

fn integer(random: &mut Random) -> String {
    let value = random.magnitude();
    let suffix = *random.pick(&["", "", "", "", "", "", "u", "U", "l", "L", "ul", "LU", "ll", "LL", "ull", "LLu"]);
    // A decimal literal never becomes unsigned by itself.
    let fits_decimal = i64::try_from(value).is_ok() || suffix.contains(['u', 'U']);
    match random.below(10) {
        0 => format!("0{value:o}{suffix}"),
        1 if value < 1 << 16 => format!("0b{value:b}{suffix}"),
        2 => format!("0X{value:X}{suffix}"),
        3 if fits_decimal && value >= 1000 => format!("{}'{:03}{suffix}", value / 1000, value % 1000),
        5.. if fits_decimal => format!("{value}{suffix}"),
        _ => format!("0x{value:x}{suffix}"),
    }
}

/// A floating literal without its suffix, within the range of `float`.
pub fn floating(random: &mut Random) -> String {
    let (whole, fraction, exponent) = (random.below(200), random.below(1000), random.below(25));
    match random.below(9) {
        0 => format!("{whole}."),
        1 => format!(".{fraction}"),
        2 => format!("{whole}e{exponent}"),
        3 => format!("{whole}.{fraction}E-{exponent}"),
        4 => format!("0x{whole:x}.{fraction:x}p{}{exponent}", random.pick(&["", "+", "-"])),
        5 => format!("{whole}.{}", random.bits()),
        6 => random.pick(&["0.0", "0.5", "1.0", "0.1", "16777217.0", "1'000.25"]).to_string(),
        _ => format!("{whole}.{fraction}"),
    }
}
