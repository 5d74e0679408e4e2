//! Mangled names as text.

use cpp_demangle::{DemangleOptions, Symbol};

/// Substitutions let a short name expand without end.
const MAX_DEMANGLED: usize = 1 << 16;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn with_options(mangled: &str, options: DemangleOptions) -> Option<String> {
    let mut text = Bounded(String::new());
    Symbol::new(mangled).ok()?.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// Rust's older scheme is C++'s, with a hash as the last component.
fn rust(symbol: &str) -> Option<String> {
    let has_hash = || {
        let (_, tail) = symbol.rsplit_once("17h")?;
        Some(tail.as_bytes().get(16) == Some(&b'E') && tail.bytes().take(16).all(|byte| byte.is_ascii_hexdigit()))
    };
    let is_rust = symbol.starts_with("_R") || symbol.starts_with("_ZN") && has_hash()?;
    let name = is_rust.then(|| rustc_demangle::try_demangle(symbol))?.ok()?;
    let mut text = Bounded(String::new());
    std::fmt::Write::write_fmt(&mut text, format_args!("{name:#}")).ok()?;
    Some(text.0)
}

fn readable(symbol: &str, options: DemangleOptions) -> String {
    let cpp = || symbol.starts_with("_Z").then(|| with_options(symbol, options))?;
    rust(symbol).or_else(cpp).unwrap_or_else(|| symbol.to_string())
}

/// A C++ or Rust symbol for people. One that is not mangled, or that the demangler cannot read, stays as it is.
pub fn demangle(symbol: &str) -> String {
    readable(symbol, DemangleOptions::new())
}

/// Like [`demangle`], without parameters and result.
pub fn demangle_name(symbol: &str) -> String {
    readable(symbol, DemangleOptions::new().no_params().no_return_type())
}

/// The type that a `type_info`'s name spells.
pub fn demangle_type(mangled: &str) -> Option<String> {
    with_options(mangled, DemangleOptions::new())
}

/// The parameter list of the template that a function instantiates, with its template parameters
/// named `__T0`, `__T1` and so on. DWARF has only the substituted types, but the mangled name has these.
pub fn generic_signature(mangled: &str) -> Option<String> {
    // A template parameter and a class name are both one substitution, so the numbering holds.
    let bytes = mangled.as_bytes();
    let digits = |from: usize| bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (mut rewritten, mut at) = (String::new(), 0);
    while at < bytes.len() {
        let mut length = 1;
        match bytes[at] {
            b'0'..=b'9' => length = digits(at).checked_add(mangled[at..at + digits(at)].parse().ok()?)?,
            b'T' if bytes.get(at + 1 + digits(at + 1)) == Some(&b'_') => {
                let number = &mangled[at + 1..at + 1 + digits(at + 1)];
                let name = format!("__T{}", number.parse::<u32>().map_or(0, |n| u64::from(n) + 1));
                rewritten += &format!("{}{name}", name.len());
                at += number.len() + 2;
                continue;
            }
            b'S' | b'A' => {
                let id = bytes[at + 1..]
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
                    .count();
                let is_array_of_parameter = bytes[at] == b'A' && id != digits(at + 1);
                if bytes.get(at + 1 + id) == Some(&b'_') && !is_array_of_parameter {
                    length = id + 2;
                }
            }
            // A literal of a built-in type, whose digits are no length.
            b'L' if bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase) => length = mangled[at..].find('E')? + 1,
            _ => {}
        }
        rewritten += mangled.get(at..at.checked_add(length)?)?;
        at += length;
    }
    let text = with_options(&rewritten, DemangleOptions::new().no_return_type())?;
    let close = text.rfind(')')?;
    let mut depth = 0;
    let open = text[..=close].rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    })?;
    Some(text[open..=close].to_string())
}

#[cfg(test)]
mod tests {
    use super::generic_signature;

    #[test]
    fn a_mangled_name_gives_the_templates_own_parameters() {
        assert_eq!(generic_signature("_Z6largerIiET_S0_S0_").unwrap(), "(__T0, __T0)");
        assert_eq!(generic_signature("_Z5timesILi3EEii").unwrap(), "(int)");
        assert_eq!(generic_signature("_Z3getIidEvRK3BoxIT0_EPT_i").unwrap(), "(Box<__T1> const&, __T0*, int)");
    }
}
