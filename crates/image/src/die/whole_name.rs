//! Puts back the template arguments that clang's `-gsimple-template-names` leaves out of names.
//!
//! clang does so only where the entries of the template's parameters tell all that the name would. The result is
//! spelled exactly as clang would have, since units with and without the flag meet in one program.

use std::sync::{Mutex, OnceLock};

use gimli::constants::*;
use rustc_hash::FxHashMap;

use crate::unit::Unit;
use crate::{DebugInfo, Die, base_name};

/// Of types and their names within each other, so a template's argument counts twice. Damaged entries may form a cycle.
const MAX_DEPTH: u32 = 200;
const MAX_LENGTH: usize = 1 << 20;
/// How much text a unit may cause for each of its own bytes, beyond the longest name.
const MAX_GROWTH: usize = 256;

/// The names of one unit that were asked for.
#[derive(Default)]
pub(crate) struct WholeNames {
    may_be_simple: OnceLock<bool>,
    known: Mutex<Known>,
    texts: boxcar::Vec<Box<str>>,
}

#[derive(Default)]
struct Known {
    /// From an entry's offset to the index of its text. `None` if an argument cannot be spelled.
    indices: FxHashMap<u32, Option<usize>>,
    spent: usize,
}

fn is_parameter(tag: DwTag) -> bool {
    [
        DW_TAG_template_type_parameter,
        DW_TAG_template_value_parameter,
        DW_TAG_GNU_template_template_param,
        DW_TAG_GNU_template_parameter_pack,
    ]
    .contains(&tag)
}

fn is_class(tag: DwTag) -> bool {
    [DW_TAG_structure_type, DW_TAG_class_type, DW_TAG_union_type].contains(&tag)
}

/// Whether clang may have written the unit. A type unit does not say.
pub(crate) fn may_be_simple(info: &DebugInfo, unit: &Unit) -> bool {
    *unit.whole_names.may_be_simple.get_or_init(|| {
        let root = Die::read(info, unit, unit.raw.header.root_offset().0 as u32);
        let producer = root.and_then(|root| root.string(DW_AT_producer));
        producer.is_none_or(|it| (it.contains("clang") || it.starts_with("Intel(R)")) && !it.contains("rustc"))
    })
}

/// Looks at the first `most` children. Most entries are no templates, and this needs no tree of their unit.
fn has_parameter(unit: &Unit, offset: u32, most: usize) -> Option<bool> {
    let mut entries = unit.raw.entries_raw(Some(gimli::UnitOffset(offset as usize))).ok()?;
    let mut seen = 0;
    loop {
        let depth = entries.next_depth();
        if let Some(abbreviation) = entries.read_abbreviation().ok()? {
            seen += usize::from(depth == 1);
            if depth == 1 && (is_parameter(abbreviation.tag()) || seen == most) {
                return Some(is_parameter(abbreviation.tag()));
            }
            entries.skip_attributes(abbreviation.attributes()).ok()?;
        }
        if entries.next_depth() <= 0 {
            return Some(false);
        }
    }
}

/// A class's template parameters come before its members.
pub(crate) fn starts_with_parameter(unit: &Unit, offset: u32) -> bool {
    has_parameter(unit, offset, 1) == Some(true)
}

fn lacks_arguments(die: &Die<'_>, name: &str) -> bool {
    let tag = die.tag();
    let is_candidate = is_class(tag) || tag == DW_TAG_subprogram || tag == DW_TAG_template_alias;
    // Where a unit names no producer, a column shows that it is g++'s.
    if !is_candidate || !die.has_children() || die.has(DW_AT_decl_column) || !may_be_simple(die.info, die.unit) {
        return false;
    }
    // A conversion function's name is never simple.
    if base_name(name).len() < name.len() || name.starts_with("operator ") && name.ends_with('>') {
        return false;
    }
    if is_class(tag) {
        return starts_with_parameter(die.unit, die.id().offset);
    }
    // `I` opens the arguments in a mangled name.
    die.string(DW_AT_linkage_name).is_none_or(|symbol| symbol.contains('I'))
        && has_parameter(die.unit, die.id().offset, usize::MAX) == Some(true)
}

/// `name` is the entry's own `DW_AT_name`.
pub(super) fn of<'a>(die: &Die<'a>, name: &'a str) -> &'a str {
    completed(die, name, 0).unwrap_or(name)
}

fn completed<'a>(die: &Die<'a>, name: &'a str, depth: u32) -> Option<&'a str> {
    if !lacks_arguments(die, name) {
        return Some(name);
    }
    let (names, offset) = (&die.unit.whole_names, die.id().offset);
    let known = names.known.lock().ok()?;
    if let Some(index) = known.indices.get(&offset) {
        return names.texts.get((*index)?).map(|text| &**text);
    }
    if depth > MAX_DEPTH || known.spent > MAX_LENGTH + MAX_GROWTH * die.unit.raw.header.length_including_self() {
        return None;
    }
    drop(known);
    let mut speller = Speller { depth, spent: 0 };
    let index = speller.with_arguments(die, name).map(|text| names.texts.push(text.into()));
    let mut known = names.known.lock().ok()?;
    known.spent += speller.spent;
    // Inside another name, it may only have been too deep.
    if index.is_some() || depth == 0 {
        known.indices.insert(offset, index);
    }
    names.texts.get(index?).map(|text| &**text)
}

/// Spells one name.
struct Speller {
    depth: u32,
    /// The text so far, and a little for each entry that was read.
    spent: usize,
}

/// The entry that an attribute names, in its type unit if it has one. The inner `None` is `void`.
fn type_at<'a>(die: &Die<'a>, attribute: DwAt) -> Option<Option<Die<'a>>> {
    if !die.has(attribute) {
        return Some(None);
    }
    Some(Some(defined(die.reference(attribute)?)))
}

fn defined(die: Die<'_>) -> Die<'_> {
    die.reference(DW_AT_signature).unwrap_or(die)
}

fn qualifier(tag: DwTag) -> Option<usize> {
    [DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type].iter().position(|known| *known == tag)
}

fn qualifiers(present: [bool; 3]) -> String {
    let words = ["const", "volatile", "__restrict"].into_iter().zip(present);
    words.filter_map(|(word, is_present)| is_present.then_some(word)).collect::<Vec<_>>().join(" ")
}

/// Puts a word before a declarator.
fn before(word: &str, declarator: &str) -> String {
    let is_apart = !word.is_empty() && !declarator.is_empty() && !declarator.starts_with('[');
    format!("{word}{}{declarator}", if is_apart { " " } else { "" })
}

/// As clang prints a character.
fn character(prefix: &str, code: u32) -> String {
    let escapes = b"\\\\''\x07a\x08b\x0cf\nn\rr\tt\x0bv".as_chunks::<2>().0;
    let text = match escapes.iter().find(|[own, _]| u32::from(*own) == code) {
        Some([_, letter]) => format!("\\{}", char::from(*letter)),
        None if (0x20..0x7f).contains(&code) => char::from(code as u8).to_string(),
        None if code < 0x100 => format!("\\x{code:02x}"),
        None if code <= 0xffff => format!("\\u{code:04x}"),
        None => format!("\\U{code:08x}"),
    };
    format!("{prefix}'{text}'")
}

impl Speller {
    fn spend(&mut self, amount: usize) -> Option<()> {
        self.spent += amount;
        (self.spent <= MAX_LENGTH).then_some(())
    }

    fn with_arguments(&mut self, die: &Die<'_>, name: &str) -> Option<String> {
        self.spend(name.len())?;
        let mut arguments = Vec::new();
        for parameter in die.children_with(is_parameter) {
            if parameter.tag() == DW_TAG_GNU_template_parameter_pack {
                for element in parameter.children() {
                    arguments.push(self.argument(&element)?);
                }
            } else {
                arguments.push(self.argument(&parameter)?);
            }
        }
        let list = arguments.join(", ");
        Some(format!("{name}<{list}{}>", if list.ends_with('>') { " " } else { "" }))
    }

    #[allow(non_upper_case_globals)]
    fn argument(&mut self, parameter: &Die<'_>) -> Option<String> {
        match parameter.tag() {
            DW_TAG_template_type_parameter => self.type_of(parameter, DW_AT_type),
            DW_TAG_template_value_parameter => self.value(parameter),
            _ => parameter
                .string(DW_AT_GNU_template_name)
                .filter(|name| self.spend(name.len()).is_some())
                .map(String::from),
        }
    }

    /// The type of an entry, under its aliases and qualifiers.
    fn plain_type<'a>(die: &Die<'a>) -> Option<Die<'a>> {
        let is_wrapper = |tag| tag == DW_TAG_typedef || tag == DW_TAG_template_alias || qualifier(tag).is_some();
        let types = std::iter::successors(type_at(die, DW_AT_type)?, |ty| type_at(ty, DW_AT_type)?);
        types.take(MAX_DEPTH as usize).find(|ty| !is_wrapper(ty.tag()))
    }

    fn value(&mut self, parameter: &Die<'_>) -> Option<String> {
        self.spend(16)?;
        let (ty, bits) = (Speller::plain_type(parameter)?, parameter.constant(DW_AT_const_value)?);
        let is_enum = ty.tag() == DW_TAG_enumeration_type;
        let integer = if is_enum { Speller::plain_type(&ty) } else { Some(ty.clone()) };
        let is_signed = match integer.as_ref().and_then(Die::encoding) {
            Some(encoding) => encoding == DW_ATE_signed || encoding == DW_ATE_signed_char,
            // A declared enum has no underlying type.
            None => matches!(bits, crate::Constant::Signed(_)),
        };
        let size = integer.and_then(|it| it.unsigned(DW_AT_byte_size)).or(ty.unsigned(DW_AT_byte_size)).unwrap_or(8);
        let unused = 128 - 8 * size.clamp(1, 16) as u32;
        let code = bits.bits() << unused >> unused;
        let number = if is_signed { ((code << unused).cast_signed() >> unused).to_string() } else { code.to_string() };
        if is_enum {
            return Some(format!("({}){number}", self.qualified(&ty)?));
        }
        let name =
            ty.string(DW_AT_name).filter(|_| ty.tag() == DW_TAG_base_type && ty.encoding() != Some(DW_ATE_float))?;
        Some(match name {
            "bool" => (code != 0).to_string(),
            "int" => number,
            "unsigned int" => number + "U",
            "long" => number + "L",
            "unsigned long" => number + "UL",
            "long long" => number + "LL",
            "unsigned long long" => number + "ULL",
            "char" => character("", code as u32),
            "signed char" | "unsigned char" => character(&format!("({name})"), code as u32),
            "wchar_t" => character("L", code as u32),
            "char8_t" => character("u8", code as u32),
            "char16_t" => character("u", code as u32),
            "char32_t" => character("U", code as u32),
            _ => format!("({name}){number}"),
        })
    }

    /// A class's or an enum's name, with the namespaces and classes around it.
    fn qualified(&mut self, ty: &Die<'_>) -> Option<String> {
        let (mut parts, mut scope) = (Vec::new(), ty.clone());
        loop {
            let part = match scope.with_origins().find_map(|die| Some((die.string(DW_AT_name)?, die))) {
                Some((name, die)) => completed(&die, name, self.depth + 1)?,
                None if scope.tag() == DW_TAG_namespace => "(anonymous namespace)",
                None => return None,
            };
            self.spend(part.len() + 16)?;
            parts.push(part);
            // clang says nothing of the function that a local class is in.
            let is_scope = |outer: &Die<'_>| outer.tag() == DW_TAG_namespace || is_class(outer.tag());
            let Some(outer) = scope.declaration().parent().filter(is_scope) else { break };
            scope = defined(outer);
        }
        parts.reverse();
        Some(parts.join("::"))
    }

    fn type_of(&mut self, holder: &Die<'_>, attribute: DwAt) -> Option<String> {
        if self.depth >= MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let text = self.spelled(type_at(holder, attribute)?);
        self.depth -= 1;
        text
    }

    /// The parameters of a function's type, and what follows them.
    fn signature(&mut self, function: &Die<'_>, mut own: [bool; 3]) -> Option<String> {
        let mut parameters = Vec::new();
        for parameter in function.children() {
            self.spend(4)?;
            if parameter.tag() == DW_TAG_unspecified_parameters {
                parameters.push("...".to_string());
            } else if parameter.flag(DW_AT_artificial) {
                // The qualifiers of a member function are those of what `this` points to.
                let object = type_at(&Speller::plain_type(&parameter)?, DW_AT_type)?;
                let wrappers = std::iter::successors(object, |ty| type_at(ty, DW_AT_type)?).take(own.len());
                wrappers.map_while(|ty| qualifier(ty.tag())).for_each(|index| own[index] = true);
            } else {
                parameters.push(self.type_of(&parameter, DW_AT_type)?);
            }
        }
        let references = [(DW_AT_reference, " &"), (DW_AT_rvalue_reference, " &&")];
        let reference = references.into_iter().find(|(flag, _)| function.flag(*flag)).map_or("", |(_, text)| text);
        Some(before(&format!("({})", parameters.join(", ")), &qualifiers(own)) + reference)
    }

    /// Builds the declarator from the outermost type inwards, until a type has a name.
    #[allow(non_upper_case_globals)]
    fn spelled(&mut self, mut next: Option<Die<'_>>) -> Option<String> {
        let (mut declarator, mut pending, mut is_pointer) = (String::new(), [false; 3], false);
        let name = loop {
            self.spend(declarator.len() + 8)?;
            let Some(ty) = next else { break "void".to_string() };
            match ty.tag() {
                tag if let Some(index) = qualifier(tag) => pending[index] = true,
                DW_TAG_typedef | DW_TAG_template_alias => {}
                DW_TAG_pointer_type
                | DW_TAG_reference_type
                | DW_TAG_rvalue_reference_type
                | DW_TAG_ptr_to_member_type => {
                    let sign = match ty.tag() {
                        DW_TAG_pointer_type => "*".into(),
                        DW_TAG_reference_type => "&".into(),
                        DW_TAG_rvalue_reference_type => "&&".into(),
                        _ => self.type_of(&ty, DW_AT_containing_type)? + "::*",
                    };
                    declarator = sign + &before(&qualifiers(std::mem::take(&mut pending)), &declarator);
                    is_pointer = true;
                }
                DW_TAG_array_type | DW_TAG_subroutine_type => {
                    if std::mem::take(&mut is_pointer) {
                        declarator = format!("({declarator})");
                    }
                    if ty.tag() == DW_TAG_subroutine_type {
                        declarator += &self.signature(&ty, std::mem::take(&mut pending))?;
                    } else if ty.flag(DW_AT_GNU_vector) {
                        return None;
                    }
                    for range in ty.children_with(|tag| tag == DW_TAG_subrange_type) {
                        self.spend(8)?;
                        declarator += &range.unsigned(DW_AT_count).map_or("[]".into(), |count| format!("[{count}]"));
                    }
                }
                DW_TAG_base_type | DW_TAG_unspecified_type => {
                    let name = ty.string(DW_AT_name)?;
                    self.spend(name.len())?;
                    break if name == "decltype(nullptr)" { "std::nullptr_t" } else { name }.to_string();
                }
                tag if is_class(tag) || tag == DW_TAG_enumeration_type => break self.qualified(&ty)?,
                _ => return None,
            }
            next = type_at(&ty, DW_AT_type)?;
        };
        Some(before(&before(&qualifiers(pending), &name), &declarator))
    }
}
