//! Reads what a frame's variables lead to, so that a snapshot knows which memory to keep.

use std::collections::VecDeque;

use gimli::DW_TAG_variable;
use offsight_resolver::{Class, Db, Entry, Kind, Numeric, Outcome, Piece, Plan, Type, View, variable};
use rustc_hash::FxHashSet;

use offsight_target::{Text, TextKind};

use crate::corruption::CycleFinder;
use crate::exception::Message;
use crate::grid::{element_count, indices_at};
use crate::memory::PAGE;
use crate::run::Runner;
use crate::sycl;

/// Bounds the work on types that debug info nests without end, or that have no size.
const MAX_OBJECTS: usize = 1 << 20;
const MAX_NESTING: u32 = 64;
/// The most elements that one container has, if it is read whole.
const MAX_WHOLE: u64 = 1 << 32;

/// How far [`Evaluator::read_reachable`](crate::Evaluator::read_reachable) goes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many pointers and containers are followed in a row.
    pub depth: u32,
    /// How many bytes are read after a plain pointer, which may point into an array.
    pub window: u64,
    /// How many elements are read of each container.
    pub elements: u64,
    /// How many bytes are read in all.
    pub bytes: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { depth: 8, window: 4096, elements: 1 << 16, bytes: 16 << 20 }
    }
}

/// What [`Evaluator::read_reachable`](crate::Evaluator::read_reachable) found.
#[derive(Default)]
pub struct Reached {
    pub is_cut_short: bool,
    pub texts: Vec<Text>,
}

struct Walker<'a> {
    runner: Runner<'a>,
    limits: Limits,
    /// Objects with their depth. The nearest come first, so that the limits cut off the farthest.
    pending: VecDeque<(Type, u64, u32)>,
    seen: FxHashSet<(Kind, u64)>,
    is_cut_short: bool,
    texts: Vec<Text>,
    /// One object is read with all its elements, and no plain pointer is followed. This has the first that failed.
    whole: Option<Outcome<()>>,
}

fn is_byte(ty: Type) -> bool {
    ty.arithmetic().is_some_and(|ty| ty.is_character() && ty.size() == 1)
}

fn has_bytes(db: &dyn Db, ty: Type) -> bool {
    let elements = std::iter::successors(ty.elements(db), |(element, _)| element.elements(db));
    elements.take(MAX_NESTING as usize).any(|(element, _)| is_byte(element))
}

/// Whether an object of this type may hold a pointer.
pub(crate) fn may_lead_on(db: &dyn Db, mut ty: Type) -> bool {
    for _ in 0..MAX_NESTING {
        let Some((element, _)) = ty.elements(db) else { break };
        ty = element;
    }
    matches!(ty.kind, Kind::Class(_) | Kind::Pointer(_) | Kind::Reference(_) | Kind::RvalueReference(_))
}

pub(crate) fn read_reachable(runner: Runner<'_>, limits: &Limits) -> Reached {
    let (db, frame) = (runner.db, runner.frame);
    if frame.call.is_device() {
        // Any property reads the whole state, and one that cannot be read has nothing to keep.
        let _ = sycl::property(runner.process, &frame.call, "global_id", 0);
    }
    let mut walker = Walker::new(runner, *limits);
    let Some((module, info)) = frame.module().zip(frame.call.debug_info()) else { return Reached::default() };
    let blocks = frame.blocks();
    let unnamed = blocks
        .iter()
        .flat_map(|block| block.children_with(|tag| tag == DW_TAG_variable))
        .filter(|die| die.name().is_none());
    let locals = frame.scope(db).locals(db).into_iter().map(|local| local.entry);
    walker.variables(locals.chain(unnamed.map(|die| Entry::of(db, module, &die))));

    let mut units: Vec<_> =
        blocks.iter().take(1).flat_map(|function| function.with_origins()).map(|die| die.id().unit).collect();
    units.dedup();
    for unit in units {
        // Definitions of static members stand at the top of the unit, without a name of their own.
        let definitions = info.root(unit).into_iter().flat_map(|root| root.children_with(|tag| tag == DW_TAG_variable));
        let globals = info.declared_in(unit).map(|(_, die)| die).filter(|die| die.tag() == DW_TAG_variable);
        walker.variables(globals.chain(definitions).map(|die| Entry::of(db, module, &die)));
    }
    Reached { is_cut_short: walker.is_cut_short, texts: walker.texts }
}

/// Reads an array or a container with all its elements, and the containers that those hold.
pub(crate) fn read_whole(runner: Runner<'_>, ty: Type, address: u64) -> Outcome<Vec<Text>> {
    let limits = Limits { elements: MAX_WHOLE, bytes: u64::MAX, ..Limits::default() };
    let mut walker = Walker { whole: Some(Ok(())), ..Walker::new(runner, limits) };
    walker.read_at_once(ty, address, 0)?;
    walker.whole.unwrap_or(Ok(())).map(|()| walker.texts)
}

impl<'a> Walker<'a> {
    fn new(runner: Runner<'a>, limits: Limits) -> Walker<'a> {
        let (pending, seen, texts) = Default::default();
        Walker { runner, limits, pending, seen, is_cut_short: false, texts, whole: None }
    }

    /// A queue of the elements would take more memory than they do.
    fn read_at_once(&mut self, ty: Type, address: u64, depth: u32) -> Outcome<()> {
        // Shared pointers may lead to one object in many ways.
        let is_repeated = depth > 1 && self.seen.len() < MAX_OBJECTS && !self.seen.insert((ty.kind, address));
        if is_repeated || depth > self.limits.depth {
            return Ok(());
        }
        let size = ty.size(self.runner.db).filter(|_| self.runner.scratch.object_at(address).is_none()).unwrap_or(0);
        let mut block = vec![0; size.min(16 * PAGE) as usize];
        for offset in (0..size).step_by(block.len().max(1)) {
            self.runner.process.proceed()?;
            let length = (size - offset).min(block.len() as u64) as usize;
            self.runner.scratch.read(
                self.runner.process.target(),
                address.wrapping_add(offset),
                &mut block[..length],
            )?;
        }
        self.follow(ty, address, depth, 0)
    }

    fn variables(&mut self, entries: impl Iterator<Item = Entry>) {
        for entry in entries {
            let variable = variable(self.runner.db, entry);
            let objects = self.runner.scratch.count();
            match self.runner.variable(variable) {
                Ok(address)
                    if may_lead_on(self.runner.db, variable.ty) || self.runner.scratch.object_at(address).is_none() =>
                {
                    self.add(variable.ty, address, 0)
                }
                _ => self.runner.scratch.release(objects, []),
            }
        }
        while let Some((ty, address, depth)) = self.pending.pop_front() {
            self.read(address, ty.size(self.runner.db).unwrap_or(0));
            // What cannot be read or followed is not there to keep.
            let _ = self.follow(ty, address, depth, 0);
        }
        self.runner.scratch.release(0, []);
        self.runner.copies.clear();
    }

    fn add(&mut self, ty: Type, address: u64, depth: u32) {
        if self.whole.is_some() {
            let _ = self.read_at_once(ty, address, depth + 1);
        } else if depth > self.limits.depth || self.limits.bytes == 0 || self.seen.len() >= MAX_OBJECTS {
            self.is_cut_short = true;
        } else if address >= PAGE && self.seen.insert((ty.kind, address)) {
            self.pending.push_back((ty, address, depth));
        }
    }

    fn text(&mut self, address: u64, size: u64, kind: TextKind) {
        if self.texts.len() < MAX_OBJECTS {
            let size = size.min(Limits::default().bytes);
            self.texts.push(Text { room: address..address.saturating_add(size), kind });
        }
    }

    /// Takes from the budget, and says how much there was.
    fn spend(&mut self, bytes: u64) -> u64 {
        let granted = bytes.min(self.limits.bytes);
        self.limits.bytes -= granted;
        self.is_cut_short |= granted < bytes;
        granted
    }

    /// Reads page by page, up to the first that is not there.
    fn read(&mut self, mut address: u64, size: u64) {
        if self.runner.scratch.object_at(address).is_some() {
            return;
        }
        // One huge array must leave room for the other variables.
        let share = size.min((self.limits.bytes / 2).max(PAGE));
        self.is_cut_short |= share < size;
        let (end, mut page) = (address.saturating_add(share), [0; PAGE as usize]);
        while address < end {
            let length = self.spend((PAGE - address % PAGE).min(end - address));
            if length == 0 || self.runner.process.target().read(address, &mut page[..length as usize]).is_err() {
                return;
            }
            address += length;
        }
    }

    /// Queues what an object points to. `nesting` counts the members that led here.
    fn follow(&mut self, ty: Type, address: u64, depth: u32, nesting: u32) -> Outcome<()> {
        let db = self.runner.db;
        if !may_lead_on(db, ty) && !has_bytes(db, ty) || nesting > MAX_NESTING || self.spend(1) == 0 {
            return Ok(());
        }
        match (ty.kind, ty.elements(db)) {
            (Kind::Class(class), _) => self.class(class, address, depth, nesting),
            (_, Some((element, count))) if is_byte(element) => self.text(address, count.unwrap_or(0), TextKind::Array),
            (_, Some((element, count))) => {
                let stride = element.size(db).unwrap_or(0);
                for index in 0..self.limited(count.unwrap_or(0).into()) {
                    let _ = self.follow(element, address.wrapping_add(index.wrapping_mul(stride)), depth, nesting + 1);
                }
            }
            _ => self.pointer(ty, self.runner.word(address)?, depth),
        }
        Ok(())
    }

    fn pointer(&mut self, ty: Type, address: u64, depth: u32) {
        let db = self.runner.db;
        let pointee = ty.pointee(db).unwrap_or_else(|| ty.without_reference(db));
        if matches!(pointee.kind, Kind::Function(_)) || self.whole.is_some() {
            return;
        }
        self.add(pointee, address, depth + 1);
        let Some(size) =
            pointee.size(db).filter(|size| *size > 0 && ty.pointee(db).is_some() && depth < self.limits.depth)
        else {
            return;
        };
        if address < PAGE || !self.seen.insert((ty.kind, address)) {
            return;
        }
        if is_byte(pointee) {
            self.text(address, self.limits.window, TextKind::Pointer);
        }
        if let Some(character) = pointee
            .arithmetic()
            .filter(|ty| ty.is_character() && ty.name != offsight_resolver::Arithmetic::UnsignedChar)
        {
            // What follows a string is no part of it, and may be the environment.
            let mut length = 0;
            while length < self.limits.window
                && self
                    .runner
                    .load_raw(address.wrapping_add(length), character.scalar, None)
                    .is_ok_and(|unit| unit != 0)
            {
                length += size;
            }
            self.spend(length);
            return;
        }
        self.read(address, self.limits.window / size * size);
        if pointee.pointee(db).is_some() {
            // An array of pointers, such as `argv`, mostly ends with a null one.
            let slots = (0..self.limits.window / size).map(|index| address.wrapping_add(index * size));
            let used: Vec<u64> =
                slots.take_while(|slot| self.runner.word(*slot).is_ok_and(|pointer| pointer != 0)).collect();
            used.into_iter().for_each(|slot| self.add(pointee, slot, depth + 1));
        }
    }

    fn class(&mut self, class: Class, address: u64, depth: u32, nesting: u32) {
        let db = self.runner.db;
        if class.has_vtable(db)
            && let Ok(complete) = self.runner.complete_object(address, class)
            && let Some(derived) = complete.class
            && (self.whole.is_none() || derived != class)
        {
            self.add(derived.into(), complete.address, depth);
        }
        if let Ok(appearance) = self.runner.appearance(class, address) {
            let viewed = appearance.view.as_ref().map_or(Ok(()), |view| self.view(view, address.into(), depth + 1));
            if let (Some(first @ Ok(())), 0) = (&mut self.whole, depth) {
                *first = viewed;
            }
            let _ = appearance.pieces.iter().try_for_each(|piece| self.piece(piece, address.into(), depth + 1));
        }
        let Some(layout) = class.layout(db) else { return };
        for base in &layout.bases {
            let _ = self
                .runner
                .base_address(address, base)
                .and_then(|address| self.follow(base.class.into(), address, depth, nesting + 1));
        }
        for field in layout.fields.iter().filter(|field| !field.is_vtable_pointer) {
            let _ = self.follow(field.ty, address.wrapping_add(field.offset), depth, nesting + 1);
        }
    }

    fn limited(&mut self, count: u128) -> u64 {
        let most = self.limits.elements.min(self.limits.bytes);
        self.is_cut_short |= count > most.into();
        count.min(most.into()) as u64
    }

    /// Runs a plan of a view, and goes on from its result.
    fn result(&mut self, plan: &Plan, inputs: &[u128], depth: u32) -> Outcome<()> {
        let objects = self.runner.scratch.count();
        let bits = self.runner.run(plan, inputs.iter().copied())? as u64;
        self.spend(if plan.ty.is_scalar() { plan.ty.size(self.runner.db).unwrap_or(1) } else { 1 });
        match plan.ty.kind {
            Kind::Pointer(_) => self.pointer(plan.ty, bits, depth),
            _ if plan.ty.is_scalar() => {}
            _ if self.runner.scratch.object_at(bits).is_some() && depth <= self.limits.depth => {
                self.follow(plan.ty, bits, depth, 0)?
            }
            _ if self.whole.is_some() => {
                self.runner.process.proceed()?;
                self.read_at_once(plan.ty, bits, depth)?
            }
            _ => self.add(plan.ty, bits, depth),
        }
        self.runner.scratch.release(objects, []);
        Ok(())
    }

    fn piece(&mut self, piece: &Piece, object: u128, depth: u32) -> Outcome<()> {
        let exception = match piece {
            Piece::Value(plan) => return self.result(plan, &[object], depth),
            Piece::Thrown(plan) => self.runner.run(plan, [object]).and_then(|at| self.runner.thrown(at as u64))?,
            Piece::Exception(plan) => {
                self.runner.run(plan, [object]).and_then(|at| self.runner.exception(at as u64))?
            }
            Piece::Text(_) | Piece::Shown | Piece::Date { .. } => return Ok(()),
        };
        if let Some(ty) = exception.ty {
            self.add(ty, exception.address, depth);
        }
        if let Message::Stored(text) = exception.message {
            self.pointer(Type::from(Numeric::CHAR).pointer(self.runner.db), text, depth);
        }
        Ok(())
    }

    fn view(&mut self, view: &View, object: u128, depth: u32) -> Outcome<()> {
        match view {
            View::As(plan) => self.result(plan, &[object], depth)?,
            View::Choice { index, options } => {
                if let Some(option) =
                    usize::try_from(self.runner.run(index, [object])?).ok().and_then(|at| options.get(at))
                {
                    self.result(option, &[object], depth)?;
                }
            }
            View::Text { data, length } => {
                let size =
                    data.ty.pointee(self.runner.db).and_then(|character| character.size(self.runner.db)).unwrap_or(1);
                let (data, length) = (self.runner.run(data, [object])?, self.runner.run(length, [object])?);
                let length = self.limited(length);
                let size = length.saturating_add(1).saturating_mul(size);
                self.read(data as u64, size);
                self.text(data as u64, size, TextKind::Counted);
            }
            View::Grid { shape, element } => {
                let extents = self.runner.extents(shape, object)?;
                for position in 0..self.limited(element_count(&extents)) {
                    self.result(element, &[&[object], &indices_at(position.into(), &extents)[..]].concat(), depth)?;
                }
            }
            View::Walk { count, first, next, item, key } => {
                let count = self.runner.run(count, [object])?;
                let (mut cursor, mut cycle) = (self.runner.run(first, [object])?, CycleFinder::default());
                for _ in 0..self.limited(count) {
                    if cycle.has_seen(&[cursor]) {
                        break;
                    }
                    if let Some(node) = first.ty.pointee(self.runner.db) {
                        // A lookup reads links and cached hashes that a walk does not.
                        self.read(cursor as u64, node.size(self.runner.db).unwrap_or(0));
                    }
                    for plan in key.iter().chain([item]) {
                        self.result(plan, &[object, cursor], depth)?;
                    }
                    cursor = self.runner.run(next, [object, cursor])?;
                }
            }
        }
        Ok(())
    }
}
