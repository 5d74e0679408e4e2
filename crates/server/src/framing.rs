//! Reads messages. lsp-server's own reader allocates any length that a header names, and cannot go on after a fault.

use std::io::{self, BufRead, Read};

use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use serde::Deserialize;
use serde_json::Value;

use super::fault::Fault;

pub const MAX_MESSAGE: usize = 64 << 20;
const MAX_HEADER_LINE: usize = 1024;
const LENGTH: &[u8] = b"content-length:";

/// What cannot be taken as a message, with its id if it has one.
#[derive(Debug)]
pub struct Malformed {
    pub id: Value,
    pub fault: Box<Fault>,
}

fn unparsable(message: impl Into<String>) -> Malformed {
    Malformed { id: Value::Null, fault: Fault::new(ErrorCode::ParseError, message).into() }
}

pub struct Frames {
    input: Box<dyn BufRead + Send>,
    /// A fault was reported, and all is passed over until the next `Content-Length`.
    is_lost: bool,
}

impl Frames {
    pub fn new(input: impl BufRead + Send + 'static) -> Frames {
        Frames { input: Box::new(input), is_lost: false }
    }

    /// The next message with its size, or nothing at the end of the input.
    pub fn next(&mut self) -> Option<Result<(Message, usize), Malformed>> {
        let message = self.body()?.and_then(|body| Ok((decode(&body)?, body.len())));
        self.set_lost(message.is_err());
        Some(message)
    }

    /// The next message's bytes, for any protocol. The caller then says whether they made sense.
    pub fn body(&mut self) -> Option<Result<Vec<u8>, Malformed>> {
        let length = match self.header().ok()? {
            Ok(length) => length,
            Err(malformed) => return Some(Err(malformed)),
        };
        let mut body = Vec::with_capacity(length.min(1 << 16));
        self.input.by_ref().take(length as u64).read_to_end(&mut body).ok().filter(|read| *read == length)?;
        Some(Ok(body))
    }

    pub fn set_lost(&mut self, is_lost: bool) {
        self.is_lost = is_lost;
    }

    /// The end of the next line. After a wrong length, a header follows the rest of a body on one line.
    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::with_capacity(64);
        while !line.ends_with(b"\n") {
            line.drain(..line.len().saturating_sub(MAX_HEADER_LINE));
            if self.input.by_ref().take(MAX_HEADER_LINE as u64).read_until(b'\n', &mut line)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(line)
    }

    fn header(&mut self) -> io::Result<Result<usize, Malformed>> {
        let (mut length, mut has_begun) = (None, false);
        loop {
            let line = self.line()?;
            let line = line.trim_ascii();
            if let Some(start) = line.windows(LENGTH.len()).rposition(|name| name.eq_ignore_ascii_case(LENGTH)) {
                let digits = String::from_utf8_lossy(line[start + LENGTH.len()..].trim_ascii());
                length = digits.parse().ok().filter(|length| *length <= MAX_MESSAGE);
                if length.is_none() {
                    return Ok(Err(unparsable(format!("Content-Length must be a number up to {MAX_MESSAGE}"))));
                }
            } else if let Some(length) = length.filter(|_| line.is_empty()) {
                return Ok(Ok(length));
            } else if length.is_none() && !self.is_lost {
                let is_field = line.first().is_some_and(u8::is_ascii_alphabetic) && line.contains(&b':');
                if !is_field && (has_begun || !line.is_empty()) {
                    return Ok(Err(unparsable("a message must follow `Content-Length: N` and an empty line")));
                }
                has_begun = is_field;
            }
        }
    }
}

fn decode(body: &[u8]) -> Result<Message, Malformed> {
    let invalid = |id, message| Malformed { id, fault: Fault::new(ErrorCode::InvalidRequest, message).into() };
    let json = serde_json::from_slice(body).map_err(|error| unparsable(format!("this is not JSON: {error}")))?;
    let Value::Object(mut fields) = json else { return Err(invalid(Value::Null, "a message must be one object")) };
    let mut take = |name| fields.get_mut(name).map(Value::take);
    let given = take("id").unwrap_or_default();
    let (id, params) = (RequestId::deserialize(&given), take("params").unwrap_or_default());
    match (take("method"), id) {
        (Some(Value::String(method)), Ok(id)) => Ok(Request { id, method, params }.into()),
        (Some(Value::String(method)), _) if given.is_null() => Ok(Notification { method, params }.into()),
        (None, Ok(id)) => {
            let response_result = match (take("error").filter(|error| !error.is_null()), take("result")) {
                (Some(error), _) => Err(Deserialize::deserialize(&error)
                    .unwrap_or_else(|_| Fault::new(ErrorCode::UnknownErrorCode, error.to_string()).0)),
                (None, Some(result)) => Ok(result),
                (None, None) => return Err(invalid(given, "a request must have a method")),
            };
            Ok(Response { id, response_result }.into())
        }
        _ => {
            let id = if given.is_number() || given.is_string() { given } else { Value::Null };
            Err(invalid(id, "a request's method must be a string, and its id a string or a 32-bit integer"))
        }
    }
}
