//! What a value holds, for a program: a number, text, elements or members.
//!
//! A wrapper, such as an atomic or a queue, holds what its model shows it as.

use std::ops::Range;

use offsight_compile::Reach;
use offsight_eval::{self as eval, Runner, Saved};
use offsight_resolver::{
    Base, BaseOffset, Code, Db, Kind, Outcome, Plan, Scalar, Span, Step, Type, View, appearance, scalar,
};

use crate::{Argument, Context, Diagnostic, Frame, Value};

/// Models can wrap each other without end.
const MAX_WRAPPERS: usize = 16;
/// No address space holds more elements.
const MAX_COUNT: u128 = 1 << 47;
const MAX_PAGE: u64 = 10_000;
const MAX_TEXT: usize = 1 << 30;
const TEXT_PIECE: usize = 1 << 20;

/// The value of an arithmetic type, an enum or a pointer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// A `bool`.
    Bool(bool),
    /// A signed integer.
    Signed(i128),
    /// An unsigned integer, or an address.
    Unsigned(u128),
    /// A floating value. One that is wider than a `double` is rounded.
    Floating(f64),
}

/// How a value can be taken apart.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// See [`Value::number`].
    Number,
    /// A string of this many characters. See [`Value::text`] and [`Value::elements`].
    Text(u64),
    /// An array, or a container with these extents, outermost first. See [`Value::elements`].
    Grid(Vec<u64>),
    /// A list or a set of this size. See [`Value::entries`].
    List(u64),
    /// A map of this size. See [`Value::entries`].
    Map(u64),
    /// A class that no model shows. See [`Value::member`].
    Members,
    /// Anything else, such as a variant or a function. It may have [`Value::children`].
    Other,
}

/// Some neighbours in a list, a set or a map, and how to go on.
#[derive(Clone)]
#[non_exhaustive]
pub struct Entries {
    /// Each with its key, if it is a map's.
    pub items: Vec<(Option<Value>, Value)>,
    /// `None` at the end.
    pub rest: Option<Cursor>,
}

/// A position in a list, a set or a map.
#[derive(Clone)]
pub struct Cursor {
    node: Saved,
    index: u64,
    /// The node at the last power of two, which a cycle comes back to.
    remembered: Option<u128>,
}

/// A value without its wrappers.
enum Core<'a> {
    Plain(eval::Value),
    Viewed(eval::Value, &'a View),
    /// What it holds depends on its state, as in a `std::expected`, so that does not stand for it.
    Varying,
}

impl Number {
    pub(crate) fn of(ty: Scalar, bits: u128) -> Number {
        match ty {
            Scalar::Bool => Number::Bool(bits != 0),
            _ if ty.is_float() => Number::Floating(scalar::to_f64(ty, bits)),
            _ if ty.is_signed() => Number::Signed(bits as i128),
            _ => Number::Unsigned(bits),
        }
    }
}

fn refusal(code: Code, message: impl Into<String>) -> Box<offsight_resolver::Diagnostic> {
    offsight_resolver::Diagnostic::new(code, message, Span::default())
}

fn corrupt(why: &str) -> Box<offsight_resolver::Diagnostic> {
    refusal(Code::Corrupt, format!("the object is corrupt or not initialised: {why}"))
}

fn plausible(count: u128) -> Outcome<u64> {
    if count > MAX_COUNT { Err(corrupt(&format!("its size is {count}"))) } else { Ok(count as u64) }
}

/// The base that a class adds no data to, as a `host_accessor` adds none to an accessor.
pub fn only_base(db: &dyn Db, ty: Type) -> Option<Type> {
    let layout = ty.class()?.layout(db).filter(|layout| layout.fields.is_empty())?;
    let [Base { class, offset: BaseOffset::Fixed(0), .. }] = layout.bases[..] else { return None };
    Some(class.into())
}

impl<'a> Context<'a> {
    fn on(&self, plan: &Plan, object: &eval::Value, more: &[Saved]) -> Outcome<eval::Value> {
        let object = Saved::in_place(object.clone());
        self.evaluator().run(plan, &[&object].into_iter().chain(more).collect::<Vec<_>>())
    }

    /// The object of another type at a value's address, or at the one that it is.
    fn retyped(&self, value: &eval::Value, ty: Type) -> Outcome<eval::Value> {
        self.on(&Plan::of_step(ty, Step::Slot(0).into()), value, &[])
    }

    fn core_of(&self, whole: &eval::Value) -> Outcome<Core<'a>> {
        let (db, mut value) = (self.db, whole.clone());
        let has_view = |ty: &Type| ty.class().is_some_and(|class| appearance(db, class).view.is_some());
        if self.evaluator().has_varying_contents(value.ty()) {
            let is_grid = |ty: Type| {
                ty.class().is_some_and(|class| matches!(appearance(db, class).view, Some(View::Grid { .. })))
            };
            let Some(held) = self.evaluator().contents(&value)?.filter(|held| is_grid(held.ty())) else {
                return Ok(Core::Varying);
            };
            value = held;
        }
        for _ in 0..MAX_WRAPPERS {
            let Some(class) = value.ty().class() else { return Ok(Core::Plain(value)) };
            value = match &appearance(db, class).view {
                Some(View::As(plan)) => self.on(plan, &value, &[])?,
                Some(View::Grid { shape, element }) if shape.is_empty() => self.on(element, &value, &[])?,
                Some(view) => return Ok(Core::Viewed(value, view)),
                None => {
                    let bases = std::iter::successors(only_base(db, value.ty()), |ty| only_base(db, *ty));
                    let Some(base) = bases.take(MAX_WRAPPERS).find(has_view) else { return Ok(Core::Plain(value)) };
                    self.retyped(&value, base)?
                }
            };
        }
        Ok(Core::Varying)
    }

    fn count(&self, plan: &Plan, object: &eval::Value) -> Outcome<u64> {
        plausible(self.on(plan, object, &[])?.bits())
    }

    fn extents(&self, shape: &[Plan], object: &eval::Value) -> Outcome<Vec<u64>> {
        let extents = shape.iter().map(|extent| self.count(extent, object)).collect::<Outcome<Vec<_>>>()?;
        plausible(extents.iter().fold(1, |count: u128, extent| count.saturating_mul((*extent).into())))?;
        Ok(extents)
    }

    /// A string's characters, as an array.
    fn characters(&self, object: &eval::Value, data: &Plan, length: &Plan) -> Outcome<eval::Value> {
        let character = data.ty.pointee(self.db);
        let character = character.ok_or_else(|| refusal(Code::BadModel, "a model's text is not made of characters"))?;
        self.retyped(&self.on(data, object, &[])?, character.array(self.db, Some(self.count(length, object)?)))
    }

    fn lacks(&self, value: &Value, what: &str) -> Box<offsight_resolver::Diagnostic> {
        refusal(Code::IllFormed, format!("a value of type `{}` {what}", value.inner.ty().spell(self.db)))
    }
}

impl Value {
    /// Which of the other methods take it apart.
    pub fn contents(&self) -> Result<Contents, Box<Diagnostic>> {
        self.look_at(|context| {
            Ok(match context.core_of(&self.inner)? {
                Core::Viewed(value, View::Grid { shape, .. }) => Contents::Grid(context.extents(shape, &value)?),
                Core::Viewed(value, View::Text { length, .. }) => Contents::Text(context.count(length, &value)?),
                Core::Viewed(value, View::Walk { count, key, .. }) => match key {
                    Some(_) => Contents::Map(context.count(count, &value)?),
                    None => Contents::List(context.count(count, &value)?),
                },
                Core::Viewed(..) | Core::Varying => Contents::Other,
                Core::Plain(value) => match value.ty().kind {
                    Kind::Arithmetic(_) | Kind::Enum(_) | Kind::Pointer(_) | Kind::Nullptr => Contents::Number,
                    Kind::Array(_, Some(count)) | Kind::Vector(_, count) => {
                        Contents::Grid(vec![plausible(count.into())?])
                    }
                    Kind::Class(class) if self.inner.ty().class() == Some(class) => Contents::Members,
                    _ => Contents::Other,
                },
            })
        })
    }

    /// The number that it is, if it is one.
    pub fn number(&self) -> Result<Option<Number>, Box<Diagnostic>> {
        self.look_at(|context| {
            let Core::Plain(value) = context.core_of(&self.inner)? else { return Ok(None) };
            let ty = value.ty().representation(context.db);
            let Some(ty) = ty.filter(|_| !matches!(value.ty().kind, Kind::MemberPointer(..))) else { return Ok(None) };
            let is_pointer = value.ty().pointee(context.db).is_some();
            if ty == Scalar::Bool && value.bits() > 1 {
                let message = format!("this `bool` holds {}, which is neither true nor false", value.bits());
                return Err(refusal(Code::Undefined, message).help("it may not be initialised yet"));
            } else if is_pointer && value.scratch().object_at(value.bits() as u64).is_some() {
                return Err(refusal(Code::Unsupported, "the value points to a temporary, which has no address"));
            }
            Ok(Some(Number::of(ty, value.bits())))
        })
    }

    /// The size of a character, and the characters of a string. Those of an array or a pointer end before a zero.
    pub fn text(&self) -> Result<(u8, Vec<u8>), Box<Diagnostic>> {
        self.look_at(|context| {
            let no_text = || context.lacks(self, "is not text");
            let (value, is_counted) = match context.core_of(&self.inner)? {
                Core::Viewed(value, View::Text { data, length }) => (context.characters(&value, data, length)?, true),
                Core::Plain(value) => (value, false),
                _ => return Err(no_text()),
            };
            let pointee = || Some((value.ty().pointee(context.db)?, None));
            let (character, count) = value.ty().elements(context.db).or_else(pointee).ok_or_else(no_text)?;
            let character = character.arithmetic().filter(|own| own.is_character() || is_counted && own.size() <= 4);
            let size = usize::from(character.ok_or_else(no_text)?.size());
            let end = count.map_or(usize::MAX, |count| (count as usize).saturating_mul(size));
            let (runner, mut text) = (Runner::new(&context.evaluator(), value.scratch().clone()), Vec::new());
            while text.len() < end {
                context.process.proceed()?;
                if text.len() >= MAX_TEXT {
                    return Err(refusal(Code::Limit, "this text is longer than 1 GiB"));
                }
                // The memory after a zero may be missing.
                let start = text.len();
                text.resize(start + if is_counted { TEXT_PIECE.min(end - start) } else { size }, 0);
                let address = (value.bits() as u64).wrapping_add(start as u64);
                runner.scratch.read(context.target(), address, &mut text[start..])?;
                if !is_counted && text[start..].iter().all(|byte| *byte == 0) {
                    text.truncate(start);
                    break;
                }
            }
            Ok((size as u8, text))
        })
    }

    /// A data member of a class, or of the one that a pointer or a smart pointer leads to, as C++ looks it up.
    pub fn member(&self, name: &str) -> Result<Value, Box<Diagnostic>> {
        let is_name = name.split("::").all(|word| {
            word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
        });
        let is_pointer = self.look_at(|context| match is_name {
            true => Ok(self.inner.ty().pointee(context.db).is_some()),
            false => Err(refusal(Code::NoMember, format!("`{name}` is not the name of a member"))),
        })?;
        // The name is no text of the source, so no macro applies to it.
        let frame = Frame { reach: Reach::Binary, ..self.frame().clone() };
        let whole = [("whole".to_string(), Argument::Value(self.clone()))];
        let by = |operator: &str| frame.inspect_with(&format!("$whole{operator}{name}"), &whole);
        let lacks_it = |refusal: &Diagnostic| refusal.code == Code::NoMember.text();
        let found = match by(if is_pointer { "->" } else { "." }) {
            Err(own) if lacks_it(&own) && !is_pointer && self.contents() == Ok(Contents::Number) => by("->"),
            found => found,
        };
        let span = self.origin.span.clone();
        let found = found.map_err(|refusal| Box::new(Diagnostic { span, ..*refusal }))?;
        Ok(self.parts()(name, found.inner))
    }

    /// At most 10,000 elements of a grid or a string. They count from 0, with the last index running fastest.
    pub fn elements(&self, range: Range<u64>) -> Result<Vec<Result<Value, Box<Diagnostic>>>, Box<Diagnostic>> {
        let range = range.start..range.end.min(range.start.saturating_add(MAX_PAGE));
        let page = self.look_at(|context| {
            let of_array = |array: &eval::Value| Ok(context.evaluator().children(array, range.clone())?.1);
            let (object, shape, element) = match context.core_of(&self.inner)? {
                Core::Viewed(value, View::Grid { shape, element }) => (value, shape, element),
                Core::Viewed(value, View::Text { data, length }) => {
                    return of_array(&context.characters(&value, data, length)?);
                }
                Core::Plain(value) if value.ty().elements(context.db).is_some() => return of_array(&value),
                _ => return Err(context.lacks(self, "has no indices")),
            };
            let extents = context.extents(shape, &object)?;
            let count = if extents.contains(&0) { 0 } else { extents.iter().product() };
            let at = |mut position: u64| {
                let (mut indices, mut name) = (Vec::new(), String::new());
                for extent in extents.iter().rev() {
                    indices.insert(0, Saved::index(Type::SIZE, (position % extent) as i64));
                    name.insert_str(0, &format!("[{}]", position % extent));
                    position /= extent;
                }
                (name, context.on(element, &object, &indices))
            };
            Ok((range.start..range.end.min(count)).map(at).collect::<Vec<_>>())
        })?;
        let part = self.parts();
        let element = |(name, inner): (String, Outcome<eval::Value>)| {
            inner.map(|inner| part(&name, inner)).map_err(|refusal| self.origin.refusal(*refusal))
        };
        Ok(page.into_iter().map(element).collect())
    }

    /// At most 10,000 entries of a list, a set or a map: `count` of them, `skip` after the start or after `from`.
    ///
    /// The cursor must come from this value.
    pub fn entries(&self, from: Option<&Cursor>, skip: u64, count: u64) -> Result<Entries, Box<Diagnostic>> {
        let part = self.parts();
        self.look_at(|context| {
            let Core::Viewed(object, View::Walk { count: size, first, next, item, key }) =
                context.core_of(&self.inner)?
            else {
                return Err(context.lacks(self, "is not a list, a set or a map"));
            };
            // Saving a node drops the temporaries that led to it.
            let node = |plan: &Plan, at: &[Saved]| context.evaluator().save(&context.on(plan, &object, at)?);
            let size = context.count(size, &object)?;
            let mut rest = match from {
                None if size > 0 => Some(Cursor { node: node(first, &[])?, index: 0, remembered: None }),
                from => from.cloned(),
            };
            let start = from.map_or(0, |from| from.index).saturating_add(skip);
            let (end, mut items) = (start.saturating_add(count.min(MAX_PAGE)), Vec::new());
            while let Some(Cursor { node: here, index, remembered }) = rest.take_if(|cursor| cursor.index < end) {
                let bits = Some(here.value().bits());
                if bits == remembered {
                    return Err(corrupt("its links form a cycle"));
                }
                let at = [here];
                if index >= start {
                    let key = key.as_ref().map(|key| context.on(key, &object, &at)).transpose()?;
                    let label = key.as_ref().and_then(|key| context.evaluator().show(key, None).ok());
                    let name = format!("[{}]", label.unwrap_or_else(|| index.to_string()));
                    items.push((key.map(|key| self.unnamed_part(key)), part(&name, context.on(item, &object, &at)?)));
                }
                if index + 1 < size {
                    let remembered = if (index + 1).is_power_of_two() { bits } else { remembered };
                    rest = Some(Cursor { node: node(next, &at)?, index: index + 1, remembered });
                }
            }
            Ok(Entries { items, rest })
        })
    }
}
