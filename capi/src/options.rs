//! Settings for opening a target.

use std::ffi::c_char;

use offsight::Options;

use crate::boundary::{exclusive, free, handle, path, quietly, text};

/// Where to look for files, and which sources of values to use.
pub struct OffsightOptions(pub(crate) Options);

/// A copy of the root folder of the machine that the program ran on.
pub const OFFSIGHT_PATH_SYSROOT: u32 = 1;
/// One more folder with separate debug files.
pub const OFFSIGHT_PATH_DEBUG_DIR: u32 = 2;
/// One more folder with source files that have moved.
pub const OFFSIGHT_PATH_SOURCE_DIR: u32 = 3;
/// One more file of models.
pub const OFFSIGHT_PATH_MODELS: u32 = 4;
/// The program's C++ compiler.
pub const OFFSIGHT_PATH_CXX: u32 = 5;
/// The folder for caches.
pub const OFFSIGHT_PATH_CACHE_DIR: u32 = 6;

/// Values from models of libraries.
pub const OFFSIGHT_SOURCE_MODELS: u32 = 1;
/// Values from the program's functions, run on a private copy of its memory.
pub const OFFSIGHT_SOURCE_CALLS: u32 = 2;
/// Values from missing code that the program's compiler instantiates.
pub const OFFSIGHT_SOURCE_COMPILER: u32 = 4;

/// The default options.
#[unsafe(no_mangle)]
pub extern "C" fn offsight_options_new() -> *mut OffsightOptions {
    handle(OffsightOptions(Options::default()))
}

/// Sets or adds the path that an `OFFSIGHT_PATH_` constant names. Returns false for an unknown constant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_options_set_path(
    options: *mut OffsightOptions,
    which: u32,
    value: *const c_char,
) -> bool {
    quietly(|| {
        let (options, value) = unsafe { (&mut exclusive(options)?.0, path(value)?.to_path_buf()) };
        match which {
            OFFSIGHT_PATH_SYSROOT => options.sysroot = Some(value),
            OFFSIGHT_PATH_DEBUG_DIR => options.debug_dirs.push(value),
            OFFSIGHT_PATH_SOURCE_DIR => options.source_dirs.push(value),
            OFFSIGHT_PATH_MODELS => options.model_files.push(value),
            OFFSIGHT_PATH_CXX => options.cxx = Some(value),
            OFFSIGHT_PATH_CACHE_DIR => options.cache_dir = Some(value),
            _ => return Ok(false),
        }
        Ok(true)
    })
}

/// Turns off the sources in a mask of `OFFSIGHT_SOURCE_` constants. All are on by default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_options_disable(options: *mut OffsightOptions, sources: u32) {
    if let Ok(OffsightOptions(options)) = unsafe { exclusive(options) } {
        options.no_models |= sources & OFFSIGHT_SOURCE_MODELS != 0;
        options.no_calls |= sources & OFFSIGHT_SOURCE_CALLS != 0;
        options.no_compile |= sources & OFFSIGHT_SOURCE_COMPILER != 0;
    }
}

/// Vouches for binaries and sources that are newer than the core or the binary, and that nothing else can match.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_options_trust_files(options: *mut OffsightOptions, is_trusted: bool) {
    if let Ok(OffsightOptions(options)) = unsafe { exclusive(options) } {
        options.trust_files = is_trusted;
    }
}

/// Adds flags of the build, as a shell would read them. An empty string says that there were none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_options_add_cxxflags(options: *mut OffsightOptions, flags: *const c_char) -> bool {
    quietly(|| {
        let (options, flags) = unsafe { (&mut exclusive(options)?.0, text(flags)?) };
        options.cxxflags.push(flags.into());
        Ok(true)
    })
}

/// A session keeps its own copy, so this may follow opening one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn offsight_options_free(options: *mut OffsightOptions) {
    unsafe { free(options) }
}
