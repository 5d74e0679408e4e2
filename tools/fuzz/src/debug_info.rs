//! Inputs that take the place of an executable's debug sections.

use std::io::Read;
use std::sync::LazyLock;

use gimli::{AttributeValue, EndianSlice, LittleEndian};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};
use offsight::Session;

use crate::fixtures::{self, explore, options, temporary};

const SECTION_HEADER_SIZE: usize = 64;
const LOCATION_LISTS_HEADER_SIZE: usize = 12;

struct Section {
    name: String,
    index: usize,
    content: Vec<u8>,
}

/// A program, its stop, and its debug and unwind sections.
struct Sample {
    executable: Vec<u8>,
    core: &'static str,
    sections: Vec<Section>,
}

static TOUR: LazyLock<Sample> = LazyLock::new(|| Sample::read("tour/tour", "tour/lambda.core"));
static OPTIMISED: LazyLock<Sample> =
    LazyLock::new(|| Sample::read("cpp_optimised/cpp_optimised", "cpp_optimised/registers.core"));

fn sections_in(executable: &[u8]) -> Vec<Section> {
    let file = ElfFile64::<Endianness>::parse(executable).unwrap();
    let wanted = file.sections().filter(|section| section.name().unwrap().starts_with(".debug_"));
    let inflated = wanted.map(|section| {
        let (packed, mut content) = (section.compressed_data().unwrap(), Vec::new());
        match packed.format {
            object::CompressionFormat::None => content.extend(packed.data),
            object::CompressionFormat::Zstandard => content = zstd::decode_all(packed.data).unwrap(),
            _ => drop(flate2::read::ZlibDecoder::new(packed.data).read_to_end(&mut content).unwrap()),
        }
        Section { name: section.name().unwrap().into(), index: section.index().0, content }
    });
    inflated.collect()
}

pub fn section_of(executable: &str, name: &str) -> Vec<u8> {
    sections_in(&fixtures::read(executable)).into_iter().find(|section| section.name == name).unwrap().content
}

impl Sample {
    fn read(executable: &str, core: &'static str) -> Sample {
        let executable = fixtures::read(&format!("fixtures/stops/{executable}"));
        Sample { sections: sections_in(&executable), executable, core }
    }

    fn content(&self, name: &str) -> &[u8] {
        self.sections.iter().find(|section| section.name == name).map_or(&[], |section| &section.content)
    }

    /// Opens the stop with other contents in the sections, which go uncompressed to the end of the file.
    fn explore_with(&self, mut content: impl FnMut(&Section) -> Vec<u8>) -> bool {
        let mut file = self.executable.clone();
        let headers = u64::from_le_bytes(file[40..48].try_into().unwrap()) as usize;
        for section in &self.sections {
            let (content, header) = (content(section), headers + section.index * SECTION_HEADER_SIZE);
            for (field, number) in [(8, 0), (24, file.len()), (32, content.len())] {
                file[header + field..][..8].copy_from_slice(&(number as u64).to_le_bytes());
            }
            file.extend(content);
        }
        let core = fixtures::path(&format!("fixtures/stops/{}", self.core));
        Session::open_core(&core, Some(&temporary("executable", &file)), &options()).is_ok_and(|mut session| {
            for text in ["counter", "sizeof(Circle)", "larger(1, 2)", "img::brightness(1L)", "Box<int>{}.get()"] {
                let _ = session.evaluate(text);
            }
            explore(&mut session)
        })
    }
}

/// The first byte chooses the program, and the rest is its sections one after the other.
pub fn all_sections() -> Vec<Vec<u8>> {
    let seed = |(sample, number): (&Sample, u8)| {
        std::iter::once(number).chain(sample.sections.iter().flat_map(|section| section.content.clone())).collect()
    };
    [&*TOUR, &*OPTIMISED].into_iter().zip(0..).map(seed).collect()
}

pub fn sections(input: &[u8]) -> bool {
    let Some((choice, mut rest)) = input.split_first() else { return false };
    let sample = if choice % 2 == 0 { &*TOUR } else { &*OPTIMISED };
    sample.explore_with(|section| rest.split_off(..section.content.len().min(rest.len())).unwrap().to_vec())
}

/// Where `.debug_info` refers to a location list, and every location expression that it leads to.
fn survey(sample: &Sample) -> gimli::Result<(Vec<usize>, Vec<Vec<u8>>)> {
    let dwarf = gimli::Dwarf::load(|id| gimli::Result::Ok(EndianSlice::new(sample.content(id.name()), LittleEndian)))?;
    let (mut references, mut expressions) = (Vec::new(), Vec::new());
    let unit = dwarf.unit(dwarf.units().next()?.unwrap())?;
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        for specification in abbreviation.attributes() {
            let (offset, attribute) = (entries.next_offset().0, entries.read_attribute(*specification)?);
            match attribute.value() {
                AttributeValue::Exprloc(expression) => expressions.push(expression.0.to_vec()),
                AttributeValue::LocationListsRef(list) => {
                    references.push(offset);
                    let mut list = dwarf.locations(&unit, list)?;
                    while let Some(entry) = list.next()? {
                        expressions.push(entry.data.0.to_vec());
                    }
                }
                _ => {}
            }
        }
    }
    Ok((references, expressions))
}

pub fn locations() -> Vec<Vec<u8>> {
    [&*TOUR, &*OPTIMISED].into_iter().flat_map(|sample| survey(sample).unwrap().1).collect()
}

/// Makes the input the location of every variable that had a list.
pub fn location(input: &[u8]) -> bool {
    static REFERENCES: LazyLock<Vec<usize>> = LazyLock::new(|| survey(&OPTIMISED).unwrap().0);
    let input = &input[..input.len().min(0x3fff)];
    OPTIMISED.explore_with(|section| {
        let mut content = section.content.clone();
        if section.name == ".debug_info" {
            for offset in &*REFERENCES {
                content[*offset..][..4].copy_from_slice(&(LOCATION_LISTS_HEADER_SIZE as u32).to_le_bytes());
            }
        } else if section.name == ".debug_loclists" {
            content.truncate(LOCATION_LISTS_HEADER_SIZE);
            content.extend([gimli::DW_LLE_default_location.0, input.len() as u8 | 0x80, (input.len() >> 7) as u8]);
            content.extend(input);
            content.push(gimli::DW_LLE_end_of_list.0);
        }
        content
    })
}
