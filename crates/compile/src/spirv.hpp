// The SPIR-V instructions that SYCL's headers call in device code, for a kernel's function that runs on the host.
namespace __offsight_spirv {
template <class T> struct Lanes {
    using Lane = T;
    static constexpr int count = 1;
    static T get(T value, int) { return value; }
    static void set(T &value, int, T lane) { value = lane; }
};
template <class T, int N> struct Lanes<T __attribute__((ext_vector_type(N)))> {
    using Lane = T;
    using Vector = T __attribute__((ext_vector_type(N)));
    static constexpr int count = N;
    static T get(Vector value, int i) { return value[i]; }
    static void set(Vector &value, int i, T lane) { value[i] = lane; }
};
template <class T> auto lane(T value, int i) { return Lanes<T>::get(value, i); }

template <class F, class T, class... More> T each(F compute, T first, More... more) {
    T result = first;
    for (int i = 0; i < Lanes<T>::count; ++i) Lanes<T>::set(result, i, compute(lane(first, i), lane(more, i)...));
    return result;
}

template <class T> auto dot(T a, T b) {
    typename Lanes<T>::Lane sum = 0;
    for (int i = 0; i < Lanes<T>::count; ++i) sum += lane(a, i) * lane(b, i);
    return sum;
}
template <class T> auto length(T a) { return typename Lanes<T>::Lane(__builtin_sqrt(dot(a, a))); }
}

#define __OFFSIGHT_EACH(name, parameters, value) \
    template <class T, class... More> T __spirv_ocl_##name(T first, More... more) { \
        return __offsight_spirv::each([] parameters { return value; }, first, more...); \
    }
#define __OFFSIGHT_1(name) __OFFSIGHT_EACH(name, (double x), __builtin_##name(x))
#define __OFFSIGHT_2(name) __OFFSIGHT_EACH(name, (double x, double y), __builtin_##name(x, y))
__OFFSIGHT_1(acos) __OFFSIGHT_1(acosh) __OFFSIGHT_1(asin) __OFFSIGHT_1(asinh) __OFFSIGHT_1(atan) __OFFSIGHT_1(atanh)
__OFFSIGHT_1(cbrt) __OFFSIGHT_1(ceil) __OFFSIGHT_1(cos) __OFFSIGHT_1(cosh) __OFFSIGHT_1(erf) __OFFSIGHT_1(erfc)
__OFFSIGHT_1(exp) __OFFSIGHT_1(exp2) __OFFSIGHT_1(expm1) __OFFSIGHT_1(fabs) __OFFSIGHT_1(floor) __OFFSIGHT_1(log)
__OFFSIGHT_1(log10) __OFFSIGHT_1(log1p) __OFFSIGHT_1(log2) __OFFSIGHT_1(logb) __OFFSIGHT_1(rint) __OFFSIGHT_1(round)
__OFFSIGHT_1(sin) __OFFSIGHT_1(sinh) __OFFSIGHT_1(sqrt) __OFFSIGHT_1(tan) __OFFSIGHT_1(tanh) __OFFSIGHT_1(tgamma)
__OFFSIGHT_1(trunc) __OFFSIGHT_2(atan2) __OFFSIGHT_2(copysign) __OFFSIGHT_2(fdim) __OFFSIGHT_2(fmax) __OFFSIGHT_2(fmin)
__OFFSIGHT_2(fmod) __OFFSIGHT_2(hypot) __OFFSIGHT_2(pow) __OFFSIGHT_2(remainder)
__OFFSIGHT_EACH(exp10, (double x), __builtin_pow(10, x))
__OFFSIGHT_EACH(rsqrt, (double x), 1 / __builtin_sqrt(x))
__OFFSIGHT_EACH(pown, (double x, double n), __builtin_pow(x, n))
__OFFSIGHT_EACH(fma, (double x, double y, double z), __builtin_fma(x, y, z))
__OFFSIGHT_EACH(mad, (auto x, auto y, auto z), x * y + z)
__OFFSIGHT_EACH(mix, (auto x, auto y, auto a), x + (y - x) * a)
__OFFSIGHT_EACH(step, (double edge, double x), x < edge ? 0 : 1)
__OFFSIGHT_EACH(fclamp, (double x, double low, double high), __builtin_fmin(__builtin_fmax(x, low), high))
__OFFSIGHT_EACH(fmax_common, (auto x, auto y), x < y ? y : x)
__OFFSIGHT_EACH(fmin_common, (auto x, auto y), y < x ? y : x)
__OFFSIGHT_EACH(s_max, (auto x, auto y), x < y ? y : x)
__OFFSIGHT_EACH(u_max, (auto x, auto y), x < y ? y : x)
__OFFSIGHT_EACH(s_min, (auto x, auto y), y < x ? y : x)
__OFFSIGHT_EACH(u_min, (auto x, auto y), y < x ? y : x)
__OFFSIGHT_EACH(s_clamp, (auto x, auto low, auto high), x < low ? low : high < x ? high : x)
__OFFSIGHT_EACH(u_clamp, (auto x, auto low, auto high), x < low ? low : high < x ? high : x)
__OFFSIGHT_EACH(s_abs, (auto x), x < 0 ? -x : x)
__OFFSIGHT_EACH(u_abs, (auto x), x)
#undef __OFFSIGHT_1
#undef __OFFSIGHT_2
#undef __OFFSIGHT_EACH

template <class T> auto __spirv_Dot(T a, T b) { return __offsight_spirv::dot(a, b); }
template <class T> auto __spirv_ocl_length(T a) { return __offsight_spirv::length(a); }
template <class T> auto __spirv_ocl_distance(T a, T b) { return __offsight_spirv::length<T>(a - b); }
template <class T> T __spirv_ocl_normalize(T a) {
    auto length = __offsight_spirv::length(a);
    return length == 0 ? a : a / length;
}
template <class T> T __spirv_ocl_cross(T a, T b) {
    T result = 0;
    for (int i = 0; i < 3; ++i) result[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
    return result;
}
