//! Finds by mangled name what an optimised build's debug info does not link.

use std::path::Path;

use gimli::constants::*;
use offsight_image::Die;

use crate::dwarf_types::described_type;
use crate::{Class, Db, Entry, Realm};

/// clang may put a class under an empty entry in place of its function. `method` is the symbol of one of its methods,
/// which starts with that of the function.
pub(super) fn function_around<'a>(stand_in: &Die<'a>, method: &str) -> Option<Die<'a>> {
    let inner =
        method.strip_prefix("_ZZ").filter(|_| stand_in.tag() == DW_TAG_subprogram && stand_in.name().is_none())?;
    let is_around = |function: &Die<'_>| {
        let encoding = match function.linkage_name().and_then(|symbol| symbol.strip_prefix("_Z")) {
            Some(encoding) => Some(encoding.to_string()),
            None => function.name().map(|name| format!("{}{name}", name.len())),
        };
        !function.is_declaration()
            && !function.has(DW_AT_abstract_origin)
            && encoding.and_then(|encoding| inner.strip_prefix(&encoding)).is_some_and(|rest| rest.starts_with('E'))
    };
    let root = std::iter::successors(Some(stand_in.clone()), Die::parent).last()?;
    root.descendants_with(|tag| tag == DW_TAG_subprogram).find(is_around)
}

/// The host's copy of a kernel's closure, from the unit of the same source file. DPC++ gives both one name.
pub(crate) fn host_closure_named(db: &dyn Db, kernel: Entry, name: &str) -> Option<Class> {
    let module = *Realm::Host.modules(db).first()?;
    let (host, device) = (module.debug_info(db)?, kernel.module(db).debug_info(db)?);
    let file = |root: &Die<'_>| Some(Path::new(root.name()?).file_name()?.to_owned());
    let source = file(&device.root(kernel.die(db).declaration().id().unit)?)?;
    let units =
        host.units().iter().filter_map(|unit| host.root(*unit)).filter(|root| file(root).as_ref() == Some(&source));
    let classes = units.flat_map(|root| root.descendants_with(|tag| tag == DW_TAG_class_type));
    let mut named = classes.filter(|class| class.name() == Some(name));
    let only = named.next().filter(|_| named.next().is_none())?;
    described_type(db, Entry::of(db, module, &only)).class()
}
