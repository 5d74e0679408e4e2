//! What a kernel was launched with. Any dump has the bytes, and debug info or the mangled name gives their types.

use std::sync::Arc;

use gimli::{DW_TAG_GNU_formal_parameter_pack, DW_TAG_formal_parameter};
use offsight_image::{Die, Image, demangle};
use offsight_resolver::{Entry, Module, variable};
use offsight_target::Gpu;
use offsight_text::{find_outside, group_length, split_list};

use crate::{Context, Stop};

/// How many bytes are shown of an argument whose type is not known.
const MAX_RAW: usize = 64;
/// clang puts this before the name of the host's function that launches a kernel.
const STUB: &str = "__device_stub__";

/// An argument of a kernel's launch. The kernel may since have changed its own copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelArgument {
    /// The parameter's name, if there is debug info.
    pub name: Option<String>,
    /// From debug info or the kernel's mangled name, unescaped.
    pub type_name: Option<String>,
    /// The text for people. What has no known layout is in hexadecimal, word by word.
    pub value: String,
    /// Where it lies among the kernel's parameters.
    pub offset: u64,
    /// Its content.
    pub bytes: Vec<u8>,
    /// Whether it is a pointer. `None` for a class, and where the type is not known.
    pub is_pointer: Option<bool>,
}

/// The types in the last parentheses of a demangled function.
fn parameter_types(signature: &str) -> Option<Vec<&str>> {
    let mut rest = signature;
    loop {
        rest = &rest[find_outside(rest, |rest| rest.starts_with('('))..];
        let (group, after) = rest.split_at(group_length(rest));
        if after.is_empty() {
            return Some(split_list(group.strip_prefix('(')?.strip_suffix(')')?));
        }
        rest = after;
    }
}

/// The demangler gives a template's number its type, as in `array<int, (unsigned long)4>`.
fn without_casts(ty: &str) -> String {
    let types = ["unsigned long", "long", "unsigned int", "int"];
    let starts = types.iter().flat_map(|cast| [format!("<({cast})"), format!(", ({cast})")]);
    starts.fold(ty.into(), |ty: String, start| ty.replace(&start, &start[..start.find('(').unwrap_or(0)]))
}

fn number(bytes: &[u8]) -> u128 {
    bytes.iter().rfold(0, |number, byte| number << 8 | u128::from(*byte))
}

/// A class's padding holds whatever was on the host's stack, so four bytes in a row that read as text are not shown.
fn raw(bytes: &[u8]) -> String {
    let half = |half: &[u8]| match bytes.len() > 8 && half.len() == 4 && half.iter().all(|it| matches!(it, b' '..=b'~'))
    {
        true => "????????".into(),
        false => format!("{:08x}", number(half)),
    };
    let word = |word: &[u8]| {
        let digits: String = word.chunks(4).rev().map(half).collect();
        format!("0x{:0>1}", digits.trim_start_matches('0'))
    };
    let words: Vec<String> = bytes[..bytes.len().min(MAX_RAW)].chunks(8).map(word).collect();
    match bytes.len() {
        ..=8 => words.concat(),
        9..=MAX_RAW => format!("<{} bytes: {}>", bytes.len(), words.join(" ")),
        _ => format!("<{} bytes: {} ...>", bytes.len(), words.join(" ")),
    }
}

/// A pointer's or a fundamental type's value, and which of the two it is.
fn fundamental(ty: &str, bytes: &[u8]) -> Option<(String, bool)> {
    let ty = ty.trim_end_matches(" restrict").trim_end_matches(" const");
    let (bits, unused) = (number(bytes), 128_usize.checked_sub(8 * bytes.len()).filter(|unused| *unused < 128)?);
    let text = match (ty, bytes.len()) {
        (_, 8) if ty.ends_with('*') => return Some((format!("{bits:#x}"), true)),
        ("float", 4) => format!("{:?}", f32::from_bits(bits as u32)),
        ("double", 8) => format!("{:?}", f64::from_bits(bits as u64)),
        ("bool", 1) if bits < 2 => (bits == 1).to_string(),
        ("signed char", 1) | ("short", 2) | ("int", 4) | ("long" | "long long", 8) | ("__int128", 16) => {
            ((bits << unused) as i128 >> unused).to_string()
        }
        _ if ty.starts_with("unsigned ") => bits.to_string(),
        _ => return None,
    };
    Some((text, false))
}

fn parameters<'a>(function: &Die<'a>) -> Vec<Die<'a>> {
    let is_parameter = |tag| tag == DW_TAG_formal_parameter;
    let all = function.children_with(|tag| is_parameter(tag) || tag == DW_TAG_GNU_formal_parameter_pack);
    all.flat_map(|die| if is_parameter(die.tag()) { vec![die] } else { die.children_with(is_parameter).collect() })
        .collect()
}

/// The address of the host's function that stands for a kernel. nvcc gives it the kernel's own name.
fn stub_of(image: &Image, kernel: &str) -> Option<u64> {
    let wanted = demangle(kernel);
    let mut stubs = image.symbols().iter().filter(|symbol| symbol.name.contains(STUB));
    let clangs = stubs.find(|symbol| demangle(symbol.name).replacen(STUB, "", 1) == wanted).copied();
    Some(image.symbol_named(kernel).or(clangs)?.address)
}

impl Context<'_> {
    /// Describes the arguments as the function at an address of a module declares them, if all their sizes fit.
    fn declared(&self, module: Module, address: u64, raw: &[KernelArgument]) -> Option<Vec<KernelArgument>> {
        let parameters = parameters(module.debug_info(self.db)?.scopes_at(address).first()?);
        let describe = |(die, raw): (&Die<'_>, &KernelArgument)| {
            let ty = variable(self.db, Entry::of(self.db, module, die)).ty;
            let (value, is_pointer) = (self.evaluator().value_of_bytes(ty, &raw.bytes)?, ty.pointee(self.db).is_some());
            Some(KernelArgument {
                name: die.name().map(Into::into),
                type_name: Some(ty.spell(self.db)),
                value: if is_pointer { self::raw(&raw.bytes) } else { self.evaluator().show(&value, None).ok()? },
                is_pointer: ty.is_scalar().then_some(is_pointer),
                ..raw.clone()
            })
        };
        (parameters.len() == raw.len()).then(|| parameters.iter().zip(raw).map(describe).collect())?
    }

    /// The host's executable that the user named, if the kernel that ran is in it.
    fn launcher_of(&self, gpu: &dyn Gpu, grid: usize) -> Option<Stop> {
        let host = self.stop.workspace().open_executable(self.stop.0.opened.launcher.as_ref()?).ok()?;
        let (image, search) = (host.target().modules().first()?.image.clone(), Arc::new(self.binaries().1));
        let devices = offsight_offload::device_images(image.path(), &image.elf().bytes, &search);
        let mut devices = devices.into_iter().flatten();
        devices.any(|device| device.elf().is_some_and(|binary| gpu.has_kernel_of(grid, binary))).then_some(host)
    }

    fn kernel_arguments(&self, grid: usize) -> Option<Vec<KernelArgument>> {
        let gpu = self.target().gpu()?;
        let (given, entry) = (gpu.arguments(grid)?, gpu.grids().get(grid)?.entry);
        let symbol = self.process.symbol_at(entry).map_or("", |(symbol, _)| symbol.name);
        let signature = demangle(symbol);
        let types = parameter_types(&signature).filter(|types| types.len() == given.len()).unwrap_or_default();
        let by_name = given.into_iter().enumerate().map(|(index, (offset, bytes))| {
            let known = types.get(index).and_then(|ty| fundamental(ty, bytes));
            KernelArgument {
                name: None,
                type_name: types.get(index).map(|ty| without_casts(ty)),
                is_pointer: known.as_ref().map(|(_, is_pointer)| *is_pointer),
                value: known.map_or_else(|| raw(bytes), |(text, _)| text),
                offset,
                bytes: bytes.into(),
            }
        });
        let by_name: Vec<KernelArgument> = by_name.collect();
        let by_device = self.process.module_at(entry).and_then(|(module, _)| self.declared(module, entry, &by_name));
        let by_host = || {
            self.launcher_of(gpu, grid)?.global_scope().enter(|host| {
                let module = *host.modules().first()?;
                host.declared(module, stub_of(module.image(host.db), symbol)?, &by_name)
            })
        };
        Some(by_device.or_else(by_host).unwrap_or(by_name))
    }
}

impl Stop {
    /// What the kernel with this [`KernelInfo::number`](crate::KernelInfo) was launched with.
    ///
    /// Without debug info in the dump, that of the executable counts, if the dump was opened with one.
    pub fn kernel_arguments(&self, number: usize) -> Option<Vec<KernelArgument>> {
        self.global_scope().enter(|context| context.kernel_arguments(number.checked_sub(1)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mangled_name_gives_the_types() {
        let types = |symbol| parameter_types(&demangle(symbol)).map(|types| types.join("; "));
        assert_eq!(
            types("_Z1kIfLi8EEvPKT_St4pairIiS0_EPFviiEm").unwrap(),
            "float const*; std::pair<int, float>; void (*)(int, int); unsigned long"
        );
        assert_eq!(types("_ZN12_GLOBAL__N_11kEv").unwrap(), "");
        assert_eq!(types("triton_poi_fused_0"), None);
    }

    #[test]
    fn padding_that_reads_as_text_is_not_shown() {
        assert_eq!(raw(b"\0\0\0\0\0\0\0\0\x28\0\0\0HOME"), "<16 bytes: 0x0 0x????????00000028>");
        assert_eq!(raw(b"HOME"), "0x454d4f48");
    }

    #[test]
    fn a_type_counts_only_if_its_size_fits() {
        assert_eq!(fundamental("int", &(-3_i32).to_le_bytes()), Some(("-3".into(), false)));
        assert_eq!(fundamental("float", &0.5_f32.to_le_bytes()), Some(("0.5".into(), false)));
        assert_eq!(fundamental("float const*", &16_u64.to_le_bytes()), Some(("0x10".into(), true)));
        assert_eq!([fundamental("int", &[0; 8]), fundamental("Pair<int*>", &[0; 8])], [None, None]);
    }
}
