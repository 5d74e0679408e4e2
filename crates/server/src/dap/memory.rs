//! `readMemory`, `disassemble` and `modules`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use offsight_report::text::hex;
use offsight_workspace::{AssemblyLine, Context, Frame, ModuleInfo, Variables, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{Failure, Reply};
use super::program::Program;
use super::threads::Seen;

const MAX_READ: u64 = 16 << 20;
/// How far a gap is searched for its end. A snapshot's may end at any byte.
const MAX_GAP: u64 = 64 << 10;
const MAX_INSTRUCTIONS: u64 = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    memory_reference: String,
    #[serde(default)]
    offset: i64,
}

#[derive(Deserialize)]
pub struct Reading {
    #[serde(flatten)]
    location: Location,
    count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disassembly {
    #[serde(flatten)]
    location: Location,
    #[serde(default)]
    instruction_offset: i64,
    instruction_count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModulePage {
    start_module: usize,
    /// 0 means all.
    module_count: usize,
}

/// An address, with its thread's id if that has memory of its own, as a lane or a rank does.
pub fn reference(program: &Program, seen: &Seen, address: u64) -> String {
    if program.threads.has_common_memory(seen) { hex(address) } else { format!("{address:#x}@{}", seen.thread) }
}

impl Location {
    fn resolve(&self, program: &mut Program) -> Result<(Frame, u64), Failure> {
        let first = program.threads.ranks.as_ref().map_or("1", |_| "");
        // In a job, an address alone is nobody's.
        let (digits, thread) = self.memory_reference.split_once('@').unwrap_or((&self.memory_reference, first));
        let start = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |it| u64::from_str_radix(it, 16));
        let address = start.ok().and_then(|start| start.checked_add_signed(self.offset));
        let wrong =
            || Failure::invalid(format!("there is no address at `{}`, with that offset", self.memory_reference));
        let (address, thread) = address.zip(thread.parse().ok()).ok_or_else(wrong)?;
        Ok((program.threads.home(thread)?.frame, address))
    }
}

pub fn read(program: &mut Program, Reading { location, count }: Reading) -> Reply {
    let (frame, address) = location.resolve(program)?;
    let count = count.min(MAX_READ).min(u64::MAX - address);
    Context::enter(&frame, &Variables::new(), |context| {
        let (target, mut bytes) = (context.target(), vec![0; count as usize]);
        while !bytes.is_empty()
            && let Err(missing) = target.read(address, &mut bytes)
        {
            bytes.truncate((missing.address.saturating_sub(address) as usize).min(bytes.len() - 1));
        }
        let rest = (address + bytes.len() as u64..address + count).take(MAX_GAP as usize);
        let gap = rest.take_while(|at| target.read(*at, &mut [0]).is_err()).count();
        Ok(json!({ "address": hex(address), "data": STANDARD.encode(bytes), "unreadableBytes": gap }))
    })
}

/// The protocol wants exactly as many instructions as were asked for, with a filler where there is none.
pub fn disassemble(program: &mut Program, request: Disassembly) -> Reply {
    let (first, count) = (request.instruction_offset, request.instruction_count);
    if first.unsigned_abs().max(count) > MAX_INSTRUCTIONS {
        return Err(Failure::invalid(format!("a request may reach {MAX_INSTRUCTIONS} instructions far")));
    }
    let ((frame, address), end) = (request.location.resolve(program)?, first + count as i64);
    let lines = frame.disassemble(address, first.min(0).unsigned_abs() as usize, end.max(1) as u16)?;
    let origin = lines.partition_point(|line| line.address <= address) as i64 - 1;
    let describe = |line: &AssemblyLine| {
        let mut instruction = json!({ "address": hex(line.address), "instruction": escape(&line.text) });
        line.place.iter().for_each(|place| instruction["symbol"] = json!(escape(place)));
        instruction
    };
    let instruction = |index: i64| {
        let nearest = index.min(lines.len() as i64 - 1).max(0);
        match lines.get(nearest as usize) {
            Some(line) if nearest == index => describe(line),
            line => {
                let beside = line.map_or(address, |line| line.address).saturating_add_signed(index - nearest);
                json!({ "address": hex(beside), "instruction": "??" })
            }
        }
    };
    Ok(json!({ "instructions": (origin + first..origin + end).map(instruction).collect::<Value>() }))
}

pub fn modules(program: &mut Program, ModulePage { start_module, module_count }: ModulePage) -> Reply {
    let all = program.frame_or_global(None)?.frame.stop().modules();
    let describe = |(module, id): (&ModuleInfo, usize)| {
        let name = module.path.file_name().unwrap_or(module.path.as_os_str());
        let mut described = json!({ "id": id, "name": escape(&name.to_string_lossy()) });
        let status = module.debug_file.as_ref().map_or_else(ToString::to_string, |_| "debug info is loaded".into());
        let path = |file: &std::path::Path| program.dialect.path(file).filter(|_| file.is_file());
        let fields = [
            ("path", path(&module.path)),
            ("version", module.build_id.clone()),
            ("symbolStatus", Some(status)),
            ("symbolFilePath", module.debug_file.as_deref().ok().and_then(path)),
        ];
        for (field, text) in fields.into_iter().filter_map(|(field, text)| Some((field, text?))) {
            described[field] = json!(text);
        }
        described
    };
    let page = all.iter().zip(1..).skip(start_module).take(if module_count == 0 { all.len() } else { module_count });
    Ok(json!({ "modules": page.map(describe).collect::<Value>(), "totalModules": all.len() }))
}
