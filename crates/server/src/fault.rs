//! Requests that fail. A refused expression is not one: it is a result with `"ok": false`.

use lsp_server::{ErrorCode, ResponseError};
use offsight_report::json::Problem;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A message may quote a parameter, which may be megabytes long.
const MAX_MESSAGE: usize = 2000;

pub type Reply = Result<Value, Fault>;

#[derive(Clone, Debug)]
pub struct Fault(pub ResponseError);

impl Fault {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Fault {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        Fault(ResponseError { code: code as i32, message, data: None })
    }

    pub fn invalid_params(message: impl Into<String>) -> Fault {
        Fault::new(ErrorCode::InvalidParams, message)
    }

    pub fn unknown_method(method: &str) -> Fault {
        Fault::new(ErrorCode::MethodNotFound, format!("there is no method `{method}`"))
    }

    pub fn cancelled() -> Fault {
        Fault::new(ErrorCode::RequestCanceled, "the request was cancelled")
    }
}

impl From<offsight_workspace::Error> for Fault {
    fn from(error: offsight_workspace::Error) -> Fault {
        let Fault(failed) = Fault::new(ErrorCode::RequestFailed, error.to_string());
        Fault(ResponseError { data: Some(json!(Problem::from(&error))), ..failed })
    }
}

/// Reads a request's parameters. None at all are as good as `{}`.
pub fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Fault> {
    let params = if params.is_null() { json!({}) } else { params };
    serde_json::from_value(params).map_err(|error| Fault::invalid_params(format!("the parameters are wrong: {error}")))
}

pub fn problems(errors: &[offsight_workspace::Error]) -> Value {
    errors.iter().map(|error| json!(Problem::from(error))).collect()
}
