// As much of CUDA C++ as our kernels and Burn's use, for g++. It includes little, since every kernel compiles it.
#pragma once

#include "fibres.h"

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))

using size_t = decltype(sizeof 0);
constexpr int warpSize = 32;

template <class To, class From> To bits(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

#define MATH(name)                                                                 \
    template <class... T> float name(T... x) { return __builtin_##name##f(x...); } \
    template <class... T> float name##f(T... x) { return __builtin_##name##f(x...); }
MATH(exp)
MATH(log)
MATH(log1p)
MATH(sqrt)
MATH(erf)
MATH(sin)
MATH(cos)
MATH(tanh)
MATH(pow)
MATH(fma)
MATH(fabs)
MATH(floor)
MATH(ceil)
MATH(trunc)
MATH(rint)
MATH(fmin)
MATH(fmax)
template <class T> T min(T a, T b) { return a != a || b < a ? b : a; }
template <class T> T max(T a, T b) { return a != a || b > a ? b : a; }
template <class T> T abs(T x) { return x < T(0) ? T(-x) : x; }
inline bool isnan(float x) { return x != x; }
inline bool isinf(float x) { return __builtin_isinf(x); }
inline float rsqrt(float x) { return 1 / sqrt(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }

// Rounded to the nearest, and from a tie to the even.
struct __nv_bfloat16 {
    unsigned short high;
    __nv_bfloat16() = default;
    __nv_bfloat16(float x)
        : high(x != x ? 0x7fff : (bits<unsigned>(x) + 0x7fff + (bits<unsigned>(x) >> 16 & 1)) >> 16) {}
    operator float() const { return bits<float>((unsigned)high << 16); }
};

inline void __syncthreads() { wait_for_block(); }
inline void __syncwarp() { wait_for_warp(); }
inline unsigned __activemask() { return ~0u; }

template <class T> T atomicAdd(T* place, T value) {
    T before = *place;
    return *place += value, before;
}

template <class T> T __shfl_sync(unsigned, T value, unsigned lane) {
    lane_values[own_thread] = bits<unsigned long long>(value);
    wait_for_warp();
    value = lane < 32 ? bits<T>(lane_values[own_thread / 32 * 32 + lane]) : value;
    return wait_for_warp(), value;
}
template <class T> T __shfl_xor_sync(unsigned all, T value, unsigned by) {
    return __shfl_sync(all, value, own_thread % 32 ^ by);
}
template <class T> T __shfl_up_sync(unsigned all, T value, unsigned by) {
    return __shfl_sync(all, value, own_thread % 32 - by);
}
template <class T> T __shfl_down_sync(unsigned all, T value, unsigned by) {
    return __shfl_sync(all, value, own_thread % 32 + by);
}

// A warp's first thread holds each whole fragment.
namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision {
struct tf32;
}

// Rounded to the nearest, and from a tie away from zero.
inline float __float_to_tf32(float x) { return x != x ? x : bits<float>((bits<unsigned>(x) + 0x1000) & ~0x1fffu); }

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
    static constexpr int rows = __is_same(Use, matrix_b) ? K : M, columns = __is_same(Use, matrix_a) ? K : N;
    float cells[rows][columns];
};

// Calls `visit` for each cell and its place in memory, which must be aligned as the hardware demands.
template <class F, class T, class Visit> void each(F& fragment, T* values, unsigned stride, bool by_rows, Visit visit) {
    if (own_thread % 32) return;
    if ((size_t)values % 32 || stride * sizeof(T) % 16) __builtin_trap();
    for (int i = 0; i < F::rows; i++) {
        for (int j = 0; j < F::columns; j++)
            visit(fragment.cells[i][j], values[by_rows ? i * stride + j : j * stride + i]);
    }
}

template <class F> void fill_fragment(F& fragment, float value) {
    if (own_thread % 32) return;
    for (auto& row : fragment.cells) {
        for (float& cell : row) cell = value;
    }
}

// The hardware ignores the bits that TF32 lacks.
template <class Use, int M, int N, int K, class Kind, class Layout, class T>
void load_matrix_sync(fragment<Use, M, N, K, Kind, Layout>& to, const T* values, unsigned stride) {
    auto load = [](float& cell, float value) { cell = bits<float>(bits<unsigned>(value) & ~0x1fffu); };
    each(to, values, stride, __is_same(Layout, row_major), load);
}

template <class F> void store_matrix_sync(float* values, const F& from, unsigned stride, layout_t layout) {
    each(from, values, stride, layout == mem_row_major, [](float cell, float& value) { value = cell; });
}

using Row = float __attribute__((vector_size(64), aligned(4)));

template <class C, class A, class B> void mma_sync(C& d, const A& a, const B& b, const C& c) {
    static_assert(sizeof d.cells[0] == sizeof(Row));
    for (int i = 0; own_thread % 32 == 0 && i < C::rows; i++) {
        Row sum = *(const Row*)c.cells[i];
        for (int k = 0; k < A::columns; k++) sum += a.cells[i][k] * *(const Row*)b.cells[k];
        *(Row*)d.cells[i] = sum;
    }
}

}  // namespace nvcuda::wmma

// The driver is given a pointer to each parameter.
template <class... T> struct Copies {
    Copies(void**) {}
    template <class Kernel, class... Before> void call(Kernel kernel, Before&... before) { kernel(before...); }
};

template <class T, class... Rest> struct Copies<T, Rest...> {
    T first;
    Copies<Rest...> rest;
    Copies(void** parameters) : first(*(T*)*parameters), rest(parameters + 1) {}
    template <class Kernel, class... Before> void call(Kernel kernel, Before&... before) {
        rest.call(kernel, before..., first);
    }
};

template <class... T> Copies<T...>* copies_for(void (*)(T...));
template <class C> void* copy_as(C*, void** parameters) { return new C(parameters); }

#define EXPORT(kernel)                                                \
    using Own = decltype(copies_for(kernel));                         \
    extern "C" const Exported exported = {                            \
        [](void** parameters) { return copy_as(Own(), parameters); }, \
        [](void* copies) { Own(copies)->call(kernel); },              \
        [](void* copies) { delete Own(copies); },                     \
    };
