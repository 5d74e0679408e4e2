//! What a DWARF expression sees of a call on the stack.

use gimli::DW_AT_frame_base;
use offsight_machine::{LaneState, Machine, Registers};
use offsight_resolver::{Code, Outcome};

use crate::location::{self, Argument, Environment, lost};
use crate::unwind::PhysicalFrame;
use crate::{LoadedModule, Process, call_site, memory, refusal};

/// How many callers an entry value may be traced through.
const MAX_CALLERS: u8 = 8;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Purpose {
    Cfa,
    FrameBase,
    Variable,
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub process: &'a Process,
    pub call: &'a PhysicalFrame,
    /// The module that the expression belongs to. A global's need not be the call's.
    pub module: Option<&'a LoadedModule>,
    /// An expression may build only on those of earlier purposes, so none can depend on itself.
    purpose: Purpose,
    callers: u8,
}

impl<'a> Context<'a> {
    pub fn new(process: &'a Process, call: &'a PhysicalFrame) -> Context<'a> {
        Context { process, call, module: call.loaded(), purpose: Purpose::Variable, callers: 0 }
    }

    pub fn for_unwinding(process: &'a Process, call: &'a PhysicalFrame) -> Context<'a> {
        Context { purpose: Purpose::Cfa, ..Context::new(process, call) }
    }

    pub fn in_module(self, module: Option<&'a LoadedModule>) -> Context<'a> {
        Context { module, ..self }
    }

    fn position(&self, what: &str) -> Outcome<(usize, usize)> {
        let explain = if self.process.target().gpu().is_some() { memory::no_lane } else { memory::no_process };
        self.call.position.ok_or_else(|| explain(what))
    }

    /// Only unwinding may build on a guess, and what it finds is a guess too.
    fn require_proof(&self) -> Outcome<()> {
        if self.call.state.is_guessed && self.purpose > Purpose::Cfa {
            return Err(refusal(Code::UnknownFrame, "this frame is guessed, so its registers are not known")
                .help("choose a frame that `offsight threads` does not mark"));
        }
        Ok(())
    }
}

impl Environment for Context<'_> {
    fn machine(&self) -> &'static Machine {
        self.process.machine
    }

    fn bias(&self) -> u64 {
        self.module.map_or(0, |module| module.bias)
    }

    fn register(&self, number: u32) -> Outcome<u128> {
        let state = LaneState::numbered(number);
        if state.is_some() || self.process.target().gpu().is_some() {
            let (_, depth) = self.position(match state {
                Some(LaneState::Coordinate(..)) => "its value",
                Some(LaneState::SharedWindow) => "shared memory",
                _ => "a register or local variable",
            })?;
            return self.process.lane_register(depth, number).map(u128::from);
        }
        let (_, depth) = self.position("a register or local variable")?;
        if number != self.process.machine.thread_pointer {
            self.require_proof()?;
        }
        self.call.state.registers.get(number).ok_or_else(|| {
            let owner = Registers::owner(number);
            let name = (self.process.machine.register_name)(owner).map_or_else(|| number.to_string(), String::from);
            let part = if owner == number { "" } else { "the upper part of " };
            let how = if depth > 0 && self.call.state.is_after_call { "saved across the call" } else { "recorded" };
            lost(format!("{part}register {name} was not {how}"))
        })
    }

    fn memory(&self, address: u64, size: u8) -> Outcome<u128> {
        memory::number(self.process.target(), address, size)
    }

    fn frame_base(&self) -> Outcome<u64> {
        self.position("a local variable")?;
        let unknown = || lost("the function's frame cannot be located");
        if self.purpose <= Purpose::FrameBase {
            return Err(unknown());
        }
        let compute = || {
            let location = self
                .call
                .scopes()
                .next()
                .and_then(|function| function.location(DW_AT_frame_base))
                .ok_or_else(unknown)?;
            let ops = self.call.file_address().and_then(|address| location.at(address)).ok_or_else(unknown)?;
            location::address(
                ops,
                &Context { purpose: Purpose::FrameBase, ..Context::new(self.process, self.call) },
                None,
            )
        };
        self.call.frame_base.get_or_init(compute).clone()
    }

    fn cfa(&self) -> Outcome<u64> {
        self.position("a local variable")?;
        self.require_proof()?;
        let cfa = (self.purpose > Purpose::Cfa).then(|| self.call.cfa(self.process)).flatten();
        cfa.ok_or_else(|| lost("the unwind tables do not locate the function's frame"))
    }

    fn thread_local(&self, offset: u64) -> Outcome<u64> {
        self.position("a thread-local variable")?;
        let module = self.module.ok_or_else(|| lost("its module is not loaded"))?;
        Ok(self
            .process
            .thread_local_block(module, self.register(self.process.machine.thread_pointer)? as u64)?
            .wrapping_add(offset))
    }

    fn passed(&self, argument: Argument) -> Outcome<u128> {
        self.passed_by_caller(argument).or_else(|why| match argument {
            Argument::InRegister(number) => call_site::kept(self.process, self.call, number).ok_or(why),
            _ => Err(why),
        })
    }
}

impl Context<'_> {
    fn passed_by_caller(&self, argument: Argument) -> Outcome<u128> {
        let (thread, depth) = self.position("a parameter")?;
        let may_ask = self.purpose == Purpose::Variable && self.callers < MAX_CALLERS;
        let caller = may_ask
            .then(|| self.process.call(thread, depth + 1))
            .flatten()
            .filter(|caller| caller.state.is_after_call && !caller.state.is_guessed);
        let caller = caller.ok_or_else(|| lost("only the caller knew it, and the caller cannot be found"))?;
        call_site::passed(
            self.call,
            &Context { callers: self.callers + 1, ..Context::new(self.process, &caller) },
            argument,
        )
    }
}
