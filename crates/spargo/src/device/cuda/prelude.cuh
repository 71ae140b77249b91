// What every kernel starts from. No toolkit header is used, so NVRTC alone can compile them.

using u32 = unsigned int;
using u64 = unsigned long long;

#define KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__) void
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;
constexpr u32 NONE = 0xffffffff;

template <class R> constexpr R EPSILON = sizeof(R) == 4 ? 0x1p-23 : 0x1p-52;

template <class R> struct Complex {
    R re, im;
    Complex() = default;
    // As an aggregate, `Complex{x}` would do; but NVRTC 13.0 can then leave the imaginary part undefined.
    Complex(R re, R im = 0) : re(re), im(im) {}
    template <class S> Complex(Complex<S> z) : re(z.re), im(z.im) {}
    Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
    Complex operator*(R x) const { return {re * x, im * x}; }
    Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
    Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
    void operator*=(Complex z) { *this = *this * z; }
    void operator-=(Complex z) { re -= z.re, im -= z.im; }
    void operator+=(Complex z) { re += z.re, im += z.im; }
    bool operator==(Complex z) const { return re == z.re && im == z.im; }
};

struct Half {
    unsigned short bits;
    Half() = default;
    Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
    operator float() const {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
        return x;
    }
};

// The upper half of a float, rounded to even.
struct BrainFloat {
    unsigned short bits;
    BrainFloat() = default;
    BrainFloat(float x) {
        const u32 whole = __float_as_uint(x);
        bits = isnan(x) ? 0x7fff : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
    }
    operator float() const { return __uint_as_float(u32(bits) << 16); }
};

template <class To, class R> To as(R x) { return x; }
template <class To, class R> To as(Complex<R> z) { return {decltype(To::re)(z.re), decltype(To::re)(z.im)}; }
template <class R> R real(R x) { return x; }
template <class R> R real(Complex<R> z) { return z.re; }
template <class R> R conj(R x) { return x; }
template <class R> Complex<R> conj(Complex<R> z) { return {z.re, -z.im}; }
template <class R> bool isfinite(Complex<R> z) { return isfinite(z.re) && isfinite(z.im); }
template <class R> R modulus(R x) { return fabs(x); }
template <class R> R modulus(Complex<R> z) { return hypot(z.re, z.im); }

// x / y, also where the square of a complex y is out of range.
template <class R> R quotient(R x, R y) { return x / y; }
template <class R> Complex<R> quotient(Complex<R> x, Complex<R> y) {
    const R scale = 1 / modulus(y);
    return x * (conj(y) * scale) * scale;
}

// Loads what will not be needed again, so that it leaves the caches first.
template <class R> R load_once(const R* from) { return __ldcs(from); }
template <class R> Complex<R> load_once(const Complex<R>* from) { return *from; }

// Loads what no thread of this launch writes.
template <class R> R load_constant(const R* from) { return __ldg(from); }
template <class R> Complex<R> load_constant(const Complex<R>* from) { return {__ldg(&from->re), __ldg(&from->im)}; }

// Loads what another multiprocessor may have written, past this one's cache.
template <class R> R load_fresh(const R* from) { return __ldcg(from); }
template <class R> Complex<R> load_fresh(const Complex<R>* from) { return {__ldcg(&from->re), __ldcg(&from->im)}; }

template <class R> R from_lane(R x, u32 lane) { return __shfl_sync(ALL_LANES, x, lane); }
template <class R> Complex<R> from_lane(Complex<R> z, u32 lane) { return {from_lane(z.re, lane), from_lane(z.im, lane)}; }

inline u32 lane() { return threadIdx.x % WARP; }
inline u64 thread_in_grid() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
inline u64 threads_in_grid() { return u64(gridDim.x) * blockDim.x; }

// Merges over each aligned run of `lanes` lanes, a power of two, in a fixed order.
template <class T, class Merge> T over_lanes(T x, Merge merge, u32 lanes = WARP) {
    for (u32 distance = lanes / 2; distance > 0; distance /= 2) x = merge(x, from_lane(x, lane() ^ distance));
    return x;
}

template <class T> T sum_over_lanes(T x, u32 lanes = WARP) { return over_lanes(x, [](T a, T b) { return a + b; }, lanes); }
inline u32 max_over_lanes(u32 x) { return over_lanes(x, [](u32 a, u32 b) { return max(a, b); }); }

// The sum over this lane and the earlier ones.
inline u32 sum_through_lane(u32 x) {
    for (u32 distance = 1; distance < WARP; distance *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, x, distance);
        if (lane() >= distance) x += earlier;
    }
    return x;
}

// The sum of `x` over the earlier threads of a block of N, and in `total` over all.
template <u32 N> u32 sum_before_thread(u32 x, u32& total) {
    __shared__ u32 of_warp[N / WARP];
    u32 through = sum_through_lane(x);
    __syncthreads();
    if (lane() == WARP - 1) of_warp[threadIdx.x / WARP] = through;
    __syncthreads();
    total = 0;
    for (u32 warp = 0; warp < N / WARP; warp++) {
        if (warp == threadIdx.x / WARP) through += total;
        total += of_warp[warp];
    }
    return through - x;
}

// The first position in [begin, end) of an ascending array whose element is not below `key`.
inline u32 lower_bound(const u32* sorted, u32 begin, u32 end, u32 key) {
    while (begin < end) {
        const u32 middle = begin + (end - begin) / 2;
        if (sorted[middle] < key) begin = middle + 1;
        else end = middle;
    }
    return begin;
}

// The row of the entry at a position, among compressed rows with these offsets.
inline u32 row_containing(const u32* offsets, u32 rows, u32 position) { return lower_bound(offsets, 1, rows, position + 1) - 1; }

// Where `key` is in [begin, end) of a strictly ascending array, or NONE. It is no further from either
// end than its value is from that end's, which settles the search at once in a dense row.
inline u32 find(const u32* sorted, u32 begin, u32 end, u32 key) {
    if (begin >= end) return NONE;
    const u32 first = sorted[begin], last = sorted[end - 1], span = end - 1 - begin;
    if (key < first || key > last) return NONE;
    const u32 at = lower_bound(sorted, end - 1 - min(span, last - key), begin + min(span, key - first), key);
    return sorted[at] == key ? at : NONE;
}
