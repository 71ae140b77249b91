// The pivoting within a slab; slab.rs and engine.rs say how it works. It needs pivoting.cuh.
//
// HERMITIAN is 0 for a complex symmetric matrix.

struct Limits {
    double floor, growth;

    double bound(double pivot) const { return growth * min(growth * pivot, 1.0); }
};

// What a factorization leaves for each column, and what it needs to do so.
struct Pivoting {
    Limits limits;
    T* pivots;
    u32* steps;
    double* signs;
    u64* failures;
    // For each slab, a bit for each column whose sign is negative.
    u32* negatives;
    // The bits of the largest |c|², as an f32.
    u32* growth;
};

static_assert(sizeof(Pivoting) == 64);

// A step is a column's rank within its slab, with these.
constexpr u32 STARTS_PAIR = WARP, IS_RAISED = 2 * WARP;

constexpr float ALPHA = 0.5f;

template <class S> S mirror(S x) { return HERMITIAN ? conj(x) : x; }
template <class S> S negated_if(bool negates, S x) { return negates ? S{} - x : x; }

// 1 / √x. The pivot of a Hermitian matrix has its sign taken out first.
template <class R> R reciprocal_root_of(R x) { return reciprocal_root(fabs(x)); }
template <class R> Complex<R> reciprocal_root_of(Complex<R> z) {
    if (HERMITIAN) return reciprocal_root(fabs(z.re));
    const R size = modulus(z), larger = sqrt((size + fabs(z.re)) / 2), smaller = z.im / (2 * larger);
    const Complex<R> root = z.re >= 0 ? Complex<R>(larger, smaller) : Complex<R>(fabs(smaller), copysign(larger, z.im));
    return conj(root) * (1 / size);
}

// A square in shared memory, by columns that are STRIDE apart, with room for a multiple of 8. One warp works on it, a lane on each row.
template <class S, int STRIDE> struct SlabSquare {
    using R = decltype(real(S{}));
    S* entries;
    u32 size;
    // The columns that have not been eliminated.
    u32 open = ALL_LANES >> (WARP - size);
    // Those of this lane's column.
    S pivot = S{1};
    u32 step = 0;

    S& at(u32 i, u32 j) const { return entries[j * STRIDE + i]; }
    bool is_open(u32 i) const { return open >> i & 1; }

    // Replaces the square, of which the lower triangle is given, by G, for which G A Gᴴ = S.
    void diagonalize(R floor) {
        const u32 i = lane();
        for (u32 j = i + 1; j < size; ++j) at(i, j) = mirror(at(j, i));
        __syncwarp();
        while (open != 0) {
            u32 p, q;
            choose(floor, p, q);
            if (q == NONE) {
                eliminate(p, floor);
                continue;
            }
            const S t = add_partner(p, q);
            const bool was_open = is_open(i);
            NO_UNROLL for (u32 k = 0; k < 2; ++k) eliminate(k == 0 ? p : q, floor);
            // So far, column p of M stands for the sum e_p + t e_q.
            if (was_open) at(i, q) += t * at(i, p);
            if (i == p) step |= STARTS_PAIR;
            __syncwarp();
        }
        const S scale = reciprocal_root_of(pivot);
        for (u32 j = 0; i < size && j < size; ++j) at(i, j) = at(i, j) * scale;
        __syncwarp();
    }

    // The next pivot p, and its partner q or NONE.
    void choose(R floor, u32& p, u32& q) const {
        const u32 i = lane();
        p = largest_lane(is_open(i), is_open(i) ? magnitude(at(i, i)) : 0);
        q = NONE;
        const R bound = max(magnitude(at(p, p)) * R(1 / ALPHA), floor);
        if (!__any_sync(ALL_LANES, is_open(i) && magnitude(at(i, p)) > bound)) return;

        R largest = -1;
        u32 column = i;
        for (u32 j = 0; is_open(i) && j < size; ++j) {
            const R entry = magnitude(at(i, j));
            if (is_open(j) && j != i && entry > largest) largest = entry, column = j;
        }
        q = largest_lane(column != i, largest);
        p = from_lane(column, q);
    }

    // Adds t times row q to row p, and likewise the columns.
    S add_partner(u32 p, u32 q) const {
        const S coupling = at(q, p), trace = at(p, p) + at(q, q);
        const S phase = HERMITIAN ? conj(coupling) * (1 / modulus(coupling)) : S{1};
        const S t = negated_if(real(conj(trace) * phase * coupling) < 0, phase);
        __syncwarp();
        if (lane() < size) at(p, lane()) += t * at(q, lane());
        __syncwarp();
        if (is_open(lane())) at(lane(), p) += mirror(t) * at(lane(), q);
        __syncwarp();
        return t;
    }

    void eliminate(u32 p, R floor) {
        const u32 i = lane();
        const S found = HERMITIAN ? S{real(at(p, p))} : at(p, p);
        const bool is_raised = magnitude(found) < floor;
        if (i == p) {
            pivot = is_raised ? S{copysign(floor, real(found))} : found;
            step = (size - __popc(open)) | (is_raised ? IS_RAISED : 0);
        }
        open ^= 1u << p;
        if (is_open(i)) {
            const S multiple = is_raised ? S{} : at(i, p) * (conj(found) * (1 / square(found)));
            // Eight columns are loaded before any is stored, so that the loads overlap.
            NO_UNROLL for (u32 first = 0; first < size; first += 8) {
                S rests[8];
                UNROLL for (u32 c = 0; c < 8; ++c) rests[c] = at(i, first + c) - multiple * at(p, first + c);
                UNROLL for (u32 c = 0; c < 8; ++c) at(i, first + c) = rests[c];
            }
            at(i, p) = S{} - multiple;
        }
        __syncwarp();
        if (is_open(i) || i == p) at(p, i) = i == p ? S{1} : S{};
        __syncwarp();
    }

    // Stores the pivots of the slab that starts at this column of the factor, and returns its negative signs.
    u32 record(const Pivoting& pivoting, u32 slab, u32 first_column) const {
        const bool is_negative = HERMITIAN && real(pivot) < 0;
        const u32 negatives = __ballot_sync(ALL_LANES, is_negative);
        if (lane() == 0) pivoting.negatives[slab] = negatives;
        if (lane() < size) {
            pivoting.pivots[first_column + lane()] = as<T>(pivot);
            pivoting.steps[first_column + lane()] = step;
            pivoting.signs[first_column + lane()] = is_negative ? -1 : 1;
        }
        return negatives;
    }
};
