//! From the plan of an array-like value to the plans of its extents and of one element.

use std::sync::Arc;

use offsight_eval::Saved;
use offsight_resolver::{Arithmetic, Db, Node, Plan, Span, Step, Type, Via, View, view};
use offsight_sweep::{Collect, Question};
use offsight_workspace::only_base;

/// Models can wrap each other without end.
const MAX_LEVELS: usize = 16;

#[derive(Clone, Copy)]
enum Level<'db> {
    /// A class that adds no data to its base, as a `host_accessor` adds none to an accessor.
    Base(Type),
    Array {
        element: Type,
        count: u64,
        stride: u64,
    },
    /// A model's grid. One that only shows the object as another value has no shape.
    Modelled {
        shape: Option<&'db [Plan]>,
        element: &'db Plan,
    },
}

/// How a type holds its elements, outermost first.
pub struct Nesting<'db> {
    db: &'db dyn Db,
    levels: Vec<Level<'db>>,
    /// The last axis holds the two parts of a `std::complex`.
    pub is_complex: bool,
}

impl Level<'_> {
    fn is_wrapper(&self) -> bool {
        matches!(self, Level::Base(_) | Level::Modelled { shape: None, .. })
    }

    fn element(&self) -> Type {
        match self {
            Level::Base(element) | Level::Array { element, .. } => *element,
            Level::Modelled { element, .. } => element.ty,
        }
    }

    fn plans(&self) -> impl Iterator<Item = &Plan> {
        let modelled = if let Level::Modelled { shape, element } = self { Some((shape, *element)) } else { None };
        modelled.into_iter().flat_map(|(shape, element)| shape.unwrap_or_default().iter().chain([element]))
    }
}

/// The plan with another result.
pub fn derived(plan: &Plan, ty: Type, root: Node) -> Plan {
    Plan { slots: plan.slots, via: plan.via, missing: plan.missing.clone(), ..Plan::of_step(ty, root) }
}

fn bound_to(slot: u32, value: Node, body: Node) -> Node {
    Arc::new(Step::Let { slot, value, body })
}

fn reads_object(plan: &Plan) -> bool {
    let mut pending = vec![&plan.root];
    while let Some(step) = pending.pop() {
        if **step == Step::Slot(0) {
            return true;
        }
        pending.extend(step.children());
    }
    false
}

impl<'db> Nesting<'db> {
    pub fn of(db: &'db dyn Db, mut ty: Type, wanted: Collect) -> Nesting<'db> {
        let (mut levels, mut is_complex) = (Vec::new(), false);
        while levels.len() < MAX_LEVELS {
            let level = match (ty.elements(db), ty.class().and_then(|class| view(db, class).as_ref())) {
                // The rows of an array of `char` are mostly strings.
                (Some((element, _)), _)
                    if wanted == Collect::Texts
                        && !levels.is_empty()
                        && element.arithmetic().is_some_and(|ty| ty.name == Arithmetic::Char) =>
                {
                    None
                }
                (Some((element, Some(count))), _) => {
                    element.size(db).map(|stride| Level::Array { element, count, stride })
                }
                (_, Some(View::Grid { shape, element })) => Some(Level::Modelled { shape: Some(shape), element }),
                (_, Some(View::As(element))) => Some(Level::Modelled { shape: None, element }),
                (_, None) => only_base(db, ty).map(Level::Base),
                _ => None,
            };
            let Some(level) = level else { break };
            is_complex = ty.class().is_some_and(|class| offsight_image::base_name(class.name(db)) == "complex");
            ty = level.element();
            levels.push(level);
        }
        if wanted == Collect::Texts || !ty.is_scalar() {
            while levels.pop_if(|level| level.is_wrapper()).is_some() {}
        }
        Nesting { db, levels, is_complex }
    }

    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    /// The first levels alone.
    pub fn outer(&self, depth: usize) -> Nesting<'db> {
        Nesting { db: self.db, levels: self.levels[..depth].to_vec(), is_complex: false }
    }

    pub fn is_array(&self) -> bool {
        !self.levels.iter().all(Level::is_wrapper)
    }

    /// The question for one element, with an axis for each extent after its own. Also gives those extents.
    pub fn apply(&self, whole: &Question) -> (Question, Vec<Question>) {
        let (mut question, mut extents) = (whole.clone(), Vec::new());
        if self.levels.is_empty() {
            return (question, extents);
        }
        // A model's plan has slots of its own from 0 on, so the new indices go above them all.
        let slots = self.levels.iter().flat_map(Level::plans).map(|plan| plan.slots).fold(whole.plan.slots, u32::max);
        let via = self
            .levels
            .iter()
            .flat_map(Level::plans)
            .map(|plan| plan.via.max(Via::Model))
            .fold(whole.plan.via, Via::max);
        question.inputs.resize(question.inputs.len().max(slots as usize), Saved::index(Type::SIZE, 0));
        let plan = |ty, root| Arc::new(Plan { slots, via, ..derived(&whole.plan, ty, root) });
        for level in &self.levels {
            let (outer, object) = (question.clone(), question.plan.root.clone());
            let mut add_axis = |extent: Node, varies: bool| {
                let indices = if varies { outer.indices.clone() } else { Vec::new() };
                extents.push(Question { plan: plan(Type::SIZE, extent), inputs: outer.inputs.clone(), indices });
                question.indices.push(Some(question.inputs.len()));
                question.inputs.push(Saved::index(Type::SIZE, 0));
                Arc::new(Step::Slot(question.inputs.len() as u32 - 1))
            };
            let root = match *level {
                Level::Base(_) => object,
                Level::Array { element, count, stride } => {
                    let index = add_axis(Step::Constant(count.into()).into(), false);
                    let address = Arc::new(Step::Element { base: object, index, stride });
                    match element.representation(self.db).filter(|_| element.is_scalar()) {
                        Some(ty) => Step::Load { address, ty, bits: None, span: Span::default() }.into(),
                        None => address,
                    }
                }
                Level::Modelled { shape, element } => {
                    let mut body = element.root.clone();
                    for (extent, slot) in shape.unwrap_or_default().iter().zip(1..) {
                        let index = match reads_object(extent) {
                            true => add_axis(bound_to(0, object.clone(), extent.root.clone()), true),
                            false => add_axis(extent.root.clone(), false),
                        };
                        body = bound_to(slot, index, body);
                    }
                    bound_to(0, object, body)
                }
            };
            question.plan = plan(level.element(), root);
        }
        (question, extents)
    }
}
