//! Reports a message's long work as one `$/progress`, which ends when the message is answered.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use offsight_workspace::{Progress, escape};
use serde_json::{Value, json};

use super::client::{Client, lock};

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Reporter {
    client: Client,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_working: bool,
    /// The client lets the server make up tokens.
    may_create: bool,
    created: u64,
    token: Option<Value>,
    /// The task of the latest report, and its time.
    reported: Option<(String, Instant)>,
}

impl Reporter {
    pub fn new(client: Client) -> Reporter {
        Reporter { client, state: Arc::default() }
    }

    pub fn allow_own_tokens(&self) {
        lock(&self.state).may_create = true;
    }

    pub fn begin(&self, params: &Value) {
        let mut state = lock(&self.state);
        state.is_working = true;
        state.token = params.get("workDoneToken").filter(|token| token.is_string() || token.is_i64()).cloned();
    }

    pub fn report(&self, Progress { task, done, total, is_over, .. }: Progress<'_>) {
        let mut state = lock(&self.state);
        let is_recent = state.reported.as_ref().is_some_and(|(last, at)| last == task && at.elapsed() < INTERVAL);
        if !state.is_working || is_over || is_recent {
            return;
        }
        if state.token.is_none() && state.may_create {
            state.created += 1;
            state.token = Some(json!(format!("offsight/{}", state.created)));
            self.client.prompt("window/workDoneProgress/create", json!({ "token": state.token }));
        }
        let Some(token) = state.token.clone() else { return };
        let mut value = match state.reported.replace((task.to_string(), Instant::now())) {
            None => json!({ "kind": "begin", "title": "offsight", "message": escape(task) }),
            Some(_) => json!({ "kind": "report", "message": escape(task) }),
        };
        if let Some(total) = total.filter(|total| *total > 0) {
            value["percentage"] = json!((u128::from(done.min(total)) * 100 / u128::from(total)) as u8);
        }
        self.client.notify("$/progress", json!({ "token": token, "value": value }));
    }

    pub fn end(&self) {
        let mut state = lock(&self.state);
        state.is_working = false;
        if let (Some(token), Some(_)) = (state.token.take(), state.reported.take()) {
            self.client.notify("$/progress", json!({ "token": token, "value": { "kind": "end" } }));
        }
    }
}
