//! Which of an object's thunks is the stopped function's.
//!
//! A thunk in a template is compiled once for each instance. The symbol of a local class's member starts with the
//! mangled name of the function around it, so the frame's own symbol picks one.

use object::{Object, ObjectSymbol};

use crate::scaffold::{ENTRY, MARK};

fn symbols_with(object: &[u8], part: &str) -> Vec<String> {
    let Ok(file) = object::File::parse(object) else { return Vec::new() };
    let functions = file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text && symbol.is_definition());
    functions.filter_map(|symbol| symbol.name().ok()).filter(|name| name.contains(part)).map(String::from).collect()
}

/// Whether `local` is declared in the function `outer`. Each variant of a constructor or destructor has its own digit.
fn is_local_to(local: &str, outer: &str) -> bool {
    let outer = outer.split('.').next().unwrap_or(outer).as_bytes();
    let Some((local, outer)) = local.as_bytes().strip_prefix(b"_ZZ").zip(outer.strip_prefix(b"_Z")) else {
        return false;
    };
    let is_variant = |at: usize| {
        at > 0 && b"CD".contains(&outer[at - 1]) && outer[at].is_ascii_digit() && local[at].is_ascii_digit()
    };
    local.get(outer.len()) == Some(&b'E') && (0..outer.len()).all(|at| local[at] == outer[at] || is_variant(at))
}

/// The only symbol, or else the only one that is local to the function.
fn own(mut all: Vec<String>, function: Option<&str>) -> Option<String> {
    if all.len() > 1 {
        all.retain(|symbol| function.is_some_and(|function| is_local_to(symbol, function)));
    }
    all.pop().filter(|_| all.is_empty())
}

pub(crate) fn entry(object: &[u8], function: Option<&str>) -> Option<String> {
    let mut all = symbols_with(object, ENTRY);
    if all.iter().any(|symbol| symbol == ENTRY) {
        return Some(ENTRY.into());
    }
    // The user's lambdas are local to the thunk's.
    all.retain(|symbol| !symbol.contains("__offsight_yield"));
    own(all, function)
}

/// The number that tells the function's instance from the others, if there are others.
pub(crate) fn mark(probe: &[u8], function: Option<&str>) -> Option<u64> {
    let all = symbols_with(probe, MARK);
    let symbol = (all.len() > 1).then(|| own(all, function))??;
    symbol.rsplit_once("__offsight_numberILy")?.1.split('E').next()?.parse().ok()
}

/// A copy in which one function has an address of its own, by which its debug info can be found.
///
/// All of an object's sections start at 0, and g++ records no symbol for a function that has a local type in its name.
pub(crate) fn with_address_for(object: &[u8], function: &str) -> Option<Vec<u8>> {
    const ADDRESS: u64 = 1 << 40;
    type Header = object::elf::SectionHeader64<object::Endianness>;
    let file = object::read::elf::ElfFile64::<object::Endianness>::parse(object).ok()?;
    let table = file.elf_header().e_shoff.get(file.endian()) as usize;
    let section = file.symbol_by_name(function)?.section_index()?.0;
    let at = table + section * size_of::<Header>() + std::mem::offset_of!(Header, sh_addr);
    let mut copy = object.to_vec();
    copy.get_mut(at..at + 8)?.copy_from_slice(&ADDRESS.to_le_bytes());
    Some(copy)
}

#[cfg(test)]
mod tests {
    use super::is_local_to;

    #[test]
    fn an_instance_is_told_by_its_whole_name() {
        assert!(is_local_to("_ZZN3BoxIiE1fEiEN1S5entryEv", "_ZN3BoxIiE1fEi"));
        assert!(is_local_to("_ZZN3BoxIiEC4EiEN1S5entryEv", "_ZN3BoxIiEC2Ei.constprop.0"));
        assert!(!is_local_to("_ZZN3BoxIlE1fEiEN1S5entryEv", "_ZN3BoxIiE1fEi"));
        assert!(!is_local_to("_ZZN3BoxIiE1fEiiEN1S5entryEv", "_ZN3BoxIiE1fEi"));
    }
}
