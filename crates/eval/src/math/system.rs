//! The functions of `<math.h>` for which Rust's standard library does not call the system's.
//!
//! Another implementation may round the last bit otherwise, and the system's is most likely what the program linked.

macro_rules! functions {
    ($module:ident, $float:ty, $suffix:literal) => {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        pub(super) mod $module {
            // SAFETY: glibc declares these so, and they take any operand. The names with a width are used because
            // Rust's runtime defines some of the plain ones itself.
            #[allow(unsafe_code)]
            unsafe extern "C" {
                #[link_name = concat!("asinh", $suffix)]
                pub safe fn asinh(x: $float) -> $float;
                #[link_name = concat!("acosh", $suffix)]
                pub safe fn acosh(x: $float) -> $float;
                #[link_name = concat!("atanh", $suffix)]
                pub safe fn atanh(x: $float) -> $float;
                #[link_name = concat!("cbrt", $suffix)]
                pub safe fn cbrt(x: $float) -> $float;
                #[link_name = concat!("erf", $suffix)]
                pub safe fn erf(x: $float) -> $float;
                #[link_name = concat!("erfc", $suffix)]
                pub safe fn erfc(x: $float) -> $float;
                #[link_name = concat!("tgamma", $suffix)]
                pub safe fn tgamma(x: $float) -> $float;
                #[link_name = concat!("lgamma", $suffix, "_r")]
                safe fn lgamma_r(x: $float, sign: &mut std::ffi::c_int) -> $float;
            }

            /// The plain `lgamma` writes to a global.
            pub fn lgamma(x: $float) -> $float {
                lgamma_r(x, &mut 0)
            }
        }

        #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
        #[allow(non_camel_case_types)]
        pub(super) type $module = libm::Libm<$float>;
    };
}

functions!(single, f32, "f32");
functions!(double, f64, "f64");
