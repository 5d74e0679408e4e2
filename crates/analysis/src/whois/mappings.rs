//! The live mappings of OpenMP's `target`, from the table that LLVM's `libomptarget` keeps for each device.

use std::ops::Range;
use std::path::PathBuf;

use offsight_target::Target;

use super::{Identity, IdentityKind};
use offsight_workspace::{Context, Error};

/// The library exports no data. This function starts by taking the address of the plugin manager's pointer.
const ANCHOR: &str = "ompx_dump_mapping_tables";
/// The offset in a device of its `std::set`'s header: colour, root, first node, last node and size.
const SET_HEADER: u64 = 0x60;
const MAX_DEVICES: u64 = 1024;
const MAX_MAPPINGS: u64 = 1 << 20;
const MAX_NAME: u64 = 4096;

/// A range of the host's memory that has a copy on a device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// As the map clause has it, such as `data[4:12]`, unescaped. Without `-g` there is none.
    pub name: Option<String>,
    /// The file of the variable's declaration.
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<u32>,
    /// OpenMP's number for the device.
    pub device: u32,
    /// The bytes on the host.
    pub host: Range<u64>,
    /// Their copy.
    pub on_device: Range<u64>,
    /// How many constructs keep it alive. `None` if it lasts for good, as a `declare target` variable's does.
    pub references: Option<u64>,
}

impl Mapping {
    /// The matching address on the other side.
    pub fn counterpart(&self, address: u64) -> Option<u64> {
        let across = |from: &Range<u64>, to: &Range<u64>| {
            from.contains(&address).then(|| to.start.wrapping_add(address - from.start))
        };
        across(&self.host, &self.on_device).or_else(|| across(&self.on_device, &self.host))
    }
}

fn unknown_layout(why: &str) -> Error {
    Error::new(
        format!("the table of `libomptarget` is being changed, is damaged, or has an unknown layout: {why}"),
        "run the program with LIBOMPTARGET_INFO=8, which prints each change to the table",
    )
}

fn require(holds: bool, otherwise: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(unknown_layout(otherwise)) }
}

struct Table<'a>(&'a dyn Target);

impl Table<'_> {
    fn words<const COUNT: usize>(&self, address: u64) -> Result<[u64; COUNT], Error> {
        let mut bytes = [[0; 8]; COUNT];
        let is_read =
            address.checked_add(8 * COUNT as u64).is_some() && self.0.read(address, bytes.as_flattened_mut()).is_ok();
        let cause = || format!("the table of `libomptarget` leads to {address:#x}, which cannot be read");
        is_read.then(|| bytes.map(u64::from_le_bytes)).ok_or_else(|| Error::new(cause(), "use a whole core, or --pid"))
    }

    fn text(&self, address: u64) -> Option<String> {
        let mut bytes = Vec::new();
        for at in address..address.saturating_add(MAX_NAME) {
            let mut byte = [0];
            self.0.read(at, &mut byte).ok()?;
            if byte == [0] {
                return Some(String::from_utf8_lossy(&bytes).into_owned());
            }
            bytes.extend(byte);
        }
        None
    }

    fn record(&self, device: u32, key: u64, address: u64) -> Result<Mapping, Error> {
        let [_base, begin, end, name, allocation, copy, counts] = self.words(address)?;
        require(key == begin && begin <= end, "a key is not its record's host address")?;
        let copy_end = copy.checked_add(end - begin).filter(|_| allocation <= copy);
        let copy_end = copy_end.ok_or_else(|| unknown_layout("a device's range is outside its allocation"))?;
        let [dynamic, held] = self.words(counts)?;
        let references = (dynamic != u64::MAX && held != u64::MAX).then(|| dynamic.saturating_add(held));
        let (name, file, line) = self.text(name).as_deref().map(split_name).unwrap_or_default();
        Ok(Mapping { name, file, line, device, host: begin..end, on_device: copy..copy_end, references })
    }

    /// In the order of their host addresses.
    fn of_device(&self, number: u32, device: u64) -> Result<Vec<Mapping>, Error> {
        let header = device.wrapping_add(SET_HEADER);
        let ([id], [_, root, first, _, size]) = (self.words(device)?, self.words(header)?);
        require(id as u32 == number, "a device does not start with its number")?;
        require(size <= MAX_MAPPINGS && (root != 0 || first == header), "a device has no set where one belongs")?;
        let (mut found, mut pending) = (Vec::new(), vec![(root, header)]);
        while let Some((node, above)) = pending.pop() {
            if node != 0 {
                let [_colour, parent, left, right, key, record] = self.words(node)?;
                require(parent == above && (found.len() as u64) < size, "the nodes do not form a tree of its size")?;
                found.push(self.record(number, key, record)?);
                pending.extend([(left, node), (right, node)]);
            }
        }
        require(found.len() as u64 == size, "it has fewer records than it counts")?;
        found.sort_by_key(|mapping| mapping.host.start);
        Ok(found)
    }
}

/// `;data[4:12];maps.cpp;18;10;;`, or a global's bare name.
fn split_name(text: &str) -> (Option<String>, Option<PathBuf>, Option<u32>) {
    let Some(fields) = text.strip_prefix(';').and_then(|rest| rest.strip_suffix(";;")) else {
        return (Some(offsight_image::demangle_name(text)).filter(|name| !name.is_empty()), None, None);
    };
    let (name, place) = fields.split_once(';').unwrap_or((fields, ""));
    let mut place = place.rsplitn(3, ';').skip(1);
    let line = place.next().and_then(|line| line.parse().ok()).filter(|line| *line > 0);
    let name = Some(name.to_string()).filter(|name| line.is_some() || name != "unknown");
    (name, place.next().filter(|_| line.is_some()).map(PathBuf::from), line)
}

pub fn mappings(context: &Context<'_>) -> Result<Vec<Mapping>, Error> {
    let absent = || {
        let cause = "no running `libomptarget` was found, and only that runtime's mappings can be read";
        Error::new(cause, "give a core or a process of a program that clang built with -fopenmp-targets")
    };
    Ok(mapping_table(context)?.ok_or_else(absent)?.into_iter().map(|mapping| declared(context, mapping)).collect())
}

fn mapping_table(context: &Context<'_>) -> Result<Option<Vec<Mapping>>, Error> {
    let target = context.target();
    let runtime = target.modules().iter().find(|module| module.image.file_name().starts_with("libomptarget.so"));
    let Some(runtime) = runtime.filter(|_| !target.threads().is_empty()) else { return Ok(None) };
    require(context.process.machine.link_register.is_none(), "only its code for x86-64 is known")?;
    let anchor = runtime.image.exported_symbol(ANCHOR).map(|symbol| symbol.address.wrapping_add(runtime.bias));
    let code = anchor.and_then(|address| context.process.routine_at(address));
    let code = code.ok_or_else(|| unknown_layout(&format!("it has no `{ANCHOR}`")))?;
    // The function loops over the manager's devices: a pointer, and after it a 32-bit length.
    let is_list = |(offset, size): &(u64, usize)| {
        *size == 8 && *offset > 0 && code.member_loads().any(|load| load == (offset.wrapping_add(8), 4))
    };
    let found = code.first_address_taken().zip(code.member_loads().find(is_list));
    let (pointer, (list, _)) = found.ok_or_else(|| unknown_layout("its code does not show where the devices are"))?;

    let table = Table(target);
    let [manager] = table.words(pointer)?;
    let [devices, count] = if manager == 0 { [0, 0] } else { table.words(manager.wrapping_add(list))? };
    require(u64::from(count as u32) <= MAX_DEVICES, "it counts too many devices")?;
    let mut all = Vec::new();
    for number in 0..count as u32 {
        let [device] = table.words(devices.wrapping_add(8 * u64::from(number)))?;
        all.extend(table.of_device(number, device)?);
        require(all.len() as u64 <= MAX_MAPPINGS, "it has more than a million records")?;
    }
    Ok(Some(all))
}

/// A global's record has no line, so that comes from the debug info.
fn declared(context: &Context<'_>, mut mapping: Mapping) -> Mapping {
    if mapping.line.is_none() && context.process.symbol_at(mapping.host.start).is_some() {
        let ownership = context.evaluator().ownership(mapping.host.start, None, None);
        let place = ownership.ok().filter(|it| !it.is_indirect).and_then(|ownership| ownership.declared_at);
        (mapping.file, mapping.line) = place.map(|place| (place.file, place.line)).unzip();
    }
    mapping
}

pub(super) fn mapped_identity(context: &Context<'_>, address: u64) -> Result<Option<Identity>, Error> {
    let mut all = mapping_table(context)?.into_iter().flatten();
    Ok(all.find(|mapping| mapping.counterpart(address).is_some()).map(|mapping| {
        let mapping = declared(context, mapping);
        let start = if mapping.host.contains(&address) { mapping.host.start } else { mapping.on_device.start };
        let name = mapping.name.clone().unwrap_or_else(|| "an unnamed mapping".into());
        let named = Identity::new(address, IdentityKind::Mapping, name, address - start);
        Identity { file: mapping.file.clone(), line: mapping.line, mapping: Some(mapping), ..named }
    }))
}

#[cfg(test)]
mod tests {
    use super::split_name;

    #[test]
    fn a_name_has_its_declaration_unless_it_is_a_global_or_unknown() {
        assert_eq!(split_name(";a[0:n];x;y.cpp;18;10;;"), (Some("a[0:n]".into()), Some("x;y.cpp".into()), Some(18)));
        assert_eq!(split_name("_ZN3app5gBiasE"), (Some("app::gBias".into()), None, None));
        assert_eq!(split_name(";unknown;unknown;0;0;;"), (None, None, None));
    }
}
