//! Reports a request's long work as one progress, which ends before the response.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use offsight_workspace::{Progress, escape};
use serde_json::json;

use super::connection::Connection;
use crate::client::lock;

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Reporter {
    connection: Connection,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The running request, if the client wants to hear of it.
    request: Option<i64>,
    /// The task of the latest report, and its time.
    reported: Option<(String, Instant)>,
}

impl Reporter {
    pub fn new(connection: Connection) -> Reporter {
        Reporter { connection, state: Arc::default() }
    }

    pub fn begin(&self, request: i64) {
        lock(&self.state).request = Some(request);
    }

    pub fn report(&self, Progress { task, done, total, is_over, .. }: Progress<'_>) {
        let mut state = lock(&self.state);
        let is_recent = state.reported.as_ref().is_some_and(|(last, at)| last == task && at.elapsed() < INTERVAL);
        let Some(request) = state.request.filter(|_| !is_over && !is_recent) else { return };
        // A task may name a file of the program's, and VS Code would make a link of `[a](b)`.
        let mut body = json!({ "progressId": request.to_string(), "message": escape(task).replace("](", "] (") });
        if let Some(total) = total.filter(|total| *total > 0) {
            body["percentage"] = json!((u128::from(done.min(total)) * 100 / u128::from(total)) as u8);
        }
        if state.reported.replace((task.to_string(), Instant::now())).is_some() {
            return self.connection.event("progressUpdate", body);
        }
        (body["title"], body["requestId"], body["cancellable"]) = (json!("offsight"), json!(request), json!(true));
        self.connection.event("progressStart", body);
    }

    pub fn end(&self) {
        let mut state = lock(&self.state);
        if let (Some(request), Some(_)) = (state.request.take(), state.reported.take()) {
            self.connection.event("progressEnd", json!({ "progressId": request.to_string() }));
        }
    }
}
