//! Puts an optimised kernel's function object together again, from the block in which the runtime passes its arguments.
//!
//! The compiler makes a parameter of each member, and four of an accessor. Those that the kernel reads lie in the block
//! in order: a scalar at a multiple of its size, and a class with no alignment.

use std::ops::Range;

use gimli::constants::*;
use offsight_image::Die;
use offsight_resolver::{BaseOffset, Class, Code, Db, Entry, Outcome, Type, variable};

use super::launch::Launch;
use super::{UNOPTIMISED, registry};
use crate::context::Context;
use crate::location::{self, Environment, Piece, Place, lost};
use crate::scratch::Object;
use crate::{Process, memory, refusal};

const MAX_SIZE: u64 = 1 << 16;
/// Bounds the walk over a class, which damaged debug info can make cyclic.
const MAX_PARTS: usize = 1 << 12;
const MAX_DEPTH: usize = 32;
const PREFIX: &str = "_arg_";

pub(super) struct Parameter {
    pub entry: Entry,
    size: u64,
    /// `None` if it is not passed, or not as the kernel sees it.
    pub bytes: Option<Vec<u8>>,
}

/// What a run of parameters stands for.
struct Part {
    /// As the user would name it, from the function object.
    name: String,
    ty: Type,
    offset: u64,
    first: usize,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Copied,
    /// A pointer, the accessed range, the buffer's range and the offset.
    Accessor,
    /// The same, but the block has a count of bytes in the pointer's place.
    LocalAccessor,
    /// A class that the kernel makes from its parameters in some other way, such as a stream.
    Built,
}

pub(super) struct Arguments {
    pub parameters: Vec<Parameter>,
    parts: Vec<Part>,
    pub object: Class,
    /// The count of bytes that was passed for each local accessor, by its first parameter.
    local_bytes: Vec<(usize, u64)>,
}

/// The entry's own copy of the function object.
pub(super) fn function_object(db: &dyn Db, entry: Entry) -> Option<Class> {
    let own = entry.die(db).children_with(|tag| tag == DW_TAG_variable).find(|local| !local.is_artificial())?;
    variable(db, Entry::of(db, entry.module(db), &own)).ty.class()
}

pub(super) fn is_sycls(db: &dyn Db, ty: Type, names: &[&str]) -> bool {
    ty.class().is_some_and(|class| names.contains(&class.name(db))) && ty.unqualified().spell(db).starts_with("sycl::")
}

/// The offset and the type of a member, also of a base or an anonymous union.
pub(super) fn member(db: &dyn Db, ty: Type, path: &[&str]) -> Option<(u64, Type)> {
    fn find(db: &dyn Db, ty: Type, name: &str, depth: usize) -> Option<(u64, Type)> {
        let (layout, depth) = (ty.class()?.layout(db)?, depth.checked_sub(1)?);
        if let Some(field) = layout.fields.iter().find(|field| field.name.as_deref() == Some(name)) {
            return Some((field.offset, field.ty));
        }
        let mut unnamed = inner_objects(db, ty).into_iter().filter(|(name, ..)| name.is_none());
        unnamed.find_map(|(_, outer, ty)| find(db, ty, name, depth).map(|(inner, ty)| (outer.wrapping_add(inner), ty)))
    }
    path.iter().try_fold((0_u64, ty), |(outer, ty), name| {
        find(db, ty, name, 4).map(|(inner, ty)| (outer.wrapping_add(inner), ty))
    })
}

/// A class's bases, which have no name, and then its fields.
pub(super) fn inner_objects(db: &dyn Db, ty: Type) -> Vec<(Option<&str>, u64, Type)> {
    let Some(layout) = ty.class().and_then(|class| class.layout(db)) else { return Vec::new() };
    let bases = layout.bases.iter().filter_map(|base| match base.offset {
        BaseOffset::Fixed(offset) => Some((None, offset, base.class.into())),
        BaseOffset::Virtual(_) => None,
    });
    bases.chain(layout.fields.iter().map(|field| (field.name.as_deref(), field.offset, field.ty))).collect()
}

/// Pairs the function object's members with the parameters, which are named after them.
struct Pairing<'a> {
    db: &'a dyn Db,
    /// Each parameter's name and type.
    declared: Vec<(&'a str, Type)>,
    sizes: Vec<u64>,
    parts: Vec<Part>,
    budget: usize,
}

impl Pairing<'_> {
    fn holds_accessor(&mut self, ty: Type, depth: usize) -> Option<bool> {
        let (db, depth) = (self.db, depth.checked_sub(1)?);
        self.budget = self.budget.checked_sub(1)?;
        if is_sycls(db, ty, &["accessor", "local_accessor"]) {
            return Some(true);
        }
        let element = ty.elements(db).map(|(element, _)| element);
        for inner in element.into_iter().chain(inner_objects(db, ty).into_iter().map(|(.., ty)| ty)) {
            if self.holds_accessor(inner, depth)? {
                return Some(true);
            }
        }
        Some(false)
    }

    /// How many of the next parameters are named after this member.
    fn named_after(&self, member: &str) -> usize {
        let is_own = |(name, _): &&(&str, Type)| name.strip_prefix(PREFIX) == Some(member);
        self.declared[self.sizes.len()..].iter().take_while(is_own).count()
    }

    fn take(&mut self, (name, offset, ty): (&str, u64, Type), form: Form, count: usize) -> Option<()> {
        let first = self.sizes.len();
        for (_, declared) in self.declared.get(first..first + count)? {
            // The wrapper of an array, or of a class with pointers, is only declared.
            let size = if form == Form::Copied { ty.size(self.db)? } else { declared.size(self.db)? };
            self.sizes.push(Some(size).filter(|size| declared.size(self.db).is_none_or(|own| own == *size))?);
        }
        self.parts.push(Part { name: name.to_string(), ty, offset, first, form });
        Some(())
    }

    fn members(&mut self, (name, offset, ty): (&str, u64, Type), depth: usize) -> Option<()> {
        let layout = ty.class()?.layout(self.db).filter(|layout| !layout.is_union)?;
        if layout.fields.iter().any(|field| field.bits.is_some()) {
            return None;
        }
        for (member, inner, ty) in inner_objects(self.db, ty) {
            let path = [name, member.unwrap_or_default()].join(".");
            self.object((path.trim_matches('.'), offset.checked_add(inner)?, ty), member.unwrap_or("_base"), depth)?;
        }
        Some(())
    }

    fn object(&mut self, whole: (&str, u64, Type), member: &str, depth: usize) -> Option<()> {
        let (db, (name, offset, ty), depth) = (self.db, whole, depth.checked_sub(1)?);
        // The capture of `*this` has no name of its own.
        let named = self.named_after(member).max(self.named_after(""));
        if is_sycls(db, ty, &["accessor", "local_accessor"]) {
            let is_local = ty.class()?.subobjects(db).iter().any(|(base, _)| base.name(db) == "local_accessor_base");
            return self
                .take(whole, if is_local { Form::LocalAccessor } else { Form::Accessor }, 4)
                .filter(|()| named >= 4);
        }
        if named > 0 && (!self.holds_accessor(ty, MAX_DEPTH)? || is_sycls(db, ty, &["stream"])) {
            let passed = self.declared[self.sizes.len()].1;
            let is_copy = ty.is_scalar() || passed.size(db).is_none() || passed.same_unqualified(db, ty);
            return if is_copy { self.take(whole, Form::Copied, 1) } else { self.take(whole, Form::Built, named) };
        }
        let Some((element, count)) = ty.elements(db) else { return self.members(whole, depth) };
        for index in 0..count? {
            self.budget = self.budget.checked_sub(1)?;
            let offset = offset.checked_add(index.checked_mul(element.size(db)?)?)?;
            self.object((&format!("{name}[{index}]"), offset, element), member, depth)?;
        }
        Some(())
    }
}

impl Arguments {
    pub fn of<'a>(db: &dyn Db, process: &Process, launch: &'a Launch) -> Outcome<&'a Arguments> {
        launch.arguments.get_or_init(|| Arguments::read(db, process, launch)).as_ref().map_err(Clone::clone)
    }

    fn read(db: &dyn Db, process: &Process, launch: &Launch) -> Outcome<Arguments> {
        let unknown = || lost("the kernel's arguments cannot be found in the runtime's memory").help(UNOPTIMISED);
        let call = &launch.entry;
        let ((module, _), function) = call.module.as_ref().zip(call.scopes().next()).ok_or_else(unknown)?;
        let entry_of = |die: Die<'_>| Entry::of(db, *module, &die);
        let entries: Vec<Entry> = function.children_with(|tag| tag == DW_TAG_formal_parameter).map(entry_of).collect();
        let object = function_object(db, entry_of(function.clone())).ok_or_else(unknown)?;
        let declared = entries.iter().map(|entry| variable(db, *entry)).map(|it| (it.name.as_str(), it.ty)).collect();
        let mut pairing = Pairing { db, declared, sizes: Vec::new(), parts: Vec::new(), budget: MAX_PARTS };
        pairing.members(("", 0, object.into()), MAX_DEPTH).ok_or_else(unknown)?;
        let Pairing { declared, mut sizes, parts, .. } = pairing;
        // The buffer of specialisation constants comes last.
        for (name, ty) in &declared[sizes.len()..] {
            sizes.push(ty.size(db).filter(|_| name.starts_with("_arg__")).ok_or_else(unknown)?);
        }

        let dropped = function.name().and_then(|name| registry::dropped_arguments(process, name, entries.len()));
        let (mut places, mut end) = (Vec::<Option<Range<usize>>>::new(), 0_u64);
        for (((_, ty), size), is_dropped) in declared.iter().zip(&sizes).zip(dropped.ok_or_else(unknown)?) {
            if end.max(*size) > MAX_SIZE {
                return Err(unknown());
            }
            let start = if ty.class().is_some() { end } else { end.next_multiple_of(size.next_power_of_two()) };
            places.push((!is_dropped).then_some(start as usize..(start + size) as usize));
            end = if is_dropped { end } else { start + size };
        }
        // The runtime still has the block's address, which confirms its size.
        let address = launch.record.wrapping_sub(end.next_multiple_of(8));
        let runtime = call.position.and_then(|(thread, depth)| process.call(thread, depth + 1)).ok_or_else(unknown)?;
        if !process.machine.preserved.iter().any(|number| runtime.state.registers.word(*number) == Some(address)) {
            return Err(unknown());
        }
        let mut block = vec![0; end as usize];
        memory::read(process.target(), address, &mut block)?;

        let parameter = |((entry, size), place): ((Entry, u64), Option<Range<usize>>)| Parameter {
            entry,
            size,
            bytes: place.map(|place| block[place].to_vec()),
        };
        let mut parameters: Vec<Parameter> = entries.into_iter().zip(sizes).zip(places).map(parameter).collect();
        let mut local_bytes = Vec::new();
        for part in &parts {
            // A pointer among these may be to local memory too.
            let is_pointer = declared[part.first].1.pointee(db).is_some();
            if matches!(part.form, Form::LocalAccessor | Form::Built) && is_pointer {
                local_bytes.extend(parameters[part.first].word(0).map(|count| (part.first, count)));
                parameters[part.first].bytes = None;
            }
        }
        Ok(Arguments { parameters, parts, object, local_bytes })
    }

    /// The function object as the kernel got it.
    pub fn assemble(&self, db: &dyn Db, process: &Process, launch: &Launch) -> Outcome<Object> {
        let mut object = Object::zeroed(Type::from(self.object).size(db).unwrap_or(0).min(MAX_SIZE))?;
        for part in &self.parts {
            let (name, size) = (&part.name, part.ty.size(db).unwrap_or(0));
            // An empty base shares its address with a member.
            if size == 1 && part.ty.class().is_some() && inner_objects(db, part.ty).is_empty() {
                continue;
            }
            let pieces = match part.form {
                Form::Copied => {
                    let what = if name.is_empty() { "this base".to_string() } else { format!("`{name}`") };
                    Some(vec![(0, size, self.parameters[part.first].bytes.clone().ok_or_else(|| unread(&what)))])
                }
                Form::Accessor | Form::LocalAccessor => self.accessor(db, part, &Context::new(process, &launch.entry)),
                Form::Built => None,
            };
            let unknown = || vec![(0, size, Err(format!("`{name}` is optimised out")))];
            for (offset, size, content) in pieces.unwrap_or_else(unknown) {
                let [start, count] = [part.offset.saturating_add(offset), size].map(|bytes| bytes.saturating_mul(8));
                match content {
                    Ok(bytes) => object.set_bits(start, &bytes, 0, count),
                    Err(why) => {
                        let cause = refusal(Code::OptimisedOut, why).help(UNOPTIMISED);
                        object.mark_missing(start..start.saturating_add(count), cause.into());
                    }
                }
            }
        }
        Ok(object)
    }

    /// Does what an accessor's `__init` does. Gives the offset and the size of each member, with its bytes.
    fn accessor(&self, db: &dyn Db, part: &Part, entry: &Context<'_>) -> Option<Vec<(u64, u64, Content)>> {
        let [pointer, accessed, whole, offset] = self.parameters.get(part.first..part.first + 4)? else { return None };
        let (name, is_local) = (&part.name, part.form == Form::LocalAccessor);
        let (data, element) = member(db, part.ty, &["MData"])?;
        let element = element.pointee(db)?.size(db).filter(|size| *size > 0)?;
        let zeros = || Some(vec![0; offset.size as usize]);
        let (first, members) = if is_local {
            // The runtime asks for one byte in place of none.
            let bytes = self.local_bytes.iter().find(|(first, bytes)| *first == part.first && *bytes > 1);
            let count = bytes.filter(|_| accessed.size == 8).map(|(_, bytes)| (bytes / element).to_le_bytes().to_vec());
            (pointer.as_described(db, entry), [zeros(), accessed.bytes.clone().or(count), zeros()])
        } else if part.ty.spell(db).contains("property::no_offset") {
            (pointer.word(0), [accessed.bytes.clone(), whole.bytes.clone(), zeros()])
        } else {
            let skipped = (0..offset.size as usize / 8).try_fold(0_u64, |rows, at| {
                let before = if rows == 0 { 0 } else { rows.wrapping_mul(whole.word(at)?) };
                Some(before.wrapping_add(offset.word(at)?))
            });
            let first =
                pointer.word(0).zip(skipped).map(|(start, count)| start.wrapping_add(count.wrapping_mul(element)));
            (first, [accessed, whole, offset].map(|parameter| parameter.bytes.clone()))
        };
        let no_memory = || format!("the pointer to the elements of `{name}` is optimised out here");
        let mut pieces = vec![(data, 8, first.map(|address| address.to_le_bytes().to_vec()).ok_or_else(no_memory))];
        let names = [("AccessRange", "range"), ("MemRange", if is_local { "range" } else { "buffer's range" })];
        for ((field, what), bytes) in names.into_iter().chain([("Offset", "offset")]).zip(members) {
            let (at, ty) = member(db, part.ty, &["impl", field])?;
            pieces.push((at, ty.size(db)?, bytes.ok_or_else(|| unread(&format!("the {what} of `{name}`")))));
        }
        Some(pieces)
    }
}

/// Some bytes, or why they are not known.
type Content = Result<Vec<u8>, String>;

fn unread(what: &str) -> String {
    format!("{what} is optimised out: the kernel never reads it, so it was not passed")
}

impl Parameter {
    fn word(&self, index: usize) -> Option<u64> {
        self.bytes.as_ref()?.as_chunks().0.get(index).map(|word| u64::from_le_bytes(*word))
    }

    /// A pointer's value where debug info locates it.
    fn as_described(&self, db: &dyn Db, entry: &Context<'_>) -> Option<u64> {
        let location = self.entry.die(db).location(DW_AT_location)?;
        let Piece { place, bits: None, .. } =
            location::pieces(location.at(entry.call.file_address()?)?, entry).next()?
        else {
            return None;
        };
        match place {
            Place::Memory(address) => memory::word(entry.process.target(), address).ok(),
            Place::Register(number) => entry.register(number).ok().map(|content| content as u64),
            Place::Value(bits, _) => Some(bits as u64),
            _ => None,
        }
    }
}
