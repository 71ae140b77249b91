// Passing numbers between the warps of one launch, with no flags and no barriers.
//
// An array starts full of one reserved NaN, whose bits are all set. A reader polls an element until it
// holds anything else. The launch is cooperative or hands out work by ticket, and a warp waits only for
// work that comes before its own, so every wait ends.
// One that lasts about a minute all the same is given up and reported.

constexpr u32 PATIENCE = 1 << 27;

// The general form is that of a complex number, whose parts are published one by one.
template <class C> C pending() { return {pending<decltype(C::re)>(), pending<decltype(C::re)>()}; }
template <> inline float pending() { return __int_as_float(-1); }
template <> inline double pending() { return __longlong_as_double(-1); }
inline bool is_pending(float x) { return __float_as_int(x) == -1; }
inline bool is_pending(double x) { return __double2hiint(x) == -1; }
template <class R> bool is_pending(Complex<R> z) { return is_pending(z.re) | is_pending(z.im); }
template <class R> R ordinary_nan() { return __int_as_float(0x7fc00000); }

// Where warps meet. A lone block's do in their multiprocessor's cache, which is several times nearer than L2.
// A load overwrites its operand in place, so that several conditional ones are in flight at once.
#define DEFINE_ACCESS(R, type, reg, scope)                                                                \
    static void peek(R& x, const R* at) { asm volatile("ld.relaxed." scope ".global." type " %0, [%1];" : "+" reg(x) : "l"(at) : "memory"); } \
    static void acquire(R& x, const R* at) { asm volatile("ld.acquire." scope ".global." type " %0, [%1];" : "+" reg(x) : "l"(at) : "memory"); } \
    static void post(R* at, R x) { asm volatile("st.relaxed." scope ".global." type " [%0], %1;" : : "l"(at), reg(x) : "memory"); } \
    static void peek(Complex<R>& z, const Complex<R>* at) { peek(z.re, &at->re), peek(z.im, &at->im); } \
    static void acquire(Complex<R>& z, const Complex<R>* at) { acquire(z.re, &at->re), acquire(z.im, &at->im); }

struct InBlock { DEFINE_ACCESS(float, "f32", "f", "cta") DEFINE_ACCESS(double, "f64", "d", "cta") };
struct InGrid { DEFINE_ACCESS(float, "f32", "f", "gpu") DEFINE_ACCESS(double, "f64", "d", "gpu") DEFINE_ACCESS(u32, "u32", "r", "gpu") };

template <class Work> void at_scope(Work work) { gridDim.x == 1 ? work(InBlock{}) : work(InGrid{}); }

// After this sees a published value, it also sees whatever the publisher wrote before its fence.
template <class R> void acquire(R& x, const R* at) { at_scope([&](auto scope) { scope.acquire(x, at); }); }

// A computed NaN may have any bits, so the reserved one is replaced.
template <class Scope, class R> void publish(Scope scope, R* at, R x) { scope.post(at, is_pending(x) ? ordinary_nan<R>() : x); }
template <class Scope, class R> void publish(Scope scope, Complex<R>* at, Complex<R> z) { publish(scope, &at->re, z.re), publish(scope, &at->im, z.im); }
template <class R> void publish(R* at, R x) { at_scope([&](auto scope) { publish(scope, at, x); }); }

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
        const R* at[N];
        UNROLL for (int n = 0; n < N; ++n) at[n] = address(n);
        at_scope([&](auto scope) {
            const auto poll = [&] {
                bool waiting = false;
                UNROLL for (int n = 0; n < N; ++n) if (is_pending(x[n])) scope.peek(x[n], at[n]);
                UNROLL for (int n = 0; n < N; ++n) waiting |= is_pending(x[n]);
                return __any_sync(ALL_LANES, waiting);
            };
            u32 polls = 0;
            while (poll() && ++polls < patience);
            gives_up(polls);
        });
    }
};
