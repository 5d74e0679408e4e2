//! CUDA's core dumps, as `cudacoredump.h` specifies them.

mod cubins;
mod exceptions;
mod memory;
mod sections;
mod stack;
mod tables;
mod view;

use std::path::Path;
use std::sync::Arc;

use offsight_image::{Bytes, Monitor};
use offsight_target::{Focus, OpenError, Target};

use self::tables::Dump;
use self::view::View;

/// A dump as seen from the lane that faulted, or else from the first, with what the file lacks.
type Opened = (Arc<dyn Target>, Vec<OpenError>);

/// `None` if the file is something else. `path` is for messages.
pub fn open_dump(path: &Path, file: &Bytes, monitor: &Monitor) -> Option<Result<Opened, OpenError>> {
    if !sections::is_dump(file) {
        return None;
    }
    Some(match Dump::read(file.clone(), monitor) {
        Ok((dump, warnings)) => {
            let focus = dump.culprit.or_else(|| dump.first_lane()).map_or(Focus::Device, Focus::Lane);
            Ok((Arc::new(View::new(Arc::new(dump), focus)), warnings))
        }
        Err(error) => Err(OpenError::file("GPU dump", path, error.cause, error.remedy)),
    })
}
