//! An array-like value in bulk: its shape, the type of its elements, and their bytes, as numpy would keep them.
//!
//! The outer levels of the value give each **item's** address, which a sweep computes for thousands at a time. An item is
//! what lies in place there: a number, a record, or a small array of those. Neighbouring items are read in one piece.

mod axes;
mod item;
mod located;
mod read;

use offsight_eval::{Saved, Value as Inner};
use offsight_resolver::{Code, Diagnostic, Outcome, Plan, Scalar, Span, Step, Type};
use offsight_sweep::{Collect, Question};
use offsight_workspace::{Context, Value, Variables, parts_of};

use self::axes::Axes;
use self::item::{Describer, Item};
use crate::scan::elements::Nesting;

/// A larger array is not taken for one item, since proving that it lies in place visits each of its elements.
const MAX_INNER_ARRAY: u64 = 4096;
/// No address space holds more.
const MAX_BYTES: u64 = 1 << 47;

/// The type of an array's elements. Numbers are little-endian, and each variant has its size in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArrayElement {
    /// One byte, which is 0 or 1.
    Bool,
    /// A signed integer, or an enum over one.
    Signed(u8),
    /// An unsigned integer, an enum over one, or a pointer.
    Unsigned(u8),
    /// IEEE's format of 2, 4 or 8 bytes, or the x87's in 16. A `bfloat16` is widened to 4.
    Floating(u8),
    /// A real and an imaginary part, each a floating value of half this size.
    Complex(u8),
    /// A class's members with those of its bases. The fields of a union overlap.
    Record(u64, Vec<ArrayField>),
    /// The bytes of a member that is none of those, such as a string.
    Opaque(u64),
}

/// A member of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayField {
    /// As the source has it, or as `Base::name` if another hides it.
    pub name: String,
    /// Its place in the record. That is the program's own, unless some member has to be converted, as a bit-field does.
    pub offset: u64,
    /// The extents of a member that is an array.
    pub shape: Vec<u64>,
    /// Its type, or that of its elements.
    pub element: ArrayElement,
}

/// How the bytes of an array are laid out. There is no gap between its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayLayout {
    /// Outermost first. A single value has none.
    pub shape: Vec<u64>,
    /// The type of each element.
    pub element: ArrayElement,
    /// The first index runs fastest, as it does in the program. Otherwise the last one does.
    pub is_column_major: bool,
}

/// Evenly spaced indices along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArraySlice {
    /// The first index.
    pub start: u64,
    /// From each index to the next.
    pub step: i64,
    /// How many indices there are.
    pub count: u64,
}

impl ArrayElement {
    /// `None` for the 128-bit integers and IEEE's 128-bit format.
    pub(crate) fn of(ty: Scalar) -> Option<ArrayElement> {
        Some(match ty {
            Scalar::I128 | Scalar::U128 | Scalar::F128 => return None,
            Scalar::Bool => ArrayElement::Bool,
            Scalar::BF16 => ArrayElement::Floating(4),
            _ if ty.is_float() => ArrayElement::Floating(ty.size()),
            _ if ty.is_signed() => ArrayElement::Signed(ty.size()),
            _ => ArrayElement::Unsigned(ty.size()),
        })
    }

    /// The complex type whose parts are of this one.
    pub(crate) fn paired(&self) -> Option<ArrayElement> {
        if let ArrayElement::Floating(size @ 4..) = self { Some(ArrayElement::Complex(2 * size)) } else { None }
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        use ArrayElement::*;
        match *self {
            Bool => 1,
            Signed(size) | Unsigned(size) | Floating(size) | Complex(size) => size.into(),
            Record(size, _) | Opaque(size) => size,
        }
    }
}

impl ArrayLayout {
    /// In bytes. It saturates.
    pub fn size(&self) -> u64 {
        self.shape.iter().fold(self.element.size(), |size, extent| size.saturating_mul(*extent))
    }

    pub(crate) fn allocate<B: AsMut<[u8]>>(&self, allocate: impl FnOnce(usize) -> Option<B>) -> Outcome<B> {
        let size = self.size();
        let buffer = (size <= MAX_BYTES).then(|| allocate(size as usize)).flatten();
        let mut buffer = buffer.ok_or_else(|| {
            refusal(Code::Limit, format!("there is no memory for an array of {size} bytes")).help("read a slice of it")
        })?;
        assert_eq!(buffer.as_mut().len() as u64, size, "the buffer has another size than was asked for");
        Ok(buffer)
    }
}

fn refusal(code: Code, message: impl Into<String>) -> Box<Diagnostic> {
    Diagnostic::new(code, message, Span::default())
}

/// What the question of an array yields at each place.
enum Source {
    /// The address of this item.
    Memory(Item),
    /// A number that is computed, as an element of a `vector<bool>` is.
    Computed(Scalar),
}

struct Array {
    whole: Inner,
    question: Question,
    axes: Axes,
    source: Source,
    layout: ArrayLayout,
}

/// The question whose answer is the value itself.
fn itself(ty: Type, value: Saved) -> Question {
    let plan = Plan { slots: 1, ..Plan::of_step(ty, Step::Slot(0).into()) };
    Question { plan: plan.into(), inputs: vec![value], indices: Vec::new() }
}

impl Array {
    fn of(context: &Context<'_>, value: &Inner, slices: &[ArraySlice]) -> Outcome<Array> {
        let (db, evaluator) = (context.db, context.evaluator());
        let held = evaluator.contents(value)?.filter(|held| Nesting::of(db, held.ty(), Collect::Numbers).is_array());
        let whole = held.unwrap_or_else(|| value.clone());
        let nesting = Nesting::of(db, whole.ty(), Collect::Numbers);
        let (start, innermost) = (itself(whole.ty(), Saved::in_place(whole.clone())), nesting.depth());
        // The fewer levels are swept, the larger are the pieces that are read.
        for depth in 0..=innermost {
            let (question, extents) = nesting.outer(depth).apply(&start);
            let ty = question.plan.ty;
            let is_large = || ty.size(db).is_none_or(|size| size > MAX_INNER_ARRAY);
            if depth < innermost && (extents.len() < slices.len() || is_large()) {
                continue;
            }
            let item = Describer::new(evaluator, db).item(ty)?.filter(|item| match depth {
                _ if depth == innermost => true,
                // Its own axes go in the order in which they are stored.
                0 => item.shape.is_empty() && !item.is_computed(),
                _ => !item.is_computed(),
            });
            if let Some(item) = item {
                let axes = Axes::measure(context, extents, slices)?;
                return Array::of_items(context, whole, axes.select(question), axes, item);
            } else if depth == innermost {
                let message = format!("an array cannot hold a value of type `{}`", ty.spell(db));
                return Err(refusal(Code::Unsupported, message)
                    .help("take its elements one by one, or make an array of an expression that gives numbers"));
            }
        }
        unreachable!("the innermost level always returns")
    }

    fn of_items(context: &Context<'_>, whole: Inner, question: Question, axes: Axes, item: Item) -> Outcome<Array> {
        let (question, source) = match question.plan.ty.representation(context.db) {
            None => (located::retyped(question), Source::Memory(item)),
            Some(scalar) => match located::in_memory(context, &whole, &question, &axes, scalar) {
                Some((addresses, stored)) if stored == scalar => (addresses, Source::Memory(item)),
                Some((addresses, _)) => (addresses, Source::Memory(Item::half())),
                None => (located::checked(question), Source::Computed(scalar)),
            },
        };
        let (inner, element) = match &source {
            Source::Memory(item) => (&item.shape[..], item.element.clone()),
            Source::Computed(scalar) => (&[][..], ArrayElement::of(*scalar).expect("an item was made of it")),
        };
        let is_column_major =
            matches!(source, Source::Memory(_)) && inner.is_empty() && axes.is_column_major(context, &question);
        let layout = ArrayLayout { shape: [&axes.counts()[..], inner].concat(), element, is_column_major };
        Ok(Array { whole, question, axes, source, layout })
    }
}

fn with_array<T>(
    value: &Value,
    slices: &[ArraySlice],
    work: impl FnOnce(&Context<'_>, Array) -> Outcome<T>,
) -> Result<T, Box<offsight_workspace::Diagnostic>> {
    let (inner, _, _, span) = parts_of(value);
    Context::enter(value.frame(), &Variables::new(), |context| {
        let array = match context.stop.is_over() {
            true => Err(refusal(Code::Stale, "this value is from an earlier stop")),
            false => Array::of(context, inner, slices),
        };
        let outcome = array.and_then(|array| work(context, array));
        outcome.map_err(|why| {
            let mut refusal = context.refusal(why, "", 0);
            refusal.span = span;
            refusal
        })
    })
}

/// The layout that [`read_array`] would give, without reading the elements.
pub fn array_layout(value: &Value, slices: &[ArraySlice]) -> Result<ArrayLayout, Box<offsight_workspace::Diagnostic>> {
    with_array(value, slices, |_, array| Ok(array.layout))
}

/// Reads all elements of an array-like value, or those that `slices` choose on its first axes.
///
/// Nested containers add axes, and must not be ragged. An element that has no value refuses the whole.
/// `allocate` is asked for exactly so many zero bytes.
///
/// # Panics
/// If it gives another number of them.
pub fn read_array<B: AsMut<[u8]>>(
    value: &Value,
    slices: &[ArraySlice],
    allocate: impl FnOnce(usize) -> Option<B>,
) -> Result<(ArrayLayout, B), Box<offsight_workspace::Diagnostic>> {
    with_array(value, slices, |context, array| {
        array.check_last(context)?;
        let mut buffer = array.layout.allocate(allocate)?;
        array.read(context, buffer.as_mut())?;
        Ok((array.layout, buffer))
    })
}
