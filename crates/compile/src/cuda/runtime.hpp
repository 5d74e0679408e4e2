// What device code needs in order to run on the host. Each operation here has one right result, on any processor.
#define __OFFSIGHT_EXTERNAL __attribute__((device))
#define __OFFSIGHT_CODE __attribute__((device))
// clang has this attribute only for HIP.
#undef __managed__
#define __managed__ __attribute__((device))
// CUDA's C++ library marks deduction guides as the host's, which clang refuses. Unmarked code is the host's too.
#if __has_include(<cuda/std/__cccl/execution_space.h>)
#include <cuda/std/__cccl/execution_space.h>
#undef _CCCL_HOST
#define _CCCL_HOST
#endif

#define __OFFSIGHT_KEPT extern "C" __attribute__((device, used, nodebug))
extern "C" __attribute__((device)) void __offsight_gpu_code();

// A vtable or a function pointer in the dump leads to the GPU's machine code. The loaded object is within 64 MiB.
__OFFSIGHT_KEPT void __offsight_check_callee(const void *callee) {
    if ((unsigned long)callee - (unsigned long)&__offsight_check_callee + (1ul << 26) > 1ul << 27) __offsight_gpu_code();
}

// The code generator calls these by their C names. A dump has no C library.
__OFFSIGHT_KEPT void *__offsight_libc_memmove(char *to, const char *from, unsigned long size) {
    for (unsigned long i = 0; i < size; ++i) to[to < from ? i : size - 1 - i] = from[to < from ? i : size - 1 - i];
    return to;
}
__OFFSIGHT_KEPT void *__offsight_libc_memcpy(char *to, const char *from, unsigned long size) {
    return __offsight_libc_memmove(to, from, size);
}
__OFFSIGHT_KEPT void *__offsight_libc_memset(char *to, int byte, unsigned long size) {
    while (size) to[--size] = byte;
    return to;
}

// The GPU's conversions saturate, and take NaN to 0, or to the sign bit if a type has 64 bits.
template <class I, class F> __attribute__((device, nodebug)) I __offsight_saturate(F x) {
    const I sign = I(1ull << (8 * sizeof(I) - 1)), least = I(-1) < 0 ? sign : 0, most = ~least;
    return x != x ? (sizeof(I) == 8 || sizeof(F) == 8 ? sign : 0) : x <= F(least) ? least : x >= F(most) ? most : I(x);
}

// A sum rounded towards zero, from the nearest one and its exact error.
template <class Bits, class F> __attribute__((device, nodebug)) F __offsight_add_rz(F x, F y) {
    F sum = x + y, part = sum - x, error = (x - (sum - part)) + (y - part);
    bool overflows = __builtin_isinf(sum) && !__builtin_isinf(x) && !__builtin_isinf(y);
    bool is_too_large = overflows || (sum > 0 ? error < 0 : error > 0);
    return is_too_large ? __builtin_bit_cast(F, __builtin_bit_cast(Bits, sum) - 1) : sum;
}

// Each stands for the intrinsic `llvm.nvvm.NAME`, with underscores for its dots.
#define __OFFSIGHT_IS(type, name, parameters, value) __OFFSIGHT_KEPT type __offsight_nvvm_##name parameters { return value; }
#define __OFFSIGHT_ROUNDED(I, name, F, f) \
    __OFFSIGHT_IS(I, name##_rn, (F x), __offsight_saturate<I>(__builtin_rint##f(x))) \
    __OFFSIGHT_IS(I, name##_rz, (F x), __offsight_saturate<I>(__builtin_trunc##f(x))) \
    __OFFSIGHT_IS(I, name##_rm, (F x), __offsight_saturate<I>(__builtin_floor##f(x))) \
    __OFFSIGHT_IS(I, name##_rp, (F x), __offsight_saturate<I>(__builtin_ceil##f(x)))
#define __OFFSIGHT_EXACT(F, s, bits, f) \
    __OFFSIGHT_IS(F, add_rn_##s, (F x, F y), x + y) \
    __OFFSIGHT_IS(F, mul_rn_##s, (F x, F y), x * y) \
    __OFFSIGHT_IS(F, div_rn_##s, (F x, F y), x / y) \
    __OFFSIGHT_IS(F, rcp_rn_##s, (F x), 1 / x) \
    __OFFSIGHT_IS(F, fma_rn_##s, (F x, F y, F z), __builtin_fma##f(x, y, z)) \
    __OFFSIGHT_IS(F, sqrt_rn_##s, (F x), __builtin_sqrt##f(x)) \
    __OFFSIGHT_IS(F, fabs_##s, (F x), __builtin_fabs##f(x)) \
    __OFFSIGHT_IS(F, fabs_f##bits, (F x), __builtin_fabs##f(x)) \
    __OFFSIGHT_IS(F, floor_##s, (F x), __builtin_floor##f(x)) \
    __OFFSIGHT_IS(F, ceil_##s, (F x), __builtin_ceil##f(x)) \
    __OFFSIGHT_IS(F, trunc_##s, (F x), __builtin_trunc##f(x)) \
    __OFFSIGHT_IS(F, round_##s, (F x), __builtin_rint##f(x)) \
    __OFFSIGHT_IS(F, fmin_##s, (F x, F y), y != y || x < y || (x == y && __builtin_signbit(x)) ? x : y) \
    __OFFSIGHT_IS(F, fmax_##s, (F x, F y), y != y || x > y || (x == y && __builtin_signbit(y)) ? x : y) \
    __OFFSIGHT_IS(F, saturate_##s, (F x), x > 1 ? 1 : x > 0 ? x : 0) \
    __OFFSIGHT_IS(F, i2##s##_rn, (int x), x) \
    __OFFSIGHT_IS(F, ui2##s##_rn, (unsigned x), x) \
    __OFFSIGHT_IS(F, ll2##s##_rn, (long x), x) \
    __OFFSIGHT_IS(F, ull2##s##_rn, (unsigned long x), x) \
    __OFFSIGHT_ROUNDED(int, s##2i, F, f) \
    __OFFSIGHT_ROUNDED(unsigned, s##2ui, F, f) \
    __OFFSIGHT_ROUNDED(long, s##2ll, F, f) \
    __OFFSIGHT_ROUNDED(unsigned long, s##2ull, F, f)
__OFFSIGHT_EXACT(float, f, 32, f)
__OFFSIGHT_EXACT(double, d, 64, )
__OFFSIGHT_IS(float, add_rz_f, (float x, float y), __offsight_add_rz<unsigned>(x, y))
__OFFSIGHT_IS(double, add_rz_d, (double x, double y), __offsight_add_rz<unsigned long>(x, y))
// libdevice asks for __CUDA_ARCH, __CUDA_PREC_… and __CUDA_FTZ. These are nvcc's defaults; clang's are less exact.
__OFFSIGHT_IS(int, reflect, (const char *name), name[7] == 'A' ? __CUDA_ARCH__ : name[7] == 'P')
__OFFSIGHT_IS(float, sqrt_f, (float x), __builtin_sqrtf(x))
__OFFSIGHT_IS(float, d2f_rn, (double x), x)
__OFFSIGHT_IS(int, d2i_hi, (double x), __builtin_bit_cast(unsigned long, x) >> 32)
__OFFSIGHT_IS(int, d2i_lo, (double x), __builtin_bit_cast(unsigned long, x))
__OFFSIGHT_IS(double, lohi_i2d, (unsigned low, unsigned high), __builtin_bit_cast(double, (unsigned long)high << 32 | low))
__OFFSIGHT_IS(int, mulhi_i, (int x, int y), (long)x * y >> 32)
__OFFSIGHT_IS(unsigned, mulhi_ui, (unsigned x, unsigned y), (unsigned long)x * y >> 32)
__OFFSIGHT_IS(long, mulhi_ll, (long x, long y), (__int128)x * y >> 64)
__OFFSIGHT_IS(unsigned long, mulhi_ull, (unsigned long x, unsigned long y), (unsigned __int128)x * y >> 64)

// Each stands for a line of PTX in `cuda_fp16.h` or `cuda_bf16.h`, named in the same way.
__OFFSIGHT_KEPT float __offsight_ptx_cvt_f32_f16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
__OFFSIGHT_KEPT unsigned short __offsight_ptx_cvt_rn_f16_f32(float x) {
    return x != x ? 0x7fff : __builtin_bit_cast(unsigned short, (_Float16)x);
}
__OFFSIGHT_KEPT float __offsight_ptx_cvt_f32_bf16(unsigned short x) { return __builtin_bit_cast(float, (unsigned)x << 16); }
