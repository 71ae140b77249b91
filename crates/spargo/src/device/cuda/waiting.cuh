// Passing numbers between the warps of one launch, with no flags and no barriers.
//
// An array starts full of one reserved NaN, whose bits are all set. A reader polls an element until it
// holds anything else. The launch is cooperative, and a warp waits only for work that comes before its
// own, so every wait ends. One that lasts about a minute all the same is given up and reported.

constexpr u32 PATIENCE = 1 << 27;

template <class R> R pending();
template <> inline float pending() { return __int_as_float(-1); }
template <> inline double pending() { return __longlong_as_double(-1); }
inline bool is_pending(float x) { return __float_as_int(x) == -1; }
inline bool is_pending(double x) { return __double_as_longlong(x) == -1; }
template <class R> R ordinary_nan() { return __int_as_float(0x7fc00000); }

// A lone block's warps meet in their multiprocessor's cache, which is several times nearer than L2.
#define AT_SCOPE(operation, rest, ...)                                       \
    if (gridDim.x == 1) asm volatile(operation ".cta.global" rest __VA_ARGS__ : "memory"); \
    else asm volatile(operation ".gpu.global" rest __VA_ARGS__ : "memory")

inline void peek(float& x, const float* at) { AT_SCOPE("ld.relaxed", ".f32 %0, [%1];", : "=f"(x) : "l"(at)); }
inline void peek(double& x, const double* at) { AT_SCOPE("ld.relaxed", ".f64 %0, [%1];", : "=d"(x) : "l"(at)); }
inline void post(float* at, float x) { AT_SCOPE("st.relaxed", ".f32 [%0], %1;", : : "l"(at), "f"(x)); }
inline void post(double* at, double x) { AT_SCOPE("st.relaxed", ".f64 [%0], %1;", : : "l"(at), "d"(x)); }

// After this sees a published value, it also sees whatever the publisher wrote before its fence.
inline void acquire(float& x, const float* at) { AT_SCOPE("ld.acquire", ".f32 %0, [%1];", : "=f"(x) : "l"(at)); }
inline void acquire(double& x, const double* at) { AT_SCOPE("ld.acquire", ".f64 %0, [%1];", : "=d"(x) : "l"(at)); }

// A computed NaN may have any bits, so the reserved one is replaced.
template <class R> void publish(R* at, R x) { post(at, is_pending(x) ? ordinary_nan<R>() : x); }

// One warp's waits. Once it has given one up, it waits no more.
struct Waiter {
    u32* stalled;
    u32 patience = PATIENCE;

    bool gives_up(u32 polls) {
        if (polls < patience) return false;
        *stalled = 1, patience = 0;
        return true;
    }

    // x[n] = *address(n) for each x[n] that is pending, once all the warp's have been published.
    template <class R, int N, class Address> void await(R (&x)[N], Address address) {
        for (u32 polls = 0; !gives_up(polls); ++polls) {
            bool waiting = false;
            UNROLL for (int n = 0; n < N; ++n) if (is_pending(x[n])) peek(x[n], address(n));
            UNROLL for (int n = 0; n < N; ++n) waiting |= is_pending(x[n]);
            if (!__any_sync(ALL_LANES, waiting)) return;
        }
    }
};
