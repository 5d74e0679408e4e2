//! CUDA's core dumps, as `cudacoredump.h` specifies them.

mod cubins;
mod dump;
mod memory;
mod sections;
mod view;

use std::path::Path;
use std::sync::Arc;

use offsight_eval::{Focus, Target};
use offsight_image::{Bytes, Monitor};

use self::dump::Dump;
use self::view::View;
use crate::OpenError;

/// An open dump.
pub struct CudaDump {
    /// From the lane that faulted, or else from the first.
    pub target: Arc<dyn Target>,
    /// What the file lacks.
    pub warnings: Vec<OpenError>,
}

impl CudaDump {
    /// `None` if the file is something else. `path` is for messages.
    pub fn open(path: &Path, file: &Bytes, monitor: &Monitor) -> Option<Result<CudaDump, OpenError>> {
        let file = sections::is_dump(file).then(|| file.clone())?;
        let opened = Dump::read(file, monitor).map(|(dump, warnings)| {
            let focus = dump.culprit.or_else(|| dump.first_lane()).map_or(Focus::Device, Focus::Lane);
            CudaDump { target: Arc::new(View::new(Arc::new(dump), focus)), warnings }
        });
        Some(opened.map_err(|error| OpenError::file("GPU dump", path, error.cause, error.remedy)))
    }
}
