//! The language's operators and casts, as patterns. Each carries the guard that keeps it defined.

use crate::random::Random;

/// Each integer type, with the number of its value bits and whether it is signed on every machine. The wide ones come last.
pub const INTEGERS: [(&str, u32, bool); 18] = [
    ("bool", 1, false),
    ("char", 7, false),
    ("signed char", 7, true),
    ("unsigned char", 8, false),
    ("char8_t", 8, false),
    ("char16_t", 16, false),
    ("char32_t", 32, false),
    ("wchar_t", 31, false),
    ("short", 15, true),
    ("unsigned short", 16, false),
    ("int", 31, true),
    ("unsigned int", 32, false),
    ("long", 63, true),
    ("unsigned long", 64, false),
    ("long long", 63, true),
    ("unsigned long long", 64, false),
    ("__int128", 127, true),
    ("unsigned __int128", 128, false),
];
pub const FLOATS: [&str; 3] = ["float", "double", "long double"];

const INTEGER_PATTERNS: &[(usize, &str)] = &[
    (16, "$a `+;-;*` $b"),
    (9, "$a `&;|;^` $b"),
    // The divisor is even and not zero, so it is not -1 either, and it keeps its sign and promoted type.
    (6, "$a `/;%` ($b & ~1 | 2)"),
    (4, "$a `/;%` `1;2;3;7u;10L;-2;-5LL;255ul`"),
    (4, "$a `<<;>>` ($b & 31)"),
    (4, "$a `<<;>>` #32"),
    (12, "$m `<;>;<=;>=;==;!=` $n"),
    (6, "$m `&&;||` $n"),
    (7, "`-;+;~`$a"),
    (3, "!$m"),
    (6, "$m ? $a : $b"),
    (1, "$m , $a"),
    (1, "`sizeof(+$m);sizeof -$m;sizeof($m + $n);alignof(decltype(+$m))`"),
    (1, "`(decltype(+$a))$b;static_cast<decltype($a + $c)>($b);int{$m < $n};long{(short)$a}`"),
    (1, "`(bool)$m;static_cast<bool>($m);((long)$a <=> (long)$b) < 0`"),
];

const FLOATING_PATTERNS: &[(usize, &str)] = &[
    (6, "$x `+;-;*` $m"),
    (6, "$m `+;-;*` $x"),
    (2, "$x / ($m ? $m : 3)"),
    (2, "$m / `3.0;0.1f;-7.5;1e3f`"),
    (2, "`-;+`$x"),
    (3, "$m ? `$x : $n;$n : $x`"),
    (1, "`$m , $x;(decltype(+$x))$m`"),
];

fn weighted(patterns: &[(usize, &str)], random: &mut Random) -> String {
    let mut tickets = patterns.iter().flat_map(|&(weight, pattern)| std::iter::repeat_n(pattern, weight));
    let drawn = random.below(patterns.iter().map(|pattern| pattern.0).sum());
    tickets.nth(drawn).unwrap_or_default().to_owned()
}

fn cast(to: &str, operand: &str, random: &mut Random) -> String {
    match random.below(3) {
        // Without the sign, `(int(char(x)))` would be the type of a function.
        0 if !to.contains(' ') => format!("{to}(+{operand})"),
        1 => format!("static_cast<{to}>({operand})"),
        _ => format!("({to}){operand}"),
    }
}

fn float_type(wide_types: bool, random: &mut Random) -> &'static str {
    FLOATS[random.below(if wide_types { 3 } else { 2 })]
}

pub fn integer(wide_types: bool, random: &mut Random) -> String {
    let (name, bits, signed) = INTEGERS[random.below(if wide_types { 18 } else { 16 })];
    match random.below(100) {
        0..12 => cast(name, "$a", random),
        12..16 => {
            let limit = format!("0x1p{}", bits.min(126));
            let lowest = if signed { format!("-{limit}") } else { "-1".into() };
            cast(name, &format!("($x > {lowest} && $x < {limit} ? $x : 1)"), random)
        }
        16..19 => format!("({name})$a `<<;>>` ($b & {})", bits.next_power_of_two().max(32) - 1),
        19 => format!("`sizeof;alignof`(`{name};{}``;*;[3];[2][5]`)", float_type(wide_types, random)),
        _ => weighted(INTEGER_PATTERNS, random),
    }
}

pub fn floating(wide_types: bool, random: &mut Random) -> String {
    match random.percent(20) {
        true => cast(float_type(wide_types, random), "$m", random),
        false => weighted(FLOATING_PATTERNS, random),
    }
}
