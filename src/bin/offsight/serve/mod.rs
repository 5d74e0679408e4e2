//! `serve`: JSON-RPC with LSP's framing and life cycle. Requests are answered one at a time, in order.

mod client;
mod expressions;
mod fault;
mod framing;
mod place;
mod settings;
mod targets;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;

use lsp_server::Message;
use offsight::Session;
use serde_json::{Value, json};

use self::client::Client;
use self::fault::{Fault, Reply, parse};
use self::place::Place;
use self::settings::Settings;
use self::targets::Targets;
use crate::{Outcome, Status};

struct Server {
    client: Client,
    targets: Targets,
}

impl Server {
    /// Does some work at the place that a request names. The target's own place stays as it was.
    fn at<T>(&mut self, place: &Place, work: impl FnOnce(&mut Session) -> Result<T, Fault>) -> Result<T, Fault> {
        place.visit(self.targets.session(place.target)?, work)?
    }

    fn answer(&mut self, method: &str, mut params: Value) -> Reply {
        match method {
            "initialize" => {
                let settings: Settings = parse(params["initializationOptions"].take())?;
                if settings.names_a_program() {
                    self.targets.open(settings)?;
                }
                Ok(json!({ "capabilities": {} }))
            }
            "shutdown" => Ok(Value::Null),
            "offsight/close" => self.targets.close(parse::<Place>(params)?.target).map(|()| Value::Null),
            "offsight/evaluate" => expressions::evaluate(self, parse(params)?),
            _ => Err(Fault::unknown_method(method)),
        }
    }
}

pub fn run() -> Outcome {
    // `Stdout` would write a message's header and its body apart, and wake the client twice.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let client = Client::new(BufReader::with_capacity(1 << 16, io::stdin()), output);
    let mut server = Server { client: client.clone(), targets: Targets::default() };
    while let Some(message) = client.next() {
        if let Message::Request(request) = message {
            client.respond(request.id, server.answer(&request.method, request.params));
        }
    }
    Ok(Status::Answered)
}
