//! Values as text for people.

mod date;
mod pieces;
mod scalar;
mod text;
mod view;

use offsight_resolver::{Arithmetic, Bits, Class, Code, Diagnostic, Kind, Layout, Numeric, Outcome, Scalar, Type};

pub use scalar::Format;
pub use text::escape;

use crate::refusal;
use crate::run::Runner;

const MAX_DEPTH: usize = 12;
/// Once the text is this long, what remains is left out.
const MAX_LENGTH: usize = 16 << 10;
/// The most entries in one pair of braces. A run of equal elements counts once.
const MAX_ENTRIES: u64 = 200;
/// The most values that are looked at, since folded ones add nothing to the length.
const MAX_VALUES: u32 = 1 << 15;
/// Shorter runs of equal elements are written out.
const MIN_REPEATS: u64 = 10;

pub(crate) struct Printer<'a> {
    runner: Runner<'a>,
    format: Option<Format>,
    out: String,
    depth: usize,
    values: u32,
    /// The object that is being written is a base of one whose type has been named.
    is_in_base: bool,
}

impl<'a> Printer<'a> {
    pub fn new(runner: Runner<'a>, format: Option<Format>) -> Printer<'a> {
        Printer { runner, format, out: String::new(), depth: 0, values: 0, is_in_base: false }
    }

    /// `bits` are a scalar's own, or an object's address.
    pub fn print(mut self, ty: Type, bits: u128) -> Outcome<String> {
        match ty.class() {
            Some(class) => self.most_derived(class, bits as u64)?,
            None => self.value(ty, bits)?,
        }
        Ok(self.out)
    }

    /// As [`Printer::print`], without looking for the object that this one is a base of.
    pub fn print_as_declared(mut self, ty: Type, bits: u128) -> Outcome<String> {
        self.is_in_base = true;
        self.value(ty, bits).map(|()| self.out)
    }

    fn is_full(&self) -> bool {
        self.out.len() >= MAX_LENGTH || self.values >= MAX_VALUES
    }

    fn spell(&self, ty: Type) -> String {
        escape(&ty.spell(self.runner.db))
    }

    /// Writes a part of a larger value. If that fails, the cause stands in its place.
    fn part(&mut self, write: impl FnOnce(&mut Self) -> Outcome<()>) -> bool {
        let (length, objects) = (self.out.len(), self.runner.scratch.count());
        self.values += 1;
        let outcome = self.deeper(write);
        self.runner.scratch.release(objects, []);
        if let Err(cause) = &outcome {
            self.out.truncate(length);
            self.out += &placeholder(cause);
        }
        outcome.is_ok()
    }

    /// Counts a level, since pointers between modelled objects can form a cycle.
    fn deeper(&mut self, write: impl FnOnce(&mut Self) -> Outcome<()>) -> Outcome<()> {
        let was_in_base = std::mem::take(&mut self.is_in_base);
        self.depth += 1;
        let outcome = write(self);
        self.depth -= 1;
        self.is_in_base = was_in_base;
        outcome
    }

    fn value(&mut self, ty: Type, bits: u128) -> Outcome<()> {
        if ty.is_scalar() { self.scalar(ty, bits) } else { self.object(ty, bits as u64, None) }
    }

    fn object(&mut self, ty: Type, address: u64, bits: Option<Bits>) -> Outcome<()> {
        let db = self.runner.db;
        if let Some((ty, value)) = self.runner.load_big_endian(ty, address, bits)? {
            return self.scalar(ty, value);
        }
        if ty.is_scalar() {
            let representation = ty.representation(db).unwrap_or(Scalar::U64);
            return self.scalar(ty, self.runner.load_raw(address, representation, bits)?);
        }
        match ty.kind {
            Kind::Void => self.out += "void",
            Kind::Function(_) => self.address(address),
            Kind::Reference(inner) | Kind::RvalueReference(inner) => {
                self.reference(inner.get(db), self.runner.word(address)?)?
            }
            _ if self.depth > MAX_DEPTH => self.out += "{...}",
            Kind::Class(class) => self.class(class, address)?,
            _ => match ty.elements(db) {
                Some((element, count)) => self.array(element, count, address)?,
                None => self.opaque(ty, address)?,
            },
        }
        Ok(())
    }

    /// A class is not followed, since references often lead back to their owner.
    fn reference(&mut self, referent: Type, address: u64) -> Outcome<()> {
        let is_real = self.runner.scratch.object_at(address).is_none();
        if is_real {
            self.out += &format!("@{address:#x}");
        }
        if !is_real || self.depth <= 1 || referent.is_scalar() {
            self.out += if is_real { ": " } else { "" };
            self.part(|printer| printer.object(referent, address, None));
        }
        Ok(())
    }

    /// Refuses an object of which nothing is there.
    fn check_present(&self, address: u64, size: u64) -> Outcome<()> {
        match self.runner.scratch.object_at(address) {
            Some(object) => object.wholly_missing(address, size).map_or(Ok(()), |cause| Err(Box::new(cause.clone()))),
            None => self.runner.load_raw(address, Scalar::U8, None).map(drop),
        }
    }

    fn opaque(&mut self, ty: Type, address: u64) -> Outcome<()> {
        let name = ty.unqualified().spell_for_source(self.runner.db);
        let parts = [Scalar::F32, Scalar::F64, Scalar::X87, Scalar::F128];
        if let Some(part) = parts.into_iter().find(|part| name.strip_prefix("complex ") == Some(part.text())) {
            return self.array(part.into(), Some(2), address);
        }
        let unsupported = || {
            refusal(Code::Unsupported, format!("offsight cannot show a value of type `{}`", ty.spell(self.runner.db)))
        };
        let mut bytes = vec![0; ty.size(self.runner.db).filter(|size| *size <= 64).ok_or_else(unsupported)? as usize];
        self.runner.scratch.read(self.runner.process.target(), address, &mut bytes)?;
        let bytes: Vec<String> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        self.out += &format!("<{}: bytes {}>", self.spell(ty), bytes.join(" "));
        Ok(())
    }

    fn array(&mut self, element: Type, count: Option<u64>, address: u64) -> Outcome<()> {
        let stride = element.size(self.runner.db);
        let Some((count, stride)) = count.zip(stride) else {
            self.address(address);
            return Ok(());
        };
        if count > 0 {
            self.check_present(address, count.saturating_mul(stride))?;
        }
        // Arrays of `signed char` and `unsigned char` are mostly numbers.
        let is_text = |ty: &Numeric| {
            ty.is_character()
                && (self.format == Some(Format::String)
                    || !matches!(ty.name, Arithmetic::SignedChar | Arithmetic::UnsignedChar))
        };
        if let Some(character) = element.arithmetic().filter(is_text).filter(|_| self.shows_text())
            && let Ok(text) = text::in_array(&self.runner, character, address, count)
        {
            self.out += &text;
            return Ok(());
        }
        self.sequence(count, |printer, index| {
            printer.object(element, address.wrapping_add(index.wrapping_mul(stride)), None)
        });
        Ok(())
    }

    fn shows_text(&self) -> bool {
        matches!(self.format, None | Some(Format::String))
    }

    /// Writes elements in braces, with long runs of equal ones folded.
    fn sequence(&mut self, count: u64, mut element: impl FnMut(&mut Self, u64) -> Outcome<()>) {
        self.out.push('{');
        let (mut index, mut entries) = (0, 0);
        // Where the current run's first element stands in the text, and how long the run is.
        let (mut first, mut repeats) = (0..0, 0);
        while index < count && !self.is_full() && entries < MAX_ENTRIES {
            let before = self.out.len();
            self.out += if index > 0 { ", " } else { "" };
            let start = self.out.len();
            self.part(|printer| element(printer, index));
            index += 1;
            if repeats == 0 || self.out[first.clone()] != self.out[start..] {
                (first, repeats) = (start..self.out.len(), 1);
                entries += 1;
                continue;
            }
            repeats += 1;
            if repeats < MIN_REPEATS {
                entries += 1;
            } else {
                entries -= if repeats == MIN_REPEATS { MIN_REPEATS - 2 } else { 0 };
                self.out.truncate(first.end.min(before));
                self.out += &format!(" <repeats {repeats} times>");
            }
        }
        if index < count {
            self.out += &format!("{}... {} more", if index > 0 { ", " } else { "" }, count - index);
        }
        self.out.push('}');
    }

    /// An object that is reached through one of its bases is shown whole, with its real type.
    fn most_derived(&mut self, class: Class, address: u64) -> Outcome<()> {
        let db = self.runner.db;
        if class.has_vtable(db)
            && self.runner.scratch.object_at(address).is_none()
            && let Ok(complete) = self.runner.complete_object(address, class)
            && let Some(derived) = complete.class.filter(|derived| !derived.same(db, class))
        {
            self.out += &format!("({}) ", self.spell(derived.into()));
            return self.class(derived, complete.address);
        }
        self.class(class, address)
    }

    fn class(&mut self, class: Class, address: u64) -> Outcome<()> {
        let (db, length) = (self.runner.db, self.out.len());
        let failure = match self.as_modelled(class, address) {
            Ok(true) => return Ok(()),
            Ok(false) => None,
            Err(cause) if cause.code == Code::Corrupt => return Err(cause),
            Err(cause) => Some(cause),
        };
        self.out.truncate(length);
        let incomplete = || {
            refusal(Code::IncompleteType, format!("the debug info does not define `{}`", Type::from(class).spell(db)))
                .help("build with `-fstandalone-debug` (clang) or `-femit-class-debug-always` (GCC), or install the library's debug info")
        };
        let layout = class.layout(db).ok_or_else(|| failure.unwrap_or_else(incomplete))?;
        if layout.definition.is_none() {
            self.runner.made_by_model(address, class.into())?;
        }
        if !self.is_empty(class) {
            self.check_present(address, layout.size)?;
        }
        self.members(layout, address);
        Ok(())
    }

    fn is_empty(&self, class: Class) -> bool {
        let db = self.runner.db;
        class.subobjects(db).iter().all(|(part, _)| {
            part.layout(db).is_some_and(|layout| layout.fields.iter().all(|field| field.is_vtable_pointer))
        })
    }

    fn members(&mut self, layout: &Layout, address: u64) {
        self.out.push('{');
        let start = self.out.len();
        let begin_entry = |printer: &mut Self| {
            printer.out += if printer.out.len() > start { ", " } else { "" };
            let is_full = printer.is_full();
            printer.out += if is_full { "...}" } else { "" };
            !is_full
        };
        for base in &layout.bases {
            if self.is_empty(base.class) {
                continue;
            }
            if !begin_entry(self) {
                return;
            }
            self.out += &format!("<{}> = ", self.spell(base.class.into()));
            self.part(|printer| {
                printer.is_in_base = true;
                printer.object(base.class.into(), printer.runner.base_address(address, base)?, None)
            });
        }
        for field in layout
            .fields
            .iter()
            .filter(|field| !field.is_vtable_pointer && (field.name.is_some() || field.bits.is_none()))
        {
            if !begin_entry(self) {
                return;
            }
            self.out.extend(field.name.as_deref().map(|name| escape(name) + " = "));
            self.part(|printer| printer.object(field.ty, address.wrapping_add(field.offset), field.bits));
        }
        self.out.push('}');
    }
}

fn placeholder(cause: &Diagnostic) -> String {
    match cause.code {
        Code::OptimisedOut => "<optimised out>".to_string(),
        Code::NotInSnapshot => "<not in this snapshot>".to_string(),
        Code::Unreadable | Code::NullDereference => "<unreadable>".to_string(),
        Code::IncompleteType | Code::UnknownLayout => "<incomplete type>".to_string(),
        Code::UnknownWorkItem => "<unknown for this work-item>".to_string(),
        Code::NoProcess => "<no process>".to_string(),
        _ => format!("<{}>", escape(&cause.message)),
    }
}
