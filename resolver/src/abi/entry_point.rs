//! Where a function can be entered, and whether its code still does what its declaration says.

use std::sync::Arc;

use gimli::constants::*;
use offsight_grammar::Span;
use offsight_image::{Die, Symbol, SymbolKind};

use crate::function::{self, Body};
use crate::{BaseOffset, Code, Db, Diagnostic, Entry, Module, Node, Outcome, Role, Step, Use};

/// A symbol with one of these suffixes was only renamed. Any other suffix marks an optimiser's clone.
const RENAMINGS: [&str; 5] = ["llvm.", "lto_priv.", "__uniq.", "localalias", "ifunc"];

/// The entry that describes a function's code.
pub(crate) fn definition(db: &dyn Db, entry: Entry) -> Option<Entry> {
    let Body::At(module, address) = function::body(db, entry) else { return None };
    Some(Entry::of(db, module, module.debug_info(db)?.scopes_at(address).first()?))
}

fn is_clone(symbol: &Symbol<'_>) -> bool {
    let suffixes = symbol.name.match_indices('.').map(|(at, _)| &symbol.name[at + 1..]);
    let mut words = suffixes.filter(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
    words.any(|rest| !RENAMINGS.iter().any(|renaming| rest.starts_with(renaming)))
}

/// Whether the optimiser saw every caller, and so may have assumed things about the arguments.
fn is_tailored(db: &dyn Db, module: Module, code: &Die<'_>, symbol: Option<Symbol<'_>>) -> bool {
    let unit = module.debug_info(db).and_then(|info| info.root(code.id().unit));
    let producer = unit.and_then(|unit| unit.string(DW_AT_producer)).unwrap_or_default();
    let is_optimised = match producer.starts_with("GNU") && producer.contains(" -") {
        true => {
            producer.split(' ').rfind(|flag| flag.starts_with("-O")).is_some_and(|flag| !matches!(flag, "-O0" | "-Og"))
        }
        false => {
            !producer.starts_with("GNU") && (code.flag(DW_AT_call_all_calls) || code.flag(DW_AT_GNU_all_call_sites))
        }
    };
    let is_internal = !code.is_external() || producer.starts_with("GNU GIMPLE");
    is_optimised && is_internal && symbol.is_none_or(|symbol| !symbol.global)
}

/// With virtual bases, only the complete-object constructor `C1` will do: `C2` leaves them out.
fn complete_constructor(db: &dyn Db, module: Module, address: u64) -> Option<u64> {
    let image = module.image(db);
    let name = image.symbol_at(address)?.name;
    let spelled = offsight_image::demangle(name);
    let complete = |(at, _): (usize, &str)| {
        let other = format!("{}C1{}", &name[..at], &name[at + 2..]);
        image.symbol_named(&other).filter(|_| offsight_image::demangle(&other) == spelled)
    };
    match name.match_indices("C2").find_map(complete) {
        Some(symbol) => Some(symbol.address),
        None => (!["C2E", "C2I", "C2B"].iter().any(|mark| name.contains(mark))).then_some(address),
    }
}

/// The step that yields the address to call from the code of `user`.
pub(crate) fn entry_point(db: &dyn Db, entry: Entry, user: Module, span: Span) -> Outcome<Node> {
    let name = || function::declarator(db, entry);
    let lacking = |code, why: &str| Diagnostic::new(code, format!("`{}` {why}", name()), span);
    let code = function::code(db, entry, user, Use::Call).map_err(|why| why.at(span))?;
    let Body::At(module, mut address) = code else {
        return Err(lacking(Code::NeverInstantiated, "has no code in the binary"));
    };
    let (image, die) = (module.image(db), entry.die(db));
    if image.machine().is_none() {
        return Err(lacking(Code::NeedsGpu, "has only the GPU's machine code, which cannot run here"));
    }
    let is_runtime = module.role(db) == Role::Runtime;
    let linked =
        die.linkage_name().or(die.name().filter(|_| die.is_external() && function::owner(db, entry).is_none()));
    // A library may have several versions of a symbol.
    let bound = |name| image.dynamic().versions_of(name).map(|it| it.symbol).find(|it| it.address == address);
    let named = linked
        .and_then(|name| {
            bound(name).or_else(|| if is_runtime { image.exported_symbol(name) } else { image.symbol_named(name) })
        })
        .filter(|symbol| symbol.kind == SymbolKind::Function && symbol.global);
    if let Some(symbol) = named {
        address = symbol.address;
    }
    let constructed = function::owner(db, entry).filter(|class| class.name(db) == function::function(db, entry).name);
    let has_virtual_base = constructed
        .into_iter()
        .flat_map(|class| class.subobjects(db))
        .any(|(_, path)| path.last().is_some_and(|base| matches!(base.offset, BaseOffset::Virtual(_))));
    if has_virtual_base {
        address = complete_constructor(db, module, address)
            .ok_or_else(|| lacking(Code::NeverInstantiated, "was emitted only for use by derived classes"))?;
    }
    if !is_runtime || named.is_none() && !entry.die(db).is_declaration() {
        let symbol = named.or_else(|| image.symbol_at(address));
        let code = module.debug_info(db).and_then(|info| info.scopes_at(address).into_iter().next());
        let convention = code.as_ref().and_then(|code| code.inherited(|die| die.unsigned(DW_AT_calling_convention)));
        let is_changed = symbol.is_some_and(|symbol| is_clone(&symbol) || symbol.address != address)
            || convention == Some(DW_CC_nocall.0.into())
            || code.is_some_and(|code| is_tailored(db, module, &code, symbol));
        if is_changed {
            let why = "was optimised for its callers, so its code may not take these arguments";
            return Err(lacking(Code::InlinedEverywhere, why)
                .help("mark it `[[gnu::used]]` and not `static`, or build with -O0"));
        } else if module.role(db) != Role::Device && convention.is_some_and(|how| how != u64::from(DW_CC_normal.0)) {
            return Err(lacking(Code::Unsupported, "has a calling convention other than the platform's"));
        }
    }
    Ok(Arc::new(Step::Address(module, address)))
}
