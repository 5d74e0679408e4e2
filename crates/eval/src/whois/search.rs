//! Finds the part of an object, or of what it leads to, that holds an address.

use std::collections::VecDeque;

use offsight_resolver::{Base, BaseOffset, Class, Kind, Type, view};
use rustc_hash::FxHashSet;

use crate::memory::PAGE;
use crate::reach::may_lead_on;
use crate::run::Runner;

/// How many objects and elements one search looks at.
const MAX_STEPS: u64 = 1 << 18;
/// How many containers and pointers are followed in a row.
const MAX_DEPTH: u32 = 8;
/// Bounds the descent into types that debug info nests without end.
const MAX_NESTING: u32 = 64;
/// How far past a plain pointer an address is still worth a hint.
const MAX_NEARBY: u64 = 1 << 20;

/// The innermost part that holds the address.
#[derive(Clone, Debug)]
pub struct Part {
    /// Such as `mesh.cells[3].mass`.
    pub path: String,
    pub ty: Type,
    /// The bytes from the part's start to the address.
    pub offset: u64,
}

/// The nearest pointer below the address. Nothing says how many elements it points to.
#[derive(Clone, Debug)]
pub struct Nearby {
    pub pointer: String,
    pub index: u64,
    distance: u64,
}

/// An expression for an object.
#[derive(Clone)]
pub(super) enum Path {
    Named(String),
    /// What this expression points to.
    Behind(String),
    /// `*this`, whose members need no prefix. g++ puts `__` before the name of a capture.
    This {
        is_gcc_closure: bool,
    },
}

impl Path {
    pub fn text(&self) -> String {
        match self {
            Path::Named(text) => text.clone(),
            Path::Behind(pointer) => format!("*{pointer}"),
            Path::This { .. } => "*this".into(),
        }
    }

    /// With parentheses where a suffix would bind too tightly.
    fn operand(&self) -> String {
        if let Path::Named(text) = self { text.clone() } else { format!("({})", self.text()) }
    }

    pub fn behind(&self) -> Path {
        Path::Behind(self.operand())
    }

    pub fn indexed(&self, subscripts: &str) -> Path {
        Path::Named(self.operand() + subscripts)
    }

    fn member(&self, name: Option<&str>) -> Path {
        match (self, name) {
            (_, None) => self.clone(),
            (Path::Named(object), Some(name)) => Path::Named(format!("{object}.{name}")),
            (Path::Behind(pointer), Some(name)) => Path::Named(format!("{pointer}->{name}")),
            (Path::This { is_gcc_closure }, Some(name)) => {
                Path::Named(name.strip_prefix("__").filter(|_| *is_gcc_closure).unwrap_or(name).into())
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Object {
    pub ty: Type,
    pub address: u64,
    pub path: Path,
    /// The index of the variable that it was reached from.
    pub root: usize,
    pub depth: u32,
    /// The class that it is a base of.
    pub whole: Option<Class>,
}

impl Object {
    pub fn part(&self, ty: Type, address: u64, path: Path) -> Object {
        Object { ty, address, path, root: self.root, depth: self.depth, whole: None }
    }
}

pub(super) struct Search<'a> {
    pub runner: Runner<'a>,
    pub address: u64,
    /// The type that the user's pointer points to, which tells an object from its first member.
    wanted: Option<Type>,
    /// Members and elements come before what pointers point to, so that `v[3]` wins over `*p`.
    owned: VecDeque<Object>,
    pointed_to: VecDeque<Object>,
    seen: FxHashSet<(Kind, u64)>,
    steps: u64,
    /// The budget left some objects out.
    pub is_partial: bool,
    pub nearby: Option<Nearby>,
}

impl<'a> Search<'a> {
    pub fn new(runner: Runner<'a>, address: u64, wanted: Option<Type>) -> Search<'a> {
        let (owned, pointed_to, seen, steps, is_partial, nearby) = Default::default();
        Search { runner, address, wanted, owned, pointed_to, seen, steps, is_partial, nearby }
    }

    /// Takes one step from the budget, if there is one left.
    pub fn spend(&mut self) -> bool {
        self.steps += 1;
        let is_spent = self.steps > MAX_STEPS || self.runner.process.monitor.is_cancelled();
        self.is_partial |= is_spent;
        !is_spent
    }

    /// How many steps one container may take, so that it leaves some for the others.
    pub fn share(&self) -> u64 {
        MAX_STEPS.saturating_sub(self.steps) / 2
    }

    pub fn holds(&self, ty: Type, start: u64) -> bool {
        let is_inside = |size| self.address.checked_sub(start).is_some_and(|offset| offset < size);
        ty.size(self.runner.db).is_some_and(is_inside) && self.runner.scratch.object_at(start).is_none()
    }

    fn is_wanted(&self, object: &Object) -> bool {
        object.address == self.address && self.wanted.is_some_and(|ty| ty.same_unqualified(self.runner.db, object.ty))
    }

    /// Goes inwards from an object that holds the address.
    pub fn narrow(&mut self, mut object: Object) -> Part {
        let mut named = object.clone();
        for _ in 0..MAX_NESTING {
            let Some(inner) = (!self.is_wanted(&object)).then(|| self.inner(&object)).flatten() else { break };
            // A base or an anonymous member has no name of its own.
            if inner.path.text() != named.path.text() {
                named = inner.clone();
            }
            object = inner;
        }
        Part { path: named.path.text(), ty: named.ty, offset: self.address.wrapping_sub(named.address) }
    }

    fn inner(&mut self, object: &Object) -> Option<Object> {
        let db = self.runner.db;
        if let Some((element, _)) = object.ty.elements(db) {
            let stride = element.size(db)?;
            let index = self.address.checked_sub(object.address)?.checked_div(stride)?;
            let path = object.path.indexed(&format!("[{index}]"));
            return Some(object.part(element, object.address + index * stride, path));
        }
        let class = object.ty.class()?;
        if let Some(view) = view(db, class) {
            return self.element_holding(object, view, false);
        }
        let mut holders = self.members(object, class);
        holders.extend(self.virtual_bases(object, class));
        holders.retain(|member| self.holds(member.ty, member.address));
        if holders.len() > 1 {
            // An empty class shares its address with a neighbour, and a base may lend its padding to a member.
            holders.retain(|member| member.ty.class().is_none_or(|class| self.has_data_at(class, member.address, 0)));
        }
        if holders.len() > 1 {
            // Nothing says which of a union's members is live.
            holders.retain(|member| self.is_wanted(member));
        }
        holders.pop().filter(|_| holders.is_empty())
    }

    /// Its virtual bases do not count.
    fn has_data_at(&self, class: Class, start: u64, nesting: u32) -> bool {
        let Some(layout) = class.layout(self.runner.db).filter(|_| nesting < MAX_DEPTH) else { return true };
        layout.fields.iter().any(|field| self.holds(field.ty, start.wrapping_add(field.offset)))
            || layout.bases.iter().filter(|base| matches!(base.offset, BaseOffset::Fixed(_))).any(|base| {
                let at = self.runner.base_address(start, base);
                at.is_ok_and(|at| self.holds(base.class.into(), at) && self.has_data_at(base.class, at, nesting + 1))
            })
    }

    /// The virtual bases of its bases, which lie outside those.
    fn virtual_bases(&self, object: &Object, class: Class) -> Vec<Object> {
        let is_indirect = |path: &[Base]| matches!(path, [_, .., Base { offset: BaseOffset::Virtual(_), .. }]);
        let part = |(base, path): &(Class, Vec<Base>)| {
            let address = path.iter().try_fold(object.address, |at, base| self.runner.base_address(at, base)).ok()?;
            let whole = object.whole.or(Some(class));
            Some(Object { whole, ..object.part((*base).into(), address, object.path.clone()) })
        };
        class.subobjects(self.runner.db).iter().filter(|(_, path)| is_indirect(path)).filter_map(part).collect()
    }

    /// A base's member takes the base's name if the whole object has another of that name.
    fn qualified(&self, name: &str, class: Class, whole: Option<Class>) -> String {
        let db = self.runner.db;
        let has = |class: Class| {
            class.layout(db).is_some_and(|it| it.fields.iter().any(|it| it.name.as_deref() == Some(name)))
        };
        let count = whole.map_or(0, |whole| whole.subobjects(db).iter().filter(|(class, _)| has(*class)).count());
        if count > 1 { format!("{}::{name}", Type::from(class).spell(db)) } else { name.into() }
    }

    /// Bases, and the members that have an address.
    fn members(&self, object: &Object, class: Class) -> Vec<Object> {
        let Some(layout) = class.layout(self.runner.db) else { return Vec::new() };
        let bases = layout.bases.iter().filter_map(|base| {
            let address = self.runner.base_address(object.address, base).ok()?;
            Some(Object {
                whole: object.whole.or(Some(class)),
                ..object.part(base.class.into(), address, object.path.clone())
            })
        });
        let fields = layout.fields.iter().filter(|field| !field.is_vtable_pointer && field.bits.is_none());
        let fields = fields.map(|field| {
            let name = field.name.as_deref().map(|name| self.qualified(name, class, object.whole));
            object.part(field.ty, object.address.wrapping_add(field.offset), object.path.member(name.as_deref()))
        });
        bases.chain(fields).collect()
    }

    pub fn queue(&mut self, object: Object) {
        let matters = may_lead_on(self.runner.db, object.ty) || self.holds(object.ty, object.address);
        if matters && object.depth <= MAX_DEPTH && self.seen.insert((object.ty.kind, object.address)) {
            self.owned.push_back(object);
        }
    }

    /// Queues what a pointer of the type `object.ty` points to. `object.address` is its value.
    pub fn queue_pointee(&mut self, object: Object) {
        let db = self.runner.db;
        let Some(ty) = object.ty.pointee(db).filter(|_| object.address >= PAGE) else { return };
        if let Some((distance, size)) = self.address.checked_sub(object.address).zip(ty.size(db))
            && (1..=distance).contains(&size)
            && distance < self.nearby.as_ref().map_or(MAX_NEARBY, |nearby| nearby.distance)
        {
            self.nearby = Some(Nearby { pointer: object.path.operand(), index: distance / size, distance });
        }
        if object.depth < MAX_DEPTH {
            let pointee = object.part(ty, object.address, object.path.behind());
            self.pointed_to.push_back(Object { depth: object.depth + 1, ..pointee });
        }
    }

    /// The first of all that the queued objects lead to that holds the address.
    pub fn run(&mut self, follows_pointers: bool) -> Option<Object> {
        while self.spend() {
            match self.owned.pop_front() {
                Some(object) if self.holds(object.ty, object.address) => return Some(object),
                Some(object) => {
                    if let Some(element) = self.expand(&object) {
                        return Some(element);
                    }
                }
                None => {
                    let pointee = self.pointed_to.pop_front_if(|_| follows_pointers)?;
                    self.queue(self.complete(pointee));
                }
            }
        }
        None
    }

    /// The object as its dynamic type.
    fn complete(&self, object: Object) -> Object {
        let class = object.ty.class().filter(|class| class.has_vtable(self.runner.db));
        let whole = class.and_then(|class| self.runner.complete_object(object.address, class).ok());
        match whole.and_then(|whole| Some((whole.class?, whole.address))) {
            Some((class, address)) => Object { ty: class.into(), address, ..object },
            None => object,
        }
    }

    /// Queues what an object leads to, or finds the address among its elements.
    fn expand(&mut self, object: &Object) -> Option<Object> {
        let db = self.runner.db;
        if let Some(class) = object.ty.class() {
            if let Some(view) = view(db, class) {
                return self.element_holding(&Object { depth: object.depth + 1, ..object.clone() }, view, true);
            }
            if !class.layout(db)?.is_union {
                self.members(object, class).into_iter().for_each(|member| self.queue(member));
            }
        } else if let Some((element, count)) = object.ty.elements(db) {
            let (stride, count, share) = (element.size(db)?, count?, self.share());
            self.is_partial |= count > share;
            for index in 0..count.min(share) {
                self.spend().then_some(())?;
                let address = object.address.wrapping_add(index.wrapping_mul(stride));
                self.queue(object.part(element, address, object.path.indexed(&format!("[{index}]"))));
            }
        } else {
            let address = self.runner.word(object.address).ok()?;
            match (object.ty.referent(db), &object.path) {
                (Some(ty), _) => self.queue(self.complete(object.part(ty, address, object.path.clone()))),
                (None, Path::Named(name)) if name == "this" || name == "__closure" => {
                    let path = Path::This { is_gcc_closure: name != "this" };
                    self.queue(object.part(object.ty.pointee(db)?, address, path));
                }
                (None, _) => self.queue_pointee(Object { address, ..object.clone() }),
            }
        }
        None
    }
}
