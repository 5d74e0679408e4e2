//! Device code inside host binaries.
//!
//! [`parts`] lists a file's containers from its section table alone. A [`Part`] is inflated only when it is
//! unpacked, so a caller that drops each [`DeviceImage`] in turn needs memory for one part at a time.
//! Whatever is damaged or unknown becomes a [`Skipped`], and the rest is still read.

mod archive;
mod bundle;
mod device;
mod fatbin;
mod kernels;
mod layout;
mod offload_binary;
mod outline;
mod packing;
mod part;
mod ptx;
mod spirv;
mod stream;
mod target;

pub use device::DeviceImage;
pub use kernels::{is_openmp_kernel, kernels_of};
pub use layout::{has_lines, place, section_offset};
pub use outline::{Outline, Routine};
pub use part::{Part, Skipped, archive_members, device_images, is_device_file, parts};
pub use target::{Instruction, architecture, instruction_at};
