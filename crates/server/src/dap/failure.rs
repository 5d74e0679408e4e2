//! Requests that fail.

use offsight_workspace::{Diagnostic, Error, escape};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A message may quote an argument, which may be megabytes long.
const MAX_QUOTING: usize = 2000;

pub type Reply = Result<Value, Failure>;

/// The protocol's `id` of an error. The manual lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid = 1,
    ReadOnly = 2,
    Unusable = 3,
    Refused = 4,
    Cancelled = 5,
    Bug = 6,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Into<String>) -> Failure {
        Failure { kind, message: message.into() }
    }

    pub fn invalid(message: impl AsRef<str>) -> Failure {
        let message = message.as_ref();
        Failure::new(Kind::Invalid, escape(&message[..message.floor_char_boundary(MAX_QUOTING)]))
    }

    /// The protocol fixes this word.
    pub fn cancelled() -> Failure {
        Failure::new(Kind::Cancelled, "cancelled")
    }

    pub fn body(&self) -> Value {
        let mut error = json!({ "id": self.kind as i32, "format": self.message });
        // VS Code makes links of a notification's text, so only our own words may be one.
        if self.kind == Kind::ReadOnly {
            error["showUser"] = json!(true);
        }
        json!({ "error": error })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::new(Kind::Unusable, error.to_string())
    }
}

impl From<Box<Diagnostic>> for Failure {
    fn from(refusal: Box<Diagnostic>) -> Failure {
        let message = refusal.help.iter().fold(refusal.to_string(), |text, help| text + "; " + &escape(help));
        Failure::new(Kind::Refused, message)
    }
}

/// Reads a request's arguments. A null is as good as a field that is left out.
pub fn parse<T: DeserializeOwned>(mut arguments: Value) -> Result<T, Failure> {
    // Lua and Lisp cannot tell an empty object from an empty list.
    if arguments.is_null() || arguments == json!([]) {
        arguments = json!({});
    }
    let Value::Object(fields) = &mut arguments else { return Err(Failure::invalid("the arguments must be an object")) };
    fields.retain(|_, value| !value.is_null());
    serde_json::from_value(arguments).map_err(|error| Failure::invalid(format!("the arguments are wrong: {error}")))
}
