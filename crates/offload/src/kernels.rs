//! Which functions of an ELF image are entry points.

use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use rustc_hash::FxHashSet;

use crate::layout::{Header, sections};
use object::elf::{EM_AMDGPU, EM_CUDA};
use offsight_machine::EM_INTELGT;

const STO_CUDA_ENTRY: u8 = 0x10;
/// Holds a zebin's indirectly called functions.
const INTEL_FUNCTION_TABLE: &str = "Intel_Symbol_Table_Void_Program";

/// Whether the name is `__omp_offloading_DEVICE_INODE_PARENT_lLINE`, with a count if the line has several.
pub fn is_openmp_kernel(symbol: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let place = symbol.strip_prefix("__omp_offloading_").and_then(|rest| rest.rsplit_once("_l"));
    place.is_some_and(|(_, line)| line.splitn(2, '_').all(is_number))
}

/// The symbols of a device image's kernels. This reads no debug info.
pub fn kernels_of(data: &[u8]) -> FxHashSet<String> {
    let (Ok(header), Some(table)) = (Header::parse(data), sections(data)) else { return FxHashSet::default() };
    let machine = header.e_machine(LE);
    if machine == EM_INTELGT {
        let info = table.section_by_name(LE, b".ze_info").and_then(|(_, section)| section.data(LE, data).ok());
        return listed_in_ze_info(&String::from_utf8_lossy(info.unwrap_or_default()));
    }
    let kernel = |symbol: &Sym64<LE>, name: &str| {
        let is_function = symbol.st_type() == elf::STT_FUNC;
        let is_kernel = match machine {
            EM_AMDGPU => return name.strip_suffix(".kd").map(String::from),
            EM_CUDA => symbol.st_other.0 & STO_CUDA_ENTRY != 0,
            // On a CPU, a SYCL kernel is the only function that has a type's name. Its variants add a suffix.
            _ => is_openmp_kernel(name) || name.starts_with("_ZTS") && !name.contains('.'),
        };
        (is_function && is_kernel).then(|| name.to_string())
    };
    let (mut kernels, mut room) = (FxHashSet::default(), 4 * data.len());
    for symbols in [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter().filter_map(|kind| table.symbols(LE, data, kind).ok())
    {
        for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(LE)) {
            let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
            // Names that overlap in their table could add up to the square of its size.
            let Some(left) = room.checked_sub(name.len()) else { return kernels };
            room = left;
            kernels.extend(str::from_utf8(name).ok().and_then(|name| kernel(symbol, name)));
        }
    }
    kernels
}

/// The `name` of each item under `kernels:`, in the block style that Intel's compiler writes.
fn listed_in_ze_info(yaml: &str) -> FxHashSet<String> {
    let items = yaml.lines().skip_while(|line| line.trim_end() != "kernels:").skip(1);
    let names = items.take_while(|line| line.starts_with(' ')).filter_map(|line| line.strip_prefix("  - name:"));
    let names = names.map(|name| name.trim().trim_matches(['\'', '"']));
    names.filter(|name| *name != INTEL_FUNCTION_TABLE).map(String::from).collect()
}
