//! Writes a stranger's files, within a budget.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;

use offsight_image::Monitor;

use crate::Refusal;

const FREE_ALLOWANCE: u64 = 256 << 20;
/// Binaries and sources shrink to about a quarter.
const MAX_GROWTH: u64 = 100;
/// What each part of a path counts for, since a file or a folder takes a block even when it is empty.
const BLOCK: u64 = 4096;
const READ_ONLY: u32 = 0o400;

/// The most that a file of this size may unpack to.
pub(crate) fn allowance(packed_size: u64) -> u64 {
    FREE_ALLOWANCE.saturating_add(packed_size.saturating_mul(MAX_GROWTH))
}

pub(crate) fn cost(path: &Path, size: u64) -> u64 {
    size.saturating_add(BLOCK * path.components().count() as u64)
}

pub(crate) struct Unpacker<'a> {
    left: u64,
    monitor: &'a Monitor,
}

impl<'a> Unpacker<'a> {
    pub fn new(packed_size: usize, monitor: &'a Monitor) -> Unpacker<'a> {
        Unpacker { left: allowance(packed_size as u64), monitor }
    }

    pub fn spend(&mut self, bytes: u64) -> Result<(), Refusal> {
        if self.monitor.is_cancelled() {
            return Err(Refusal { cause: "unpacking was cancelled".into(), remedy: "open it again" });
        }
        self.left = self.left.checked_sub(bytes).ok_or_else(|| Refusal {
            cause: format!("it unpacks to more than {MAX_GROWTH} times its size"),
            remedy: "if you trust it, unpack it with `unzip` and open what it holds",
        })?;
        Ok(())
    }

    /// Copies content that is said to have this size. No more than that is written.
    pub fn copy(&mut self, content: &mut dyn Read, size: u64, file: &mut File) -> Result<(), Refusal> {
        self.spend(size)?;
        let (mut block, mut copied) = (vec![0; 64 << 10], 0);
        loop {
            let length = content.read(&mut block).map_err(Refusal::damaged)?;
            copied += length as u64;
            if copied > size || length == 0 && copied < size {
                return Err(Refusal::damaged("a file does not have the size that is listed"));
            } else if length == 0 {
                return Ok(());
            }
            self.spend(0)?;
            file.write_all(&block[..length]).map_err(Refusal::unwritable)?;
        }
    }

    /// Always makes a new regular file, so no link ever leads out of the folder. `name` has only plain parts.
    pub fn create(
        &mut self,
        (folder, name): (&Path, &Path),
        content: &mut dyn Read,
        size: u64,
        modified: SystemTime,
    ) -> Result<(), Refusal> {
        use std::io::ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, NotADirectory};
        let refusal = |error: std::io::Error| match error.kind() {
            AlreadyExists | NotADirectory | InvalidFilename | InvalidInput => {
                Refusal::damaged(format!("`{}` cannot be a file of its own", name.display()))
            }
            _ => Refusal::unwritable(error),
        };
        self.spend(cost(name, 0))?;
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).map_err(refusal)?;
        let mut file = File::options().write(true).create_new(true).mode(READ_ONLY).open(path).map_err(refusal)?;
        self.copy(content, size, &mut file)?;
        file.set_modified(modified).map_err(Refusal::unwritable)
    }
}
