//! From a thread's stack to the operations that it waits for.

use std::hash::{Hash, Hasher};

use offsight_eval::StackFrame;
use offsight_machine::Word;
use offsight_workspace::{Context, FrameInfo};
use rustc_hash::FxHashMap;

use super::library::{Flavour, Library};
use super::replay::{self, Call};
use super::signatures::{self, Message, Signature};
use super::{
    Communicator, Direction, Needs, Operation, Peer, Tag, Wait, function_name, is_library_name, number, open_mpi,
};
use crate::evaluate::is_programs_own;
use crate::members::MAX_RANKS;
use crate::stacks::is_in_openmp;

const MAX_FRAMES: usize = 256;
/// MPICH, stopped inside its transport, answers only for requests that are complete. Each other one costs a failed call.
const MAX_UNSURE: usize = 8;
const MAX_REQUESTS: u64 = 4096;
pub(crate) const MAX_OPERATIONS: usize = 64;
/// The most elements of a message that takes no time to speak of.
const SMALL: u64 = 1 << 16;
/// The most bytes that every transport sends without asking the receiver first.
const EAGER: u64 = 256;
const MAX_HASHED: u64 = 1 << 20;

pub(crate) struct Pending {
    /// Its index.
    pub thread: usize,
    pub function: String,
    /// The innermost frame of the program's own, or else the caller.
    pub frame: FrameInfo,
    pub wait: Wait,
    /// Where the call returns to.
    pub return_address: u64,
    /// A hash of the callers' registers and frames, which stays the same for as long as the call does not return.
    pub mark: u64,
}

struct ThreadStack {
    frames: Vec<StackFrame>,
    infos: Vec<FrameInfo>,
    /// The frame of the MPI function.
    call: Option<usize>,
}

impl ThreadStack {
    fn of(context: &Context<'_>, thread: usize) -> ThreadStack {
        let mut frames: Vec<StackFrame> = context.process.frames(context.db, thread).take(MAX_FRAMES).collect();
        // A watchdog's handler may run on top of the call.
        let is_interrupted = |at: &usize| frames[*at].is_interrupted() && (*at == 0 || !frames[at - 1].is_inlined());
        frames.drain(..(0..frames.len()).rfind(is_interrupted).unwrap_or(0));
        let mut infos = Vec::new();
        for frame in &frames {
            infos.push(context.frame_info(frame));
            if infos.last().is_some_and(|info| info.function.as_deref() == Some("main") && !info.is_inlined) {
                break;
            }
        }
        frames.truncate(infos.len());
        let inner = &infos[..infos.iter().position(is_programs_own).unwrap_or(infos.len())];
        let named = frames[..inner.len()]
            .iter()
            .rposition(|it| !it.is_inlined() && it.symbol().and_then(function_name).is_some());
        // A function of the standard may jump to one of the library's own.
        let call = named.or_else(|| inner.iter().rposition(|it| it.module.as_deref().is_some_and(is_library_name)));
        ThreadStack { frames, infos, call }
    }

    /// Whether it runs the program's code, and does not just wait for the other threads of its team.
    fn is_busy(&self) -> bool {
        let own = self.infos.iter().position(|frame| !frame.is_library);
        self.call.is_none() && own.is_some_and(|own| !self.infos[..own].iter().any(is_in_openmp))
    }

    fn mark(&self, context: &Context<'_>, caller: usize) -> u64 {
        let (machine, mut hasher) = (context.process.machine, std::hash::DefaultHasher::new());
        let registers = self.frames[caller].registers();
        machine.preserved.iter().chain([&machine.pc]).for_each(|number| registers.word(*number).hash(&mut hasher));
        // The frames beyond a parallel region are shared with other threads.
        let own = self.infos[caller..].iter().take_while(|frame| !is_in_openmp(frame)).count();
        let end = self.frames[caller..][..own].last().and_then(|frame| frame.cfa(context.process));
        if let Some((start, end)) = registers.word(machine.stack_pointer).zip(end) {
            let mut bytes = vec![0; end.saturating_sub(start).min(MAX_HASHED) as usize];
            let _ = context.target().read(start, &mut bytes);
            bytes.hash(&mut hasher);
        }
        hasher.finish()
    }
}

struct Reader<'a> {
    library: Library<'a>,
    /// Each communicator, with its members in its own order.
    known: FxHashMap<u64, (Communicator, Option<Vec<u32>>)>,
}

impl Reader<'_> {
    /// The one variable of the innermost frame that has any with this value.
    fn variable_with(&self, handle: u64, callers: &[StackFrame]) -> Option<String> {
        let context = self.library.context;
        let bytes = &handle.to_le_bytes()[..self.library.handle_size().into()];
        let names = |frame: &StackFrame| -> Vec<String> {
            let locals = context.handle(frame.clone().into()).locals().into_iter();
            let is_it = |value: &offsight_workspace::Value| {
                value.type_name().ends_with("MPI_Comm") && value.bytes().is_ok_and(|own| own == bytes)
            };
            locals.filter(|local| local.value.as_ref().is_ok_and(is_it)).map(|local| local.name).collect()
        };
        let own = callers.iter().filter(|frame| !frame.is_library(context.db)).take(4);
        own.map(names).find(|names| !names.is_empty()).filter(|names| names.len() == 1)?.pop()
    }

    fn communicator(&mut self, handle: u64, callers: &[StackFrame]) -> Communicator {
        if handle == self.library.world {
            return Communicator::World;
        } else if !self.known.contains_key(&handle) {
            let ordered = self.library.members(handle);
            let name = self.library.name(handle).or_else(|| self.variable_with(handle, callers));
            let members = ordered.as_ref().map(|ranks| ranks.iter().copied().collect());
            self.known.insert(handle, (Communicator::Other { name, members }, ordered));
        }
        self.known[&handle].0.clone()
    }

    fn peer(&mut self, peer: i32, handle: Option<u64>) -> Option<Peer> {
        if peer == self.library.special_peers()[0] {
            return Some(Peer::Any);
        }
        let within = u32::try_from(peer).ok().filter(|rank| *rank < MAX_RANKS)?;
        let rank = handle.and_then(|handle| match self.known.get(&handle) {
            None => Some(within),
            Some((_, Some(ordered))) => ordered.get(within as usize).copied(),
            Some((_, None)) => self.library.translate(handle, &[within])?.pop(),
        });
        Some(rank.map_or(Peer::Within(within), Peer::Rank))
    }

    /// `None` for a message to or from `MPI_PROC_NULL`, which waits for nothing.
    fn operation(
        &mut self,
        direction: Direction,
        [count, peer, tag, handle]: [Word; 4],
        callers: &[StackFrame],
    ) -> Option<Operation> {
        let int = |word: Word| word.get(4).map(|bits| bits as i32);
        if direction != Direction::Collective && int(peer) == Some(self.library.special_peers()[1]) {
            return None;
        }
        let handle = self.library.handle(handle);
        let communicator = handle.map(|handle| self.communicator(handle, callers));
        let may_be_any = direction == Direction::Receive;
        let peer = int(peer).and_then(|peer| self.peer(peer, handle)).filter(|peer| may_be_any || *peer != Peer::Any);
        let tag = int(tag)
            .and_then(|tag| u32::try_from(tag).ok().map(Tag::Number).or((may_be_any && tag == -1).then_some(Tag::Any)));
        Some(Operation {
            direction,
            peer,
            tag,
            communicator,
            is_small: count.get(4).is_some_and(|count| count <= SMALL),
            is_eager: false,
        })
    }

    fn message(
        &mut self,
        message: Message,
        arguments: &[Word],
        communicator: usize,
        callers: &[StackFrame],
    ) -> Option<Operation> {
        let count = message.count.map_or(Word::of(0), |count| arguments[count]);
        let words = [count, arguments[message.peer], arguments[message.peer + 1], arguments[communicator]];
        self.operation(message.direction, words, callers)
    }

    fn request(&mut self, request: &open_mpi::Request, callers: &[StackFrame]) -> Option<Operation> {
        let words = [request.count.min(u32::MAX.into()), request.peer as u64, request.tag as u64, request.communicator];
        self.operation(request.direction, words.map(Word::of), callers)
    }

    fn requests(&mut self, call: &Call, first: u64, count: u64, needs_all: bool, callers: &[StackFrame]) -> Wait {
        let (context, size) = (self.library.context, self.library.handle_size());
        let (mut wait, mut unsure) = (Wait { operations: Vec::new(), unknown: 0, needs: Needs::Any }, 0);
        let addresses = (0..count).map(|index| first.wrapping_add(index * u64::from(size)));
        let handles = addresses.map(|address| (address, number(context, address, size)));
        let handles: Vec<_> =
            handles.filter(|(_, it)| !it.is_some_and(|it| self.library.is_null_request(it))).collect();
        let is_open_mpi = self.library.flavour == Flavour::OpenMpi;
        for (address, handle) in handles.iter().copied() {
            let is_pending = match handle {
                _ if handles.len() == 1 => Some(true),
                Some(handle) if is_open_mpi => open_mpi::is_pending(context, handle),
                Some(handle) if unsure < MAX_UNSURE && handles.len() <= MAX_OPERATIONS => {
                    self.library.is_complete(handle).map(|it| !it)
                }
                _ => None,
            };
            if is_pending == Some(false) {
                continue;
            }
            unsure += usize::from(is_pending.is_none());
            let request = handle.filter(|_| is_open_mpi).and_then(|handle| open_mpi::read(context, handle));
            match (request, call.posted_at(address)) {
                _ if wait.operations.len() == MAX_OPERATIONS => wait.unknown += 1,
                (Some(request), _) => wait.operations.extend(self.request(&request, callers)),
                (None, Some((message, arguments))) => {
                    wait.operations.extend(self.message(message, arguments, signatures::COMMUNICATOR, callers));
                }
                (None, None) => wait.unknown += 1,
            }
        }
        let is_sure = unsure == 0 || wait.operations.len() + wait.unknown as usize == 1;
        let needs = if is_sure { Needs::All } else { Needs::Some };
        Wait { needs: if needs_all { needs } else { Needs::Any }, ..wait }
    }

    fn wait(&mut self, call: &Call, inside: &[StackFrame], callers: &[StackFrame]) -> Wait {
        let (context, arguments) = (self.library.context, &call.arguments[..]);
        let wait = |operations, needs| Wait { operations, unknown: 0, needs };
        match signatures::of(&call.function) {
            Signature::Messages { mut messages, communicator } => {
                if let Some(request) = open_mpi::blocked_on(context, inside) {
                    return wait(self.request(&request, callers).into_iter().collect(), Needs::All);
                }
                // Open MPI starts the receive of an exchange, sends, and only then waits.
                if call.function == "MPI_Sendrecv"
                    && inside.iter().any(|it| it.symbol() == Some("ompi_request_default_wait"))
                {
                    messages = &messages[1..];
                }
                let mut operations: Vec<_> =
                    messages.iter().filter_map(|it| self.message(*it, arguments, communicator, callers)).collect();
                if let [send, _] = &mut operations[..] {
                    send.is_eager = super::message_size(arguments[1], arguments[2]).is_some_and(|size| size <= EAGER)
                        && self.library.flavour == Flavour::Mpich;
                }
                let needs = if operations.len() > 1 { Needs::Some } else { Needs::All };
                wait(operations, needs)
            }
            Signature::Collective { communicator, root, needs_all } => {
                let handle = communicator.map_or(Word::of(self.library.world), |index| arguments[index]);
                let words =
                    [Word::UNKNOWN, root.map_or(Word::UNKNOWN, |index| arguments[index]), Word::UNKNOWN, handle];
                let operations = self.operation(Direction::Collective, words, callers).into_iter().collect();
                wait(operations, if needs_all { Needs::All } else { Needs::Some })
            }
            Signature::Wait { count, requests, needs_all } => {
                let count =
                    count.map_or(Some(1), |index| arguments[index].get(4)).filter(|count| *count <= MAX_REQUESTS);
                match arguments[requests].get(8).zip(count) {
                    Some((first, count)) => self.requests(call, first, count, needs_all, callers),
                    None => wait(Vec::new(), Needs::Some),
                }
            }
            Signature::Poll | Signature::Other => wait(Vec::new(), Needs::Nothing),
        }
    }
}

/// Each thread's call, and whether another thread may yet make one.
pub(crate) fn pending_calls(context: &Context<'_>) -> (Vec<Pending>, bool) {
    let modules = context.target().modules();
    let is_linked_in = || modules.first().is_some_and(|module| module.image.scan_for_symbol("PMPI_Init").is_some());
    if context.target().gpu().is_some()
        || !modules.iter().any(|it| is_library_name(&it.image.file_name())) && !is_linked_in()
    {
        return (Vec::new(), false);
    }
    let stacks: Vec<_> = (0..context.target().threads().len()).map(|thread| ThreadStack::of(context, thread)).collect();
    let is_busy = stacks.iter().any(ThreadStack::is_busy);
    let mut reader = Library::of(context).map(|library| Reader { library, known: FxHashMap::default() });
    let mut pending = |(thread, stack): (usize, &ThreadStack)| {
        let (index, handle_size) = (stack.call?, reader.as_ref().map_or(4, |reader| reader.library.handle_size()));
        let (inside, callers) = stack.frames.split_at(index + 1);
        let caller = callers.first().filter(|caller| !caller.is_guessed())?;
        let call = replay::call(context, &stack.frames[index..], handle_size, is_busy)?;
        let unknown = Wait { operations: Vec::new(), unknown: 0, needs: Needs::Nothing };
        let wait = reader.as_mut().map_or(unknown, |reader| reader.wait(&call, inside, callers));
        let frame =
            stack.infos[index + 1..].iter().find(|it| is_programs_own(it)).unwrap_or(&stack.infos[index + 1]).clone();
        let mark = stack.mark(context, index + 1);
        Some(Pending { thread, function: call.function, frame, wait, return_address: caller.pc()?, mark })
    };
    let calls: Vec<Pending> = stacks.iter().enumerate().filter_map(&mut pending).collect();
    let may_call = is_busy && !calls.is_empty() && reader.is_none_or(|mut it| it.library.may_have_several_callers());
    (calls, may_call)
}
