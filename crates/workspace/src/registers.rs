//! The registers that a debugger hands over.

use offsight_machine::{Machine, RegisterType};

/// The registers of a thread whose content is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers(pub(crate) offsight_machine::Registers);

impl Registers {
    /// Sets a register by its DWARF number.
    pub fn set(&mut self, number: u32, content: u128) {
        self.0.set(number, Some(content));
    }

    /// Sets a whole register by the name that gdb has for it. Returns false for one that is not used.
    pub fn set_named(&mut self, name: &str, content: u128) -> bool {
        let found = Machine::ALL.into_iter().find_map(|machine| (machine.register_named)(name));
        let whole = found.filter(|register| !matches!(register.ty, RegisterType::Integer(..8)));
        whole.map(|register| self.set(register.number, content)).is_some()
    }
}
