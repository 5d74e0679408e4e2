//! The connection to the client. One thread reads, so that `cancel` and `disconnect` reach a request that runs.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use serde_json::{Value, json};

use super::failure::{Failure, Reply};
use crate::client::lock;
use crate::framing::{Frames, MAX_MESSAGE};

/// The bytes of requests that may wait behind a slow one, each counted as at least `MIN_WEIGHT`.
const MAX_BACKLOG: usize = 2 * MAX_MESSAGE;
const MIN_WEIGHT: usize = 1024;

/// What a response repeats of its request.
#[derive(Clone)]
pub struct Ticket {
    pub seq: i64,
    pub command: String,
}

pub struct Request {
    pub ticket: Ticket,
    pub arguments: Value,
    weight: usize,
}

/// Why no more is read.
pub enum Ending {
    Disconnect,
    EndOfInput,
}

/// Clones share one connection, and any thread may use one.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// The stream, and the number of the latest message.
    output: Mutex<(Box<dyn Write + Send>, u64)>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Request>,
    backlog: usize,
    running: Option<Running>,
    is_closed: bool,
}

struct Running {
    ticket: Ticket,
    is_cancelled: bool,
    is_committed: bool,
    cancel: Option<Box<dyn Fn() + Send>>,
}

impl Running {
    fn stop(&mut self) {
        if !self.is_committed {
            self.is_cancelled = true;
            self.cancel.iter().for_each(|cancel| cancel());
        }
    }
}

/// A request, or nothing for a client's response or event.
fn decode(body: &[u8]) -> Result<Option<Request>, String> {
    let mut message: Value = serde_json::from_slice(body).map_err(|error| format!("this is not JSON: {error}"))?;
    if message["type"] == "response" || message["type"] == "event" {
        return Ok(None);
    }
    let seq = message["seq"].as_i64().ok_or("a request must be an object with a whole number as its `seq`")?;
    let ticket = Ticket { seq, command: message["command"].as_str().unwrap_or_default().into() };
    Ok(Some(Request { ticket, arguments: message["arguments"].take(), weight: body.len().max(MIN_WEIGHT) }))
}

impl Connection {
    pub fn new(output: impl Write + Send + 'static) -> Connection {
        let output = Mutex::new((Box::new(output) as Box<dyn Write + Send>, 0));
        Connection(Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), output }))
    }

    /// Queues requests up to the last one.
    pub fn read(&self, mut frames: Frames) -> Ending {
        let mut ending = Ending::EndOfInput;
        while let Some(body) = frames.body() {
            let request = body.map_err(|malformed| malformed.fault.0.message).and_then(|body| decode(&body));
            frames.set_lost(request.is_err());
            match request {
                Ok(Some(request)) if request.ticket.command == "cancel" => self.cancel(&request),
                Ok(Some(request)) if request.ticket.command == "disconnect" => {
                    lock(&self.0.state).queue.push_back(Request { weight: 0, ..request });
                    ending = Ending::Disconnect;
                    break;
                }
                Ok(Some(request)) => self.enqueue(request),
                Ok(None) => {}
                Err(why) => self.say(&format!("offsight passed over a message: {why}\n")),
            }
        }
        lock(&self.0.state).is_closed = true;
        self.0.changed.notify_all();
        ending
    }

    fn enqueue(&self, request: Request) {
        let mut state = lock(&self.0.state);
        if state.backlog > MAX_BACKLOG {
            drop(state);
            return self.respond(&request.ticket, Err(Failure::invalid("too many requests are waiting")));
        }
        state.backlog += request.weight;
        state.queue.push_back(request);
        self.0.changed.notify_all();
    }

    /// A progress has the number of its request as its id.
    fn cancel(&self, request: &Request) {
        let of_progress = request.arguments["progressId"].as_str().and_then(|id| id.parse().ok());
        let wanted = [request.arguments["requestId"].as_i64(), of_progress];
        self.cancel_where(|ticket| wanted.contains(&Some(ticket.seq)));
        self.respond(&request.ticket, Ok(Value::Null));
    }

    /// Stops these requests, whether they run or wait.
    pub fn cancel_where(&self, is_meant: impl Fn(&Ticket) -> bool) {
        let mut state = lock(&self.0.state);
        state.running.iter_mut().filter(|running| is_meant(&running.ticket)).for_each(Running::stop);
        let (removed, kept): (VecDeque<_>, _) = state.queue.drain(..).partition(|request| is_meant(&request.ticket));
        state.queue = kept;
        state.backlog -= removed.iter().map(|request| request.weight).sum::<usize>();
        drop(state);
        removed.iter().for_each(|request| self.respond(&request.ticket, Err(Failure::cancelled())));
    }

    /// Answers what is left in the place of a worker that cannot be stopped, because the process is about to end.
    pub fn abandon(&self) {
        let mut state = lock(&self.0.state);
        let (running, waiting) = (state.running.take(), std::mem::take(&mut state.queue));
        drop(state);
        for ticket in running.map(|it| it.ticket).into_iter().chain(waiting.into_iter().map(|it| it.ticket)) {
            let reply = if ticket.command == "disconnect" { Ok(Value::Null) } else { Err(Failure::cancelled()) };
            self.respond(&ticket, reply);
        }
    }

    /// The next request, which counts as running until [`Connection::finish`].
    pub fn next(&self) -> Option<Request> {
        let waiting = self.0.changed.wait_while(lock(&self.0.state), |it| it.queue.is_empty() && !it.is_closed);
        let mut state = waiting.unwrap_or_else(PoisonError::into_inner);
        let request = state.queue.pop_front()?;
        state.backlog -= request.weight;
        state.running =
            Some(Running { ticket: request.ticket.clone(), is_cancelled: false, is_committed: false, cancel: None });
        Some(request)
    }

    /// Answers the running request. What a cancelled one found may have gaps, and is not sent.
    pub fn finish(&self, reply: Reply) {
        let Some(running) = lock(&self.0.state).running.take() else { return };
        self.respond(&running.ticket, if running.is_cancelled { Err(Failure::cancelled()) } else { reply });
    }

    /// Says how to stop the running request's work.
    pub fn on_cancel(&self, cancel: impl Fn() + Send + 'static) {
        if let Some(running) = &mut lock(&self.0.state).running {
            running.cancel = Some(Box::new(cancel));
        }
    }

    /// Fails if the running request was cancelled.
    pub fn proceed(&self) -> Result<(), Failure> {
        match &lock(&self.0.state).running {
            Some(running) if running.is_cancelled => Err(Failure::cancelled()),
            _ => Ok(()),
        }
    }

    /// From here on, the running request cannot be cancelled. It fails if it has been.
    pub fn commit(&self) -> Result<(), Failure> {
        let mut state = lock(&self.0.state);
        match &mut state.running {
            Some(running) if running.is_cancelled => return Err(Failure::cancelled()),
            Some(running) => running.is_committed = true,
            None => {}
        }
        Ok(())
    }

    fn respond(&self, Ticket { seq, command }: &Ticket, reply: Reply) {
        let mut response =
            json!({ "type": "response", "request_seq": seq, "command": command, "success": reply.is_ok() });
        match reply {
            Ok(Value::Null) => {}
            Ok(body) => response["body"] = body,
            Err(failure) => (response["body"], response["message"]) = (failure.body(), json!(failure.message)),
        }
        self.send(response);
    }

    pub fn event(&self, name: &str, body: Value) {
        self.send(json!({ "type": "event", "event": name, "body": body }));
    }

    /// Writes lines to the debug console.
    pub fn say(&self, lines: &str) {
        self.event("output", json!({ "category": "console", "output": lines }));
    }

    fn send(&self, mut message: Value) {
        let mut output = lock(&self.0.output);
        output.1 += 1;
        message["seq"] = json!(output.1);
        let body = message.to_string();
        let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        let written = output.0.write_all(framed.as_bytes()).and_then(|()| output.0.flush());
        drop(output);
        if written.is_err() {
            // Nobody is left to want an answer, and a live process is waiting.
            let mut state = lock(&self.0.state);
            state.is_closed = true;
            state.queue.clear();
            state.running.iter_mut().for_each(Running::stop);
            self.0.changed.notify_all();
        }
    }
}
