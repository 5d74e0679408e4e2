//! Compilers for AArch64 give a thread-local no location, so it looks optimised out. Its symbol still has its offset.

use gimli::constants::*;
use offsight_image::{Die, Image, Symbol, SymbolKind, demangle_name};

use super::Variable;
use crate::names::{self, Parent};
use crate::{Db, Entry, Module};

/// The indices of a module's symbols of thread-locals, which are few.
#[salsa::tracked]
fn thread_locals(db: &dyn Db, module: Module) -> Vec<usize> {
    let symbols = module.image(db).symbols().iter().enumerate();
    symbols.filter(|(_, symbol)| symbol.kind == SymbolKind::ThreadLocal).map(|(index, _)| index).collect()
}

fn is_unplaced(die: &Die<'_>) -> bool {
    die.tag() != DW_TAG_formal_parameter && die.inherited(|it| it.location(DW_AT_location)).is_none()
}

/// How the symbols of a function's static variables start, if no other of its variables has this one's name.
fn start_of_symbol(image: &Image, variable: &Die<'_>) -> Option<String> {
    let declared = variable.declaration();
    let function = std::iter::successors(declared.parent(), Die::parent).find(|it| it.tag() == DW_TAG_subprogram)?;
    let own = function.descendants_with(|tag| tag == DW_TAG_variable);
    (own.filter(|other| other.name() == variable.name()).count() == 1).then_some(())?;
    let by_code = || Some(image.symbol_at(function.ranges().first()?.start)?.name);
    let symbol = function.linkage_name().or_else(by_code).or(function.name())?.split('.').next()?;
    Some(
        symbol.strip_prefix("_Z").map_or_else(|| format!("_ZZ{}{symbol}E", symbol.len()), |rest| format!("_ZZ{rest}E")),
    )
}

/// The offset of a variable without a location, if exactly one thread-local symbol is its own.
pub(super) fn offset_by_symbol(db: &dyn Db, entry: Entry, variable: &Variable) -> Option<u64> {
    let (module, die, name) = (entry.module(db), entry.die(db), &variable.name);
    let image = module.image(db);
    if !image.machine()?.has_thread_locals_above || !is_unplaced(&die) || image.elf().thread_locals().is_none() {
        return None;
    }
    let all = thread_locals(db, module).iter().map(|index| &image.symbols()[*index]);
    let mut fitting: Vec<&Symbol<'_>> =
        all.filter(|it| it.name.contains(name) && Some(it.size) == variable.ty.size(db)).collect();
    fitting.first()?;
    match (die.linkage_name(), names::parent(db, entry)) {
        (Some(symbol), _) => fitting.retain(|it| it.name == symbol),
        (None, Parent::Block(_)) => {
            let start = format!("{}{}{name}", start_of_symbol(image, &die)?, name.len());
            // A tag such as `B5cxx11` may follow.
            fitting
                .retain(|it| it.name.strip_prefix(&start).is_some_and(|rest| rest.is_empty() || rest.starts_with('B')));
        }
        (None, _) => {
            let plain = |text: &str| text.replace("(anonymous namespace)::", "").replace("[abi:cxx11]", "");
            let wanted = plain(variable.qualified_name.trim_start_matches("::"));
            fitting.retain(|it| plain(&demangle_name(it.name)) == wanted);
        }
    }
    // The symbol may be that of another unit's namesake, and this one really be gone.
    if !die.is_external() {
        let info = module.debug_info(db)?;
        let mut namesakes = info.find(name).filter_map(|found| info.die(found.id)).filter(is_unplaced);
        let is_rival = |other: Die<'_>| {
            other.tag() == DW_TAG_variable
                && other.id().unit != die.id().unit
                && names::parent(db, entry.sibling(db, &other)) == names::parent(db, entry)
        };
        (!namesakes.any(is_rival)).then_some(())?;
    }
    let first = fitting.first()?.address;
    fitting.iter().all(|other| other.address == first).then_some(first)
}
