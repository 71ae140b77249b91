// The pivoting within a slab; slab.rs and engine.rs say how it works. It needs pivoting.cuh.

struct Limits {
    double floor, multiple, row_ratio;

    double bound(u32 triangle, double pivot) const { return square(triangle == 0 ? multiple : row_ratio * pivot); }
};

// Each starts as zero, and only grows.
struct Findings {
    // For each triangle, the bits of the largest |c|² as an f32. The pivots count for triangle 1.
    u32 growth[2];
    // The complement of the bits of the least pivot.
    u32 least_pivot;
};

// What a factorization leaves for each column, and what it needs to do so.
struct Pivoting {
    Limits limits;
    T* pivots;
    u32 *rows, *turns;
    u64* failures;
    Findings* findings;

    Examiner examiner(u32 triangle) const { return {failures, findings->growth + triangle}; }
};

static_assert(sizeof(Findings) == 12 && sizeof(Pivoting) == 64);

constexpr float ALPHA = 0.5f;

template <class S> S reciprocal_of(S x) { return conj(x) * (1 / square(x)); }

// A square in shared memory, by columns that are STRIDE apart, with room for a multiple of 8. One warp works on it, a lane on each row.
template <class S, int STRIDE> struct SlabSquare {
    using R = decltype(real(S{}));
    S* entries;
    u32 size;
    // Those that have not been eliminated.
    u32 open_rows = ALL_LANES >> (WARP - size), open_columns = open_rows;
    // Those of this lane's column.
    S pivot = S{1};
    u32 pivot_row = 0, turn = 0;

    S& at(u32 i, u32 j) const { return entries[j * STRIDE + i]; }

    void eliminate_all(R floor) {
        for (u32 step = 0; step < size; ++step) {
            u32 p, q;
            choose(p, q);
            const S found = at(p, q);
            const bool is_raised = magnitude(found) < floor;
            if (lane() == q) {
                pivot = is_raised ? S{floor} : found;
                pivot_row = p;
                turn = step;
            }
            open_rows ^= 1u << p;
            open_columns ^= 1u << q;
            eliminate(p, q, is_raised ? S{} : reciprocal_of(found));
        }
    }

    // The row p and the column q of the next pivot.
    void choose(u32& p, u32& q) const {
        const bool has_row = open_rows >> lane() & 1, has_column = open_columns >> lane() & 1;
        q = __ffs(open_columns) - 1;
        while (true) {
            p = largest_lane(has_row, has_row ? magnitude(at(lane(), q)) : 0);
            const float candidate = magnitude(at(p, q)), rival = has_column ? magnitude(at(p, lane())) : 0;
            if (!__any_sync(ALL_LANES, ALPHA * rival > candidate)) return;
            q = largest_lane(has_column, rival);
        }
    }

    void eliminate(u32 p, u32 q, S reciprocal) const {
        const u32 i = lane();
        const bool is_open = open_rows >> i & 1;
        __syncwarp();
        if (i < size && i != p) {
            const S multiple = at(i, q) * reciprocal;
            // A row that was eliminated before changes only in the open columns.
            const u32 changed = is_open ? ALL_LANES : open_columns;
            // Eight columns are loaded before any is stored, so that the loads overlap.
            NO_UNROLL for (u32 first = 0; first < size; first += 8) {
                S rests[8];
                UNROLL for (u32 c = 0; c < 8; ++c) rests[c] = at(i, first + c) - multiple * at(p, first + c);
                UNROLL for (u32 c = 0; c < 8; ++c) if (changed >> (first + c) & 1) at(i, first + c) = rests[c];
            }
            if (is_open) at(i, q) = S{} - multiple;
        }
        __syncwarp();
        if (open_columns >> i & 1) at(p, i) = S{} - at(p, i) * reciprocal;
        __syncwarp();
    }

    // Calls store(t, c, entry) with each entry in this lane's row of G₀ and of G₁.
    template <class Store> void for_each_inverse_entry(Store store) const {
        const u32 j = lane();
        const S reciprocal = reciprocal_of(pivot);
        _Pragma("unroll 4") for (u32 c = 0; c < size; ++c) {
            const u32 its_row = from_lane(pivot_row, c);
            const bool is_earlier = from_lane(turn, c) < turn;
            if (j >= size) continue;
            const S unit = c == j ? S{1} : S{};
            store(0, its_row, is_earlier ? at(pivot_row, c) : unit);
            store(1, c, conj((is_earlier ? at(its_row, j) : unit) * reciprocal));
        }
    }

    // Stores the pivots of the slab that starts at this column of the factor.
    void record(const Pivoting& pivoting, u32 first_column) const {
        const bool is_inside = lane() < size;
        if (is_inside) {
            pivoting.pivots[first_column + lane()] = as<T>(pivot);
            pivoting.rows[first_column + lane()] = first_column + pivot_row;
            pivoting.turns[first_column + lane()] = first_column + turn;
        }
        Examiner examiner = pivoting.examiner(1);
        examiner.largest = isfinite(pivot) ? float(square(pivot)) : infinity();
        examiner.report();
        const u32 least = max_over_lanes(is_inside ? ~__float_as_uint(modulus(pivot)) : 0);
        if (lane() == 0 && least > load_fresh(&pivoting.findings->least_pivot)) atomicMax(&pivoting.findings->least_pivot, least);
    }
};
