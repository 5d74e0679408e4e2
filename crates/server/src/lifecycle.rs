//! LSP's life cycle: nothing is answered before `initialize` or after `shutdown`, and a panic ends only its request.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lsp_server::{ErrorCode, Message, Notification, Request};
use lsp_types::MessageType;
use serde_json::{Value, json};

use super::fault::{Fault, Reply, parse};
use super::stacks::{self, Open};
use super::{Server, editor};
use offsight_report::Status;

const MAX_WARNINGS: usize = 3;

pub type Router = fn(&mut Server, &str, Value) -> Reply;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    New,
    Serving,
    ShutDown,
}

fn capabilities() -> Value {
    json!({
        "positionEncoding": "utf-16",
        "textDocumentSync": { "openClose": true, "change": lsp_types::TextDocumentSyncKind::INCREMENTAL },
        "hoverProvider": true,
        "inlayHintProvider": true,
        "completionProvider": { "triggerCharacters": [".", ">", ":", "$"] },
        "codeActionProvider": true,
        "definitionProvider": true,
        "workspaceSymbolProvider": true,
        "executeCommandProvider": { "commands": editor::COMMANDS },
    })
}

/// A program that cannot be opened is reported, but is no reason to fail: an editor would stop the server.
fn initialize(server: &mut Server, params: &Value) -> Reply {
    let options = &params["initializationOptions"];
    // Lua and Lisp cannot tell an empty object from an empty list.
    let Open { settings, place } = parse(if *options == json!([]) { Value::Null } else { options.clone() })?;
    if settings.names_a_program() {
        server.targets.open(settings)?;
        match stacks::select(server, place).and_then(|_| stacks::warnings(server, None)) {
            Ok(warnings) => {
                let first = warnings.iter().take(MAX_WARNINGS);
                first.for_each(|warning| server.client.show(MessageType::WARNING, &warning.to_string()));
            }
            Err(Fault(error)) => server.client.show(MessageType::ERROR, &error.message),
        }
    }
    let offered = &params["capabilities"];
    server.editor.refreshes_hints = offered["workspace"]["inlayHint"]["refreshSupport"] == true;
    if offered["window"]["workDoneProgress"] == true {
        server.reporter.allow_own_tokens();
    }
    let about = json!({ "name": "offsight", "version": env!("CARGO_PKG_VERSION") });
    Ok(json!({ "capabilities": capabilities(), "serverInfo": about }))
}

pub fn internal_error(panic: &(dyn Any + Send)) -> Fault {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    Fault::new(ErrorCode::InternalError, format!("offsight has a bug; please report it: {}", text.unwrap_or("a panic")))
}

impl Server {
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Server) -> Result<T, Fault>) -> Result<T, Fault> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|panic| {
            let _ = catch_unwind(AssertUnwindSafe(|| self.targets.recover()));
            Err(internal_error(&*panic))
        });
        self.reporter.end();
        outcome
    }

    fn request(&mut self, phase: &mut Phase, method: &str, params: Value, route: Router) -> Reply {
        self.reporter.begin(&params);
        self.guarded(|server| match (*phase, method) {
            (Phase::New, "initialize") => initialize(server, &params).inspect(|_| *phase = Phase::Serving),
            (Phase::New, _) => Err(Fault::new(ErrorCode::ServerNotInitialized, "`initialize` must come first")),
            (Phase::ShutDown, _) => Err(Fault::new(ErrorCode::InvalidRequest, "only `exit` may follow `shutdown`")),
            (_, "initialize") => Err(Fault::new(ErrorCode::InvalidRequest, "`initialize` may come only once")),
            (_, "shutdown") => {
                *phase = Phase::ShutDown;
                while server.targets.close(None).is_ok() {}
                Ok(Value::Null)
            }
            _ => route(server, method, params),
        })
    }

    /// Work that has no response to carry its failure.
    fn in_background<T>(&mut self, name: &str, work: impl FnOnce(&mut Server) -> Result<T, Fault>) {
        self.reporter.begin(&Value::Null);
        if let Some(Fault(error)) = self.guarded(work).err().filter(|it| it.0.code != ErrorCode::MethodNotFound as i32)
        {
            let message = offsight_workspace::escape(&format!("{name}: {}", error.message));
            self.client.notify("window/logMessage", json!({ "type": MessageType::ERROR, "message": message }));
        }
    }

    /// Serves until `exit` or the end of the input.
    pub fn serve(&mut self, route: Router) -> Status {
        let mut phase = Phase::New;
        while let Some(message) = self.client.next() {
            match message {
                Message::Request(Request { id, method, params }) => {
                    let reply = self.request(&mut phase, &method, params, route);
                    self.client.respond(id, reply);
                }
                Message::Notification(last) if last.method == "exit" => {
                    return if phase == Phase::ShutDown { Status::Answered } else { Status::Refused };
                }
                Message::Notification(Notification { method, params }) if phase == Phase::Serving => {
                    self.in_background(&method, |server| route(server, &method, params));
                }
                _ => {}
            }
            if phase == Phase::Serving && self.editor.has_documents() && !self.client.has_backlog() {
                self.in_background("the watches", editor::refresh);
            }
        }
        Status::Answered
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, PipeReader, PipeWriter, pipe};
    use std::thread;

    use lsp_server::Response;

    use super::super::Client;
    use super::*;

    fn route(server: &mut Server, method: &str, params: Value) -> Reply {
        match method {
            "panic" => panic!("on purpose"),
            "ask" => {
                let client = server.client.clone();
                thread::spawn(move || client.request("question", params)).join().unwrap()
            }
            "spin" => {
                server.client.notify("spinning", Value::Null);
                std::iter::repeat_with(|| server.client.proceed()).find_map(Result::err).map_or(Ok(Value::Null), Err)
            }
            "work" => {
                let monitor = server.reporter.clone();
                let monitor = offsight_image::Monitor::new(move |progress| monitor.report(progress));
                drop((monitor.start("indexing", Some(4)), monitor.start("compiling \x1b", None)));
                Ok(Value::Null)
            }
            _ => super::super::route(server, method, params),
        }
    }

    struct Peer(PipeWriter, BufReader<PipeReader>);

    impl Peer {
        fn start(capabilities: Value) -> Peer {
            let ((input, requests), (responses, output)) = (pipe().unwrap(), pipe().unwrap());
            thread::spawn(|| Server::new(Client::new(BufReader::new(input), output)).serve(route));
            let mut peer = Peer(requests, BufReader::new(responses));
            peer.send(Request::new(0.into(), "initialize".into(), json!({ "capabilities": capabilities })));
            peer.receive();
            peer
        }

        fn send(&mut self, message: impl Into<Message>) {
            message.into().write(&mut self.0).unwrap();
        }

        fn request(&mut self, id: i32, method: &str, params: Value) {
            self.send(Request::new(id.into(), method.into(), params));
        }

        fn cancel(&mut self, id: i32) {
            self.send(Notification::new("$/cancelRequest".into(), json!({ "id": id })));
        }

        fn receive(&mut self) -> Value {
            json!(Message::read(&mut self.1).unwrap())
        }

        fn failure(&mut self) -> (Value, Value) {
            let mut response = self.receive();
            (response["id"].take(), response["error"]["code"].take())
        }
    }

    #[test]
    fn a_panic_fails_its_request_and_no_other() {
        let mut peer = Peer::start(json!({}));
        peer.request(1, "offsight/open", json!({ "core": concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/stops/tour/bottom.core"), "frame": 1 }));
        peer.request(2, "panic", Value::Null);
        peer.request(3, "offsight/evaluate", json!({ "expression": "depth" }));
        assert_eq!(peer.receive()["result"]["target"], 1);
        assert_eq!(peer.failure(), (json!(2), json!(ErrorCode::InternalError as i32)));
        assert_eq!(peer.receive()["result"]["value"], "1");
    }

    #[test]
    fn a_waiting_request_and_a_running_one_can_be_cancelled() {
        let mut peer = Peer::start(json!({}));
        peer.request(1, "spin", Value::Null);
        assert_eq!(peer.receive()["method"], "spinning");
        peer.request(2, "panic", Value::Null);
        for id in [2, 1] {
            peer.cancel(id);
            assert_eq!(peer.failure(), (json!(id), json!(ErrorCode::RequestCanceled as i32)));
        }
    }

    #[test]
    fn another_thread_can_ask_the_client_while_requests_queue_up() {
        let mut peer = Peer::start(json!({}));
        peer.request(1, "ask", json!(["why"]));
        let question = peer.receive();
        assert_eq!(question["params"], json!(["why"]));
        peer.request(2, "shutdown", Value::Null);
        peer.send(Response::new_ok(parse(question["id"].clone()).unwrap(), "because"));
        assert_eq!(peer.receive(), json!({ "id": 1, "result": "because" }));
        assert_eq!(peer.receive(), json!({ "id": 2, "result": null }));
    }

    #[test]
    fn progress_goes_to_the_token_of_the_request_or_to_a_new_one() {
        let mut peer = Peer::start(json!({ "window": { "workDoneProgress": true } }));
        for (params, token) in [(json!({ "workDoneToken": 7 }), json!(7)), (Value::Null, json!("offsight/1"))] {
            peer.request(1, "work", params);
            if token.is_string() {
                assert_eq!(peer.receive()["method"], "window/workDoneProgress/create");
            }
            for value in [
                json!({ "kind": "begin", "title": "offsight", "message": "indexing", "percentage": 0 }),
                json!({ "kind": "report", "message": "compiling \\033" }),
                json!({ "kind": "end" }),
            ] {
                assert_eq!(peer.receive()["params"], json!({ "token": token, "value": value }));
            }
            assert_eq!(peer.receive()["id"], 1);
        }
    }
}
