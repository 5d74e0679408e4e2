//! The Debug Adapter Protocol, for a program that is only read. Requests are answered one at a time, in order.

mod connection;
mod console;
mod dialect;
mod expressions;
mod extension;
mod failure;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzzed;
mod handles;
mod instantiation;
mod lifecycle;
mod memory;
mod parts;
mod program;
mod progress;
mod ranks;
mod read_only;
mod remote;
mod sources;
mod stacks;
mod threads;
mod variables;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;

use offsight_report::{Outcome, Status};
use serde_json::{Value, json};

use self::failure::{Reply, parse};
use self::lifecycle::Adapter;

fn route(adapter: &mut Adapter, command: &str, arguments: Value) -> Reply {
    if let Some(reply) = adapter.remote_job().and_then(|job| job.answer(command, &arguments)) {
        return reply;
    }
    match command {
        "initialize" => adapter.initialize(parse(arguments)?),
        "attach" => adapter.attach(parse(arguments)?),
        "configurationDone" => adapter.configured(),
        "disconnect" => adapter.disconnect(),
        "pause" => adapter.announce().map(|()| Value::Null),
        // A client may ask while `attach` fails.
        "threads" if adapter.program().is_err() => Ok(json!({ "threads": [] })),
        "threads" => Ok(adapter.program()?.threads.list()),
        "stackTrace" => stacks::trace(adapter.program()?, parse(arguments)?),
        "exceptionInfo" => stacks::exception(adapter.program()?, parse(arguments)?),
        "source" => sources::content(adapter.program()?, parse(arguments)?),
        "scopes" => variables::scopes(adapter.program()?, parse(arguments)?),
        "variables" => variables::list(adapter.program()?, parse(arguments)?),
        "evaluate" => expressions::evaluate(adapter.program()?, parse(arguments)?),
        "completions" => expressions::complete(adapter.program()?, parse(arguments)?),
        "readMemory" => memory::read(adapter.program()?, parse(arguments)?),
        "disassemble" => memory::disassemble(adapter.program()?, parse(arguments)?),
        "modules" => memory::modules(adapter.program()?, parse(arguments)?),
        "offsight/explain" => extension::explain(adapter.program()?, parse(arguments)?),
        "offsight/plot" => extension::plot(adapter.program()?, parse(arguments)?),
        "offsight/expressionAt" => extension::expression_at(adapter.program()?, parse(arguments)?),
        _ => read_only::answer(adapter, command, &arguments),
    }
}

/// Serves on the standard streams.
pub fn run() -> Outcome {
    // `Stdout` would write a message's header and its body apart, and wake the client twice.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    lifecycle::serve(BufReader::with_capacity(1 << 16, io::stdin()), output, route)?;
    Ok(Status::Answered)
}
