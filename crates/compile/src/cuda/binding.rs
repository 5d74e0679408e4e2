//! What a device function's symbols mean in a dump: its variables, the lane's ids, or something that needs the GPU.

use offsight_image::{Image, SymbolKind, demangle};
use offsight_machine::LaneState;
use offsight_resolver::{Code, Outcome};
use offsight_target::{Focus, Gpu, Lane};

use super::retarget::{INLINE_PTX, INTRINSIC};
use crate::symbols::refuse;

const WARP_SIZE: u32 = 32;

/// One binary of a dump, as seen from the current lane.
pub(crate) struct Device<'a> {
    pub gpu: &'a dyn Gpu,
    pub image: &'a Image,
}

pub(crate) enum Import {
    Variable(u64),
    /// A function that returns this.
    Value(u32),
    /// A function that must not be reached.
    Refusal(Code, String),
}

/// The same for both compilers: nvcc puts what is `static` into a namespace of its own.
fn plain_name(symbol: &str) -> String {
    let readable = demangle(symbol);
    readable.split("::").filter(|part| !part.starts_with("_INTERNAL_")).collect::<Vec<_>>().join("::")
}

fn needs_gpu(what: &str) -> Import {
    Import::Refusal(Code::NeedsGpu, format!("this {what}, which needs the GPU itself"))
}

fn unmet_intrinsic(name: &str) -> Import {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let what = match name {
        _ if has(&["clock", "globaltimer", "nanosleep"]) => "depends on a clock",
        _ if has(&["shfl", "vote", "match", "redux", "activemask", "mma"]) => "works with the warp's other lanes",
        _ if has(&["bar"]) => "waits at a barrier",
        _ if has(&["approx", "div_full"]) => "uses an approximation in the hardware",
        _ => "uses an instruction that the host lacks",
    };
    needs_gpu(&format!("{what} (`{}`)", name.trim_start_matches("read_ptx_sreg_").replace('_', ".")))
}

impl Device<'_> {
    fn lane(&self) -> Option<&Lane> {
        if let Focus::Lane(lane) = self.gpu.focus() { Some(lane) } else { None }
    }

    /// Such as `sm_90`. The kernel may have been built for an older GPU than it ran on.
    pub fn architecture(&self) -> &str {
        let build = self.lane().and_then(|lane| self.gpu.build_at(self.gpu.grids().get(lane.grid)?.entry));
        if let Some(architecture) = build.and_then(|build| build.architecture.as_deref()) {
            return architecture;
        }
        let device = self.lane().and_then(|lane| self.gpu.grids().get(lane.grid)).map_or(0, |grid| grid.device);
        self.gpu.devices().get(device).map_or("", |device| &device.architecture)
    }

    /// The name, address and size of each `__shared__` variable of the lane's block.
    fn shared_variables(&self) -> Option<Vec<(&str, u64, u64)>> {
        let lane = self.lane()?;
        let (kernel, window) = (self.gpu.grids().get(lane.grid)?.entry, self.gpu.state(lane, LaneState::SharedWindow)?);
        let all = self.gpu.shared_variables(kernel)?.into_iter();
        Some(all.map(|(name, range)| (name, window.wrapping_add(range.start), range.end - range.start)).collect())
    }

    /// The address and size of the dump's copy of a variable.
    fn find(&self, name: &str) -> Outcome<Option<(u64, u64)>> {
        let globals = self.image.symbols().iter().filter(|symbol| symbol.kind != SymbolKind::Function);
        let mut all: Vec<_> = globals.map(|symbol| (symbol.name, symbol.address, symbol.size)).collect();
        all.extend(self.shared_variables().unwrap_or_default());
        let wanted = plain_name(name);
        all.retain(|(other, ..)| plain_name(other) == wanted);
        // Statics of one name in two blocks of a function differ only in their symbols.
        if name.starts_with("_ZZ") && all.iter().any(|(other, ..)| *other == name) {
            all.retain(|(other, ..)| *other == name);
        }
        all.dedup_by_key(|(_, address, _)| *address);
        match all[..] {
            [] => Ok(None),
            [(_, address, size)] => Ok(Some((address, size))),
            _ => refuse(Code::Ambiguous, name, "and the GPU's binary has several variables of that name"),
        }
    }

    /// The dump's copy of a variable that the object defines. `None` if nothing can have changed the object's own.
    pub fn data(&self, name: &str, size: u64, is_writable: bool) -> Outcome<Option<u64>> {
        // Vtables must lead to the host's code, and libdevice never writes to its tables.
        if ["_ZTV", "_ZTT", "_ZTC", "__cudart_"].iter().any(|start| name.starts_with(start))
            || name.contains("__offsight")
        {
            return Ok(None);
        }
        match self.find(name)? {
            Some((_, found)) if found != size && found != 0 => refuse(
                Code::UnknownLayout,
                name,
                &format!("which has {found} bytes in the program and {size} in the source"),
            ),
            Some((address, _)) => Ok(Some(address)),
            None if is_writable => refuse(Code::OptimisedOut, name, "which the dump has no copy of at this place"),
            None => Ok(None),
        }
    }

    fn special_register(&self, name: &str) -> Option<Import> {
        let (register, axis) = name.split_once('_').unwrap_or((name, "x"));
        let axis = ["x", "y", "z"].iter().position(|own| *own == axis)?;
        let lane = self.lane().and_then(|lane| Some((lane, self.gpu.grids().get(lane.grid)?)));
        let value = match register {
            "warpsize" => Some(WARP_SIZE),
            "laneid" => lane.map(|(lane, _)| lane.number),
            "tid" => lane.map(|(lane, _)| lane.thread[axis]),
            "ctaid" => lane.map(|(lane, _)| lane.block[axis]),
            "ntid" => lane.map(|(_, grid)| grid.block_dim[axis]),
            "nctaid" => lane.map(|(_, grid)| grid.grid_dim[axis]),
            _ => return None,
        };
        let no_lane =
            || Import::Refusal(Code::NoSuchLane, "this uses `threadIdx` or its kin, and no lane is here".into());
        Some(value.map_or_else(no_lane, Import::Value))
    }

    /// What the object uses and does not define. `None` leaves it to the linker's own rules.
    pub fn import(&self, name: &str) -> Outcome<Option<Import>> {
        Ok(Some(match name {
            _ if let Some(intrinsic) = name.strip_prefix(INTRINSIC) => intrinsic
                .strip_prefix("read_ptx_sreg_")
                .and_then(|register| self.special_register(register))
                .unwrap_or_else(|| unmet_intrinsic(intrinsic)),
            INLINE_PTX => needs_gpu("runs inline PTX"),
            "__offsight_gpu_code" => needs_gpu("calls machine code through a vtable or a function pointer in the dump"),
            "vprintf" | "malloc" | "free" => {
                needs_gpu(&format!("calls the driver's `{}`", name.trim_start_matches('v')))
            }
            "__assertfail" => Import::Refusal(Code::CallFault, "an assertion in the device code fails".into()),
            _ if name.starts_with("__ubsan_handle_float_cast") => {
                Import::Refusal(Code::Undefined, "a floating value is outside the range of its new type".into())
            }
            _ if let Some(function) = name.strip_prefix("__nv_") => Import::Refusal(
                Code::NeedsGpu,
                format!("this calls `{function}`, and CUDA's nvvm/libdevice, which defines it, was not found"),
            ),
            _ => return Ok(self.find(name)?.map(|(address, _)| Import::Variable(address))),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::plain_name;

    #[test]
    fn both_compilers_names_for_a_static_agree() {
        assert_eq!(plain_name("_ZN37_INTERNAL_557b7503_7_blur_cu_kWeights3img4hitsE"), plain_name("_ZN3imgL4hitsE"));
        assert_eq!(plain_name("hits"), plain_name("_ZL4hits"));
    }
}
