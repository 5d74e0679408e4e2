//! What an address is.

mod mappings;
mod regions;

use std::path::PathBuf;

use offsight_eval::{Ownership, StackSlot};
use offsight_image::SourceLine;
use offsight_resolver::{Code, Kind, Outcome, Type};
use offsight_target::MemoryCause;

use self::mappings::mapped_identity;
pub use self::mappings::{Mapping, mappings};
use self::regions::{absence, function_identity, region_at, symbol_identity, unknown};
use offsight_workspace::{Context, Diagnostic, FrameInfo, parts_of};

/// What gave an address its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IdentityKind {
    /// A live mapping of OpenMP's, on the host or on a device.
    Mapping,
    /// A variable, or a part of one.
    Variable,
    /// What a variable leads to: a container's element, or an object behind a reference or a pointer.
    Element,
    /// A function's code.
    Function,
    /// A data symbol that has no debug info.
    Symbol,
    /// Only a part of memory, such as a thread's stack or a block's shared memory.
    Region,
}

impl IdentityKind {
    /// `mapping`, `variable`, `element`, `function`, `symbol` or `region`.
    pub fn name(self) -> &'static str {
        ["mapping", "variable", "element", "function", "symbol", "region"][self as usize]
    }
}

/// What an address is. Texts are the program's, unescaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The address that was asked about.
    pub address: u64,
    /// What gave it its name.
    pub kind: IdentityKind,
    /// Such as `mesh.cells[3].mass`, `data[4:12]` or `main`.
    pub name: String,
    /// The bytes from the start of what is named to the address.
    pub offset: u64,
    /// The type of a variable's part or an element.
    pub type_name: Option<String>,
    /// The file of the variable's declaration, or of the instruction.
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The number of the thread that `frame` belongs to.
    pub thread: Option<usize>,
    /// The frame of a local variable, or of an unnamed place on a stack.
    pub frame: Option<FrameInfo>,
    /// The part of memory, such as `the stack of thread 2`, if it is known.
    pub region: Option<String>,
    /// The mapping that names the address.
    pub mapping: Option<Mapping>,
    /// For a mapping, the variable's part or the element that is there, if one is found.
    pub part: Option<String>,
    /// What else there is to know, such as what was not searched.
    pub notes: Vec<String>,
}

impl Identity {
    fn new(address: u64, kind: IdentityKind, name: String, offset: u64) -> Identity {
        let (type_name, file, line, thread, frame, region, mapping, part, notes) = Default::default();
        Identity { address, kind, name, offset, type_name, file, line, thread, frame, region, mapping, part, notes }
    }

    fn at(self, place: Option<SourceLine>) -> Identity {
        let (file, line) = place.map(|place| (place.file, place.line)).unzip();
        Identity { file, line, ..self }
    }
}

fn hints(ownership: &Ownership) -> Vec<String> {
    let nearby = ownership
        .nearby
        .iter()
        .map(|nearby| format!("it is in `{}[{}]` if `{0}` points to that many elements", nearby.pointer, nearby.index));
    let partial = ownership.is_partial.then(|| "the variables lead to more objects than a search covers".to_string());
    nearby.chain(partial).collect()
}

pub fn whois(context: &Context<'_>, expression: &str) -> Result<Identity, Box<Diagnostic>> {
    let value = context.inspect(expression)?;
    let (inner, _, _, span) = parts_of(&value);
    let (evaluator, ty) = (context.evaluator(), inner.ty());
    let refuse = |code: Code, message: &str, help: &str| {
        let mut refusal = Diagnostic::new(code.text(), message, span.clone());
        refusal.help.push(help.into());
        refusal
    };
    let number = || evaluator.scalar(inner)?.parse::<i128>().ok();
    let (address, wanted) = match ty.kind {
        Kind::Pointer(_) | Kind::Nullptr => (number().map(|number| number as u64), ty.pointee(context.db)),
        Kind::Array(..) | Kind::Function(_) => (evaluator.address(inner), Some(ty)),
        Kind::Arithmetic(_) if let Some(address) = number().and_then(|number| u64::try_from(number).ok()) => {
            (Some(address), None)
        }
        _ => {
            let message = format!("this value of type `{}` is not an address", ty.spell(context.db));
            return Err(refuse(Code::IllFormed, &message, "write `&x` for an object, or `&*x` for what it points to"));
        }
    };
    let address = address.ok_or_else(|| {
        let message = "this object has no address in the program: it is a temporary, or is kept in registers";
        refuse(Code::UnknownAddress, message, "ask about an object in memory")
    })?;
    identify(context, address, wanted).map_err(|refusal| context.refusal(refusal, expression, span.start))
}

pub(crate) fn identify(context: &Context<'_>, address: u64, wanted: Option<Type>) -> Outcome<Identity> {
    if let Some(function) = function_identity(context, address) {
        return Ok(function);
    }
    let evaluator = context.evaluator();
    let slot = evaluator.stack_slot(address);
    let ownership = evaluator.ownership(address, wanted, slot.as_ref())?;
    let (variable, region) =
        (variable_identity(context, address, &ownership), region_at(context, address, slot.as_ref()));
    // A wild pointer leads to no object.
    let is_wild = ownership.is_indirect && absence(context, address) == Some(MemoryCause::Unmapped);
    let (wild, variable) = if is_wild { (variable, None) } else { (None, variable) };
    let (mapped, mut notes) = match mapped_identity(context, address) {
        Ok(mapped) => (mapped, Vec::new()),
        Err(error) => (None, vec![format!("OpenMP's mappings were not searched: {}", error.cause)]),
    };
    let part = variable.as_ref().filter(|_| mapped.is_some()).map(|variable| variable.name.clone());
    let found = mapped.or(variable).or_else(|| symbol_identity(context, address)).or_else(|| {
        notes.extend(wild.map(|wild| format!("`{}` would be there", wild.name)));
        notes.extend(hints(&ownership));
        let region = region.as_ref()?;
        let unnamed = Identity::new(address, IdentityKind::Region, region.name.clone(), region.offset);
        Some(in_slot(context, unnamed, slot.as_ref()))
    });
    match found {
        Some(found) => Ok(Identity { region: region.map(|region| region.name), part, notes, ..found }),
        None => Err(notes.into_iter().fold(unknown(context, address), |refusal, note| refusal.help(note))),
    }
}

fn in_slot(context: &Context<'_>, identity: Identity, slot: Option<&StackSlot>) -> Identity {
    let (thread, frame) = slot.map(|slot| (slot.thread + 1, context.frame_info(&slot.frame))).unzip();
    Identity { thread, frame, ..identity }
}

fn variable_identity(context: &Context<'_>, address: u64, ownership: &Ownership) -> Option<Identity> {
    let (part, frame) = (ownership.part.as_ref()?, ownership.frame.as_ref());
    let kind = if ownership.is_indirect { IdentityKind::Element } else { IdentityKind::Variable };
    Some(Identity {
        type_name: Some(part.ty.spell(context.db)),
        thread: frame.and_then(|frame| frame.thread()).filter(|_| !context.stop.is_gpu()).map(|index| index + 1),
        frame: frame.map(|frame| context.frame_info(frame)),
        ..Identity::new(address, kind, part.path.clone(), part.offset).at(ownership.declared_at.clone())
    })
}
