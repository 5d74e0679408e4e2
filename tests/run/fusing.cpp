#include <sycl/sycl.hpp>

template <class T> T twice(T half) { T whole = half + half; return whole; }

int main() {
    sycl::queue queue;
    float *data = sycl::malloc_shared<float>(32, queue), *out = sycl::malloc_shared<float>(32, queue);
    for (int i = 0; i < 32; i++) data[i] = 1.0f / (i + 3);
    queue.parallel_for(16, [=](sycl::id<1> at) {
        const float *volatile p = data + at[0];
        volatile float *volatile own = out + at[0];
        *own = p[0] * p[1] - p[2] * p[3];
        own[16] = p[0];
    }).wait();
}
