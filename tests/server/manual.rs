//! The examples in docs/server.md.

use serde_json::{Value, json};

use crate::client::Client;
use crate::common::{self, fixture};

/// An example may leave out fields, and parts of a text at `…`.
fn agrees(example: &Value, actual: &Value) -> bool {
    match (example, actual) {
        (Value::Object(fields), _) => {
            fields.iter().all(|(name, it)| actual.get(name).is_some_and(|own| agrees(it, own)))
        }
        (Value::Array(items), Value::Array(all)) => {
            items.len() == all.len() && items.iter().zip(all).all(|(item, own)| agrees(item, own))
        }
        (Value::String(parts), Value::String(text)) if parts.contains('…') => {
            parts.split('…').all(|it| text.contains(it))
        }
        _ => example == actual,
    }
}

#[test]
fn every_example_gives_its_result() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["stops/tour/tour", "stops/tour/bottom.core", "cuda/blur-debug.nvcore.xz"].map(fixture) {
        std::fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    let mut command = common::offsight();
    command.current_dir(folder.path());
    let mut client = Client::spawn(command);
    client.ask("initialize", json!({ "initializationOptions": { "core": "bottom.core", "noCompile": true } }));
    let lines: Vec<&str> = include_str!("../../docs/server.md").lines().collect();
    let examples: Vec<_> = lines.windows(3).filter(|lines| lines[0].starts_with("// offsight/")).collect();
    assert_eq!(examples.len(), include_str!("../../docs/server.md").matches("// offsight/").count());
    for example in examples {
        let [params, expected] = [example[1], example[2]].map(|line| serde_json::from_str::<Value>(line).unwrap());
        let actual = client.ask(&example[0]["// ".len()..], params);
        assert!(agrees(&expected, &actual), "{example:#?}\n{actual}");
    }
}
