//! A type's definition and layout, as text.

use offsight_resolver::scalar;
use offsight_resolver::{Base, BaseOffset, Db, Entry, Field, Kind, Layout, Type, enumeration};

use crate::escape;

/// How deep anonymous structs and unions are opened.
const MAX_DEPTH: usize = 8;
const MAX_LINES: usize = 4096;

/// Says what a type is: a class with its bases, members, offsets and holes, or an enum with its enumerators.
pub fn describe(db: &dyn Db, ty: Type) -> String {
    let name = ty.spell_for_source(db);
    let size = match (ty.size(db), ty.alignment(db)) {
        (Some(size), Some(alignment)) => format!("  // size {size}, alignment {alignment}"),
        (Some(size), None) => format!("  // size {size}"),
        (None, _) => String::new(),
    };
    let mut lines = Vec::new();
    match ty.kind {
        Kind::Class(class) => match class.layout(db).and_then(|layout| Some((layout, layout.definition?))) {
            Some((layout, definition)) => {
                lines.push(format!("{} {name} {{{size}", keyword(db, definition)));
                members(db, layout, 0, 1, &mut lines);
                lines.push("}".to_string());
            }
            None => lines.push(format!("{name}  // the debug info does not define it")),
        },
        Kind::Enum(entry) => {
            let (enumeration, underlying) = (enumeration(db, entry), enumeration(db, entry).underlying);
            lines.push(format!(
                "enum {}{name} : {} {{{size}",
                if enumeration.is_scoped { "class " } else { "" },
                underlying.text()
            ));
            lines.extend(
                enumeration
                    .enumerators
                    .iter()
                    .map(|(name, value)| format!("    {name} = {},", scalar::text(underlying.scalar, *value))),
            );
            lines.push("}".to_string());
        }
        _ => lines.push(name + &size),
    }
    if lines.len() > MAX_LINES {
        lines.truncate(MAX_LINES);
        lines.push("...".to_string());
    }
    lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n")
}

fn keyword(db: &dyn Db, definition: Entry) -> &'static str {
    match definition.die(db).tag() {
        gimli::DW_TAG_union_type => "union",
        gimli::DW_TAG_class_type => "class",
        _ => "struct",
    }
}

fn amount(bits: u128) -> String {
    let (count, unit) = if bits.is_multiple_of(8) { (bits / 8, "byte") } else { (bits, "bit") };
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

fn involves_virtual_base(db: &dyn Db, base: &Base) -> bool {
    let inherited = base.class.subobjects(db).iter().flat_map(|(_, path)| path);
    inherited.chain([base]).any(|base| matches!(base.offset, BaseOffset::Virtual(_)))
}

fn members(db: &dyn Db, layout: &Layout, start: u64, depth: usize, lines: &mut Vec<String>) {
    let indent = "    ".repeat(depth);
    let row = |declaration: String, place: String| format!("{:<44}  // {place}", format!("{indent}{declaration}"));
    // In bits. A member may lie in a base's padding, so an offset below this is no error.
    let mut end = 0;
    let mut is_end_known = true;
    for base in &layout.bases {
        let (name, size) = (Type::from(base.class).spell(db), Type::from(base.class).size(db));
        // A class's size includes its virtual bases, which lie elsewhere here.
        let size = size.filter(|_| !involves_virtual_base(db, base));
        match (base.offset, size) {
            (BaseOffset::Fixed(offset), Some(size)) => {
                lines.push(row(
                    format!("<{name}>"),
                    format!("offset {}, size {size}, base", start.wrapping_add(offset)),
                ));
                end = end.max((u128::from(offset) + u128::from(size)) * 8);
            }
            (BaseOffset::Fixed(offset), None) => {
                lines.push(row(format!("<{name}>"), format!("offset {}, base", start.wrapping_add(offset))));
                is_end_known = false;
            }
            (BaseOffset::Virtual(_), _) => lines.push(row(format!("<{name}>"), "virtual base".to_string())),
        }
    }
    for field in &layout.fields {
        if lines.len() > MAX_LINES {
            return;
        }
        let size = field.ty.size(db);
        let first = u128::from(field.offset) * 8 + field.bits.map_or(0, |bits| u128::from(bits.shift));
        if is_end_known && first > end {
            lines.push(row(String::new(), format!("hole of {}", amount(first - end))));
        }
        end = end.max(first + field.bits.map_or(u128::from(size.unwrap_or(0)) * 8, |bits| bits.width.into()));
        is_end_known = size.is_some();
        let offset = start.wrapping_add(field.offset);
        let place = match (field.bits, size) {
            (Some(bits), _) => format!("offset {offset}, bit {}", bits.shift),
            (None, Some(size)) => format!("offset {offset}, size {size}"),
            (None, None) => format!("offset {offset}"),
        };
        let anonymous =
            field.ty.class().filter(|_| field.name.is_none() && depth < MAX_DEPTH).and_then(|class| class.layout(db));
        match anonymous.and_then(|inner| Some((inner, inner.definition?))) {
            Some((inner, definition)) => {
                lines.push(row(format!("{} {{", keyword(db, definition)), place));
                members(db, inner, offset, depth + 1, lines);
                lines.push(format!("{indent}}};"));
            }
            None => lines.push(row(declaration(db, field), place)),
        }
    }
    let size = u128::from(layout.size) * 8;
    if is_end_known && end > 0 && size > end && !layout.bases.iter().any(|base| involves_virtual_base(db, base)) {
        lines.push(row(String::new(), format!("padding of {}", amount(size - end))));
    }
}

fn declaration(db: &dyn Db, field: &Field) -> String {
    if field.is_vtable_pointer {
        return "<vtable pointer>".to_string();
    }
    let width = field.bits.map(|bits| format!(" : {}", bits.width)).unwrap_or_default();
    format!("{}{width};", field.ty.declare(db, field.name.as_deref().unwrap_or_default()))
}
