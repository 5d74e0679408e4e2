//! A request for functions by name.

use offsight_image::base_name;

use super::naming::{launched_by_clang, name_of, parameters_of, rounded_kernel, without_suffix};
use super::spelling::{components, glob, is_word, operator_of, same_name, same_parameters, without_result};

/// Names that mangling abbreviates.
const ABBREVIATED: [&str; 7] =
    ["std", "allocator", "basic_string", "basic_istream", "basic_ostream", "basic_iostream", "string"];

pub struct Pattern {
    text: String,
    /// Without a result type and parameters.
    name: String,
    parameters: Option<String>,
    /// Texts that any matching symbol holds, so that few need demangling.
    pub needles: Vec<String>,
    /// The last identifier as a mangled name has it.
    mangled_base: Option<String>,
    /// The last component, without template arguments.
    pub base: String,
}

impl Pattern {
    pub fn new(text: &str) -> Pattern {
        let is_mangled = text.starts_with("_Z");
        let whole = if is_mangled { text } else { without_result(text) };
        let parts = components(whole);
        let parameters = parts.last().and_then(|last| last.parameters);
        let name = parameters.and_then(|parameters| whole.strip_suffix(parameters)).unwrap_or(whole);
        let plain = parts.iter().map(|part| part.base).filter(|base| operator_of(base).is_none());
        let pieces = plain.flat_map(|base| base.trim_start_matches('~').split('*'));
        let is_literal = |piece: &&str| piece.chars().all(is_word) && !ABBREVIATED.iter().any(|it| it.contains(piece));
        let mut needles: Vec<String> = pieces.filter(is_literal).map(String::from).collect();
        needles.sort_by_key(|needle| usize::MAX - needle.len());
        let last = if is_mangled { name_of(text) } else { name.into() };
        let base = components(&last).last().map_or("", |last| last.base).to_string();
        let base = match operator_of(&base).filter(|symbol| !symbol.starts_with(is_word)) {
            Some(symbol) => format!("operator{symbol}"),
            None => base,
        };
        let is_identifier = !is_mangled && base.chars().all(is_word) && !ABBREVIATED.contains(&&*base);
        Pattern {
            text: text.into(),
            name: name.into(),
            parameters: parameters.map(String::from),
            needles,
            mangled_base: is_identifier.then(|| format!("{}{base}", base.len())),
            base,
        }
    }

    /// The name that debug info has for it, unless that is a glob.
    pub fn debug_name(&self) -> Option<&str> {
        (operator_of(&self.base).is_some() || !self.base.contains('*')).then(|| base_name(&self.base))
    }

    /// False only if the symbol cannot match. It demangles nothing.
    pub fn admits(&self, symbol: &str) -> bool {
        self.needles.iter().all(|needle| symbol.contains(&**needle))
            && self.mangled_base.as_ref().is_none_or(|base| {
                symbol.contains(&**base) || !symbol.starts_with("_Z") || symbol.contains("__device_stub__")
            })
    }

    /// `name` gives the name that the symbol goes by.
    pub fn matches(&self, symbol: &str, name: impl FnOnce() -> String) -> bool {
        if self.text == "*" || self.text == symbol || self.text == without_suffix(symbol) {
            return true;
        }
        if self.text.starts_with("_Z") {
            return glob(&self.text, symbol) || launched_by_clang(symbol).is_some_and(|it| it == self.text);
        }
        let name = name();
        (same_name(&self.name, &name) || rounded_kernel(&name).is_some_and(|inner| same_name(&self.name, inner)))
            && self.parameters.as_ref().is_none_or(|wanted| match parameters_of(symbol) {
                Some(actual) => same_parameters(wanted, &actual),
                // C has no overloads.
                None => !symbol.starts_with("_Z"),
            })
    }
}
