//! From names and lines to kernels, functions, stubs and host copies.

#[path = "../common/mod.rs"]
mod common;

mod command;
mod lines;
mod names;
mod scopes;
mod toolchains;

use std::io::Read;
use std::path::{Path, PathBuf};

use offsight::{Location, Locator, Options, Resolution};

fn contents(sample: &str) -> Vec<u8> {
    let packed = std::fs::File::open(common::fixture(&format!("offload/{sample}.xz"))).unwrap();
    let mut plain = Vec::new();
    xz2::read::XzDecoder::new(packed).read_to_end(&mut plain).unwrap();
    plain
}

/// A file that lasts as long as the value.
struct Sample {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Sample {
    fn new(name: &str) -> Sample {
        Sample::holding(name, &contents(name))
    }

    fn holding(name: &str, data: &[u8]) -> Sample {
        let folder = tempfile::Builder::new().prefix("größe ").tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, data).unwrap();
        Sample { path, _folder: folder }
    }

    fn locate(&self, request: &str) -> Resolution {
        locator(&self.path).locate(request).unwrap()
    }

    fn places(&self, request: &str) -> Vec<String> {
        places(&self.locate(request).locations)
    }
}

fn locator(path: &Path) -> Locator {
    Locator::open(path, &Options::default()).unwrap()
}

fn places(locations: &[Location]) -> Vec<String> {
    locations.iter().map(|it| format!("{} {} {}", it.role.as_str(), it.arch, it.name)).collect()
}
