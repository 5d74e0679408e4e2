//! GPU dumps, and their lanes.

use std::path::Path;

use offsight_image::DebugSearch;

use crate::Error;
use crate::session::Opened;

/// `None` if the file is not a GPU's dump.
pub(crate) fn open_dump(_path: &Path, _search: &DebugSearch) -> Option<Result<Opened, Error>> {
    None
}
