//! Checks messages against the protocol's JSON schema.
//!
//! It is stricter than a general validator: a field that the schema does not name is an error, as a misspelt one would be.

use std::sync::LazyLock;

use serde_json::{Value, json};

static DEFINITIONS: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str::<Value>(include_str!("schema/debugProtocol.json")).unwrap()["definitions"].take()
});

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
        "null" => value.is_null(),
        _ => panic!("the schema has a new type, {name}"),
    }
}

/// The schema with all that it refers to or is made of.
fn parts(schema: &Value) -> Vec<&Value> {
    let referred = schema["$ref"].as_str().map(|path| &DEFINITIONS[path.trim_start_matches("#/definitions/")]);
    let inner = referred.into_iter().chain(schema["allOf"].as_array().into_iter().flatten());
    inner.flat_map(parts).chain([schema]).collect()
}

fn check(value: &Value, schema: &Value, path: &str) -> Result<(), String> {
    let parts = parts(schema);
    for (keyword, rule) in parts.iter().flat_map(|part| part.as_object().unwrap()) {
        let listed = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
        let holds = match keyword.as_str() {
            "type" => listed.iter().any(|name| has_type(value, name.as_str().unwrap())),
            "enum" => listed.contains(value),
            // It allows other words too, which only a failure's message needs.
            "_enum" => listed.contains(value) || path == "error.message",
            "required" => listed.iter().all(|name| value.get(name.as_str().unwrap()).is_some()),
            "oneOf" => listed.iter().filter(|option| check(value, option, path).is_ok()).count() == 1,
            "items" => {
                value.as_array().into_iter().flatten().try_for_each(|item| check(item, rule, &format!("{path}[]")))?;
                true
            }
            "$ref" | "allOf" | "properties" | "additionalProperties" | "title" | "description" | "enumDescriptions" => {
                true
            }
            _ => panic!("the schema has a new keyword, {keyword}"),
        };
        if !holds {
            return Err(format!("{path} is {value}, against `{keyword}`: {rule}"));
        }
    }
    let is_closed = parts.iter().any(|part| part.get("properties").is_some());
    for (name, field) in value.as_object().into_iter().flatten() {
        let rule = |part: &&'_ Value| part["properties"].get(name).or(part.get("additionalProperties")).cloned();
        let rules: Vec<Value> = parts.iter().filter_map(rule).collect();
        if rules.is_empty() && is_closed {
            return Err(format!("{path} has no field `{name}`"));
        }
        check(field, &json!({ "allOf": rules }), &format!("{path}.{name}"))?;
    }
    Ok(())
}

/// What offsight adds to the protocol must still be a response or an event.
pub fn validate(message: &Value) -> Result<(), String> {
    let (name, kind) = match message["event"].as_str() {
        Some(event) => (event, "Event"),
        None if message["success"] == false => ("error", "Response"),
        None => (message["command"].as_str().unwrap_or_default(), "Response"),
    };
    let own = if name.starts_with("offsight/") { String::new() } else { name[..1].to_uppercase() + &name[1..] };
    let schema = DEFINITIONS.get(own + kind).ok_or_else(|| format!("the protocol has no `{name}`"))?;
    check(message, schema, name)
}

#[test]
fn a_message_that_breaks_the_schema_is_noticed() {
    let stack = |frame: Value| {
        let body = json!({ "stackFrames": [frame] });
        validate(
            &json!({ "seq": 1, "type": "response", "request_seq": 1, "success": true, "command": "stackTrace", "body": body }),
        )
    };
    assert_eq!(stack(json!({ "id": 1, "name": "f", "line": 1, "column": 1 })), Ok(()));
    for wrong in [
        json!({ "id": 1, "name": "f", "line": 1 }),
        json!({ "id": "1", "name": "f", "line": 1, "column": 1 }),
        json!({ "id": 1, "name": "f", "line": 1, "column": 1, "source": null }),
        json!({ "id": 1, "name": "f", "line": 1, "column": 1, "source": { "file": "a" } }),
        json!({ "id": 1, "name": "f", "line": 1, "column": 1, "presentationHint": "dim" }),
    ] {
        assert!(stack(wrong.clone()).is_err(), "{wrong}");
    }
}
