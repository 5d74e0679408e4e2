//! JSON-RPC with LSP's framing and life cycle. Requests are answered one at a time, in order.

mod addresses;
mod bounded;
mod client;
pub mod dap;
mod debugger;
mod display;
mod editor;
mod expressions;
mod fault;
mod framing;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzzed;
mod jobs;
mod lifecycle;
mod place;
mod progress;
mod scans;
mod settings;
mod source;
mod stacks;
mod symbols;
mod targets;
mod text;
mod watch;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;

pub use debugger::bridge::{Bridge, Condition};
use offsight_session::Session;
use serde_json::Value;

use self::addresses::Symbolized;
use self::client::Client;
use self::debugger::Debuggers;
use self::editor::Editor;
use self::fault::{Fault, Reply, parse};
use self::place::Place;
use self::progress::Reporter;
use self::settings::Settings;
use self::targets::Targets;
use offsight_report::Outcome;

struct Server {
    client: Client,
    reporter: Reporter,
    targets: Targets,
    editor: Editor,
    debuggers: Debuggers,
    symbolized: Option<Symbolized>,
}

impl Server {
    fn new(client: Client) -> Server {
        let reporter = Reporter::new(client.clone());
        let targets = Targets::new(client.clone(), reporter.clone());
        Server {
            client,
            reporter,
            targets,
            editor: Editor::default(),
            debuggers: Debuggers::default(),
            symbolized: None,
        }
    }

    /// A session for this request alone, if it names another member of a job than the selected one.
    fn other_member(&mut self, place: &Place) -> Result<Option<Session>, Fault> {
        match (place.member(), self.targets.job(place.target)?) {
            (Some(name), Some(job)) if name != job.chosen => Ok(Some(job.session(name.as_ref())?)),
            (Some(Some(_)), None) => {
                // If it could not be opened, that is the cause.
                self.targets.session(place.target)?;
                Err(offsight_workspace::Error::new("only a job has ranks", "leave `rank` out").into())
            }
            _ => Ok(None),
        }
    }

    /// Does some work at the place that a request names. The target's own place stays as it was.
    fn at<T>(&mut self, place: &Place, work: impl FnOnce(&mut Session) -> Result<T, Fault>) -> Result<T, Fault> {
        let outcome = match self.other_member(place)? {
            Some(mut session) => {
                let canceller = session.canceller();
                self.client.on_cancel(move || canceller.cancel());
                place.visit(&mut session, work)
            }
            None => place.visit(self.targets.session(place.target)?, work),
        };
        self.client.proceed()?;
        outcome?
    }
}

fn route(server: &mut Server, method: &str, params: Value) -> Reply {
    match method {
        "offsight/open" => stacks::open(server, parse(params)?),
        "offsight/close" => server.targets.close(parse::<Place>(params)?.target).map(|()| Value::Null),
        "offsight/select" => stacks::select(server, parse(params)?),
        "offsight/threads" => stacks::threads(server, parse(params)?),
        "offsight/ranks" => stacks::ranks(server, parse(params)?),
        "offsight/lanes" => stacks::lanes(server, parse(params)?),
        "offsight/frames" => stacks::frames(server, parse(params)?),
        "offsight/locals" => stacks::locals(server, parse(params)?),
        "offsight/evaluate" => expressions::evaluate(server, parse(params)?),
        "offsight/children" => expressions::children(server, parse(params)?),
        "offsight/complete" => expressions::complete(server, parse(params)?),
        "offsight/suggest" => expressions::suggest(server, parse(params)?),
        "offsight/lower" => expressions::lower(server, parse(params)?),
        "offsight/where" => scans::matches(server, parse(params)?),
        "offsight/table" => scans::table(server, parse(params)?),
        "offsight/explain" => stacks::explain(server, parse(params)?),
        "offsight/whois" => expressions::whois(server, parse(params)?),
        "offsight/mappings" => stacks::mappings(server, parse(params)?),
        "offsight/resolve" => symbols::resolve(server, parse(params)?),
        "offsight/symbolize" => addresses::symbolize(server, parse(params)?),
        "textDocument/didOpen" => editor::opened(server, parse(params)?),
        "textDocument/didChange" => editor::changed(server, parse(params)?),
        "textDocument/didClose" => editor::closed(server, parse(params)?),
        "textDocument/hover" => editor::hover(server, parse(params)?),
        "textDocument/inlayHint" => editor::hints(server, parse(params)?),
        "textDocument/completion" => editor::complete(server, parse(params)?),
        "textDocument/codeAction" => editor::actions(server, parse(params)?),
        "textDocument/definition" => symbols::definition(server, parse(params)?),
        "workspace/symbol" => symbols::search(server, parse(params)?),
        "workspace/executeCommand" => editor::execute(server, parse(params)?),
        _ => match method.strip_prefix("offsight/debugger/") {
            Some(method) => debugger::handle(server, method, params),
            None => Err(Fault::unknown_method(method)),
        },
    }
}

/// Serves on the standard streams.
pub fn run() -> Outcome {
    // `Stdout` would write a message's header and its body apart, and wake the client twice.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let client = Client::new(BufReader::with_capacity(1 << 16, io::stdin()), output);
    Ok(Server::new(client).serve(route))
}
