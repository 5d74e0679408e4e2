// Tensors of a real libtorch.
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/imag.h>

int main() {
    at::Tensor t = at::arange(6, at::kFloat).reshape({2, 3}), turned = t.t(), one = t[1][2], flags = t.gt(3);
    at::Tensor odd = at::arange(8, at::kLong).reshape({2, 4}).slice(1, 1, 4, 2), spread = t[0].expand({2, 3});
    at::Tensor half = t.to(at::kHalf), brain = t.to(at::kBFloat16), waves = at::complex(t, t.neg());
    at::Tensor none = at::empty({0, 3}), meta = at::empty({2}, at::kMeta), negated = at::imag(waves.conj()), undefined;
    __builtin_trap();
}
