//! What lies in place in an object of some type, and how that becomes an array's element.

use offsight_eval::{Evaluator, Saved};
use offsight_resolver::{
    BaseOffset, Bits, Class, Code, Db, Kind, Layout, Outcome, Scalar, Type, appearance as appearance_of,
};
use offsight_sweep::{Collect, Question, Tile};

use super::{ArrayElement, ArrayField, MAX_BYTES, itself, located, refusal};
use crate::scan::elements::Nesting;

const MAX_DEPTH: u32 = 48;
/// For all members and modelled elements of one type together.
const MAX_PARTS: u64 = 1 << 22;
/// No program has memory here. So what a model computes for an object at this address holds for every object.
const NOWHERE: u64 = 1 << 62;

/// How one element is read.
pub enum Cell {
    Bytes,
    /// Its byte must be 0 or 1.
    Bool,
    /// It must not point to a temporary.
    Pointer,
    /// A number whose bytes are not simply its value: a bit-field, a big-endian one, a `bfloat16` or a `long double`.
    Converted(Type, Option<Bits>),
    /// The number that a model shows the object as. The question takes the object's address.
    Computed(Question),
    /// Each with its offset in the element.
    Record(Vec<(u64, Item)>),
}

pub struct Item {
    /// Where the first element is in the object.
    pub offset: u64,
    pub shape: Vec<u64>,
    /// In the object. They wrap.
    pub strides: Vec<u64>,
    pub cell: Cell,
    pub element: ArrayElement,
    /// Its bytes in the array are a copy of those from `offset` on.
    pub is_verbatim: bool,
    pub has_bools: bool,
    pub has_pointers: bool,
}

impl Item {
    fn single(cell: Cell, element: ArrayElement) -> Item {
        let is_verbatim = matches!(cell, Cell::Bytes | Cell::Bool | Cell::Pointer);
        let (has_bools, has_pointers) = (matches!(cell, Cell::Bool), matches!(cell, Cell::Pointer));
        Item { offset: 0, shape: Vec::new(), strides: Vec::new(), cell, element, is_verbatim, has_bools, has_pointers }
    }

    pub fn half() -> Item {
        Item::single(Cell::Bytes, ArrayElement::Floating(2))
    }

    /// Its bytes in the array. It saturates.
    pub fn size(&self) -> u64 {
        self.shape.iter().fold(self.element.size(), |size, extent| size.saturating_mul(*extent))
    }

    pub fn is_computed(&self) -> bool {
        matches!(self.cell, Cell::Computed(_))
    }

    fn repeated(mut self, count: u64, stride: u64) -> Item {
        self.is_verbatim &= count <= 1 || stride == self.size();
        self.shape.insert(0, count);
        self.strides.insert(0, stride);
        self
    }

    /// Takes two floating values for the parts of one.
    fn paired(self) -> Item {
        let Some(element) = self.element.paired().filter(|_| self.shape == [2]) else { return self };
        let (part, stride) = (self.element.size(), self.strides[0]);
        let cell = match &self.cell {
            _ if self.is_verbatim => Cell::Bytes,
            Cell::Converted(ty, None) => {
                let half = |offset| Item { offset, ..Item::single(Cell::Converted(*ty, None), self.element.clone()) };
                Cell::Record(vec![(0, half(0)), (part, half(stride))])
            }
            _ => return self,
        };
        Item { offset: self.offset, ..Item::single(cell, element) }
    }
}

pub struct Describer<'a> {
    evaluator: Evaluator<'a>,
    db: &'a dyn Db,
    depth: u32,
    parts: u64,
    /// Only one member of a union has a value, so the others' bytes may be anything.
    is_in_union: bool,
}

/// A member on its way into a record.
struct Member {
    name: String,
    /// The class that declares it.
    owner: Class,
    item: Item,
}

impl<'a> Describer<'a> {
    pub fn new(evaluator: Evaluator<'a>, db: &'a dyn Db) -> Describer<'a> {
        Describer { evaluator, db, depth: 0, parts: 0, is_in_union: false }
    }

    /// `None` if no element has such a type, or an object holds its values elsewhere.
    pub fn item(&mut self, ty: Type) -> Outcome<Option<Item>> {
        self.deeper(|this| Ok(this.describe(ty)?.filter(|item| item.size() <= MAX_BYTES)))
    }

    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.spend(16)?;
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }

    fn spend(&mut self, parts: u64) -> Outcome<()> {
        self.parts = self.parts.saturating_add(parts);
        if self.parts > MAX_PARTS || self.depth > MAX_DEPTH {
            let message = "the type of these elements has too many parts";
            return Err(refusal(Code::Limit, message).help("make an array of one member"));
        }
        self.evaluator.process().proceed()
    }

    fn describe(&mut self, ty: Type) -> Outcome<Option<Item>> {
        if let Some((element, count)) = ty.elements(self.db) {
            let Some((count, stride)) = count.zip(element.size(self.db)) else { return Ok(None) };
            return Ok(self.item(element)?.map(|item| item.repeated(count, stride)));
        }
        let Some(class) = ty.class() else { return Ok(self.number(ty, None)) };
        let nesting = Nesting::of(self.db, ty, Collect::Numbers);
        let appearance = appearance_of(self.db, class);
        match class.layout(self.db) {
            Some(layout) if nesting.depth() > 0 => self.modelled(ty, layout.size, &nesting.outer(1)),
            Some(layout) if appearance.view.is_none() && appearance.given.is_empty() => self.record(class, layout),
            _ => Ok(None),
        }
    }

    fn number(&self, ty: Type, bits: Option<Bits>) -> Option<Item> {
        let plain = ty.big_endian(self.db, bits).map_or(ty, |(plain, ..)| plain);
        if let Kind::Opaque(_) = ty.kind {
            let name = ty.unqualified().spell_for_source(self.db);
            let is_part = |part: &Scalar| name.strip_prefix("complex ") == Some(part.text());
            let part = [Scalar::F32, Scalar::F64, Scalar::X87].into_iter().find(is_part)?;
            return Some(self.number(part.into(), None)?.repeated(2, part.size().into()).paired());
        } else if !plain.is_scalar() || matches!(plain.kind, Kind::MemberPointer(..)) {
            return None;
        }
        let scalar = plain.representation(self.db)?;
        let scalar = if scalar == Scalar::Bool && self.is_in_union { Scalar::U8 } else { scalar };
        let cell = match scalar {
            Scalar::X87 if self.is_in_union => Cell::Bytes,
            Scalar::X87 | Scalar::BF16 => Cell::Converted(ty, bits),
            _ if bits.is_some() || plain != ty || ty.may_be_big_endian() => Cell::Converted(ty, bits),
            Scalar::Bool => Cell::Bool,
            _ if ty.pointee(self.db).is_some() => Cell::Pointer,
            _ => Cell::Bytes,
        };
        Some(Item::single(cell, ArrayElement::of(scalar)?))
    }

    /// The one level of a class such as `std::array`, `std::complex` or `std::atomic`.
    fn modelled(&mut self, ty: Type, size: u64, level: &Nesting<'_>) -> Outcome<Option<Item>> {
        let (question, extents) = level.apply(&itself(ty, Saved::index(Type::SIZE, NOWHERE as i64)));
        let (inner, evaluator) = (question.plan.ty, self.evaluator);
        let extent = |mut extent: Question| u64::try_from(extent.integer_at(&evaluator, &[]).ok()?).ok();
        let Some(shape) = extents.into_iter().map(extent).collect::<Option<Vec<u64>>>() else { return Ok(None) };
        let Some(item) = self.item(inner)? else { return Ok(None) };
        let element = item.element.clone();
        let placed = match inner.representation(self.db) {
            None => Some((located::retyped(question.clone()), item)),
            Some(scalar) => located::addresses(&question, scalar)
                .map(|(addresses, stored)| (addresses, if stored == scalar { item } else { Item::half() })),
        };
        if let Some((addresses, item)) = placed
            && let Some(item) = self.in_place(addresses, &shape, size, item)?
        {
            let is_complex = ty.class().is_some_and(|class| class.name(self.db) == "complex");
            return Ok(Some(if is_complex { item.paired() } else { item }));
        }
        let is_number = inner.is_scalar() && shape.is_empty() && !self.is_in_union;
        Ok(is_number.then(|| Item::single(Cell::Computed(located::checked(question)), element)))
    }

    /// The items of this shape, if they are evenly spaced in each object of `size` bytes.
    fn in_place(&mut self, mut addresses: Question, shape: &[u64], size: u64, item: Item) -> Outcome<Option<Item>> {
        let (evaluator, count) = (self.evaluator, shape.iter().fold(1, |all: u64, own| all.saturating_mul(*own)));
        if count > size || count > MAX_PARTS / 2 || shape.iter().any(|extent| *extent > MAX_PARTS) {
            return Ok(None);
        }
        self.spend(count)?;
        let mut offset_at = |index: &[i64]| {
            let address = addresses.at(&evaluator, index.iter().copied()).ok()?.bits() as u64;
            address.checked_sub(NOWHERE).filter(|offset| *offset < size)
        };
        let (mut index, mut strides) = (vec![0; shape.len()], vec![0; shape.len()]);
        let Some(first) = (if count == 0 { Some(0) } else { offset_at(&index) }) else { return Ok(None) };
        for axis in (0..shape.len()).filter(|axis| count > 0 && shape[*axis] > 1) {
            let unit: Vec<i64> = (0..shape.len()).map(|own| (own == axis).into()).collect();
            strides[axis] = offset_at(&unit).unwrap_or(0).wrapping_sub(first);
        }
        let ranges: Vec<_> = shape.iter().map(|extent| 0..*extent as i64).collect();
        for place in 0..count {
            Tile::index_of(&ranges, place, &mut index);
            let steps = index.iter().zip(&strides).map(|(index, stride)| stride.wrapping_mul(*index as u64));
            if offset_at(&index) != Some(steps.fold(first, u64::wrapping_add)) {
                return self.spend(0).map(|()| None);
            }
        }
        let item = Item { offset: item.offset.wrapping_add(first), ..item };
        Ok(Some(shape.iter().zip(strides).rfold(item, |item, (count, stride)| item.repeated(*count, stride))))
    }

    fn record(&mut self, class: Class, layout: &Layout) -> Outcome<Option<Item>> {
        let mut members = Vec::new();
        if self.gather(class, 0, &mut members)?.is_none() {
            return Ok(None);
        }
        let is_inside = |item: &Item| item.offset.saturating_add(item.size()) <= layout.size;
        let is_verbatim = members.iter().all(|Member { item, .. }| item.is_verbatim && is_inside(item));
        let (mut fields, mut items, mut end) = (Vec::<ArrayField>::new(), Vec::new(), 0_u64);
        let names = self.distinct_names(&members);
        for (Member { item, .. }, name) in members.into_iter().zip(names) {
            let alignment = 1 << item.element.size().trailing_zeros().min(3);
            let offset = if is_verbatim { item.offset } else { end.next_multiple_of(alignment) };
            end = offset.saturating_add(item.size()).min(2 * MAX_BYTES);
            fields.push(ArrayField { name, offset, shape: item.shape.clone(), element: item.element.clone() });
            items.push((offset, item));
        }
        let has_bools = items.iter().any(|(_, item)| item.has_bools);
        let has_pointers = items.iter().any(|(_, item)| item.has_pointers);
        let element = ArrayElement::Record(if is_verbatim { layout.size } else { end.next_multiple_of(8) }, fields);
        Ok(Some(Item { is_verbatim, has_bools, has_pointers, ..Item::single(Cell::Record(items), element) }))
    }

    /// A member's plain name stands for what C++ would take it for: the one that comes last, after those of the bases.
    fn distinct_names(&self, members: &[Member]) -> Vec<String> {
        let (mut namesakes, mut taken) =
            (rustc_hash::FxHashMap::<_, Vec<_>>::default(), rustc_hash::FxHashSet::default());
        members.iter().for_each(|member| namesakes.entry(&member.name).or_default().push(member.owner));
        let name = |Member { name, owner, .. }: &Member| {
            let inherited = |other: &&Class| owner.subobjects(self.db)[1..].iter().any(|(base, _)| base == *other);
            let hides_all = namesakes[name].iter().filter(inherited).count() + 1 == namesakes[name].len();
            let mut name = if hides_all { name.clone() } else { format!("{}::{name}", owner.name(self.db)) };
            while !taken.insert(name.clone()) {
                name.push('\'');
            }
            name
        };
        members.iter().map(name).collect()
    }

    /// Adds the members of a class at this offset. `None` if they are not all at fixed places that are known.
    fn gather(&mut self, class: Class, start: u64, members: &mut Vec<Member>) -> Outcome<Option<()>> {
        let layout = class.layout(self.db).filter(|layout| layout.definition.is_some());
        let Some(layout) = layout else { return Ok(None) };
        let was_in_union = self.is_in_union;
        self.is_in_union |= layout.is_union;
        let outcome = self.deeper(|this| this.gather_parts(class, layout, start, members));
        self.is_in_union = was_in_union;
        outcome
    }

    fn gather_parts(
        &mut self,
        owner: Class,
        layout: &Layout,
        start: u64,
        members: &mut Vec<Member>,
    ) -> Outcome<Option<()>> {
        let db = self.db;
        let mut parts = Vec::new();
        for base in &layout.bases {
            let BaseOffset::Fixed(offset) = base.offset else { return Ok(None) };
            // A modelled base, such as a vector, is one member.
            let name = appearance_of(db, base.class).view.as_ref().map(|_| base.class.name(db).to_string());
            parts.push((name, Type::from(base.class), offset, None));
        }
        let fields = layout.fields.iter().filter(|field| !field.is_vtable_pointer);
        parts.extend(fields.map(|field| (field.name.clone(), field.ty, field.offset, field.bits)));
        let mut starts: Vec<u64> = parts.iter().map(|(_, _, offset, _)| *offset).chain([layout.size]).collect();
        starts.sort_unstable();
        for (name, ty, offset, bits) in parts {
            // A class that the debug info only declares reaches to the next member.
            let next = starts.get(starts.partition_point(|start| *start <= offset));
            let is_declared = ty.class().is_some_and(|class| class.layout(db).is_none_or(|it| it.definition.is_none()));
            let size = if is_declared { next.map(|next| next - offset) } else { ty.size(db) };
            let offset = start.wrapping_add(offset);
            let Some(name) = name else {
                if let Some(class) = ty.class()
                    && self.gather(class, offset, members)?.is_none()
                {
                    return Ok(None);
                }
                continue;
            };
            let item = if bits.is_some() { self.number(ty, bits) } else { self.item(ty)? };
            let opaque = |size| Item::single(Cell::Bytes, ArrayElement::Opaque(size));
            match item.or_else(|| size.filter(|_| bits.is_none()).map(opaque)) {
                Some(item) => members.push(Member {
                    name,
                    owner,
                    item: Item { offset: item.offset.wrapping_add(offset), ..item },
                }),
                // A flexible array has no elements inside the object.
                None if matches!(ty.kind, Kind::Array(_, None)) => {}
                None => return Ok(None),
            }
        }
        Ok(Some(()))
    }
}
