//! Folders that only their user can enter. They hold copies of a program's sources, debug info and memory.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

const ONLY_THE_OWNER: u32 = 0o700;

/// Creates the folder, or closes one that is there to others. Fails if it is another user's, or cannot be written.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(ONLY_THE_OWNER).create(folder)?;
    let (found, own) = (folder.metadata()?, tempfile::tempfile_in(folder)?.metadata()?);
    if found.uid() != own.uid() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"));
    }
    if found.mode() & 0o077 != 0 {
        fs::set_permissions(folder, Permissions::from_mode(ONLY_THE_OWNER))?;
    }
    Ok(())
}

pub fn private_temporary_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("offsight").permissions(Permissions::from_mode(ONLY_THE_OWNER)).tempdir()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_private_whoever_made_it() {
        let root = private_temporary_folder().unwrap();
        let (open, new) = (root.path().join("open"), root.path().join("new/inner"));
        DirBuilder::new().mode(0o755).create(&open).unwrap();
        for folder in [&open, &new] {
            create_private_folder(folder).unwrap();
        }
        for folder in [root.path(), &open, &new, new.parent().unwrap()] {
            assert_eq!(folder.metadata().unwrap().mode() & 0o777, ONLY_THE_OWNER, "{folder:?}");
        }
    }
}
