//! Tensors of a real libtorch, which has no debug info.

use std::ops::ControlFlow;

use offsight::Scan;

use crate::common::{refusal, tools, value};
use crate::program::Program;

const SOURCE: &str = "
    #include <ATen/core/Tensor.h>
    #include <ATen/ops/arange.h>
    #include <ATen/ops/complex.h>
    #include <ATen/ops/empty.h>
    #include <ATen/ops/imag.h>
    int main() {
        at::Tensor t = at::arange(6, at::kFloat).reshape({2, 3}), turned = t.t(), one = t[1][2], flags = t.gt(3);
        at::Tensor odd = at::arange(8, at::kLong).reshape({2, 4}).slice(1, 1, 4, 2), half = t[0].div(4).to(at::kHalf);
        at::Tensor deep = at::arange(2, at::kInt).reshape({1, 1, 1, 1, 1, 2}), none = at::empty({0, 3}), undefined;
        at::Tensor meta = at::empty({2}, at::kMeta), negated = at::imag(at::complex(t, t).conj()), sparse = t.to_sparse();
        auto cells = turned.accessor<float, 2>();
        auto packed = t.packed_accessor32<float, 2>();
        HERE
    }";

#[test]
#[ignore = "needs g++, libtorch and gdb"]
fn a_tensor_is_an_array_of_its_own_type_and_rank() {
    let root = tools::toolchain("libtorch").display().to_string();
    let libraries =
        format!("-L{root}/lib -Wl,-rpath,{root}/lib,--no-as-needed,--allow-shlib-undefined -ltorch_cpu -lc10");
    let program = Program::new(&format!("g++ -std=c++20 -I{root}/include {libraries}"), SOURCE);
    let tensor = |dtype: &str, sizes: &str, strides: &str, elements: &str| {
        format!(
            "{{dtype = {dtype}, device = cpu, sizes = {{{sizes}}}, strides = {{{strides}}}, elements = {elements}}}"
        )
    };
    let not_stored = "<the stored elements are not the tensor's, as after a lazy `conj()`>";
    program.shows(&[
        ("turned", &tensor("Float", "3, 2", "1, 3", "{{0, 3}, {1, 4}, {2, 5}}")),
        ("one", &tensor("Float", "", "", "5")),
        ("odd", &tensor("Long", "2, 2", "4, 2", "{{1, 3}, {5, 7}}")),
        ("flags[1]", &tensor("Bool", "3", "1", "{false, true, true}")),
        ("half", &tensor("Half", "3", "1", "{0, 0.25, 0.5}")),
        ("deep", &tensor("Int", "1, 1, 1, 1, 1, 2", "2, 2, 2, 2, 2, 1", "{{{{{{0, 1}}}}}}")),
        ("none", &tensor("Float", "0, 3", "3, 1", "{}")),
        ("negated", &tensor("Float", "2, 3", "6, 2", not_stored)),
        ("undefined", "undefined"),
        ("meta[0].item<float>()", "the elements are not in the host's memory"),
        ("cells", "{{0, 3}, {1, 4}, {2, 5}}"),
        ("packed[1]", "{3, 4, 5}"),
        ("t[2]", "index 2 is out of range: the bound is 2"),
    ]);
    program.gives(&[
        "turned[-1][1].item<float>()",
        "odd[1][0].item<int>()",
        "half[2].item<double>()",
        "turned.size(-1) * 100 + turned.stride(1) * 10 + deep.dim()",
        "odd.numel() + odd.sizes()[1] + undefined.numel()",
        "odd.data_ptr<long>()[2]",
        "odd.scalar_type() == c10::ScalarType::Long && !meta.is_cpu()",
        "cells[2][0]",
        // The model does not fit it, and the program has this function.
        "sparse.dim()",
    ]);
    let mut stop = program.stop();
    assert_eq!(refusal(&mut stop, "negated[1][1].item<float>()").code, "unknown-layout");
    assert_eq!(value(&mut stop, "t[1][1].item<float>()"), "4");
    let mut values = |scan: Scan| {
        let mut values = Vec::new();
        let each = |_: &_, cell: offsight::ScanCell| {
            values.push(cell.value.unwrap());
            ControlFlow::Continue(())
        };
        stop.scan_values(&scan, each).map(|_| values.join(" ")).unwrap()
    };
    assert_eq!(values(Scan::new("turned")), "0 3 1 4 2 5");
    assert_eq!(values(Scan::new("half")), "0 0.25 0.5");
    assert_eq!(values(Scan::new("odd[i][1].item<long>()").over("i in 0..odd.size(0)")), "3 7");
}
