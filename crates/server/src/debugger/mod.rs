//! The methods `offsight/debugger/...`, which the plug-ins for gdb and lldb use. `docs/dev/plug-ins.md` has them.

mod breakpoints;
pub mod bridge;
mod commands;
mod target;
mod values;
mod wire;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use self::bridge::{Bridge, Kept};
use offsight_session::Session;
use offsight_workspace::{Diagnostic, Error};
use serde::Deserialize;
use serde_json::{Value, json};

use self::target::{Served, StopParams};
use self::wire::WireValue;
use super::Server;
use super::fault::{Fault, Reply, parse};
use super::settings::Settings;

/// A plug-in has one program open at a time.
#[derive(Default)]
pub struct Debuggers {
    open: Option<Open>,
}

struct Open {
    target: u32,
    served: Arc<Served>,
    may_compile: bool,
    /// The last result, until the plug-in knows whether its debugger can hold it.
    last: Option<offsight_workspace::Value>,
    /// The newest results that the debugger could not hold, by the numbers that the plug-in gave them.
    kept: VecDeque<(u64, Kept)>,
}

#[derive(Deserialize)]
struct Opening {
    stop: StopParams,
    #[serde(flatten)]
    settings: Settings,
}

/// What every request after `open` may carry.
#[derive(Deserialize)]
struct Context {
    stop: Option<StopParams>,
    frame: Option<FrameParams>,
    #[serde(default)]
    variables: BTreeMap<String, Variable>,
}

#[derive(Deserialize)]
struct FrameParams {
    thread: u32,
    pc: u64,
    recursion: usize,
    inlining: usize,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Variable {
    Kept { kept: u64 },
    Shared(WireValue),
}

/// The answer to a request about an expression.
type Outcome = Result<Value, Box<Diagnostic>>;

fn warnings(session: &Session) -> Vec<String> {
    session.warnings().iter().map(Error::to_string).collect()
}

fn open(server: &mut Server, Opening { stop, settings }: Opening) -> Reply {
    if let Some(old) = server.debuggers.open.take() {
        // The client may have closed it by its number.
        server.targets.close(Some(old.target)).ok();
    }
    let client = server.client.clone();
    let served = Arc::new(Served::new(Box::new(move |method, params| client.request(method, params).ok())));
    served.stop_at(&stop);
    let mut options = server.targets.options(&settings).with_settings_files()?;
    options.front_end = offsight_workspace::FrontEnd::Debugger;
    let session = Session::open_target(served.clone(), &options)?;
    let warnings = warnings(&session);
    let target = server.targets.add(session);
    let (may_compile, last, kept) = (!options.no_compile, None, VecDeque::new());
    server.debuggers.open = Some(Open { target, served, may_compile, last, kept });
    Ok(json!({ "target": target, "warnings": warnings }))
}

impl Open {
    fn enter(&self, session: &mut Session, context: &Context) -> Result<(), Error> {
        if let Some(stop) = &context.stop {
            self.served.stop_at(stop);
            if stop.executable.is_some() { session.modules_changed()? } else { session.program_ran() }
        }
        session.allow_compiling(self.may_compile);
        let Some(FrameParams { thread, pc, recursion, inlining }) = context.frame else { return Ok(()) };
        Bridge(session).select(thread, pc, recursion, inlining)
    }

    fn define(&self, bridge: &mut Bridge<'_>, variables: BTreeMap<String, Variable>) -> Result<(), Box<Diagnostic>> {
        bridge.forget_variables();
        variables.into_iter().try_for_each(|(name, variable)| match variable {
            Variable::Shared(value) => bridge.define(&name, &value.into()),
            Variable::Kept { kept } => {
                let found = self.kept.iter().find(|(number, _)| *number == kept);
                let lost = || Diagnostic::new("stale", format!("offsight no longer has the value of `${name}`"), 0..0);
                found.map(|(_, value)| bridge.define_kept(&name, value)).ok_or_else(lost)
            }
        })
    }
}

pub fn handle(server: &mut Server, method: &str, params: Value) -> Reply {
    if method == "open" {
        return open(server, parse(params)?);
    }
    let not_open = || Error::new("no debugger's program is open", "send `offsight/debugger/open` first");
    let open = server.debuggers.open.as_mut().ok_or_else(not_open)?;
    let session = server.targets.session(Some(open.target))?;
    let context: Context = read(&params)?;
    open.enter(session, &context)?;
    let text = params["expression"].as_str().unwrap_or_default();
    let bridge = &mut Bridge(session);
    let outcome = match (open.define(bridge, context.variables), method) {
        (Err(refusal), _) => Err(refusal),
        (_, "select") => Ok(json!({ "warnings": warnings(bridge.0) })),
        (_, "evaluate") => values::evaluate(open, bridge, text),
        (_, "keep") => Ok(values::keep(open, bridge, read(&params)?)),
        (_, "suggest") => values::suggest(bridge, text),
        (_, "command") => Ok(commands::run(bridge.0, text, read(&params)?)?),
        (_, "ahead") => Ok(json!({ "warning": bridge.0.barrier_ahead().map(|warning| warning.to_string()) })),
        (_, "complete") => Ok(values::complete(bridge, text)),
        (_, "method") => Ok(values::method(bridge, read(&params)?)),
        (_, "apply") => values::apply(bridge, text),
        (_, "type") => Ok(values::type_of(bridge, text)),
        (_, "tuple") => values::tuple(bridge, text),
        (_, "holds") => breakpoints::holds(bridge, text),
        (_, "kernels") => Ok(breakpoints::kernels(bridge, read(&params)?)),
        (_, "classify") => Ok(breakpoints::classify(bridge, read(&params)?)),
        (_, "condition") => Ok(breakpoints::condition(bridge, text, read(&params)?)),
        _ => return Err(Fault::unknown_method(&format!("offsight/debugger/{method}"))),
    };
    Ok(outcome.unwrap_or_else(|refusal| json!({ "refusal": refusal_json(&refusal, text) })))
}

fn read<'a, T: Deserialize<'a>>(params: &'a Value) -> Result<T, Fault> {
    T::deserialize(params).map_err(|error| Fault::invalid_params(format!("the parameters are wrong: {error}")))
}

/// Both texts are safe for a terminal.
fn refusal_json(refusal: &Diagnostic, expression: &str) -> Value {
    json!({ "code": refusal.code, "message": refusal.to_string(), "rendered": refusal.render(expression, false) })
}
