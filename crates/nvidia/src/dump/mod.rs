//! CUDA's core dumps, as `cudacoredump.h` specifies them.

mod cubins;
mod exceptions;
mod fault;
mod memory;
mod sections;
mod stack;
mod tables;
mod view;

use std::path::Path;
use std::sync::Arc;

use offsight_image::{Bytes, Monitor};
use offsight_target::{Focus, Gpu, OpenError, Target};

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
            let device = View::new(Arc::new(dump), Focus::Device);
            let focus = device.culprit().or_else(|| device.dump.first_lane()).map_or(Focus::Device, Focus::Lane);
            Ok((device.view(focus), warnings))
        }
        Err(error) => Err(OpenError::file("GPU dump", path, error.cause, error.remedy)),
    })
}

/// Calls `each` with every lane that has its own registers, the code of its section, and its offset in that.
#[cfg(test)]
pub(crate) fn lanes_for_tests(
    file: &Bytes,
    monitor: &Monitor,
    each: &mut impl FnMut(&dyn crate::sass::LaneAtStop, &[u8], u64),
) {
    let view = View::new(Arc::new(Dump::read(file.clone(), monitor).unwrap().0), Focus::Device);
    for lane in (0..view.lane_count()).filter_map(|index| view.lane(index)).filter(|lane| !lane.is_in_driver) {
        if let Some((start, code)) = view.dump.cubins.at(lane.pc).and_then(|cubin| cubin.code_around(lane.pc)) {
            each(&fault::LaneView(&view, &lane), code, lane.pc - start);
        }
    }
}

/// Every section of code in a dump.
#[cfg(test)]
pub(crate) fn code_for_tests(file: &Bytes) -> Vec<Vec<u8>> {
    let dump = Dump::read(file.clone(), &Monitor::default()).unwrap().0;
    dump.cubins.all.iter().flat_map(|cubin| cubin.all_code()).map(Vec::from).collect()
}
