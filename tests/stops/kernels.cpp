// Kernels of several shapes. The argument picks one, and in it one work-item stores through a wild index.
#include <sycl/sycl.hpp>

#include <string>

constexpr int count = 1024, faulty = 700;

struct Physics {
    double dt;
    int steps;
    float weights[3];
};

struct Grid {
    long *cells;
    int rows, columns;
};

struct Scatter {
    const long *to;
    long *out;
    short bias;
    Physics physics;

    void operator()(sycl::item<1> item) const { out[to[item.get_id(0)]] = bias + physics.steps * item.get_range(0); }
};

struct Tag {
    char letters[3];
};

struct Offset {
    int amount;
};

struct Shift : Offset {
    sycl::accessor<long> cells;
    const long *to;
    Tag tags[2];

    void operator()(sycl::id<1> at) const { cells[to[at]] = amount + tags[at[0] % 2].letters[1]; }
};

struct Tally {
    const long *to;
    long *out;
    mutable int calls;

    void operator()(sycl::id<1> at) const {
        calls += 5;
        out[to[at]] = calls;
    }
};

void put(long *out, long where, long what) { out[where] = what; }

int main(int argc, char **argv) {
    const std::string shape = argv[1];
    sycl::queue queue;
    long *to = sycl::malloc_shared<long>(count, queue), *out = sycl::malloc_shared<long>(count, queue);
    for (int i = 0; i < count; i++) to[i] = i == faulty ? 1L << 36 : i, out[i] = 0;
    int width = 39 + argc;
    float scale = 1.25f * argc;
    bool is_odd = argc % 2 == 0;
    char tag = 'o' + argc;
    Physics physics{0.125 * argc, 5 + argc, {1.5f, 2.5f, 3.5f}};
    Grid grid{out, 14 + argc, 62 + argc};

    if (shape == "pointers") {
        queue.parallel_for(sycl::range<1>(count), [=](sycl::id<1> at) {
            out[to[at]] = at[0] * width + scale + (is_odd ? tag : 0);
        });
    } else if (shape == "rounded") {
        queue.parallel_for(sycl::range<1>(count + 7), [=](sycl::id<1> at) {
            if (at[0] < count) put(out, to[at], width);
        });
    } else if (shape == "structs") {
        queue.parallel_for(sycl::range<1>(count), [=](sycl::id<1> at) {
            double sum = 0;
            for (int step = 0; step < physics.steps; step++) sum += physics.dt * physics.weights[step % 3];
            grid.cells[to[at]] = sum + grid.rows * grid.columns;
        });
    } else if (shape == "functor") {
        queue.parallel_for(sycl::range<1>(count), Scatter{to, out, short(argc - 5), physics});
    } else if (shape == "plane") {
        queue.parallel_for(sycl::range<2>(16, 64), [=](sycl::item<2> item) {
            out[to[item[0] * 64 + item[1]]] = width;
        });
    } else if (shape == "accessors") {
        sycl::buffer<long, 2> places(to, sycl::range<2>(16, 64));
        sycl::buffer<long> results(out, sycl::range<1>(count));
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor from(places, handler, sycl::range<2>(8, 32), sycl::id<2>(4, 32), sycl::read_only);
            sycl::accessor into(results, handler, sycl::write_only);
            handler.parallel_for(sycl::range<2>(8, 32), [=](sycl::id<2> at) { into[from[at]] = width; });
        });
    } else if (shape == "barrier") {
        queue.submit([&](sycl::handler &handler) {
            sycl::local_accessor<long> tile(65, handler);
            handler.parallel_for(sycl::nd_range<1>(count, 64), [=](sycl::nd_item<1> item) {
                size_t own = item.get_local_id(0), size = item.get_local_range(0);
                int twice = 2 * width, fixed = 9, parity = 0, mixed = own + width;
                const size_t start = item.get_group(0) * size;
                const long seen = to[start + own] >> 37;
                if (own % 2) parity = 1;
                tile[63 - own] = to[item.get_global_id(0)];
                sycl::group_barrier(item.get_group());
                out[tile[63 - own]] = width + own;
            });
        });
    } else if (shape == "blocks") {
        queue.submit([&](sycl::handler &handler) {
            sycl::local_accessor<long, 2> tile({4, 16}, handler);
            handler.parallel_for(sycl::nd_range<2>({16, 64}, {4, 16}), [=](sycl::nd_item<2> item) {
                tile[item.get_local_id(0)][item.get_local_id(1)] = to[item.get_global_linear_id()];
                sycl::group_barrier(item.get_group());
                out[tile[item.get_local_id(0)][item.get_local_id(1)]] = width + tile[0][1];
            });
        });
    } else if (shape == "tiles") {
        queue.parallel_for(sycl::nd_range<2>({16, 64}, {4, 8}), [=](sycl::nd_item<2> item) {
            size_t linear = item.get_global_linear_id();
            out[to[linear]] = width + item.get_local_id(1);
        });
    } else if (shape == "single") {
        queue.single_task([=] {
            for (int i = 0; i < count; i++) out[to[i]] += width;
        });
    } else if (shape == "mutated") {
        queue.parallel_for(sycl::range<1>(count), [=](sycl::id<1> at) {
            auto inner = [=, width = width + 100](long where) mutable { out[where] = width += where; };
            inner(to[at]);
        });
    } else if (shape == "moved") {
        queue.parallel_for(sycl::range<1>(count - 64), [=](sycl::id<1> at) {
            at[0] += 64;
            out[to[at]] = width;
        });
    } else if (shape == "locals") {
        queue.parallel_for(sycl::range<1>(count), [=](size_t index) {
            const size_t next = index + 1;
            const int twice = 2 * width;
            long total = width;
            total += to[index] % 7;
            out[to[index]] = total + next + twice;
        });
    } else if (shape == "padded") {
        Tag label{{tag, 'b', 'c'}};
        sycl::float4 lanes{1, 2, scale, 4};
        sycl::half small = scale;
        int row[3] = {argc, 20, 30};
        queue.parallel_for(sycl::range<1>(count), [=](sycl::item<1> item) {
            size_t at = item;
            if (sizeof(char) == 2) out[0] = width;
            float sum = tag + label.letters[at % 3] + physics.dt + is_odd + lanes[at % 4] + float(small) + row[at % 3];
            out[to[at]] = sum;
        });
    } else if (shape == "derived") {
        sycl::buffer<long> results(out, sycl::range<1>(count));
        queue.submit([&](sycl::handler &handler) {
            handler.parallel_for(sycl::range<1>(count), Shift{{width}, {results, handler}, to, {{"ab"}, {"cd"}}});
        });
    } else if (shape == "tally") {
        queue.parallel_for(sycl::range<1>(count), Tally{to, out, argc});
    } else if (shape == "wrapped") {
        auto store = [=](size_t where) { out[to[where]] = width; };
        queue.parallel_for(sycl::range<1>(count), [=](sycl::id<1> at) { store(at[0] ^ 1); });
    }
    queue.wait();
}
