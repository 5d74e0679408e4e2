//! Types and values in the JSON that the plug-ins speak.

use super::bridge::{Content, Named, SharedType, SharedValue};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Bytes(#[serde(with = "hex")] pub Vec<u8>);

#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum WireType {
    Named { name: String, size: Option<u64>, fields: Vec<(String, u64)> },
    Const { of: Box<WireType> },
    Pointer { of: Box<WireType> },
    Array { of: Box<WireType>, count: u64 },
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum WireValue {
    Located { r#type: WireType, address: u64 },
    Copied { r#type: WireType, bytes: Bytes },
}

impl From<WireType> for SharedType {
    fn from(ty: WireType) -> SharedType {
        let inner = |of: Box<WireType>| Box::new((*of).into());
        match ty {
            WireType::Named { name, size, fields } => SharedType::Named(Named { name, size, fields }),
            WireType::Const { of } => SharedType::Const(inner(of)),
            WireType::Pointer { of } => SharedType::Pointer(inner(of)),
            WireType::Array { of, count } => SharedType::Array(inner(of), count),
        }
    }
}

impl From<SharedType> for WireType {
    fn from(ty: SharedType) -> WireType {
        let inner = |of: Box<SharedType>| Box::new((*of).into());
        match ty {
            SharedType::Named(Named { name, size, fields }) => WireType::Named { name, size, fields },
            SharedType::Const(of) => WireType::Const { of: inner(of) },
            SharedType::Pointer(of) => WireType::Pointer { of: inner(of) },
            SharedType::Array(of, count) => WireType::Array { of: inner(of), count },
        }
    }
}

impl From<WireValue> for SharedValue {
    fn from(value: WireValue) -> SharedValue {
        match value {
            WireValue::Located { r#type, address } => SharedValue { ty: r#type.into(), content: Content::At(address) },
            WireValue::Copied { r#type, bytes } => SharedValue { ty: r#type.into(), content: Content::Bytes(bytes.0) },
        }
    }
}

impl From<SharedValue> for WireValue {
    fn from(SharedValue { ty, content }: SharedValue) -> WireValue {
        match content {
            Content::At(address) => WireValue::Located { r#type: ty.into(), address },
            Content::Bytes(bytes) => WireValue::Copied { r#type: ty.into(), bytes: Bytes(bytes) },
        }
    }
}
