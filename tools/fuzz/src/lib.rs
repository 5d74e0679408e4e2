//! Fuzz targets for everything that offsight parses. A target may refuse any input, and must not panic or hang.

mod adapter;
mod debug_info;
mod files;
mod fixtures;
mod outline;
mod patches;
mod replies;
mod server;
mod text;

/// One kind of input.
pub struct FuzzTarget {
    pub name: &'static str,
    /// Valid inputs, made from the fixtures.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
}

pub const TARGETS: &[FuzzTarget] = &[
    FuzzTarget { name: "expression", seeds: text::expressions, run: text::expression },
    FuzzTarget { name: "type_name", seeds: text::type_names, run: text::type_name },
    FuzzTarget { name: "model", seeds: text::models, run: text::model },
    FuzzTarget { name: "outline", seeds: outline::sources, run: outline::source },
    FuzzTarget { name: "core", seeds: files::cores, run: files::core },
    FuzzTarget { name: "debug_info", seeds: debug_info::all_sections, run: debug_info::sections },
    FuzzTarget { name: "location", seeds: debug_info::locations, run: debug_info::location },
    FuzzTarget { name: "container", seeds: files::containers, run: files::container },
    FuzzTarget { name: "gpu_dump", seeds: patches::seeds, run: patches::gpu_dump },
    FuzzTarget { name: "index_cache", seeds: patches::seeds, run: patches::index_cache },
    FuzzTarget { name: "node_reply", seeds: replies::recorded, run: replies::reply },
    FuzzTarget { name: "server", seeds: server::conversations, run: server::conversation },
    FuzzTarget { name: "adapter", seeds: adapter::sessions, run: adapter::session },
];

pub fn target(name: &str) -> Option<&'static FuzzTarget> {
    TARGETS.iter().find(|target| target.name == name)
}
