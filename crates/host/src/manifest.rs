//! The `OFFSIGHT` note of a snapshot: what would otherwise be read from the libraries that it leaves out.
//!
//! Numbers are 64-bit and little-endian. Bytes, lists and optional values start with their count.
//! The note is a version, the modules, the mapped ranges, the stacks, the facts, and the guessed frames of each stack.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::elf::NoteType;
use offsight_image::Bytes;
use offsight_machine::Registers;
use offsight_target::RecordedFrame;

use crate::memory::Ranges;

pub(crate) const OWNER: &[u8] = b"OFFSIGHT";
/// gdb ignores the owner of a note whose type it knows, so this is no small number.
pub(crate) const KIND: NoteType = NoteType(u32::from_be_bytes(*b"OFFS"));
const VERSION: u64 = 1;
const MAX_REGISTERS: usize = 384;

pub(crate) struct Manifest {
    pub modules: Vec<ModuleEntry>,
    pub mapped: Ranges,
    pub stacks: Vec<Vec<RecordedFrame>>,
    pub facts: BTreeMap<String, u64>,
}

pub(crate) struct ModuleEntry {
    pub path: PathBuf,
    pub bias: u64,
    pub link_map: Option<u64>,
    pub source: ModuleOrigin,
}

pub(crate) enum ModuleOrigin {
    File { identity: String },
    DeviceObject(Bytes),
}

/// The name of the fact that holds the checksum of a module without a build id, by its index in the manifest.
pub(crate) fn checksum_fact(index: usize) -> String {
    format!("checksum of module {index}")
}

struct Encoder(Vec<u8>);

impl Encoder {
    fn number(&mut self, number: u64) {
        self.0.extend(number.to_le_bytes());
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.number(bytes.as_ref().len() as u64);
        self.0.extend(bytes.as_ref());
    }

    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut each: impl FnMut(&mut Encoder, T)) {
        let items: Vec<T> = items.into_iter().collect();
        self.number(items.len() as u64);
        items.into_iter().for_each(|item| each(self, item));
    }

    fn module(&mut self, module: &ModuleEntry) {
        self.bytes(module.path.as_os_str().as_bytes());
        self.number(module.bias);
        self.list(module.link_map, Encoder::number);
        let (kind, content) = match &module.source {
            ModuleOrigin::File { identity } => (0, identity.as_bytes()),
            ModuleOrigin::DeviceObject(object) => (1, &**object),
        };
        self.number(kind);
        self.bytes(content);
    }

    fn frame(&mut self, frame: &RecordedFrame) {
        self.list(frame.registers.iter(), |out, (number, content)| {
            [number.into(), content as u64, (content >> 64) as u64].into_iter().for_each(|word| out.number(word));
        });
        self.number(frame.is_after_call.into());
        self.list(&frame.symbol, Encoder::bytes);
        self.list(&frame.module, Encoder::bytes);
    }
}

struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    fn number(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    /// Every item consumes input, so a false count ends at the end of the note.
    fn list<T>(&mut self, mut each: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.number()?).map(|_| each(self)).collect()
    }

    fn module(&mut self) -> Option<ModuleEntry> {
        Some(ModuleEntry {
            path: OsStr::from_bytes(self.bytes()?).into(),
            bias: self.number()?,
            link_map: self.list(Decoder::number)?.pop(),
            source: match self.number()? {
                0 => ModuleOrigin::File { identity: self.text()? },
                1 => ModuleOrigin::DeviceObject(self.bytes()?.to_vec().into()),
                _ => return None,
            },
        })
    }

    fn frame(&mut self) -> Option<RecordedFrame> {
        let mut registers = Registers::default();
        let known = self.list(|input| Some((input.number()?, input.number()?, input.number()?)))?;
        for (number, low, high) in known.into_iter().take(MAX_REGISTERS) {
            registers.set(u32::try_from(number).ok()?, Some(u128::from(high) << 64 | u128::from(low)));
        }
        let is_after_call = self.number()? != 0;
        Some(RecordedFrame {
            registers,
            is_after_call,
            is_guessed: false,
            symbol: self.list(Decoder::text)?.pop(),
            module: self.list(Decoder::text)?.pop(),
        })
    }

    fn manifest(&mut self) -> Option<Manifest> {
        let mut manifest = Manifest {
            modules: self.list(Decoder::module)?,
            mapped: self.list(|input| Some(input.number()?..input.number()?))?.into_iter().collect(),
            stacks: self.list(|input| input.list(Decoder::frame))?,
            facts: self.list(|input| Some((input.text()?, input.number()?)))?.into_iter().collect(),
        };
        for stack in &mut manifest.stacks {
            let guessed = if self.0.is_empty() { guessed_by_registers(stack) } else { self.list(Decoder::number)? };
            for depth in guessed {
                stack.get_mut(usize::try_from(depth).ok()?)?.is_guessed = true;
            }
        }
        Some(manifest)
    }
}

/// A note may end before the guessed frames. Its writer followed the frame pointer where there were no unwind tables, with no check.
/// Such a frame has lost all other saved registers at once.
fn guessed_by_registers(stack: &[RecordedFrame]) -> Vec<u64> {
    let has_any =
        |frame: &RecordedFrame| [3, 12, 13, 14, 15].iter().any(|number| frame.registers.get(*number).is_some());
    let first = stack.windows(2).position(|pair| has_any(&pair[0]) && !has_any(&pair[1]));
    first.map_or_else(Vec::new, |callee| (callee as u64 + 1..stack.len() as u64).collect())
}

impl Manifest {
    pub fn write(&self) -> Vec<u8> {
        let mut out = Encoder(Vec::new());
        out.number(VERSION);
        out.list(&self.modules, Encoder::module);
        out.list(self.mapped.iter(), |out, range| [range.start, range.end].into_iter().for_each(|end| out.number(end)));
        out.list(&self.stacks, |out, stack| out.list(stack, Encoder::frame));
        out.list(&self.facts, |out, (name, value)| {
            out.bytes(name);
            out.number(*value);
        });
        for stack in &self.stacks {
            out.list((0..).zip(stack).filter(|(_, frame)| frame.is_guessed).map(|(depth, _)| depth), Encoder::number);
        }
        out.0
    }

    pub fn read(data: &[u8]) -> Result<Manifest, String> {
        let mut input = Decoder(data);
        match input.number() {
            Some(version) if version != VERSION => {
                Err(format!("its format is version {version}, and this offsight reads {VERSION}"))
            }
            _ => input.manifest().ok_or_else(|| "its OFFSIGHT note is damaged".into()),
        }
    }
}
