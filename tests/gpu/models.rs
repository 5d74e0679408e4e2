//! libcu++, Thrust and the runtime's types, as nvcc describes them.

use crate::dump::open;
use crate::variables::{check, refused};

#[test]
fn libcudacxx_shares_the_standards_models() {
    let mut session = open("blur-debug");
    let cases = [
        ("near", "{220, 221, 222}"),
        ("taps[2] + taps.back()", "30"),
        ("ids", "{3, 1, 4, 1, 5, 9, 2, 6}"),
        ("ids.subspan(4).front() + ids.size()", "13"),
        ("cuda::std::min(gid, 7)", "7"),
    ];
    check(&mut session, "blur", &cases);
    refused(&mut session, "ids[8]", "out-of-range", "8");
}

#[test]
fn mdspan_and_thrusts_pointers_read_global_memory() {
    let cases = [
        ("op.op.grid(2, 3)", "119"),
        ("op.op.grid.size() + op.op.grid.extent(0)", "54"),
        ("op.op.columns(7, 2)", "123"),
        ("op.op.columns.stride(1)", "8"),
        ("op.op.first[5]", "105"),
        ("*(op.op.first + 2) * 2", "204"),
        ("thrust::raw_pointer_cast(op.op.first)[37]", "137"),
        ("*(float4 *)op.op.first.get()", "{x = 100, y = 101, z = 102, w = 103}"),
    ];
    check(&mut open("library"), "static_kernel", &cases);
}

#[test]
fn small_floats_tuples_and_vectors_have_values() {
    let cases = [
        ("half", "34.25"),
        ("brain * brain", "1368"),
        ("(float)half * 4 - point.x", "100"),
        ("__half2float(half + half)", "68.5"),
        ("wave.imag()", "37"),
        ("cuda::std::get<1>(pair)", "0.75"),
        ("make_float3(1, 2.5, point.z)", "{x = 1, y = 2.5, z = -1.5}"),
        ("__float_as_uint(point.z) == 0xbfc00000", "true"),
    ];
    check(&mut open("library"), "operator()", &cases);
}

#[test]
fn maths_that_a_gpu_may_round_otherwise_has_no_model() {
    let mut session = open("blur-debug");
    assert_eq!(session.evaluate("exp(salt / 100.0)").unwrap_err().code, "needs-gpu");
    assert_eq!(session.evaluate("sqrt(salt * 0 + 6.25)").unwrap().value, "2.5");
}
