//! The user's breakpoints, and what is evaluated at each hit.

use std::sync::Arc;

use offsight_resolver::Code;
use offsight_symbols::{Arrival, Breakpoint};
use offsight_workspace::{Answer, Basis, Diagnostic, Expression, Frame, Stop, Value, escape, live};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::hit::Hit;

/// In how many places an expression is tried before the program gets there.
const MAX_CHECKED: usize = 8;
/// The refusals that hold at every hit.
const LASTING: [Code; 6] =
    [Code::Syntax, Code::UnknownName, Code::NotInScope, Code::NoMember, Code::IllFormed, Code::Write];

/// Where to stop, and what to evaluate there.
#[derive(Clone)]
pub struct Request {
    /// A line or a name, as [`Locator::locate`](offsight_symbols::Locator::locate) takes it.
    pub place: String,
    /// Without one, each hit is a match.
    pub condition: Option<String>,
    /// What to evaluate at each match.
    pub printed: Vec<String>,
}

/// An expression of the [`Request`] that has no value.
pub struct Refusal {
    /// The text that the diagnostic's span refers to.
    pub text: String,
    /// Why not.
    pub diagnostic: Box<Diagnostic>,
}

/// A hit at which the condition holds, or has no value.
pub struct Match {
    /// Only its own thread is stopped.
    pub frame: Frame,
    /// The file's name and the line, or else the function, safe for a terminal.
    pub label: Arc<str>,
    /// The system's id of the thread.
    pub thread: u32,
    /// How many hits there have been, with this one.
    pub hits: u64,
    /// Why the condition has no value.
    pub refusal: Option<Refusal>,
    /// One for each of [`Request::printed`].
    pub values: Vec<Result<Answer, Box<Diagnostic>>>,
}

struct Site {
    number: usize,
    /// It has no breakpoint of its own, and is reached only through a [`Gate`].
    is_gated: bool,
    is_folded: bool,
    label: Arc<str>,
    /// The frame of its last hit.
    last: Option<Frame>,
    /// Each is prepared when it is first needed.
    condition: Option<Expression>,
    printed: Vec<Option<Expression>>,
}

/// An instruction that may lead to a site, and decides whether that is a hit.
#[derive(Clone, Copy)]
pub(crate) struct Gate {
    pub site: u64,
    pub is_hit: bool,
}

pub(crate) struct Watch {
    pub request: Request,
    sites: FxHashMap<u64, Site>,
    gates: FxHashMap<u64, Gate>,
    /// Older ones first, so that they keep their debug registers.
    addresses: Vec<u64>,
    pub has_had_sites: bool,
    pub hits: u64,
    pub matches: u64,
    /// A frame in which the condition rests on the binary alone, until the user is told.
    pub without_source: Option<Frame>,
}

fn label(frame: &Frame) -> Arc<str> {
    let info = frame.info();
    match info.file.as_ref().and_then(|file| file.file_name()).zip(info.line) {
        Some((name, line)) => escape(&format!("{}:{line}", name.display())).into(),
        None => info.to_string().into(),
    }
}

fn run(
    frame: &Frame,
    kept: &mut Option<Expression>,
    prepare: impl FnOnce() -> Result<Expression, Box<Diagnostic>>,
) -> Result<Value, Box<Diagnostic>> {
    match kept {
        Some(expression) => frame.run(expression),
        None => frame.run(kept.insert(prepare()?)),
    }
}

impl Site {
    fn enter(&mut self, stop: &Stop, hit: Hit) -> Option<Frame> {
        let like = self.last.as_ref().filter(|_| !self.is_folded);
        let frame = live::frame_of_hit(stop, Arc::new(hit), self.number, like)?;
        Some(self.last.insert(frame).clone())
    }
}

impl Watch {
    pub fn new(request: Request) -> Watch {
        let (sites, gates, addresses) = Default::default();
        Watch { request, sites, gates, addresses, has_had_sites: false, hits: 0, matches: 0, without_source: None }
    }

    pub fn addresses(&self) -> &[u64] {
        &self.addresses
    }

    pub fn frame_number(&self, address: u64) -> Option<usize> {
        self.sites.get(&address).map(|site| site.number)
    }

    /// Whether a thread that stops at this address has hit the place.
    pub fn is_hit(&self, address: u64) -> bool {
        self.sites.get(&address).is_some_and(|site| !site.is_gated)
    }

    pub fn gate(&self, address: u64) -> Option<Gate> {
        self.gates.get(&address).copied()
    }

    pub fn set_sites(&mut self, breakpoints: &[Breakpoint]) {
        (self.sites, self.gates) = Default::default();
        let mut addresses = std::mem::take(&mut self.addresses);
        for Breakpoint { address, arrival, number, frame, is_folded } in breakpoints {
            let (gates, is_gated) = match arrival {
                Arrival::Any => (&[][..], false),
                Arrival::From(last) => (std::slice::from_ref(last), true),
                Arrival::NotFrom(jumps) => (&jumps[..], false),
            };
            self.gates.extend(gates.iter().map(|at| (*at, Gate { site: *address, is_hit: is_gated })));
            addresses.extend(gates.iter().chain([address]));
            let printed = self.request.printed.iter().map(|_| None).collect();
            let (number, is_folded, label) = (*number, *is_folded, label(frame));
            let site = Site { number, is_gated, is_folded, label, last: None, condition: None, printed };
            self.sites.insert(*address, site);
        }
        let mut seen = FxHashSet::default();
        addresses.retain(|at| (self.is_hit(*at) || self.gates.contains_key(at)) && seen.insert(*at));
        self.addresses = addresses;
        self.has_had_sites |= !self.sites.is_empty();
    }

    /// The first expression that can have a value in none of these frames, if there are few enough to try them all.
    pub fn check(&self, frames: &[&Frame]) -> Option<Refusal> {
        let Request { condition, printed, .. } = &self.request;
        let texts = condition.iter().map(|text| (text, true)).chain(printed.iter().map(|text| (text, false)));
        let is_lasting = |refusal: &Diagnostic| LASTING.iter().any(|code| code.text() == refusal.code);
        texts.filter(|_| frames.len() <= MAX_CHECKED).find_map(|(text, is_condition)| {
            let prepare =
                |frame: &Frame| if is_condition { frame.prepare_condition(text) } else { frame.prepare(text) };
            let refusals = frames.iter().map(|frame| prepare(frame).err().filter(|refusal| is_lasting(refusal)));
            let diagnostic = refusals.collect::<Option<Vec<_>>>()?.into_iter().next()?;
            Some(Refusal { text: text.clone(), diagnostic })
        })
    }

    /// Evaluates a hit of one of these breakpoints. `hit` is told whether the wide vector registers are needed.
    pub fn evaluate(&mut self, stop: &Stop, address: u64, hit: impl Fn(bool) -> Option<Hit>) -> Option<Match> {
        let site = self.sites.get_mut(&address)?;
        self.hits += 1;
        let mut refusal = None;
        if let Some(text) = &self.request.condition {
            let is_first = site.last.is_none();
            let mut test = |is_whole| {
                let frame = site.enter(stop, hit(is_whole)?)?;
                let value = run(&frame, &mut site.condition, || frame.prepare_condition(text));
                if is_first && value.iter().flat_map(Value::answer).any(|answer| answer.basis == Basis::Binary) {
                    self.without_source = Some(frame);
                }
                Some(value.and_then(|value| value.is_true()))
            };
            // Those registers are slow to read. Few conditions need them, and such a one has no value without.
            let outcome = test(false)?;
            match if outcome.is_ok() { outcome } else { test(true)? } {
                Ok(true) => {}
                Ok(false) => return None,
                Err(diagnostic) => refusal = Some(Refusal { text: text.clone(), diagnostic }),
            }
        }
        let frame = site.enter(stop, hit(true)?)?;
        let printed = self.request.printed.iter().zip(&mut site.printed);
        let values = printed.map(|(text, kept)| run(&frame, kept, || frame.prepare(text))?.answer()).collect();
        let thread = frame.stop().threads().first()?.id;
        Some(Match { frame, label: site.label.clone(), thread, hits: self.hits, refusal, values })
    }
}
