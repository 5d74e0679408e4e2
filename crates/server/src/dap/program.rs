//! The program that `attach` opened, with all that the client has ids for.

use offsight_analysis::Cause;
use offsight_session::{Explain, Session};
use offsight_workspace::{Frame, Options, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::console::Console;
use super::dialect::Dialect;
use super::failure::Failure;
use super::handles::Handles;
use super::sources::Sources;
use super::threads::{Seen, Threads};
use super::variables::Node;
use crate::stacks::Open;

const MAX_WARNINGS: usize = 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attach {
    #[serde(flatten)]
    pub open: Open,
    /// A client may take an event that it does not know for an error.
    #[serde(default)]
    missing_code_events: bool,
}

pub struct Program {
    pub connection: Connection,
    pub dialect: Dialect,
    pub threads: Threads,
    pub sources: Sources,
    pub nodes: Handles<Node>,
    pub console: Console,
    pub may_compile: bool,
    pub reports_missing_code: bool,
    /// The events that follow the running request's response.
    pub events: Vec<(&'static str, Value)>,
    /// The body of the latest `stopped` event.
    stopped: Value,
}

impl Program {
    pub fn open(
        Attach { open: Open { settings, place }, missing_code_events }: Attach,
        options: &Options,
        dialect: Dialect,
        connection: Connection,
    ) -> Result<Program, Failure> {
        let mut session = settings.open(options)?;
        let canceller = session.canceller();
        connection.on_cancel(move || canceller.cancel());
        connection.proceed()?;
        place.select(&mut session)?;
        session.stop().why_no_lane().map_or(Ok(()), Err)?;

        let warnings = session.warnings();
        for warning in warnings.iter().take(MAX_WARNINGS) {
            connection.say(&format!("warning: {warning}\n"));
        }
        if let Some(more @ 1..) = warnings.len().checked_sub(MAX_WARNINGS) {
            connection.say(&format!("warning: {more} more like these; `offsight doctor` lists them all\n"));
        }
        let (start, threads) = (session.place(), Threads::new(&session)?);
        let mut program = Program {
            connection,
            dialect,
            threads,
            sources: Sources::default(),
            nodes: Handles::default(),
            console: Console::new(session),
            may_compile: !settings.no_compile,
            reports_missing_code: missing_code_events,
            events: Vec::new(),
            stopped: Value::Null,
        };
        program.select(&start);
        Ok(program)
    }

    /// Makes a frame's thread the one that stopped.
    pub fn select(&mut self, frame: &Frame) {
        let (thread, _) = self.threads.id_of(frame);
        self.stopped =
            json!({ "reason": "pause", "description": "Stopped", "threadId": thread, "allThreadsStopped": true });
        // The cause needs no source, and the client asks for the rest when it wants it.
        let explanation = frame.clone().compiling(false).explain().ok();
        if let Some(explanation) = explanation.filter(|it| it.cause != Cause::None) {
            self.stopped["reason"] = json!("exception");
            self.stopped["description"] = json!(explanation.cause.name().replace('-', " "));
            self.stopped["text"] = json!(escape(explanation.summary.lines().next().unwrap_or_default()));
        }
    }

    /// Has the client show the selected thread, after the running request.
    pub fn announce(&mut self) {
        self.events.push(("stopped", self.stopped.clone()));
    }

    /// Connects the running request to the work that it starts.
    pub fn heed_cancellation(&self) -> Result<(), Failure> {
        let canceller = self.console.session.canceller();
        canceller.reset();
        self.connection.on_cancel(move || canceller.cancel());
        self.connection.proceed()
    }

    /// The frame that a request names, or else the global scope.
    pub fn frame_or_global(&self, id: Option<i64>) -> Result<Seen, Failure> {
        id.map_or_else(|| Ok(self.threads.global_scope()), |id| self.threads.frame(id))
    }

    /// A session at a frame, which has copies of the console's `$` variables.
    pub fn session_at(&self, frame: &Frame, wants_compiler: bool) -> Result<Session, Failure> {
        let mut session = self.console.session.reader();
        session.go_to(frame)?;
        session.allow_compiling(wants_compiler && self.may_compile);
        Ok(session)
    }
}
