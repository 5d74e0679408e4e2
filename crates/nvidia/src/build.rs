//! The flags that a cubin was built with, as far as its PTX shows them. Debug info records none.

use memchr::memmem;
use offsight_target::Build;

use crate::container::Container;

pub(crate) fn of(cubin: &Container) -> Build {
    let sections = cubin.sections.iter().filter(|section| section.name.starts_with(".nv_debug_ptx_txt"));
    shown_by(&sections.map(|section| &section.data[..]).collect::<Vec<_>>())
}

fn shown_by(texts: &[&[u8]]) -> Build {
    let has = |start: &str| {
        let is_in = |text: &&[u8]| {
            memmem::find_iter(text, start).any(|at| !text[..at].last().is_some_and(u8::is_ascii_alphanumeric))
        };
        texts.iter().any(is_in)
    };
    // An intrinsic or inline PTX can have either form, so the other must be absent.
    let operators = ["add", "sub", "mul", "add.rn", "mul.rn", "div.rn", "setp.lt", "setp.gt", "setp.eq", "setp.neu"];
    let computes = |suffix| operators.iter().any(|operator| has(&format!("{operator}{suffix}")));
    let flushes = computes(".ftz.f32") && !computes(".f32");
    let divides_exactly = has("div.rn.f32") || has("div.rn.ftz.f32");
    let mut build = Build { flushes, ..Build::default() };
    build.approximates_quotients = !divides_exactly && (has("div.full.") || flushes && has("div.approx."));
    // libdevice approximates a root inside other functions whatever the flags.
    let is_for_sqrtf = flushes || build.approximates_quotients || has("sqrtf(");
    build.approximates_roots =
        !has("sqrt.rn.f32") && !has("sqrt.rn.ftz.f32") && (is_for_sqrtf && has("sqrt.approx.") || build.is_fast());
    build.approximates_quotients |= !divides_exactly && build.is_fast();
    build.architecture = texts.iter().find_map(|text| {
        let rest = &text[memmem::find(text, b".target sm_")? + ".target ".len()..];
        let length = rest.iter().take(16).take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        Some(String::from_utf8_lossy(&rest[..length]).into_owned())
    });
    build
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(ptx: &str) -> [bool; 3] {
        let build = shown_by(&[ptx.as_bytes()]);
        [build.flushes, build.approximates_quotients, build.approximates_roots]
    }

    #[test]
    fn an_intrinsic_is_not_taken_for_a_flag() {
        assert_eq!(shown("add.f32 add.ftz.f32 div.approx.f32 rsqrt.approx.f32 sqrt.approx.f32"), [false; 3]);
        assert_eq!(shown("add.ftz.f32 rsqrt.approx.ftz.f32"), [true, false, false]);
        assert_eq!(shown("add.ftz.f32 div.approx.ftz.f32"), [true; 3]);
    }

    #[test]
    fn the_architecture_is_the_target_of_the_ptx() {
        assert_eq!(shown_by(&[b"\0.target sm_80, debug\0"]).architecture.as_deref(), Some("sm_80"));
    }
}
