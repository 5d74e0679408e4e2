#include <sycl/sycl.hpp>
struct Twice { float *x;
    void operator()(sycl::id<1> at) const {
        x[at] *= 2;
    }
};
int main(int, char **words) {
    sycl::queue q;
    size_t n = atoi(words[1]);
    float *x = sycl::malloc_shared<float>(n * n, q);
    q.parallel_for<class Fill>(sycl::range<2>(n, n), [=](sycl::id<2> at) {
        float r = 1.0f / (float(at[0] * n + at[1]) - 600);
        x[at[0] * n + at[1]] = r;
    }).wait();
    q.parallel_for(sycl::range<1>(n), Twice{x}).wait();
    q.parallel_for(sycl::nd_range<1>(4, 2), [=](sycl::nd_item<1> item) {
        int own = item.get_global_id(0) * 10;
        sycl::group_barrier(item.get_group());
        x[item.get_global_id(0)] = own;
    }).wait();
}
