//! `offsight._native`: handles on stops, frames and values, and plain data about them.
//!
//! The classes that users see are in `python/offsight`, and `_native.pyi` there describes this module. No Python object is
//! touched while offsight works, so every operation runs without the interpreter's lock.

mod arrays;
mod failure;
mod frame;
mod interrupt;
mod job;
mod opening;
mod owner;
mod scans;
mod stop;
mod types;
mod value;

use pyo3::prelude::*;

/// The text with its control characters spelled out.
#[pyfunction]
fn escape(text: &str) -> String {
    offsight::escape(text)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(escape, module)?)?;
    module.add_class::<arrays::Memory>()?;
    module.add_class::<frame::Frame>()?;
    module.add_class::<job::Job>()?;
    module.add_class::<opening::Workspace>()?;
    module.add_class::<stop::Stop>()?;
    module.add_class::<types::Type>()?;
    module.add_class::<value::Cursor>()?;
    module.add_class::<value::Value>()
}
