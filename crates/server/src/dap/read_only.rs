//! The requests that would run or change the program.

use serde_json::{Value, json};

use super::failure::{Failure, Kind, Reply};
use super::lifecycle::Adapter;

const TO_STEP: &str = "to step, use gdb with offsight's plug-in";

fn refusal(what: &str, remedy: &str) -> Failure {
    Failure::new(Kind::ReadOnly, format!("offsight only reads a stopped program, and cannot {what}; {remedy}"))
}

/// An editor sends its breakpoints to every adapter unasked, so each is turned down without an error.
fn unverified(wanted: &Value) -> Value {
    let message = refusal("set a breakpoint", "use `offsight run --at`, or gdb with offsight's plug-in").message;
    let each = wanted.as_array().into_iter().flatten().map(|_| json!({ "verified": false, "message": message }));
    json!({ "breakpoints": each.collect::<Value>() })
}

pub fn answer(adapter: &mut Adapter, command: &str, arguments: &Value) -> Reply {
    match command {
        "setBreakpoints" | "setFunctionBreakpoints" | "setInstructionBreakpoints" | "setDataBreakpoints" => {
            Ok(unverified(arguments.get("breakpoints").unwrap_or(&arguments["lines"])))
        }
        "setExceptionBreakpoints" => Ok(unverified(&arguments["filters"])),
        "continue" | "next" | "stepIn" | "stepOut" | "stepBack" | "reverseContinue" | "goto" | "restartFrame" => {
            // Some clients take the program for running as soon as they ask.
            adapter.announce()?;
            Err(refusal("run it", &format!("a live process goes on when you disconnect; {TO_STEP}")))
        }
        "launch" | "restart" => {
            Err(refusal("start one", "`attach` to a core, such as `offsight run -o core` writes, or to a process"))
        }
        "terminate" | "terminateThreads" => Err(refusal("end it", "disconnect, which lets a live process go on")),
        "setVariable" | "setExpression" | "writeMemory" => {
            Err(refusal("change it", "`$name = EXPR` in the debug console keeps a value of your own"))
        }
        _ => Err(Failure::invalid(format!("offsight has no request `{command}`"))),
    }
}
