//! Asks the program's C++ runtime about the exception that ended a call.

use offsight_image::demangle_type;

use super::execution::Execution;

/// How many bases are searched for `std::exception`.
const MAX_BASES: usize = 256;

impl Execution<'_> {
    /// Calls a function below the frames of the failed call.
    fn ask(&mut self, function: u64, argument: u64) -> Option<u64> {
        let (failed, top) = (self.state.clone(), self.state.sp().saturating_sub(256).min(self.stack.end));
        // The argument may be where a result goes, for which AArch64 has a register of its own.
        let outcome = self.enter(function, [argument, 0, 0, 0, 0, 0, 0, 0, argument], &[], top);
        let [result, _] = std::mem::replace(&mut self.state, failed).result().integers;
        outcome.ok().map(|()| result)
    }

    /// A function of the runtime that is ending the call. A program may hold two runtimes, and libc++'s has two parts.
    fn runtime_function(&self, name: &str) -> Option<u64> {
        let own = self.process.module_at(self.state.pc())?.1;
        let exported = || {
            let mut modules = [own].into_iter().chain(self.process.target().modules());
            modules.find_map(|module| Some(module.image.exported_symbol(name)?.address.wrapping_add(module.bias)))
        };
        own.image.symbol_named(name).map(|symbol| symbol.address.wrapping_add(own.bias)).or_else(exported)
    }

    /// The mangled name in a `std::type_info`. GCC marks those of local types with a star.
    fn type_name(&self, type_info: u64) -> Option<String> {
        Some(self.text(self.word(type_info.wrapping_add(8))?, u64::MAX).trim_start_matches('*').to_string())
    }

    /// The object's `std::exception`, found through the type information of section 2.9.5 of the Itanium ABI.
    fn standard_base(&self, type_info: u64, object: u64) -> Option<u64> {
        let mut pending = vec![(type_info, object)];
        for _ in 0..MAX_BASES {
            let (type_info, object) = pending.pop()?;
            let field = |index: u64| self.word(type_info.wrapping_add(8 * index));
            if self.type_name(type_info)? == "St9exception" {
                return Some(object);
            }
            let kind = self.type_name(self.word(field(0)?.wrapping_sub(8))?)?;
            if kind.contains("__si_class_type_info") {
                pending.push((field(2)?, object));
            } else if kind.contains("__vmi_class_type_info") {
                for base in 0..(field(2)? >> 32).min(MAX_BASES as u64) {
                    let flags = field(4 + 2 * base)? as i64;
                    let (is_virtual, mut offset) = (flags & 1 == 1, (flags >> 8) as u64);
                    if is_virtual {
                        offset = self.word(self.word(object)?.wrapping_add(offset))?;
                    }
                    pending.push((field(3 + 2 * base)?, object.wrapping_add(offset)));
                }
            }
        }
        None
    }

    fn exception_object(&mut self) -> Option<u64> {
        /// The size of libstdc++'s `__cxa_exception`, which the object follows.
        const HEADER: u64 = 112;
        const IDENTITY_IN_HEADER: u64 = 80;
        if let Some(current_exception) = self.runtime_function("_ZSt17current_exceptionv") {
            // It returns one pointer, through a hidden one.
            let result = self.stack.end - 8;
            return self.ask(current_exception, result).and_then(|_| self.word(result));
        }
        // A static program may not have linked that in.
        let globals = self.ask(self.runtime_function("__cxa_get_globals")?, 0)?;
        let header = self.word(globals)?;
        let is_libstdcxx = self.word(header.wrapping_add(IDENTITY_IN_HEADER))? == u64::from_be_bytes(*b"GNUCC++\0");
        is_libstdcxx.then_some(header.wrapping_add(HEADER))
    }

    fn what(&mut self, type_info: u64) -> Option<String> {
        const WHAT_IN_VTABLE: u64 = 16;
        let object = self.exception_object()?;
        let base = self.standard_base(type_info, object)?;
        let text = self.ask(self.word(self.word(base)?.wrapping_add(WHAT_IN_VTABLE))?, base)?;
        Some(self.text(text, u64::MAX))
    }

    /// The type of the exception that is being handled, and its `what()` if it has one.
    pub fn current_exception(&mut self) -> Option<(String, Option<String>)> {
        if std::mem::replace(&mut self.is_explaining, true) {
            return None;
        }
        let type_info = self.ask(self.runtime_function("__cxa_current_exception_type")?, 0)?;
        let name = self.type_name(type_info)?;
        Some((demangle_type(&name).unwrap_or(name), self.what(type_info)))
    }
}
