[
    ("language.toml", &["", "std"], include_str!("language.toml")),
    ("sycl/index.toml", &["sycl"], include_str!("sycl/index.toml")),
    ("sycl/accessor.toml", &["sycl"], include_str!("sycl/accessor.toml")),
]
