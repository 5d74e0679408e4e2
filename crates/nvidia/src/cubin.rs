//! One cubin.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use offsight_image::{Bytes, Elf, Image};

use crate::container::{Container, Kind, Symbol};
use crate::dwarf::Tree;
use crate::instruction::SIZE;
use crate::unwinding::Tables;
use crate::{ARCHITECTURE, Instruction, Unwinding, build, built_in, inlining, locations, nvcc, parameters, rewritten};
use offsight_target::Build;

pub struct Cubin {
    name: PathBuf,
    container: Container,
    /// The ELF file with symbols alone.
    outline: Arc<Image>,
    rewritten: OnceLock<(Arc<Image>, Option<String>)>,
    tables: OnceLock<Tables>,
    build: OnceLock<Build>,
}

fn image_of(name: PathBuf, file: Vec<u8>) -> Result<Arc<Image>, String> {
    let elf = Elf::parse(file.into()).map_err(|why| why.to_string())?;
    Ok(Arc::new(Image::new(name, elf, Arc::default()).for_gpu(&ARCHITECTURE)))
}

/// A cubin as a compiler wrote it, and the way from an address of its code to the offset that NVIDIA's tools show.
pub fn open_binary(name: PathBuf, bytes: Bytes) -> Option<(Arc<Image>, impl Fn(u64) -> Option<u64> + Send + Sync)> {
    let cubin = Cubin::parse(name, bytes).ok()?;
    let image = if cubin.has_lines() { cubin.image() } else { cubin.outline() };
    Some((image, move |address| cubin.section_offset(address)))
}

impl Cubin {
    /// A cubin as a compiler wrote it. Its sections are given addresses that do not overlap.
    pub fn parse(name: PathBuf, bytes: Bytes) -> Result<Cubin, String> {
        Cubin::new(name, Container::parse(&bytes, false)?)
    }

    /// A cubin that the driver has relocated, as in a dump.
    pub fn loaded(name: PathBuf, bytes: Bytes) -> Result<Cubin, String> {
        Cubin::new(name, Container::parse(&bytes, true)?)
    }

    fn new(name: PathBuf, container: Container) -> Result<Cubin, String> {
        let outline = image_of(name.clone(), rewritten::elf(&container, &[]))?;
        Ok(Cubin {
            name,
            container,
            outline,
            rewritten: OnceLock::new(),
            tables: OnceLock::new(),
            build: OnceLock::new(),
        })
    }

    /// Whether it was built with `-lineinfo` at least.
    pub fn has_lines(&self) -> bool {
        !self.container.section(".debug_line").is_empty()
    }

    pub fn build(&self) -> &Build {
        self.build.get_or_init(|| build::of(&self.container))
    }

    /// The symbols alone, which cost little.
    pub fn outline(&self) -> Arc<Image> {
        self.outline.clone()
    }

    /// The symbols, lines and DWARF, as an ordinary binary has them.
    ///
    /// A unit that stands in for debug info that the compiler did not write is marked `DW_AT_artificial`.
    pub fn image(&self) -> Arc<Image> {
        self.rewritten().0.clone()
    }

    /// Why [`Cubin::image`] lacks some of the debug info that the cubin has.
    pub fn damage(&self) -> Option<&str> {
        self.rewritten().1.as_deref()
    }

    fn rewritten(&self) -> &(Arc<Image>, Option<String>) {
        self.rewritten.get_or_init(|| {
            let cubin = &self.container;
            let (mut tree, damage) = match Tree::read(cubin) {
                Ok(tree) => (tree, None),
                Err(why) => (Tree::default(), Some(format!("its DWARF cannot be read: {why}"))),
            };
            locations::rewrite(&mut tree, cubin);
            inlining::add_functions(&mut tree, cubin);
            built_in::add_symbols(&mut tree, cubin);
            nvcc::restore(&mut tree, cubin);
            built_in::add_coordinates(&mut tree);
            built_in::add_vector_types(&mut tree);
            let written = tree.write();
            let mut sections: Vec<(&str, &[u8])> = written.iter().map(|(name, data)| (*name, &data[..])).collect();
            sections.extend([".debug_line", ".debug_line_str"].map(|name| (name, cubin.section(name))));
            match image_of(self.name.clone(), rewritten::elf(cubin, &sections)) {
                Ok(image) => (image, damage),
                Err(why) => (self.outline(), Some(why)),
            }
        })
    }

    /// The offset of an address in its code section, which is what symbols and disassemblers show.
    pub fn section_offset(&self, address: u64) -> Option<u64> {
        Some(address - self.container.code_section_at(address)?.range.start)
    }

    /// The `__shared__` variables that the kernel at this address has, with their offsets in a block's shared memory.
    pub fn shared_variables(&self, kernel: u64) -> impl Iterator<Item = (&str, Range<u64>)> {
        let (cubin, kernel) = (&self.container, self.container.function_at(kernel).map(|kernel| &*kernel.name));
        let own = cubin.symbols.iter().filter(move |symbol| {
            let section = cubin.sections.get(usize::from(symbol.raw.st_shndx.get(object::LittleEndian).0));
            // A section that names no kernel holds what several kernels use.
            let owner = section.and_then(|section| section.name.strip_prefix(".nv.shared."));
            symbol.kind == Kind::Shared && (owner.is_none() || owner == kernel)
        });
        own.map(|symbol| (&*symbol.name, symbol.range.clone()))
    }

    /// The machine code from an address to the end of its section. The driver's last patches may be missing.
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        let section = self.container.code_section_at(address)?;
        section.data.get((address - section.range.start) as usize..)
    }

    /// The address and the machine code of the section that holds an address.
    pub fn code_around(&self, address: u64) -> Option<(u64, &[u8])> {
        self.container.code_section_at(address).map(|section| (section.range.start, &*section.data))
    }

    fn kernel_at(&self, entry: u64) -> Option<&Symbol> {
        self.container.symbols.iter().find(|symbol| symbol.kind == Kind::Kernel && symbol.range.start == entry)
    }

    /// Where the parameters of the kernel at this address lie, counted from the first.
    pub fn parameters(&self, entry: u64) -> Option<Vec<Range<usize>>> {
        parameters::of(&self.container, &self.kernel_at(entry)?.name)
    }

    /// Whether a cubin that was never loaded has the same kernel as this one has at an address.
    pub fn has_same_kernel(&self, entry: u64, other: &Bytes) -> bool {
        let compare = || {
            let (own, other) = (self.kernel_at(entry)?, Container::parse(other, false).ok()?);
            let theirs = other.symbols.iter().find(|symbol| symbol.kind == Kind::Kernel && symbol.name == own.name)?;
            let plain = |code: &[u8]| -> Vec<u128> {
                let all = code.chunks(SIZE as usize).filter_map(|bytes| Instruction::at(bytes, 0));
                all.map(Instruction::without_address).collect()
            };
            Some(plain(self.container.code_of(own)) == plain(other.code_of(theirs)))
        };
        compare().unwrap_or(false)
    }

    #[cfg(test)]
    pub fn all_code(&self) -> impl Iterator<Item = &[u8]> {
        self.container.sections.iter().filter(|section| section.is_code).map(|section| &*section.data)
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        Instruction::at(self.code_at(address)?, 0)
    }

    /// How to find the caller's registers at this address. Each address is worked out once.
    pub fn unwinding(&self, address: u64) -> Option<Arc<Unwinding>> {
        let section = || self.container.section(".debug_frame");
        self.tables.get_or_init(|| Tables::index(section())).at(address, section)
    }
}
