//! A plain client of `offsight serve`.
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::common::{self, fixture, recorded};

pub struct Client {
    pub server: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_id: u64,
    /// The server's notifications and requests that came before a response.
    pub unasked: Vec<Value>,
}

pub fn framed(body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("Content-Length: {}\r\n\r\n", body.as_ref().len()).as_bytes(), body.as_ref()].concat()
}

pub fn uri(path: &Path) -> String {
    url::Url::from_file_path(path).unwrap().into()
}

impl Client {
    pub fn spawn(mut offsight: Command) -> Client {
        let mut server = offsight.arg("serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()));
        Client { server, input, output, last_id: 0, unasked: Vec::new() }
    }

    pub fn start(options: Value) -> Client {
        let mut client = Client::spawn(common::offsight());
        let capabilities = json!({ "workspace": { "inlayHint": { "refreshSupport": true } } });
        client.ask("initialize", json!({ "capabilities": capabilities, "initializationOptions": options }));
        client.notify("initialized", json!({}));
        client
    }

    pub fn at(stop: &str) -> Client {
        Client::start(json!({ "core": recorded(stop), "sourceDirs": [fixture("suites")], "noCompile": true }))
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.input.write_all(bytes).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&framed(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string()));
    }

    /// Gives the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request = json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params });
        self.write(&framed(request.to_string()));
        self.last_id
    }

    pub fn read_body(&mut self) -> Vec<u8> {
        let mut header = String::new();
        while !header.ends_with("\r\n\r\n") {
            assert_ne!(self.output.read_line(&mut header).unwrap(), 0, "the server has ended");
        }
        let mut body = vec![0; header.strip_prefix("Content-Length:").unwrap().trim().parse().unwrap()];
        self.output.read_exact(&mut body).unwrap();
        body
    }

    pub fn receive(&mut self) -> Value {
        serde_json::from_slice(&self.read_body()).unwrap()
    }

    pub fn response(&mut self) -> Value {
        loop {
            match self.receive() {
                message if message.get("method").is_some() => self.unasked.push(message),
                response => return response,
            }
        }
    }

    /// The parameters of the server's next notification or request of this method.
    pub fn told(&mut self, method: &str) -> Value {
        loop {
            if let Some(index) = self.unasked.iter().position(|message| message["method"] == method) {
                return self.unasked.remove(index)["params"].take();
            }
            let message = self.receive();
            self.unasked.push(message);
        }
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response();
        assert!(response["id"] == id && response.get("result").is_some(), "{response}");
        response["result"].take()
    }

    /// The error of a request that must fail.
    #[track_caller]
    pub fn fail(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut response = self.response();
        assert!(response["id"] == id && response.get("error").is_some(), "{response}");
        response["error"].take()
    }

    #[track_caller]
    pub fn value(&mut self, expression: &str) -> String {
        let answer = self.ask("offsight/evaluate", json!({ "expression": expression }));
        answer["value"].as_str().unwrap_or_else(|| panic!("{answer}")).to_string()
    }

    pub fn open(&mut self, uri: &str, language: &str, text: &str) {
        let document = json!({ "uri": uri, "languageId": language, "version": 1, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
