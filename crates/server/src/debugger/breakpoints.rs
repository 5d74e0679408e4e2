//! `obreak`: where it stops, and who tests its condition.

use super::bridge::{Bridge, Condition};
use offsight_workspace::escape;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Outcome, refusal_json};

#[derive(Deserialize)]
pub struct Address {
    address: u64,
}

#[derive(Deserialize)]
pub struct Locations {
    location: String,
    #[serde(default)]
    addresses: Vec<u64>,
}

pub fn holds(bridge: &mut Bridge<'_>, text: &str) -> Outcome {
    let condition = bridge.0.prepare_condition(text)?;
    let value = bridge.0.run(&condition)?;
    Ok(json!({ "holds": bridge.0.is_true(&value)? }))
}

pub fn condition(bridge: &mut Bridge<'_>, text: &str, Address { address }: Address) -> Value {
    match bridge.condition_at(address, text) {
        Condition::Lowered { for_stub, for_gdb, is_floating } => {
            json!({ "forStub": for_stub, "forGdb": for_gdb, "isFloating": is_floating })
        }
        Condition::Evaluated(why) => json!({ "because": escape(&why) }),
        Condition::Refused(refusal) => json!({ "refusal": refusal_json(&refusal, text) }),
    }
}

pub fn kernels(bridge: &Bridge<'_>, Locations { location, .. }: Locations) -> Value {
    let lines = bridge.kernel_lines(&location);
    json!({ "lines": lines.iter().map(|(file, line)| json!([file.to_string_lossy(), line])).collect::<Value>() })
}

pub fn classify(bridge: &mut Bridge<'_>, Locations { location, addresses }: Locations) -> Value {
    json!({ "faults": bridge.misplaced(&location, &addresses) })
}
