//! From `initialize` to `disconnect`. A panic ends only its request, and every ending lets a live process go on.

use std::io::{self, BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::connection::{Connection, Ending, Request};
use super::dialect::Dialect;
use super::failure::{Failure, Kind, Reply};
use super::program::{Attach, Program};
use super::progress::Reporter;
use super::remote::RemoteJob;
use crate::framing::Frames;
use crate::lifecycle::internal_error;

/// How long earlier requests may go on after `disconnect`, and then how long they have to stop. VS Code waits two seconds.
const AFTER_DISCONNECT: Duration = Duration::from_millis(750);
/// A script that pipes its requests in still wants the answers.
const AFTER_INPUT: Duration = Duration::from_secs(10);
/// As much as a main thread has.
const STACK: usize = 8 << 20;

pub type Router = fn(&mut Adapter, &str, Value) -> Reply;

enum Attached {
    Here(Box<Program>),
    Remote(Box<RemoteJob>),
}

impl Attached {
    fn announce(&mut self) {
        match self {
            Attached::Here(program) => program.announce(),
            Attached::Remote(job) => job.announce(),
        }
    }

    fn events(&mut self) -> &mut Vec<(&'static str, Value)> {
        match self {
            Attached::Here(program) => &mut program.events,
            Attached::Remote(job) => &mut job.events,
        }
    }
}

fn nothing_open() -> Failure {
    Failure::invalid("no program is open; `attach` opens one")
}

pub struct Adapter {
    pub connection: Connection,
    reporter: Reporter,
    /// There is none before `initialize`.
    dialect: Option<Dialect>,
    program: Option<Attached>,
    is_configured: bool,
    /// The events that follow the running request's response.
    events: Vec<(&'static str, Value)>,
}

impl Adapter {
    pub fn initialize(&mut self, dialect: Dialect) -> Reply {
        if self.dialect.is_some() {
            return Err(Failure::invalid("`initialize` may come only once"));
        }
        self.connection.commit()?;
        self.dialect = Some(dialect);
        // Some clients send `attach` only after this event, and others before.
        self.events.push(("initialized", json!({})));
        Ok(json!({
            "supportsConfigurationDoneRequest": true,
            "supportsCancelRequest": true,
            "supportsClipboardContext": true,
            "supportsCompletionsRequest": true,
            "completionTriggerCharacters": [".", ">", ":", "$"],
            "supportsDelayedStackTraceLoading": true,
            "supportsDisassembleRequest": true,
            "supportsEvaluateForHovers": true,
            "supportsExceptionInfoRequest": true,
            "supportsModulesRequest": true,
            "supportsReadMemoryRequest": true,
            "supportsValueFormattingOptions": true,
        }))
    }

    pub fn attach(&mut self, attach: Attach) -> Reply {
        let dialect = self.dialect.ok_or_else(|| Failure::invalid("`initialize` must come first"))?;
        if self.program.is_some() {
            return Err(Failure::invalid("a program is open; start another adapter for the next one"));
        }
        let (mut options, reporter) = (attach.open.settings.options(), self.reporter.clone());
        options.on_progress(move |progress| reporter.report(progress));
        let (settings, connection) = (&attach.open.settings, self.connection.clone());
        let mut program = match settings.processes().is_job().then(|| settings.open_job(&options)).transpose()? {
            Some(job) if job.is_remote() => {
                Attached::Remote(RemoteJob::open(job, &attach, dialect, connection)?.into())
            }
            Some(job) => Attached::Here(Program::of_job(job, &attach, dialect, connection)?.into()),
            None => Attached::Here(Program::of_process(settings.open(&options)?, &attach, dialect, connection)?.into()),
        };
        self.connection.commit()?;
        if self.is_configured {
            program.announce();
        }
        self.program = Some(program);
        Ok(Value::Null)
    }

    pub fn configured(&mut self) -> Reply {
        self.connection.commit()?;
        if !std::mem::replace(&mut self.is_configured, true) {
            self.program.iter_mut().for_each(Attached::announce);
        }
        Ok(Value::Null)
    }

    /// A live process goes on before the response, whatever `terminateDebuggee` asks.
    pub fn disconnect(&mut self) -> Reply {
        self.program = None;
        Ok(Value::Null)
    }

    /// Has the client show the selected thread again.
    pub fn announce(&mut self) -> Result<(), Failure> {
        self.program.as_mut().map(Attached::announce).ok_or_else(nothing_open)
    }

    pub fn program(&mut self) -> Result<&mut Program, Failure> {
        let Some(Attached::Here(program)) = &mut self.program else { return Err(nothing_open()) };
        program.check_files()?;
        program.heed_cancellation()?;
        Ok(program)
    }

    pub fn remote_job(&mut self) -> Option<&mut RemoteJob> {
        if let Some(Attached::Remote(job)) = &mut self.program { Some(job) } else { None }
    }

    fn answer(&mut self, Request { ticket, arguments, .. }: Request, route: Router) {
        if self.dialect.is_some_and(|dialect| dialect.supports_progress_reporting) {
            self.reporter.begin(ticket.seq);
        }
        let reply = catch_unwind(AssertUnwindSafe(|| route(self, &ticket.command, arguments)));
        self.reporter.end();
        if let Some(Attached::Here(program)) = &mut self.program {
            program.watch_files();
        }
        let bug = |panic: Box<_>| Err(Failure::new(Kind::Bug, internal_error(&*panic).0.message));
        self.connection.finish(reply.unwrap_or_else(bug));
        self.events.extend(self.program.iter_mut().flat_map(|program| program.events().drain(..)));
        self.events.drain(..).for_each(|(name, body)| self.connection.event(name, body));
    }
}

/// Serves until `disconnect` or the end of the input.
///
/// Loading debug info cannot be cancelled. So this may return while that runs, and the end of the process then frees a
/// live one.
pub fn serve(
    input: impl BufRead + Send + 'static,
    output: impl Write + Send + 'static,
    route: Router,
) -> io::Result<()> {
    let connection = Connection::new(output);
    let (own, (is_working, ended)) = (connection.clone(), mpsc::channel::<()>());
    thread::Builder::new().stack_size(STACK).spawn(move || {
        let (reporter, events) = (Reporter::new(own.clone()), Vec::new());
        let mut adapter =
            Adapter { connection: own, reporter, dialect: None, program: None, is_configured: false, events };
        while let Some(request) = adapter.connection.next() {
            adapter.answer(request, route);
        }
        drop((adapter, is_working));
    })?;
    let outlasts = |patience| ended.recv_timeout(patience) == Err(RecvTimeoutError::Timeout);
    let patience = match connection.read(Frames::new(input)) {
        Ending::Disconnect => AFTER_DISCONNECT,
        Ending::EndOfInput => AFTER_INPUT,
    };
    if outlasts(patience) {
        connection.cancel_where(|ticket| ticket.command != "disconnect");
        if outlasts(AFTER_DISCONNECT) {
            connection.abandon();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, pipe};

    use super::*;

    fn route(adapter: &mut Adapter, command: &str, arguments: Value) -> Reply {
        match command {
            "panic" => panic!("on purpose"),
            "hang" => loop {
                thread::park();
            },
            _ => super::super::route(adapter, command, arguments),
        }
    }

    /// Sends the commands, each after the response to the one before, except after `hang`. Gives all responses.
    fn responses(commands: &[&str]) -> Vec<Value> {
        let ((input, mut requests), (answers, output)) = (pipe().unwrap(), pipe().unwrap());
        let adapter = thread::spawn(|| serve(BufReader::new(input), output, route));
        let mut frames = Frames::new(BufReader::new(answers));
        let messages = std::iter::from_fn(|| serde_json::from_slice::<Value>(&frames.body()?.ok()?).ok());
        let (mut incoming, mut all) = (messages.filter(|message| message["type"] == "response"), Vec::new());
        for (seq, command) in commands.iter().enumerate() {
            let body = json!({ "seq": seq, "type": "request", "command": command }).to_string();
            write!(requests, "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
            if *command != "hang" {
                all.extend(incoming.by_ref().take(seq + 1 - all.len()));
            }
        }
        adapter.join().unwrap().unwrap();
        all
    }

    #[test]
    fn a_panic_fails_its_request_and_no_other() {
        let all = responses(&["panic", "initialize", "disconnect"]);
        assert_eq!(all[0]["body"]["error"]["id"], Kind::Bug as i32);
        assert_eq!(all[1]["success"], true);
    }

    #[test]
    fn work_that_cannot_be_cancelled_does_not_hold_up_the_end() {
        let all = responses(&["hang", "disconnect"]);
        assert_eq!((&all[0]["message"], &all[1]["success"]), (&json!("cancelled"), &json!(true)));
    }
}
