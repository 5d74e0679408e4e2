//! Turns clang's IR for a GPU into IR for this machine.
//!
//! Types keep their layouts, and a CPU treats the GPU's address spaces as one. What only a GPU can do becomes a call of
//! a function, which `runtime.hpp` defines or the linker turns into a refusal.

use std::borrow::Cow;
use std::ffi::OsString;
use std::ops::Range;

use offsight_machine::{Machine, host_float_flags};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::scaffold::ENTRY;

/// Symbols that say what the reachable code does with floating values.
pub(super) const DIVIDES: &str = "__offsight_divides";
pub(super) const TAKES_ROOTS: &str = "__offsight_takes_roots";
pub(super) const HAS_DOUBLES: &str = "__offsight_has_doubles";
/// It calls a function that `--use_fast_math` replaces.
pub(super) const HAS_FAST_FORM: &str = "__offsight_has_fast_form";
/// Starts the name that stands for an intrinsic.
pub(super) const INTRINSIC: &str = "__offsight_nvvm_";
pub(super) const INLINE_PTX: &str = "__offsight_inline_ptx";

/// How the result is compiled.
pub(crate) fn host_arguments() -> Vec<OsString> {
    let target = format!("--target={}-linux-gnu", std::env::consts::ARCH);
    let fixed = "-x ir -O0 -w -c -ffunction-sections -fdata-sections \
        -ffp-contract=on -fno-color-diagnostics -fno-crash-diagnostics";
    // Without these instructions, rounding and fused operations would call the C library, and be refused.
    let own = Machine::host().unwrap_or(Machine::DEFAULT).placement.split(' ').chain(host_float_flags());
    fixed.split(' ').chain([&*target]).chain(own).map(Into::into).collect()
}

/// Where the line names globals, without the `@`.
fn globals(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices('@').map(|(at, _)| {
        let rest = &line[at + 1..];
        let length = match rest.strip_prefix('"') {
            Some(quoted) => quoted.find('"').map(|end| end + 2),
            None => rest.find(|c: char| !c.is_ascii_alphanumeric() && !"-$._".contains(c)),
        };
        at + 1..at + 1 + length.unwrap_or(rest.len())
    })
}

fn with_host_names(line: &str) -> Cow<'_, str> {
    let mut renamed = Cow::Borrowed(line);
    for range in globals(line).collect::<Vec<_>>().into_iter().rev() {
        let name = &line[range.clone()];
        if let Some(intrinsic) = name.strip_prefix("llvm.nvvm.").or(name.strip_prefix("__nvvm_")) {
            renamed.to_mut().replace_range(range, &(INTRINSIC.to_string() + &intrinsic.replace('.', "_")));
        } else if let Some(function) = name.strip_prefix("__offsight_libc_") {
            renamed.to_mut().replace_range(range, function);
        }
    }
    renamed
}

/// The pointer that an instruction calls through. clang numbers its values.
fn indirect_callee(line: &str) -> Option<&str> {
    let call = line.split_once(" call ")?.1;
    call.match_indices(" %").find_map(|(at, _)| {
        let digits = call[at + 2..].bytes().take_while(u8::is_ascii_digit).count();
        (digits > 0 && call[at + 2 + digits..].starts_with('(')).then(|| &call[at + 1..at + 2 + digits])
    })
}

/// An instruction such as `%2 = call i32 asm "PTX", "=r,r"(i32 %1)`, as an ordinary call.
fn without_assembly(line: &str, is_defined: &dyn Fn(&str) -> bool) -> Option<String> {
    let (head, rest) = line.split_once(" asm ").filter(|(head, _)| head.contains(" call "))?;
    let [_, text, _, _, arguments] = rest.splitn(5, '"').collect::<Vec<_>>()[..] else { return None };
    let text = text.replace("\\0A", "");
    let text = text.trim_matches(['{', '}', ' ']);
    let conversion = text.strip_suffix(" $0, $1;").map(|name| format!("__offsight_ptx_{}", name.replace('.', "_")));
    Some(match conversion.filter(|name| is_defined(name)) {
        Some(name) => format!("{head} @{name}{arguments}"),
        None if text.is_empty() && head.ends_with(" void") => String::new(),
        None => format!("{head} @{INLINE_PTX}()"),
    })
}

fn instruction(line: &str, is_defined: &dyn Fn(&str) -> bool) -> String {
    without_assembly(line, is_defined).unwrap_or_else(|| match indirect_callee(line) {
        Some(callee) => format!("  call void @__offsight_check_callee(ptr {callee})\n{line}"),
        None => line.replacen(" ptx_kernel ", " ", 1).replacen("define available_externally", "define internal", 1),
    })
}

/// The host may have written to constant memory, so no initial value there may be folded into the code.
fn variable(line: &str) -> String {
    match line.contains(" externally_initialized constant ") {
        true => line.replacen(" externally_initialized constant ", " global ", 1),
        false => line.replacen(" addrspace(4) constant ", " addrspace(4) externally_initialized constant ", 1),
    }
}

/// What the thunk refers to, directly or not.
fn reachable<'a>(definitions: &'a FxHashMap<&str, String>) -> FxHashSet<&'a str> {
    let is_root = |name: &&str| name.contains(ENTRY) || ["memcpy", "memmove", "memset"].contains(name);
    let (mut pending, mut seen): (Vec<&str>, _) =
        (definitions.keys().copied().filter(is_root).collect(), FxHashSet::default());
    while let Some(name) = pending.pop() {
        if let Some(text) = definitions.get(name).filter(|_| seen.insert(name)) {
            pending.extend(globals(text).map(|range| &text[range]));
        }
    }
    seen
}

/// Functions that the thunk cannot reach lose their bodies.
pub(crate) fn retarget(ir: &str) -> String {
    let lines: Vec<Cow<'_, str>> = ir.lines().map(with_host_names).collect();
    // Each function, with its body, and each other line, with the global that it is about.
    let mut items: Vec<(&str, &[Cow<'_, str>])> = Vec::new();
    let mut rest = &lines[..];
    while let Some(first) = rest.first() {
        let end = first.starts_with("define ").then(|| rest.iter().position(|line| line == "}")).flatten();
        let item;
        (item, rest) = rest.split_at(end.unwrap_or(0) + 1);
        let is_global = ["@", "define ", "declare "].iter().any(|start| first.starts_with(start));
        items.push((globals(first).next().filter(|_| is_global).map_or("", |range| &first[range]), item));
    }
    let defined = || items.iter().filter(|(name, item)| !name.is_empty() && !item[0].starts_with("declare "));
    let names: FxHashSet<&str> = defined().map(|(name, _)| *name).collect();
    let rewritten = |item: &[Cow<'_, str>]| match item {
        [only] => variable(only),
        _ => item.iter().map(|line| instruction(line, &|name| names.contains(name)) + "\n").collect(),
    };
    let definitions: FxHashMap<&str, String> = defined().map(|(name, item)| (*name, rewritten(item))).collect();
    let kept = reachable(&definitions);

    let mut host = String::new();
    for &(name, item) in &items {
        let first = &*item[0];
        let is_code = first.starts_with("define ") || first.starts_with('@') && first.contains(" alias ");
        let text = match first.split(' ').next().unwrap_or_default() {
            "target" | "module" => continue,
            "attributes" => format!("{} {{ nounwind }}", first.split('{').next().unwrap_or_default()),
            "declare" if names.contains(name) => continue,
            "declare" if name.starts_with(INTRINSIC) => format!("declare void @{name}()"),
            "declare" => first.replacen(" ptx_kernel ", " ", 1),
            _ if name.starts_with("llvm.") => continue,
            _ if is_code && !kept.contains(name) => format!("declare void @{name}()"),
            _ if let Some(text) = definitions.get(name) => text.clone(),
            _ => first.replacen("!\"Dwarf Version\", i32 2", "!\"Dwarf Version\", i32 4", 1),
        };
        host.extend([&text, "\n"]);
    }
    host += &format!("declare void @{INLINE_PTX}()\n");

    // The runtime's functions stand for operations whose rounding is fixed.
    let own = || {
        kept.iter()
            .filter(|name| !name.starts_with(INTRINSIC) && !name.contains("__offsight_add_rz"))
            .map(|name| &definitions[name])
    };
    let has = |part: &str| own().any(|text| text.contains(part));
    let replaced = ["sinf", "cosf", "tanf", "sincosf", "logf", "log2f", "log10f", "expf", "exp10f", "powf", "tanhf"];
    for (marker, holds) in [
        (DIVIDES, has(" = fdiv float ")),
        (TAKES_ROOTS, has("@__nv_sqrtf(") || has("@llvm.sqrt.f32(")),
        (HAS_DOUBLES, ["fadd", "fsub", "fmul", "fdiv"].iter().any(|it| has(&format!(" = {it} double ")))),
        (HAS_FAST_FORM, replaced.iter().any(|name| has(&format!("@__nv_{name}(")))),
    ] {
        host.extend(holds.then(|| format!("@{marker} = global i8 0\n")));
    }
    host
}

#[cfg(test)]
mod tests {
    use super::*;

    const IR: &str = r#"target triple = "nvptx64-nvidia-cuda"
@gain = addrspace(4) externally_initialized constant float 1.0
define ptx_kernel void @kernel() #0 {
  %1 = fdiv float 1.0, 2.0
  ret void
}
define void @__offsight_entry(ptr %0) #0 {
  %2 = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %3 = call i32 asm sideeffect "mov.u32 $0, %clock;", "=r"() #0
  %4 = call %struct.V %0(i32 %2)
  %5 = fmul float 1.0, 2.0
  ret void
}
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x() #0
attributes #0 = { convergent "target-cpu"="sm_90" }
"#;

    #[test]
    fn nothing_of_the_gpu_is_left_and_only_reachable_code_counts() {
        let host = retarget(IR);
        for gone in ["nvptx", "sm_90", "llvm.nvvm", " asm ", "ptx_kernel", "constant", DIVIDES] {
            assert!(!host.contains(gone), "{gone} in {host}");
        }
        assert!(host.contains("call void @__offsight_check_callee(ptr %0)\n  %4 = call"));
        assert!(retarget(&IR.replace("%5 =", "call void @kernel()\n  %5 =")).contains(DIVIDES));
    }
}
