//! The registers that a debugger hands over.

use offsight_machine::{Machine, RegisterType};

/// The registers of a thread whose content is known.
// A name such as `sp` has another number on each machine, and the program's is not known yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers([offsight_machine::Registers; Machine::ALL.len()]);

impl Registers {
    /// Sets a register by its DWARF number.
    pub fn set(&mut self, number: u32, content: u128) {
        self.0.iter_mut().for_each(|registers| registers.set(number, Some(content)));
    }

    /// Sets a whole register by the name that gdb has for it. Returns false for one that is not used.
    pub fn set_named(&mut self, name: &str, content: u128) -> bool {
        let mut is_used = false;
        for (machine, registers) in Machine::ALL.into_iter().zip(&mut self.0) {
            let found = (machine.register_named)(name);
            if let Some(whole) =
                found.filter(|it| !matches!(it.ty, RegisterType::Integer(..8) | RegisterType::Float(_)))
            {
                registers.set(whole.number, Some(content));
                is_used = true;
            }
        }
        is_used
    }

    pub(crate) fn on(self, machine: &Machine) -> offsight_machine::Registers {
        let mut all = Machine::ALL.into_iter().zip(self.0);
        all.find(|(own, _)| *own == machine).map(|(_, registers)| registers).unwrap_or_default()
    }
}
