//! `whois`, and the barriers that `threads` explains.

mod addresses;
mod barriers;
mod command;
#[path = "../common/mod.rs"]
mod common;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod openmp;

use offsight::{Options, Session};

fn open_dump(name: &str) -> Session {
    let mut options = Options::default();
    options.no_compile = true;
    options.cache_dir = Some(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("XDG_CACHE_HOME/offsight"));
    Session::open_core(&common::fixture(&format!("cuda/{name}.nvcore.xz")), None, &options).unwrap()
}

/// Each expression's address must have this name.
#[track_caller]
fn assert_names(session: &mut Session, cases: &[(&str, &str)]) {
    let name = |text| session.whois(text).map_or_else(|refusal| refusal.message, |identity| identity.name);
    let names: Vec<String> = cases.iter().map(|(text, _)| *text).map(name).collect();
    assert_eq!(names, cases.iter().map(|(_, name)| *name).collect::<Vec<_>>());
}
