//! The locals in a listing of stacks.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::{self, Write};

use offsight_session::Session;
use offsight_workspace::{Error, FrameInfo, Local, Rest, Value, escape};

use crate::stack::{Detail, Listing, Row};
use crate::text;

/// A shorter value is clearer than a reference to it.
const SHORT_VALUE: usize = 40;
/// Runaway recursion leaves many thousands.
const MAX_FRAMES: usize = 1024;

/// The address and type of a class object or an array.
type Object = (u64, String);

struct Mention {
    name: String,
    thread: Option<usize>,
    frame: usize,
}

/// The locals of a stack, by the frame's number.
#[derive(Default)]
pub struct StackLocals {
    pub values: Vec<Vec<Local>>,
    objects: Vec<Vec<Option<Object>>>,
    /// The values whose texts leave a part out.
    cut: Vec<Value>,
    rest: OnceCell<Rest>,
    is_asked_for: bool,
}

impl StackLocals {
    /// Reads those of the frames that the listing shows, or without one those of the first frames.
    pub fn read(
        session: &Session,
        thread: usize,
        frames: &[FrameInfo],
        listing: Option<Listing>,
    ) -> Result<StackLocals, Error> {
        let shown: Vec<usize> = match listing {
            Some(listing) => {
                let single = |row: &Row<'_>| if let Row::Frame(frame) = row { Some(frame.number) } else { None };
                listing.rows(frames).iter().filter_map(single).take(MAX_FRAMES).collect()
            }
            None => (0..frames.len().min(MAX_FRAMES)).collect(),
        };
        let mut locals = StackLocals { is_asked_for: true, ..StackLocals::default() };
        let is_folded = listing.is_some_and(|listing| listing.detail == Detail::Folded);
        let default = session.stop().thread(thread)?.info().number;
        let end = shown.last().map_or(0, |last| last + 1);
        for (number, frame) in session.stop().frames(thread)?.take(end).enumerate() {
            let mut variables = if shown.binary_search(&number).is_ok() { frame.locals() } else { Vec::new() };
            // What a library was asked for helps the user, and how it goes about that does not.
            if is_folded && frames[number].is_library && number != default {
                variables.retain(|variable| variable.is_parameter && variable.value.is_ok());
            }
            let values = variables.iter().map(|variable| variable.value.as_ref().ok());
            locals.objects.push(values.map(|value| Some((value?.address()?, value?.type_name()))).collect());
            locals.values.push(variables.into_iter().map(|it| Local::noting_cut(it, &mut locals.cut)).collect());
        }
        Ok(locals)
    }

    /// What is known of the parts that the texts leave out, unless the locals of the two stacks differ.
    pub fn shared_rest(&self, other: &StackLocals) -> Option<Rest> {
        let is_one_object = |(a, b): (&Value, &Value)| a.address().is_some() && a.address() == b.address();
        if self.values != other.values {
            return None;
        } else if self.cut.iter().zip(&other.cut).all(is_one_object) {
            return Some(Rest::Nothing);
        }
        let [own, theirs] = [self, other].map(|it| *it.rest.get_or_init(|| Rest::of(&it.cut)));
        (own == theirs).then_some(own)
    }
}

/// Writes stacks. An object that several frames refer to is shown in the first of them.
pub struct StackWriter {
    pub listing: Listing,
    /// By the object and its text.
    shown: HashMap<(Object, String), Mention>,
}

impl StackWriter {
    pub fn new(listing: Listing) -> StackWriter {
        StackWriter { listing, shown: HashMap::new() }
    }

    fn line(&mut self, local: &Local, object: &Option<Object>, thread: Option<usize>, frame: usize) -> String {
        let (Some(object), Ok(value)) = (object, &local.value) else { return text::local(local) };
        if value.len() <= SHORT_VALUE || self.listing.detail == Detail::Whole {
            return text::local(local);
        }
        let (name, key) = (escape(&local.name), (object.clone(), value.clone()));
        let Some(first) = self.shown.get(&key) else {
            self.shown.insert(key, Mention { name, thread, frame });
            return text::local(local);
        };
        let of_thread = first.thread.filter(|_| first.thread != thread).map(|number| format!(" of thread {number}"));
        format!("{name} = <`{}` in #{}{}>", first.name, first.frame, of_thread.unwrap_or_default())
    }

    /// A GPU's lanes have no thread number, and their addresses mean nothing to each other.
    pub fn write(
        &mut self,
        thread: Option<usize>,
        frames: &[FrameInfo],
        locals: &StackLocals,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if thread.is_none() {
            self.shown.clear();
        }
        let mut is_cut = false;
        for row in self.listing.rows(frames) {
            self.listing.write_row(&row, out)?;
            let Row::Frame(&FrameInfo { number, .. }) = row else { continue };
            let Some((values, objects)) = locals.values.get(number).zip(locals.objects.get(number)) else {
                is_cut = locals.is_asked_for;
                continue;
            };
            for (local, object) in values.iter().zip(objects) {
                writeln!(out, "        {}", self.line(local, object, thread, number))?;
            }
        }
        if is_cut {
            writeln!(out, "  only the first {MAX_FRAMES} frames have their locals; `eval --frame N` reads any other")?;
        }
        Ok(())
    }
}
