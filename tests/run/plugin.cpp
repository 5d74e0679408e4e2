int calls = 10;

template <int N> void part(int caller) { calls += caller * N; }

void single(int caller) { calls += caller; }

extern "C" void entry(int caller) {
    single(caller);
    part<0>(caller), part<1>(0), part<2>(0), part<3>(0), part<4>(0), part<5>(0);
}

static int early = (single(0), 0);
