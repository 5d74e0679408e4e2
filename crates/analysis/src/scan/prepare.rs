//! Resolves a scan's expression, and works out its places.

use std::sync::Arc;

use offsight_compile::{Purpose, Reach};
use offsight_eval::{Process, Saved, StackFrame, Value};
use offsight_resolver::{
    Code, Database, Diagnostic, Kind, Outcome, Plan, Query, Role, Scalar, Span, Step, Type, UnaryStep, Via,
};
use offsight_sweep::{Collect, Question};

use super::elements::{Nesting, derived};
use super::job::{Job, Places};
use super::ranges::{Axis, Limit, Raggedness, Space};
use super::text::{ScanText, WrittenRange};
use super::{Scan, ScanDomain, ScanError, ScanKind};
use offsight_workspace::{Basis, Bound, Context, Error, overwrite};

const MAX_RANGES: usize = 16;

/// A text, and the indices that it may name.
type Part<'a> = (&'a ScanText, &'a [String]);

pub fn refusal(code: Code, message: impl Into<String>) -> Box<Diagnostic> {
    Diagnostic::new(code, message, Span::default())
}

/// Whether another frame might know the name that this is about.
pub fn is_about_scope(refusal: &Diagnostic) -> bool {
    matches!(refusal.code, Code::UnknownName | Code::NotInScope | Code::NoDebugInfo)
        || refusal.cause == Some(offsight_resolver::Cause::NoThis)
}

fn ragged(Raggedness { examples: [(one, few), (other, many)], .. }: &Raggedness) -> Box<Diagnostic> {
    let message = format!("this array is ragged: {one:?} has {} elements, and {other:?} has {}", few.end, many.end);
    refusal(Code::Unsupported, message)
        .help("give each index its range, as in --for 'i in 0..a.size()' --for 'j in 0..a[i].size()' 'a[i][j]'")
}

/// A length after `@` becomes part of the plan, so it must not vary.
fn check_lengths(context: &Context<'_>, source: &ScanText, is_shared: bool) -> Outcome<()> {
    let mut text = source.expression.clone();
    while text.contains('@') {
        let planned = context.plan(&text, &context.inputs(&text)?.0, Purpose::Scan, Reach::Preprocess);
        let Some(span) = planned.err().filter(|refusal| refusal.code == Code::NeedsLength).map(|needs| needs.span)
        else {
            break;
        };
        let length = context.bind_for(&text[span.range()], Purpose::Scan, Reach::Compile);
        let length = length.map_err(|refusal| refusal.at(span))?.plan;
        if is_shared || (0..context.indices.len()).any(|slot| length.uses_input(slot)) {
            return Err(Diagnostic::new(Code::Unsupported, "this length may differ from place to place", span)
                .help("write a number, or use a subscript and --for"));
        }
        overwrite(&mut text, span, "1");
    }
    Ok(())
}

/// Goes from frame to frame while a scan's texts are resolved.
pub(super) struct Preparer<'a> {
    start: Context<'a>,
    pub db: &'a Database,
    pub process: Arc<Process>,
    pub frame: Arc<StackFrame>,
    /// The weakest among the plans so far.
    basis: Basis,
}

pub(super) fn prepare(context: &Context<'_>, scan: &Scan, wanted: Collect) -> Result<Job, ScanError> {
    let written = scan.ranges.iter().map(|text| WrittenRange::parse(text)).collect::<Result<Vec<_>, _>>()?;
    if written.len() > MAX_RANGES {
        return Err(Error::new(format!("a scan takes at most {MAX_RANGES} ranges"), "join some of them").into());
    }
    let mut indices: Vec<String> = Vec::new();
    for WrittenRange { name, .. } in &written {
        if indices.iter().any(|outer| outer == name) {
            return Err(Error::new(format!("two ranges are called `{name}`"), "give each its own name").into());
        }
        indices.push(name.to_string());
    }
    let (process, frame) = (context.process.clone(), context.frame.clone());
    let mut preparer = Preparer { start: *context, db: context.db, process, frame, basis: Basis::Source };
    let source = ScanText::new(&scan.expression, 0..scan.expression.len());
    let job = match written.is_empty() {
        true => preparer.over_elements_or_threads(scan, source, wanted),
        false => preparer.over_ranges(scan, source, &written, &indices, wanted),
    };
    job.map(|job| Job { basis: preparer.basis, ..job })
}

impl Preparer<'_> {
    pub(super) fn context(&self) -> Context<'_> {
        Context { process: &self.process, frame: &self.frame, ..self.start }
    }

    /// Moves to the frame that the scan names, or outwards to the first in which the names resolve.
    fn move_to_scan_frame(&mut self, scan: &Scan, parts: &[Part<'_>]) -> Result<(), Error> {
        self.frame = Arc::new(match scan.frame.as_deref().map(|frame| frame.parse().map_err(|_| frame)) {
            Some(Ok(number)) => self.context().frame_numbered(number)?,
            Some(Err(function)) => self.context().frame_in_function(function)?,
            None => self.innermost_resolving((*self.frame).clone(), parts),
        });
        Ok(())
    }

    /// If there is none, this is the frame that knows the most of the names, and so can say which is misspelt.
    pub(super) fn innermost_resolving(&self, start: StackFrame, parts: &[Part<'_>]) -> StackFrame {
        let (mut best, mut furthest, mut next) = (start.clone(), (0, 0), Some(start));
        while let Some(frame) = next {
            let tried = Arc::new(frame.clone());
            let unknown = parts.iter().enumerate().find_map(|(part, (source, indices))| {
                let context = Context { frame: &tried, indices, ..self.context() };
                let (inputs, _) = context.inputs(&source.expression).ok()?;
                let refusal = context.plan(&source.expression, &inputs, Purpose::Scan, Reach::Preprocess).err()?;
                is_about_scope(&refusal).then_some((part, refusal.span.start))
            });
            match unknown {
                None => return frame,
                Some(reached) if reached > furthest => (best, furthest) = (frame.clone(), reached),
                Some(_) => {}
            }
            let is_programs_own = |frame: &StackFrame| {
                frame.module().is_some_and(|module| module.role(self.db) != Role::Runtime) && frame.line().is_some()
            };
            // Its locals may have the names, so no frame further out may answer for them.
            if is_programs_own(&frame) && frame.scope(self.db).unseen(self.db).is_some() {
                break;
            }
            let stack = frame.thread().into_iter().flat_map(|thread| self.process.frames(self.db, thread));
            next = stack.skip(frame.number() + 1).find(is_programs_own);
        }
        best
    }

    /// Resolves a text in the current frame. `is_shared` says that other threads will use the plan too.
    pub(super) fn question(&mut self, (source, indices): Part<'_>, is_shared: bool) -> Outcome<Question> {
        let context = Context { indices, ..self.context() };
        check_lengths(&context, source, is_shared)?;
        let Bound { plan, values, basis } = context.bind_for(&source.expression, Purpose::Scan, Reach::Compile)?;
        self.basis = self.basis.max(basis);
        let indices = (0..indices.len()).map(|slot| plan.uses_input(slot).then_some(slot)).collect();
        match plan.query {
            Query::Value => Ok(Question { plan, inputs: values, indices }),
            Query::Type => Err(refusal(Code::IllFormed, "this is a type, which has no value")),
            Query::Assign(_) => {
                Err(refusal(Code::Write, "a scan cannot set a variable").help("to compare, write `==`"))
            }
        }
    }

    /// Resolves a text for one scalar at each place, or for a text. A condition may be of a class.
    pub(super) fn single_question(&mut self, part: Part<'_>, is_shared: bool, wanted: Collect) -> Outcome<Question> {
        let mut question = self.question(part, is_shared)?;
        if wanted == Collect::Matches && question.plan.ty.class().is_some() {
            return self.question((&part.0.as_condition(), part.1), is_shared);
        }
        let nesting = Nesting::of(self.db, question.plan.ty, wanted);
        if !nesting.is_array() {
            question = nesting.apply(&question).0;
        }
        self.finish_question(question, wanted)
    }

    /// Makes the plan yield what is wanted of it.
    fn finish_question(&self, question: Question, wanted: Collect) -> Outcome<Question> {
        let finished = |plan: &Plan| {
            let from = plan.ty.representation(self.db)?;
            let (operand, span) = (plan.root.clone(), Span::default());
            match plan.ty.kind {
                Kind::Arithmetic(_) | Kind::Enum(_) | Kind::Pointer(_) if wanted == Collect::Matches => {
                    let truth = Step::Unary(UnaryStep::Convert { from, to: Scalar::Bool }, operand, span);
                    Some(derived(plan, Type::BOOL, truth.into()))
                }
                Kind::Arithmetic(_) | Kind::Enum(_) => Some(derived(plan, plan.ty, operand)),
                Kind::Pointer(_) => Some(derived(plan, plan.ty, Step::InProgram(operand, span).into())),
                _ => None,
            }
        };
        if wanted == Collect::Texts {
            return Ok(question);
        }
        let Some(plan) = finished(&question.plan) else {
            let what = if wanted == Collect::Matches { "a condition" } else { "a number" };
            return Err(refusal(Code::IllFormed, format!("`{}` is not {what}", question.plan.ty.spell(self.db)))
                .help("pick a part of it, as in --for 'i in 0..a.size()' 'a[i].x'"));
        };
        Ok(Question { plan: Arc::new(plan), ..question })
    }

    fn over_ranges(
        &mut self,
        scan: &Scan,
        source: ScanText,
        written: &[WrittenRange<'_>],
        indices: &[String],
        wanted: Collect,
    ) -> Result<Job, ScanError> {
        let bounds_of = |range: &WrittenRange<'_>| range.bounds.clone().map(|bound| ScanText::new(range.text, bound));
        let bounds: Vec<[ScanText; 2]> = written.iter().map(bounds_of).collect();
        let of_bounds =
            bounds.iter().enumerate().flat_map(|(axis, both)| both.iter().map(move |it| (it, &indices[..axis])));
        let parts: Vec<Part<'_>> = of_bounds.chain([(&source, indices)]).collect();
        self.move_to_scan_frame(scan, &parts)?;
        let mut axes = Vec::new();
        for (axis, (range, [start, end])) in written.iter().zip(bounds).enumerate() {
            let outer = &indices[..axis];
            let limits = [self.limit(start, outer, 0)?, self.limit(end, outer, range.is_inclusive.into())?];
            axes.push(Axis { name: Some(range.name.to_string()), limits });
        }
        let part = (&source, indices);
        let question = match wanted {
            Collect::Numbers => self.question(part, false),
            _ => self.single_question(part, false, wanted),
        };
        let question = question.map_err(|refusal| source.error(&self.context(), refusal))?;
        match wanted {
            Collect::Numbers => self.over_elements(question, axes, source, wanted),
            _ => self.over_axes(question, axes, source, wanted),
        }
    }

    fn limit(&mut self, source: ScanText, outer: &[String], extra: i64) -> Result<Limit, ScanError> {
        let question = self.question((&source, outer), false).and_then(|question| {
            let ty = question.plan.ty;
            let is_integer = matches!(ty.kind, Kind::Arithmetic(_) | Kind::Enum(_))
                && ty.representation(self.db).is_some_and(|ty| !ty.is_float() && ty != Scalar::U128);
            let message = || format!("a bound must be an integer, and this is a `{}`", ty.spell(self.db));
            let whole = Span::new(0, source.expression.len());
            is_integer
                .then_some(question)
                .ok_or_else(|| Diagnostic::new(Code::IllFormed, message(), whole).help("convert it with `long(…)`"))
        });
        Ok(Limit::Computed(question.map_err(|refusal| source.error(&self.context(), refusal))?, extra, source))
    }

    fn over_elements_or_threads(&mut self, scan: &Scan, source: ScanText, wanted: Collect) -> Result<Job, ScanError> {
        let moved = self.move_to_scan_frame(scan, &[(&source, &[])]);
        let here = moved.map_err(ScanError::from).and_then(|()| {
            self.question((&source, &[]), false).map_err(|refusal| source.error(&self.context(), refusal))
        });
        let mut whole = match here {
            Ok(question) => question,
            Err(error) => return self.over_threads(scan, source, wanted, Some(error)),
        };
        let Some((value, notes)) =
            self.array(&mut whole, wanted).map_err(|refusal| source.error(&self.context(), refusal))?
        else {
            return self.over_threads(scan, source, wanted, None);
        };
        let notes: Vec<_> = notes.into_iter().map(|note| source.note(note)).collect();
        let plan = Plan { via: Via::Builtin, ..derived(&whole.plan, value.ty(), Step::Slot(0).into()) };
        let question = Question { plan: plan.into(), inputs: vec![Saved::in_place(value)], indices: Vec::new() };
        let mut job = self.over_elements(question, Vec::new(), source, wanted)?;
        job.via = job.via.max(whole.plan.via);
        job.notes.extend(notes);
        job.check_last_element(&self.context()).map(|()| job)
    }

    /// The array that the expression is, or holds as a tensor does. It is evaluated once, as it may be a call's result.
    fn array(&self, whole: &mut Question, wanted: Collect) -> Outcome<Option<(Value, Vec<Diagnostic>)>> {
        let evaluator = self.context().evaluator();
        let is_array = |ty: Type| Nesting::of(self.db, ty, wanted).is_array();
        let is_plain = whole.plan.length.is_some() || is_array(whole.plan.ty);
        if !is_plain && !evaluator.has_varying_contents(whole.plan.ty) {
            return Ok(None);
        }
        let value = whole.at(&evaluator, [])?;
        let notes = value.notes().to_vec();
        let array = match evaluator.contents(&value) {
            _ if is_plain => Some(value),
            Err(refusal) if refusal.code == Code::UnknownLayout && wanted == Collect::Texts => None,
            contents => contents?.filter(|contents| is_array(contents.ty())),
        };
        Ok(array.map(|array| (array, notes)))
    }

    /// Adds the value's own dimensions to the axes.
    fn over_elements(
        &self,
        whole: Question,
        mut axes: Vec<Axis>,
        source: ScanText,
        wanted: Collect,
    ) -> Result<Job, ScanError> {
        let nesting = Nesting::of(self.db, whole.plan.ty, wanted);
        let (element, extents) = nesting.apply(&whole);
        let element =
            self.finish_question(element, wanted).map_err(|refusal| source.error(&self.context(), refusal))?;
        let limits = extents.into_iter().map(|extent| [Limit::Fixed(0), Limit::Computed(extent, 0, source.clone())]);
        axes.extend(limits.map(|limits| Axis { name: None, limits }));
        Ok(Job { is_complex: nesting.is_complex, ..self.over_axes(element, axes, source, wanted)? })
    }

    fn over_axes(
        &self,
        question: Question,
        axes: Vec<Axis>,
        source: ScanText,
        wanted: Collect,
    ) -> Result<Job, ScanError> {
        let kind = if axes.iter().any(|axis| axis.name.is_some()) { ScanKind::Indices } else { ScanKind::Elements };
        let space = Space::survey(&self.context(), self.context().evaluator(), axes, &source)?;
        if let Some(raggedness) = space.raggedness.as_ref().filter(|raggedness| raggedness.is_of_array) {
            return Err(source.error(&self.context(), ragged(raggedness)));
        }
        let plan = question.plan.clone();
        let domain = ScanDomain {
            kind,
            count: space.count,
            axes: space.described(),
            frame: Some(self.context().frame_info(&self.frame)),
            type_name: plan.ty.unqualified().spell(self.db),
        };
        let places = Places::Indices { frame: self.frame.clone(), question, space };
        Ok(Job::new(domain, source, wanted, places, &[&plan], self.context().options().brief))
    }
}
