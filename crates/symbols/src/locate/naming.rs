//! What compilers call kernels, their stubs and their bodies.

use std::borrow::Cow;

use offsight_image::{Die, demangle, demangle_name, demangle_type};
use offsight_offload::is_openmp_kernel;

use super::spelling::components;

const STUB: &str = "__device_stub__";
/// nvcc's, for a template.
const STUB_WRAPPER: &str = "__wrapper__device_stub_";
const MAX_SCOPES: usize = 64;

/// Without what optimisers add to a copy of a function, such as `.isra.0`.
pub fn without_suffix(symbol: &str) -> &str {
    symbol.split_once('.').filter(|(name, _)| !name.is_empty()).map_or(symbol, |(name, _)| name)
}

/// With relocatable device code, nvcc puts `__nv_static_LENGTH_FILE_` before a name with internal linkage.
fn without_file_prefix(symbol: &str) -> &str {
    let rest = |prefixed: &str| {
        let (length, rest) = prefixed.split_once('_')?;
        Some(rest.get(length.parse().ok()?..)?.strip_prefix('_')?.len())
    };
    symbol.strip_prefix("__nv_static_").and_then(rest).map_or(symbol, |length| &symbol[symbol.len() - length..])
}

/// The name that a symbol goes by. A SYCL kernel has its name's type, and clang's stub has its kernel's name.
pub fn name_of(symbol: &str) -> String {
    if symbol.starts_with("__omp_") {
        return symbol.into();
    }
    let symbol = without_file_prefix(without_suffix(symbol));
    let plain = launched_by_clang(symbol).map_or(Cow::Borrowed(symbol), Cow::Owned);
    let name = plain.strip_prefix("_ZTS").and_then(demangle_type).unwrap_or_else(|| demangle_name(&plain));
    name.strip_suffix(" const").map(String::from).unwrap_or(name)
}

pub fn parameters_of(symbol: &str) -> Option<String> {
    let symbol = without_file_prefix(without_suffix(symbol));
    (symbol.starts_with("_Z") && !symbol.starts_with("_ZTS")).then_some(())?;
    let text = demangle(symbol);
    let mut depth = 0;
    let open = text[..=text.rfind(')')?].rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    })?;
    // The demangler drops the parameters of some nested lambdas, and a function that has none ends in `v`.
    Some(text[open..].to_string()).filter(|list| !list.starts_with("()") || symbol.ends_with('v'))
}

/// For a function that has no mangled name, or one that the demangler cannot read.
pub fn qualified_name(function: &Die<'_>) -> Option<String> {
    let scopes = std::iter::successors(Some(function.declaration()), |inner| Some(inner.parent()?.declaration()));
    let scopes = scopes.take(MAX_SCOPES).take_while(|scope| scope.tag() != gimli::DW_TAG_compile_unit);
    let mut names: Vec<&str> = scopes.filter_map(|scope| scope.name()).collect();
    names.reverse();
    function.name().map(|_| names.join("::"))
}

/// clang puts a prefix on the kernel's last identifier.
pub fn launched_by_clang(stub: &str) -> Option<String> {
    let (head, rest) = stub.split_once(STUB).filter(|(_, rest)| !rest.starts_with('Z') || !is_nvcc_helper(stub))?;
    if head.is_empty() {
        return Some(rest.into());
    }
    // The digits may start with the end of a scope's name, so the lengths are followed from the start.
    let (at, identifier) = identifiers(stub).find(|(at, _)| *at == head.len())?;
    let before = &stub[..at - identifier.len().to_string().len()];
    Some(format!("{before}{}{rest}", identifier.len().checked_sub(STUB.len())?))
}

/// nvcc puts the prefix on the kernel's whole mangled name.
fn is_nvcc_helper(stub: &str) -> bool {
    let after = stub.split_once("__device_stub__Z").map(|(_, after)| after);
    after.is_some_and(|after| after.starts_with(|c: char| c.is_ascii_digit() || c == 'N' || c == 'L'))
}

/// The symbol or the name of the kernel, if the function's own name shows that it is a stub.
pub fn launched_by(symbol: &str) -> Option<String> {
    if !symbol.contains("__device_stub_") {
        return None;
    }
    launched_by_clang(symbol).or_else(|| match demangle_name(symbol) {
        name if name.contains(STUB_WRAPPER) => Some(name.replacen(STUB_WRAPPER, "", 1)),
        name => name.strip_prefix(STUB).map(|rest| format!("_{rest}")),
    })
}

/// The length-prefixed identifiers of a mangled name, with their offsets. Numbers may add false ones.
pub fn identifiers(symbol: &str) -> impl Iterator<Item = (usize, &str)> {
    let (bytes, mut at) = (symbol.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            at += bytes.get(at..)?.iter().position(u8::is_ascii_digit)?;
            let start = at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            // Not a substitution, a template parameter or a literal.
            let is_number = bytes.get(start) == Some(&b'_') && at > 0 && b"STA".contains(&bytes[at - 1])
                || at > 1
                    && bytes[at - 2] == b'L'
                    && bytes[at - 1].is_ascii_lowercase()
                    && bytes.get(start) == Some(&b'E');
            let length = symbol[at..start].parse::<usize>().ok().filter(|_| !is_number);
            at = start;
            if let Some(identifier) = length.and_then(|length| symbol[start..].get(..length)) {
                at += identifier.len();
                return Some((start, identifier));
            }
        }
    })
}

/// The target region that a function was outlined from, or that it is.
pub fn openmp_region(symbol: &str) -> Option<&str> {
    let end = ["_debug__", "_omp_outlined", "."].into_iter().filter_map(|suffix| symbol.find(suffix)).min();
    Some(&symbol[..end.unwrap_or(symbol.len())]).filter(|region| is_openmp_kernel(region))
}

/// Whether a mangled function belongs to SYCL's or C++'s library, as those between an entry point and its body do.
pub fn is_library(symbol: &str) -> bool {
    let name = symbol.strip_prefix("_Z").unwrap_or_default().trim_start_matches(['Z', 'N', 'K', 'L']);
    ["4sycl", "2cl4sycl", "St"].into_iter().any(|scope| name.starts_with(scope))
}

/// Whether a function could be a SYCL kernel's body: an `operator()` of the program's own.
pub fn may_be_body(symbol: &str) -> bool {
    let is_call = || match name_of(symbol) {
        name if name == symbol => true,
        name => components(&name).last().is_some_and(|last| last.base == "operator()"),
    };
    symbol.starts_with("_Z") && (symbol.contains("clE") || symbol.contains("clI")) && !is_library(symbol) && is_call()
}

/// The name of the SYCL kernel that this one runs over a rounded range.
pub fn rounded_kernel(name: &str) -> Option<&str> {
    name.strip_prefix("sycl::_V1::detail::__pf_kernel_wrapper<")?.strip_suffix('>').map(str::trim_end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_stub_names_its_kernel() {
        for (stub, kernel) in [
            ("_ZN3app20__device_stub__plainEPii", "_ZN3app5plainEPii"),
            ("_ZN2v220__device_stub__plainEPii", "_ZN2v25plainEPii"),
            ("_Z19__device_stub__ZeroPi", "_Z4ZeroPi"),
            ("__device_stub__c_kernel", "c_kernel"),
            ("_Z31__device_stub__ZN3app5plainEPiiPii", "_ZN3app5plainEPii"),
            ("_Z28__wrapper__device_stub_scaleIdLi32EEvRPT_R4Pair", "scale<double, 32>"),
        ] {
            assert_eq!(launched_by(stub).as_deref(), Some(kernel));
        }
        assert_eq!(launched_by("_ZN3app5plainEPii"), None);
    }
}
