// What the kernels that pivot on a static plan share; pivoting.rs says how they work.

template <class R> R magnitude(R x) { return fabs(x); }
template <class R> R magnitude(Complex<R> z) { return fabs(z.re) + fabs(z.im); }
template <class R> R square(R x) { return x * x; }
template <class R> R square(Complex<R> z) { return z.re * z.re + z.im * z.im; }

// The lane whose magnitude is the largest, among those that compete. Magnitudes that agree to 18 bits count as equal.
inline u32 largest_lane(bool competes, float size) {
    const u32 key = competes ? (__float_as_uint(size) & ~(WARP - 1)) | lane() : 0;
#if __CUDA_ARCH__ >= 800
    // One instruction in place of five shuffles, on the chain from each pivot to the next.
    return __reduce_max_sync(ALL_LANES, key) % WARP;
#else
    return max_over_lanes(key) % WARP;
#endif
}

inline float infinity() { return __int_as_float(0x7f800000); }

// Tests the entries c of a factor that one thread finds.
struct Examiner {
    u64* failures;
    // The bits of the largest |c|², as an f32. A failure counts as infinite.
    u32* growth;
    float largest = 0;

    // The entry in a row of the front and a column of the factor, or zero if it fails.
    template <class S, class R> S admit(S entry, R bound, u32 row, u32 column) {
        const R size = square(entry);
        largest = fmaxf(largest, size);
        if (!(size > bound)) return entry;
        largest = infinity();
        const u32 hash = (row ^ column * 0x9e3779b9u) * 0x85ebca6bu >> 16;
        const float score = float(size) * (1 + hash * (15.0f / 65536));
        atomicMax(failures + column, u64(__float_as_uint(score) | 1) << 32 | row);
        return S{};
    }

    // The whole warp calls this at the end.
    void report() const {
        const u32 bits = max_over_lanes(__float_as_uint(largest));
        if (lane() == 0 && bits > load_fresh(growth)) atomicMax(growth, bits);
    }
};
