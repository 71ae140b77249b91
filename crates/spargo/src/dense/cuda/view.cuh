// Equally shaped matrices in global memory, with steps of either sign; view.rs has the same struct.

struct View {
    T* start;
    long long row_step, column_step, matrix_step;
    u32 rows, columns, count, conjugate;

    T* at(u32 row, u32 column) const { return start + row * row_step + column * column_step; }

    T entry(u32 row, u32 column) const { return *at(row, column); }

    // Whether a row, and not a column, is consecutive in memory.
    bool by_rows() const { return llabs(column_step) < llabs(row_step); }

    View part(u32 matrix, u32 row, u32 column, u32 height, u32 width) const {
        return {at(row, column) + matrix * matrix_step, row_step, column_step, 0, height, width, 1, conjugate};
    }

    // What a stored value stands for.
    template <class S> S meaning(S stored) const { return conjugate ? conj(stored) : stored; }
};

// Replaces pivots that are lost in rounding, as `lifted` in pivots.rs does.
struct Lifting {
    double least_ratio, most_ratio;
    u32* count;

    // Of the threads that ask about one pivot, only one `counts`.
    template <class R> R operator()(R pivot, R diagonal, bool counts) const {
        if (!(least_ratio * diagonal <= pivot && pivot <= most_ratio * diagonal)) return pivot;
        if (counts) atomicAdd(count, 1);
        return diagonal > 0 ? diagonal : 1;
    }
};

// Where a launch reports its failures. Its first row is `first_row` of the whole matrix.
struct Status {
    u32* any;    // set by a failure or a suspect pivot
    u32* codes;  // for each matrix, 0 or the complement of its first failing row
    u64 first_row;
    double suspect_ratio;
    Lifting lifting;

    void report(u32 matrix, u32 row) const { *any = 1, atomicMax(codes + matrix, ~u32(first_row + row)); }

    // A pivot is suspect if it is small beside the matrix's own diagonal entry.
    template <class R> void check_pivot(R root, R entry) const { if (root * root < R(suspect_ratio) * entry) *any = 1; }
};

static_assert(sizeof(Lifting) == 24 && sizeof(Status) == 56);

// Whether a number is positive and finite, by integer arithmetic, which leaves the floating-point units to the factorization.
inline bool is_sound_pivot(float x) { return __float_as_uint(x) - 1 < 0x7f7fffff; }
inline bool is_sound_pivot(double x) { return u64(__double_as_longlong(x)) - 1 < 0x7fefffffffffffff; }

inline float reciprocal_root(float x) { return __frsqrt_rn(x); }

// The library's has a branch, across which nothing else is scheduled. The hardware's estimate has 22 bits, and takes no subnormal.
inline double reciprocal_root(double x) {
    const bool subnormal = u32(__double2hiint(x)) < 1 << 20;
    double y;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(subnormal ? x * 0x1p54 : x));
    y = __hiloint2double(__double2hiint(y) + (subnormal ? 27 << 20 : 0), 0);
    const double e = fma(-(x * y), y, 1.0);
    return fma(y * e, fma(e, 0.375, 0.5), y);
}

// √pivot and its reciprocal. Only the reciprocal is on the chain from one column to the next. The root is sound only if the pivot is.
template <class R> struct Root {
    R value, reciprocal;

    explicit Root(R pivot) {
        reciprocal = reciprocal_root(pivot);
        const R estimate = pivot * reciprocal;
        value = fma(fma(-estimate, estimate, pivot), reciprocal / 2, estimate);
    }
};
