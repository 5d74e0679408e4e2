//! Each container, built here around small SPIR-V modules.

use std::io::Write;
use std::path::Path;

use offsight_offload::{DeviceImage, Skipped, device_images};

fn text(text: &str) -> Vec<u32> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize((bytes.len() + 1).next_multiple_of(4), 0);
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// A kernel that runs line 5 of `a.cpp`, calls `helper`, and has line 9 of `inlined` in it.
fn spirv(kernel: &str) -> Vec<u8> {
    let named = |id: u32, name: &str| [vec![id], text(name)].concat();
    let debug = |id: u32, kind: u32, operands: &[u32]| (12, [&[0, id, 1, kind], operands].concat());
    let instructions: Vec<(u32, Vec<u32>)> = vec![
        (11, named(1, "OpenCL.DebugInfo.100")),
        (14, vec![2, 2]),
        (15, [vec![6], named(10, kernel)].concat()),
        (7, named(2, "./a.cpp")),
        (7, named(3, "inlined")),
        (5, named(11, "helper")),
        debug(20, 20, &[3, 0, 0, 8, 0, 0, 3]),
        debug(21, 25, &[5, 22]),
        (54, vec![0, 10, 0, 0]),
        (248, vec![30]),
        (8, vec![2, 5, 0]),
        (57, vec![0, 31, 11]),
        debug(32, 23, &[20, 21]),
        (8, vec![2, 9, 0]),
        (253, vec![]),
        (56, vec![]),
        (54, vec![0, 11, 0, 0]),
        (248, vec![33]),
        (253, vec![]),
        (56, vec![]),
    ];
    let body = instructions.into_iter().flat_map(|(opcode, rest)| [vec![(rest.len() as u32 + 1) << 16 | opcode], rest]);
    [0x0723_0203, 0x1_0000, 0, 40, 0].into_iter().chain(body.flatten()).flat_map(u32::to_le_bytes).collect()
}

/// Little-endian fields, each with its width.
fn fields(fields: &[(usize, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|(value, width)| value.to_le_bytes().into_iter().take(*width)).collect()
}

fn bundle(images: &[Vec<u8>]) -> Vec<u8> {
    let id = "hipv4-amdgcn-amd-amdhsa--gfx90a";
    let mut data = [b"__CLANG_OFFLOAD_BUNDLE__".to_vec(), fields(&[(images.len(), 8)])].concat();
    let mut offset = data.len() + images.len() * (24 + id.len());
    for image in images {
        data.extend(fields(&[(offset, 8), (image.len(), 8), (id.len(), 8)]).into_iter().chain(id.bytes()));
        offset += image.len();
    }
    [data, images.concat()].concat()
}

fn compressed_bundle(version: usize, is_zstd: bool, plain: &[u8]) -> Vec<u8> {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(plain).unwrap();
    let packed = if is_zstd { zstd::bulk::compress(plain, 1) } else { zlib.finish() }.unwrap();
    let sizes = match version {
        1 => fields(&[(plain.len(), 4)]),
        2 => fields(&[(24 + packed.len(), 4), (plain.len(), 4)]),
        _ => fields(&[(32 + packed.len(), 8), (plain.len(), 8)]),
    };
    [b"CCOB".to_vec(), fields(&[(version, 2), (is_zstd.into(), 2)]), sizes, vec![0; 8], packed].concat()
}

fn fatbin_entry(kind: usize, flags: usize, packed: &[u8], plain_size: usize) -> Vec<u8> {
    let sizes = fields(&[(kind, 4), (64, 4), (packed.len(), 8), (packed.len(), 4), (0, 8)]);
    [sizes, fields(&[(90, 4), (0, 8), (flags, 8), (0, 8), (plain_size, 8)]), packed.to_vec()].concat()
}

fn fatbin(entries: &[Vec<u8>]) -> Vec<u8> {
    [fields(&[(0xBA55_ED50, 4), (1, 2), (16, 2), (entries.concat().len(), 8)]), entries.concat()].concat()
}

fn offload_binary(image: &[u8]) -> Vec<u8> {
    let header = fields(&[(0xAD10_FF10, 4), (1, 4), (72 + image.len(), 8), (32, 8), (40, 8)]);
    [header, fields(&[(1, 2), (1, 2), (0, 4), (72, 8), (0, 8), (72, 8), (image.len(), 8)]), image.to_vec()].concat()
}

fn read(data: Vec<u8>) -> Vec<Result<DeviceImage, Skipped>> {
    device_images(Path::new("app"), &data.into(), &Default::default()).collect()
}

/// Each image's kernel, or why it was skipped.
fn kernels(data: Vec<u8>) -> Vec<String> {
    read(data).into_iter().map(|image| image.map_or_else(|it| it.why, |it| it.kernels.into_iter().collect())).collect()
}

#[test]
fn spirv_has_lines_calls_and_inlined_copies() {
    let image = read(spirv("blur")).remove(0).unwrap();
    let outline = image.outline().unwrap();
    let routines: Vec<_> = outline.routines.iter().map(|it| (&*it.symbol, &it.lines[..], it.inlined_into)).collect();
    assert_eq!(routines, [("blur", &[(0, 5)][..], None), ("inlined", &[(0, 9)], Some(0)), ("helper", &[], None)]);
    assert_eq!((&*image.arch, &outline.routines[0].callees[..]), ("spirv64", &[1, 2][..]));
}

#[test]
fn bundles_follow_each_other_in_every_version_and_compression() {
    for (version, is_zstd) in [(1, false), (1, true), (2, false), (2, true), (3, false), (3, true)] {
        let packed = |name| compressed_bundle(version, is_zstd, &bundle(&[spirv(name)]));
        let section = [bundle(&[spirv("a"), spirv("b")]), vec![0; 100], packed("c"), vec![0; 7], packed("d")].concat();
        assert_eq!(kernels(section), ["a", "b", "c", "d"], "version {version}");
    }
}

#[test]
fn fatbin_entries_are_plain_lz4_or_zstd() {
    let size = spirv("a").len();
    let lz4 = fatbin_entry(2, 0x2000, &lz4_flex::block::compress(&spirv("b")), size);
    let zstd = fatbin_entry(2, 0x8000, &zstd::bulk::compress(&spirv("c"), 1).unwrap(), size);
    assert_eq!(
        kernels([fatbin(&[]), fatbin(&[fatbin_entry(2, 0, &spirv("a"), 0), lz4, zstd])].concat()),
        ["a", "b", "c"]
    );
}

#[test]
fn ptx_counts_only_without_a_cubin() {
    let source =
        ".extern .func (.param .b32 r) vprintf\n(\n);\n.visible .entry blur(\n)\n{\n.loc 1 7 3\n}\n.file 1 \"a.cu\"";
    let ptx = fatbin_entry(1, 0, source.as_bytes(), 0);
    assert_eq!(kernels(fatbin(&[ptx.clone(), fatbin_entry(2, 0, &spirv("a"), 0)])), ["a"]);
    let image = read(fatbin(&[ptx])).remove(0).unwrap();
    let [blur] = &image.outline().unwrap().routines[..] else { panic!("a declaration has no code") };
    assert_eq!((&*image.arch, &*blur.symbol, &blur.lines[..]), ("compute_90", "blur", &[(0, 7)][..]));
}

#[test]
fn an_offload_binary_may_hold_another_container() {
    let nested = offload_binary(&compressed_bundle(3, true, &bundle(&[spirv("b")])));
    assert_eq!(kernels([offload_binary(&spirv("a")), nested].concat()), ["a", "b"]);
}

#[test]
fn reading_goes_on_after_what_is_damaged_or_unknown() {
    let images = [b"BC\xC0\xDE".to_vec(), b"text".to_vec(), spirv("a")[..30].to_vec(), spirv("b")];
    let found = kernels([compressed_bundle(9, true, b"new"), bundle(&images)].concat());
    let expected = ["its version, 9, is unknown", "LLVM bitcode", "its format is unknown", "cut short", "b"];
    assert!(found.len() == 5 && found.iter().zip(expected).all(|(found, it)| found.contains(it)), "{found:?}");
}

#[test]
fn inflation_is_bounded() {
    assert!(kernels(fatbin(&[fatbin_entry(2, 0x8000, &[0; 64], 1 << 40)]))[0].contains("over the limit"));
    let twice = compressed_bundle(3, true, &compressed_bundle(3, true, &bundle(&[spirv("a")])));
    assert_eq!(kernels(twice), ["its containers nest too deeply"]);
}

#[test]
fn a_bundle_that_fails_its_checksum_is_skipped() {
    let mut packed = compressed_bundle(3, false, &bundle(&[spirv("a")]));
    *packed.last_mut().unwrap() ^= 1;
    assert_eq!(kernels(packed), ["it does not inflate"]);
}

#[test]
fn a_container_that_is_cut_short_warns_and_one_with_a_wrong_byte_does_not_panic() {
    let image = spirv("a");
    let lz4 = fatbin(&[fatbin_entry(2, 0x2000, &lz4_flex::block::compress(&image), image.len())]);
    for whole in
        [bundle(&[spirv("a")]), compressed_bundle(3, true, &bundle(&[spirv("a")])), lz4, offload_binary(&image)]
    {
        for at in 24..whole.len() {
            assert!(read(whole[..at].to_vec()).iter().any(Result::is_err), "cut at {at}");
        }
        for (at, byte) in (0..whole.len()).flat_map(|at| [(at, 0), (at, 0xff)]) {
            let mut damaged = whole.clone();
            damaged[at] = byte;
            read(damaged);
        }
    }
}
