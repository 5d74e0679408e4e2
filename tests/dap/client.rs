//! An editor, as far as the adapter can tell.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::{offsight_alone, recorded};
use crate::schema;
use crate::wire::Wire;

pub struct Client {
    pub wire: Wire,
    /// What has come, and was not yet asked for.
    pub unread: Vec<Value>,
    last_received: i64,
    /// The latest `stopped` event's body, and the innermost frame of the user's in its thread.
    pub stopped: Value,
    pub frame: Value,
}

pub fn list(mut body: Value, field: &str) -> Vec<Value> {
    serde_json::from_value(body[field].take()).unwrap()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// Each variable as `name = value`.
pub fn shown(variables: &[Value]) -> Vec<String> {
    variables.iter().map(|it| format!("{} = {}", text(&it["name"]), text(&it["value"]))).collect()
}

impl Client {
    pub fn around(command: &mut Command) -> Client {
        let wire = Wire::start(command);
        Client { wire, unread: Vec::new(), last_received: 0, stopped: Value::Null, frame: Value::Null }
    }

    pub fn start(mut offsight: Command) -> Client {
        Client::around(offsight.arg("dap"))
    }

    pub fn attach(mut self, dialect: Value, target: Value) -> Client {
        self.ask("initialize", dialect);
        self.ask("attach", target);
        self.event("initialized");
        self.ask("configurationDone", Value::Null);
        self.follow_stop();
        self
    }

    /// On a machine without a compiler.
    pub fn open(target: Value) -> Client {
        Client::start(offsight_alone()).attach(json!({ "adapterID": "offsight" }), target)
    }

    pub fn at(stop: &str) -> Client {
        Client::open(json!({ "core": recorded(stop) }))
    }

    pub fn follow_stop(&mut self) {
        self.stopped = self.event("stopped");
        let frames = self.ask("stackTrace", json!({ "threadId": self.stopped["threadId"], "levels": 20 }));
        let frames = list(frames, "stackFrames");
        self.frame = frames.iter().find(|frame| frame["presentationHint"].is_null()).unwrap_or(&frames[0]).clone();
    }

    pub fn receive(&mut self) -> Option<Value> {
        let message = self.wire.receive()?;
        self.last_received += 1;
        assert_eq!(message["seq"], self.last_received);
        schema::validate(&message).unwrap();
        Some(message)
    }

    #[track_caller]
    pub fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unread.iter().position(&is_wanted) {
            return self.unread.remove(index);
        }
        loop {
            let Some(message) = self.receive() else { panic!("the adapter has ended, after {:?}", self.unread) };
            if is_wanted(&message) {
                return message;
            }
            self.unread.push(message);
        }
    }

    #[track_caller]
    pub fn event(&mut self, name: &str) -> Value {
        self.until(|message| message["event"] == name)["body"].take()
    }

    #[track_caller]
    pub fn response(&mut self, request: i64) -> Value {
        self.until(|message| message["request_seq"] == request)
    }

    /// The body, or the message of a failure.
    #[track_caller]
    pub fn attempt(&mut self, command: &str, arguments: Value) -> Result<Value, String> {
        let request = self.wire.send(command, arguments);
        let mut response = self.response(request);
        assert_eq!(response["command"], command);
        assert_ne!(response["body"]["error"]["id"], 6, "{response}");
        if response["success"] == true { Ok(response["body"].take()) } else { Err(text(&response["message"]).into()) }
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        self.attempt(command, arguments.clone()).unwrap_or_else(|why| panic!("{command} {arguments}: {why}"))
    }

    #[track_caller]
    pub fn evaluate(&mut self, context: &str, expression: &str) -> Result<Value, String> {
        self.attempt("evaluate", json!({ "expression": expression, "frameId": self.frame["id"], "context": context }))
    }

    #[track_caller]
    pub fn watch(&mut self, expression: &str) -> Value {
        self.evaluate("watch", expression).unwrap_or_else(|why| panic!("{expression}: {why}"))
    }

    /// What the debug console prints.
    #[track_caller]
    pub fn console(&mut self, line: &str) -> String {
        text(&self.evaluate("repl", line).unwrap_or_else(|why| panic!("{line}: {why}"))["result"]).into()
    }

    /// `arguments` may have `start`, `count`, `filter` and `format`.
    #[track_caller]
    pub fn page(&mut self, parent: &Value, mut arguments: Value) -> Vec<Value> {
        arguments["variablesReference"] = parent["variablesReference"].clone();
        list(self.ask("variables", arguments), "variables")
    }

    #[track_caller]
    pub fn children(&mut self, parent: &Value) -> Vec<Value> {
        self.page(parent, json!({}))
    }

    #[track_caller]
    pub fn expand(&mut self, expression: &str) -> Vec<Value> {
        let parent = self.watch(expression);
        self.children(&parent)
    }

    #[track_caller]
    pub fn scope(&mut self, index: usize) -> Vec<Value> {
        let scopes = self.ask("scopes", json!({ "frameId": self.frame["id"] }));
        self.children(&scopes["scopes"][index])
    }

    pub fn thread_names(&mut self) -> Vec<String> {
        list(self.ask("threads", Value::Null), "threads").iter().map(|thread| text(&thread["name"]).into()).collect()
    }

    /// Checks that each `evaluateName` gives its variable's value, for the first and last children down to a depth.
    pub fn check_names(&mut self, variables: &[Value], depth: usize) -> usize {
        let mut checked = 0;
        for variable in variables {
            if let Some(name) = variable["evaluateName"].as_str() {
                assert_eq!(self.watch(name)["result"], variable["value"], "{name}");
                checked += 1;
            }
            let count = variable["indexedVariables"].as_u64().or(variable["namedVariables"].as_u64());
            if let Some(count) = count.filter(|_| depth > 0) {
                let mut children = self.page(variable, json!({ "count": count.clamp(2, 3) - 1 }));
                children
                    .extend(self.page(variable, json!({ "start": count - 1, "count": 1 })).pop().filter(|_| count > 1));
                assert_eq!(children.len() as u64, count.min(3), "{variable}");
                checked += self.check_names(&children, depth - 1);
            }
        }
        checked
    }
}
