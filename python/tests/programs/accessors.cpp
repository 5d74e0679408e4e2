// Accessors to a part of a buffer, and SYCL's own types of elements.
#include <sycl/sycl.hpp>

int main() {
    int data[6][8];
    for (int i = 0; i < 48; ++i) data[i / 8][i % 8] = i;
    sycl::half halves[2] = {0.5f, -3.0f};
    sycl::float3 triples[2] = {{1, 2, 3}, {4, 5, 6}};
    sycl::buffer<int, 2> buffer(&data[0][0], sycl::range<2>(6, 8));
    sycl::queue().submit([&](sycl::handler &handler) {
        sycl::accessor inKernel(buffer, handler, sycl::range<2>(2, 3), sycl::id<2>(1, 4));
        handler.single_task([=] {
            inKernel[0][0] += 0; // KERNEL
        });
    }).wait();
    sycl::host_accessor onHost(buffer, sycl::range<2>(3, 2), sycl::id<2>(2, 5), sycl::read_only);
    return onHost[0][0] - 21; // HOST
}
