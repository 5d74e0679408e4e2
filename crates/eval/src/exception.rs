//! What a C++ exception is and says, read from the run-time type information of the Itanium ABI.

use offsight_image::demangle_type;
use offsight_resolver::{Code, Outcome, Realm, Scope, Type};

use crate::run::Runner;
use crate::scratch::Scratch;
use crate::{Evaluator, Value, refusal};

/// How far before a thrown object its header has the runtime's name, and the object's `type_info`.
/// libstdc++ and libc++abi agree on both.
const EXCEPTION_CLASS: u64 = 32;
const EXCEPTION_TYPE: u64 = 112;
/// `what()` follows the two destructors in the vtable.
const WHAT_SLOT: u64 = 16;
const MAX_BASES: usize = 256;
const MAX_TEXT: usize = 1 << 16;

/// An exception object.
#[non_exhaustive]
pub struct Exception {
    /// The name of its type, as the program's run-time type information has it. It is not escaped.
    pub type_name: String,
    /// What `what()` returns, if it is a `std::exception` and that could be found. It is not escaped.
    pub what: Option<String>,
    /// The object itself, if its type is built in or the debug info has it.
    pub value: Option<Value>,
}

/// An exception as far as it is known without a call.
pub(crate) struct Inspected {
    pub address: u64,
    pub type_name: String,
    pub ty: Option<Type>,
    pub message: Message,
}

#[derive(Clone, Copy)]
pub(crate) enum Message {
    /// It is not a `std::exception`, or has several.
    None,
    /// `what()` returns the text at this address.
    Stored(u64),
    /// `what()` is this code, which takes this object.
    Computed { code: u64, object: u64 },
}

impl Evaluator<'_> {
    /// The exception that was thrown at this address: the first argument of `__cxa_throw`, the content of an
    /// `exception_ptr`, or the end of a header in the runtime's list of caught exceptions.
    ///
    /// The message of a `runtime_error` or a `logic_error` is read from memory. Any other `what()` is called in the
    /// sandbox, where calls are allowed.
    pub fn thrown(&self, address: u64) -> Outcome<Exception> {
        let runner = Runner::new(self, Scratch::default());
        let Inspected { address, type_name, ty, message } = runner.thrown(address)?;
        let what = match message {
            Message::None => None,
            Message::Stored(text) => runner.c_string(text).ok(),
            Message::Computed { code, object } => self.call_what(code, object).ok().map(|(_, text)| text),
        };
        let value = ty.and_then(|ty| {
            let bits = match ty.representation(self.db).filter(|_| ty.is_scalar()) {
                Some(scalar) => runner.load_raw(address, scalar, None).ok()?,
                None => address.into(),
            };
            Some(Value::new(ty, bits, Scratch::default()))
        });
        Ok(Exception { type_name, what, value })
    }

    /// The text, after its address.
    pub(crate) fn call_what(&self, code: u64, object: u64) -> Outcome<(u64, String)> {
        let text = format!("((const char *(*)(unsigned long)){code:#x}UL)({object:#x}UL)");
        let plan = offsight_resolver::plan(self.db, Scope::global(self.db, Realm::Host), &text, &[])?;
        let result = self.run(&plan, &[])?;
        Ok((result.bits as u64, Runner::new(self, result.scratch).c_string(result.bits as u64)?))
    }
}

impl Runner<'_> {
    pub(crate) fn thrown(&self, mut address: u64) -> Outcome<Inspected> {
        let class_at = |address: u64| self.word(address.wrapping_sub(EXCEPTION_CLASS)).map(u64::to_be_bytes);
        // `rethrow_exception` throws a header of its own, which points to the object.
        match &class_at(address)? {
            b"GNUCC++\x01" => address = self.word(address.wrapping_sub(EXCEPTION_TYPE))?,
            b"CLNGC++\x01" => address = self.word(address.wrapping_sub(EXCEPTION_TYPE + 8))?,
            _ => {}
        }
        if !matches!(&class_at(address)?, b"GNUCC++\0" | b"CLNGC++\0") {
            return Err(refusal(Code::Corrupt, format!("there is no C++ exception at {address:#x}")));
        }
        self.inspect(address, self.word(address.wrapping_sub(EXCEPTION_TYPE))?)
    }

    /// The complete object that a `std::exception` is part of.
    pub(crate) fn exception(&self, object: u64) -> Outcome<Inspected> {
        let vtable = self.word(object)?;
        self.inspect(object.wrapping_add(self.word(vtable.wrapping_sub(16))?), self.word(vtable.wrapping_sub(8))?)
    }

    fn inspect(&self, address: u64, type_info: u64) -> Outcome<Inspected> {
        let invalid =
            || refusal(Code::UnknownLayout, format!("the object at {address:#x} has no valid type information"));
        let type_name = demangle_type(&self.mangled_name(type_info)?).ok_or_else(invalid)?;
        // Modules may have different classes of one name.
        let scope = match self.process.module_at(type_info) {
            Some((module, _)) => Scope::in_module(self.db, module),
            None => Scope::global(self.db, Realm::Host),
        };
        let bases = self.standard_bases(address, type_info).unwrap_or_default();
        let at = |name: &str| {
            let mut all = bases.iter().filter(|(own, _)| own == name).map(|(_, address)| *address);
            all.next().filter(|first| all.all(|other| other == *first))
        };
        let object = at("St9exception");
        let ty = offsight_resolver::type_named(self.db, scope, &type_name).or_else(|| {
            Some(self.private_class(self.word(address).ok().filter(|_| object.is_some())?, &type_name)?.into())
        });
        let message = match object {
            Some(object) => self.message(object, at("St13runtime_error").or(at("St11logic_error")))?,
            None => Message::None,
        };
        Ok(Inspected { address, type_name, ty, message })
    }

    /// Both libraries keep a pointer to the text after the vtable's, and their own `what()` returns that.
    fn message(&self, object: u64, with_text: Option<u64>) -> Outcome<Message> {
        let code = self.word(self.word(object)?.wrapping_add(WHAT_SLOT))?;
        let is_librarys = self.process.symbol_at(code).is_some_and(|(symbol, offset)| {
            offset == 0 && matches!(symbol.name, "_ZNKSt13runtime_error4whatEv" | "_ZNKSt11logic_error4whatEv")
        });
        Ok(match with_text {
            Some(holder) if is_librarys && holder == object => Message::Stored(self.word(holder.wrapping_add(8))?),
            _ => Message::Computed { code, object },
        })
    }

    /// The mangled names and the addresses of the object's parts whose classes are in `std` itself.
    fn standard_bases(&self, address: u64, type_info: u64) -> Outcome<Vec<(String, u64)>> {
        let (mut pending, mut found) = (vec![(type_info, address)], Vec::new());
        for _ in 0..MAX_BASES {
            let Some((type_info, address)) = pending.pop() else { return Ok(found) };
            found.extend(Some((self.mangled_name(type_info)?, address)).filter(|(name, _)| name.starts_with("St")));
            let field = |offset: u64| self.word(type_info.wrapping_add(offset));
            match self.mangled_name(self.word(field(0)?.wrapping_sub(8))?)?.as_str() {
                "N10__cxxabiv120__si_class_type_infoE" => pending.push((field(16)?, address)),
                "N10__cxxabiv121__vmi_class_type_infoE" => {
                    for base in 0..(field(16)? >> 32).min(MAX_BASES as u64) {
                        let flags = field(32 + 16 * base)?;
                        let mut offset = (flags.cast_signed() >> 8).cast_unsigned();
                        let is_virtual = flags & 1 != 0;
                        if is_virtual {
                            offset = self.word(self.word(address)?.wrapping_add(offset))?;
                        }
                        pending.push((field(24 + 16 * base)?, address.wrapping_add(offset)));
                    }
                }
                _ => {}
            }
        }
        Err(refusal(Code::Limit, "the class has too many bases"))
    }

    fn mangled_name(&self, type_info: u64) -> Outcome<String> {
        // GCC marks the names of local types with a star.
        Ok(self.c_string(self.word(type_info.wrapping_add(8))?)?.trim_start_matches('*').to_string())
    }

    /// A text that is too long ends with `...`.
    pub(crate) fn c_string(&self, address: u64) -> Outcome<String> {
        let (mut characters, mut bytes) = (self.characters(address, 1), Vec::new());
        while bytes.len() < MAX_TEXT {
            match characters.take()? {
                0 => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
                byte => bytes.push(byte as u8),
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned() + "...")
    }
}
