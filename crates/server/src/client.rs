//! The connection to the client.
//!
//! Waking another thread costs as much as a warm answer, so no thread is set aside for reading. Whoever waits for a
//! message reads, and files what is meant for others. A watcher reads while a request is slow, to see it cancelled.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufWriter, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use lsp_types::MessageType;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::{Fault, Reply};
use super::framing::{Frames, MAX_MESSAGE, Malformed};

/// How long a request runs before the watcher starts to read.
const SLOW: Duration = Duration::from_millis(10);
/// The bytes of messages that may wait behind a slow request, each counted as at least `MIN_WEIGHT`.
const MAX_BACKLOG: usize = 2 * MAX_MESSAGE;
const MIN_WEIGHT: usize = 1024;

/// Clones share one connection, and any thread may use one.
#[derive(Clone)]
pub struct Client(Arc<Connection>);

struct Connection {
    state: Mutex<State>,
    filed: Condvar,
    started: Condvar,
    output: Mutex<BufWriter<Box<dyn Write + Send>>>,
}

#[derive(Default)]
struct State {
    /// The thread that reads takes this out.
    frames: Option<Frames>,
    is_closed: bool,
    /// Requests and notifications, with their weights.
    queue: VecDeque<(Message, usize)>,
    backlog: usize,
    running: Option<Running>,
    messages_taken: u64,
    is_watcher_asleep: bool,
    sleepers: usize,
    /// The server's own requests that someone waits for.
    awaited: HashMap<RequestId, Option<Reply>>,
    last_id: i32,
}

struct Running {
    id: Option<RequestId>,
    is_cancelled: bool,
    cancel: Option<Box<dyn Fn() + Send>>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Client {
    pub fn new(input: impl BufRead + Send + 'static, output: impl Write + Send + 'static) -> Client {
        let client = Client(Arc::new(Connection {
            state: Mutex::new(State { frames: Some(Frames::new(input)), ..State::default() }),
            filed: Condvar::new(),
            started: Condvar::new(),
            output: Mutex::new(BufWriter::with_capacity(1 << 16, Box::new(output))),
        }));
        let watcher = client.clone();
        thread::spawn(move || watcher.watch());
        client
    }

    /// The next request or notification, which counts as running until the next call.
    pub fn next(&self) -> Option<Message> {
        lock(&self.0.state).running = None;
        self.wait_for(|state| {
            let (message, weight) = state.queue.pop_front()?;
            let id = if let Message::Request(request) = &message { Some(request.id.clone()) } else { None };
            state.running = Some(Running { id, is_cancelled: false, cancel: None });
            state.backlog -= weight;
            state.messages_taken += 1;
            if std::mem::take(&mut state.is_watcher_asleep) {
                self.0.started.notify_one();
            }
            Some(message)
        })
    }

    pub fn has_backlog(&self) -> bool {
        !lock(&self.0.state).queue.is_empty()
    }

    /// Says how to stop the running request's work.
    pub fn on_cancel(&self, cancel: impl Fn() + Send + 'static) {
        if let Some(running) = &mut lock(&self.0.state).running {
            running.cancel = Some(Box::new(cancel));
        }
    }

    /// Fails if the running request was cancelled.
    pub fn proceed(&self) -> Result<(), Fault> {
        match &lock(&self.0.state).running {
            Some(running) if running.is_cancelled => Err(Fault::cancelled()),
            _ => Ok(()),
        }
    }

    pub fn respond(&self, id: RequestId, reply: Reply) {
        // A late cancellation must not reach the work that follows the response.
        if let Some(running) = lock(&self.0.state).running.as_mut().filter(|it| it.id.as_ref() == Some(&id)) {
            (running.id, running.is_cancelled) = (None, false);
        }
        self.send(Response { id, response_result: reply.map_err(|fault| fault.0) }.into());
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(Notification { method: method.into(), params }.into());
    }

    /// Puts a message before the user.
    pub fn show(&self, kind: MessageType, message: &str) {
        self.notify("window/showMessage", json!({ "type": kind, "message": offsight_workspace::escape(message) }));
    }

    /// Asks the client, and waits for its answer or for the end of the connection.
    pub fn request(&self, method: &str, params: Value) -> Reply {
        let id = self.new_id();
        lock(&self.0.state).awaited.insert(id.clone(), None);
        self.send(Request { id: id.clone(), method: method.into(), params }.into());
        let reply = self.wait_for(|state| state.awaited.get_mut(&id)?.take());
        lock(&self.0.state).awaited.remove(&id);
        reply.unwrap_or_else(|| {
            Err(Fault::new(ErrorCode::RequestFailed, format!("the client did not answer `{method}`")))
        })
    }

    /// Sends a request whose answer does not matter.
    pub fn prompt(&self, method: &str, params: Value) {
        self.send(Request { id: self.new_id(), method: method.into(), params }.into());
    }

    fn new_id(&self) -> RequestId {
        let mut state = lock(&self.0.state);
        state.last_id = state.last_id % i32::MAX + 1;
        state.last_id.into()
    }

    fn send(&self, message: Message) {
        let written = message.write(&mut *lock(&self.0.output));
        if written.is_err() {
            let mut state = lock(&self.0.state);
            state.is_closed = true;
            state.queue.clear();
            // Nobody is left to want the answer, and a scan can take hours.
            state.running.iter_mut().for_each(Running::stop);
            self.0.filed.notify_all();
        }
    }

    /// lsp-server's `Response` cannot hold the null id that this needs.
    fn reject(&self, Malformed { id, fault }: Malformed) {
        let body = json!({ "jsonrpc": "2.0", "id": id, "error": fault.0 }).to_string();
        let mut output = lock(&self.0.output);
        let _ = write!(output, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| output.flush());
    }

    /// Reads, or lets another thread read, until `ready` has something. Gives nothing if no more can be read.
    fn wait_for<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> Option<T> {
        let mut state = lock(&self.0.state);
        loop {
            let found = ready(&mut state);
            if found.is_some() || state.is_closed || state.backlog > MAX_BACKLOG {
                return found;
            }
            let Some(mut frames) = state.frames.take() else {
                state.sleepers += 1;
                state = self.0.filed.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleepers -= 1;
                continue;
            };
            drop(state);
            match frames.next() {
                Some(Ok((message, size))) => self.file(message, size.max(MIN_WEIGHT)),
                Some(Err(malformed)) => self.reject(malformed),
                None => lock(&self.0.state).is_closed = true,
            }
            state = lock(&self.0.state);
            state.frames = Some(frames);
            if state.sleepers > 0 {
                self.0.filed.notify_all();
            }
        }
    }

    fn file(&self, message: Message, weight: usize) {
        let mut state = lock(&self.0.state);
        match message {
            Message::Response(Response { id, response_result }) => {
                if let Some(slot) = state.awaited.get_mut(&id) {
                    *slot = Some(response_result.map_err(Fault));
                }
            }
            Message::Notification(Notification { method, params }) if method == "$/cancelRequest" => {
                if let Some(id) = RequestId::deserialize(&params["id"]).ok().filter(|id| state.cancel(id)) {
                    drop(state);
                    self.respond(id, Err(Fault::cancelled()));
                }
            }
            message => {
                state.is_closed |= matches!(&message, Message::Notification(last) if last.method == "exit");
                state.backlog += weight;
                state.queue.push_back((message, weight));
            }
        }
    }

    fn watch(&self) {
        loop {
            let before = lock(&self.0.state).messages_taken;
            thread::sleep(SLOW);
            let is_over = |state: &mut State| state.messages_taken != before || state.running.is_none();
            self.wait_for(|state| is_over(state).then_some(()));
            let mut state = lock(&self.0.state);
            if state.messages_taken != before {
                continue;
            }
            if state.is_closed && state.queue.is_empty() {
                return;
            }
            state.is_watcher_asleep = true;
            drop(self.0.started.wait_while(state, |state| state.is_watcher_asleep));
        }
    }
}

impl Running {
    fn stop(&mut self) {
        self.is_cancelled = true;
        self.cancel.iter().for_each(|cancel| cancel());
    }
}

impl State {
    /// Returns whether the request was taken out of the queue, and so still needs its response.
    fn cancel(&mut self, id: &RequestId) -> bool {
        if let Some(running) = self.running.as_mut().filter(|running| running.id.as_ref() == Some(id)) {
            running.stop();
            return false;
        }
        let place = self.queue.iter().position(|(queued, _)| matches!(queued, Message::Request(it) if it.id == *id));
        let removed = place.and_then(|place| self.queue.remove(place));
        removed.inspect(|(_, weight)| self.backlog -= weight).is_some()
    }
}
