//! Who may define a macro: the compiler by itself, one of its switches, or a `-D` flag.

pub(super) const OF_THE_VERSION: [&str; 7] = [
    "__GNUC__",
    "__GNUG__",
    "__GNUC_MINOR__",
    "__clang__",
    "__clang_major__",
    "__clang_minor__",
    "__INTEL_LLVM_COMPILER",
];

/// How the macros start that `-O`, `-f` and `-m` switches set.
const OF_SWITCHES: &str = "__OPTIMIZE __NO_INLINE__ _OPENMP _OPENACC __AVX __SSE3 __SSSE3 __SSE4 __FMA __BMI __F16C __POPCNT \
    __LZCNT __AES __FAST_MATH__ __FINITE_MATH_ONLY__ __PIC__ __pic__ __PIE__ __pie__ __EXCEPTIONS __GXX_RTTI __SANITIZE_ \
    __CHAR_UNSIGNED__ __cpp_exceptions __cpp_rtti";

/// How the capitals start, after any underscores, that compilers, systems and standard libraries define or test.
const OF_PLATFORMS: &str = "AIX ALTIVEC APPLE ARCH_ ARM ATOMIC BIG_ENDIAN BSD BYTE_ORDER CC_ARM CLR COMPCERT CPP CRAY CUDA_ARCH \
    CUDACC DARWIN DECCXX EDG GAMING GCC_ GLIBC GNU GXX_ HAS_ HIP_DEVICE HIP_PLATFORM HP_ IA64 IAR IBM ICC ICL INTEL ITERATOR_ \
    LIBCPP LITTLE_ENDIAN LP64 M_ MANAGED MINGW MIPS MSC MSV NATIVE_ NEWLIB NVC OPENMP PGI POSIX SECURE_SCL SGI STDC STL SUN SVR4 \
    SYCL_ TI_ USE_GNU USE_XOPEN VMS WCHAR WIN WRS XBOX XOPEN";

pub(super) fn is_set_by_the_standard(word: &str) -> bool {
    word == "__cplusplus" || word.starts_with("__cpp_")
}

pub(super) fn is_set_by_a_switch(word: &str) -> bool {
    OF_SWITCHES.split_whitespace().any(|start| word.starts_with(start))
}

/// Builds use reserved names too, as in `-D_DEBUG` and `-D__MPI`. Compilers' own mostly end with an underscore.
pub(super) fn may_be_given(word: &str) -> bool {
    let Some(name) = word.strip_prefix('_').map(|rest| rest.trim_start_matches('_')) else { return true };
    !name.ends_with('_')
        && !name.contains(char::is_lowercase)
        && !is_set_by_a_switch(word)
        && !OF_PLATFORMS.split_whitespace().any(|start| name.starts_with(start))
}
