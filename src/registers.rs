//! The registers that a debugger hands over.

/// By DWARF number, as the x86-64 psABI assigns them.
const GENERAL: [&str; 17] = [
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
];

/// The registers of a thread whose content is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers(pub(crate) offsight_eval::Registers);

fn number(name: &str) -> Option<u32> {
    let numbered = |prefix| name.strip_prefix(prefix)?.parse::<u32>().ok();
    match (name, numbered("xmm"), numbered("st")) {
        ("eflags" | "rflags", ..) => Some(49),
        ("fs_base", ..) => Some(58),
        ("gs_base", ..) => Some(59),
        ("mxcsr", ..) => Some(64),
        (_, Some(index @ 0..16), _) => Some(17 + index),
        (_, Some(index @ 16..32), _) => Some(67 + index - 16),
        (_, _, Some(index @ 0..8)) => Some(33 + index),
        _ => GENERAL.iter().position(|general| *general == name).map(|index| index as u32),
    }
}

impl Registers {
    /// Sets a register by its DWARF number.
    pub fn set(&mut self, number: u32, content: u128) {
        self.0.set(number, Some(content));
    }

    /// Sets a register by its name, such as `rip`, `xmm3`, `st0` or `fs_base`. Returns false for one that is not used.
    pub fn set_named(&mut self, name: &str, content: u128) -> bool {
        number(name).map(|number| self.set(number, content)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use gimli::X86_64;

    #[test]
    fn names_have_the_numbers_of_the_abi() {
        for name in ["rax", "rdx", "rbx", "rsp", "r15", "xmm0", "xmm15", "xmm16", "xmm31", "st0", "st7", "mxcsr"] {
            assert_eq!(super::number(name), X86_64::name_to_register(name).map(|register| register.0.into()), "{name}");
        }
        assert_eq!([super::number("rip"), super::number("xmm32"), super::number("eax")], [Some(16), None, None]);
    }
}
