// Arithmetic on a block that a group of lanes holds. Every lane of the warp must take part.

// A lane's row or column of a block.
struct Line {
    T at[B];
    T& operator[](u32 k) { return at[k]; }
    T operator[](u32 k) const { return at[k]; }
};

// This lane's column of a block that is stored by rows.
inline Line load_column(const T* blocks, u64 block) {
    Line column;
    UNROLL for (u32 r = 0; r < B; ++r) column[r] = blocks[block * AREA + r * B + component()];
    return column;
}

// d −= A X U, given this lane's columns of d, A and U, and its row of X.
inline void subtract_product(Line& d, const Line& a, const T* x, const Line& u) {
    Line xu = {};
    UNROLL for (u32 r = 0; r < B; ++r)
        UNROLL for (u32 k = 0; k < B; ++k) xu[r] += in_group(x[k], r) * u[k];
    UNROLL for (u32 r = 0; r < B; ++r)
        UNROLL for (u32 k = 0; k < B; ++k) d[r] -= in_group(a[r], k) * xu[k];
}

// The power of two that brings a magnitude into [1, 2), as far as the range allows.
inline float reciprocal_power_of_two(float x) { return __int_as_float(254 - min(max(__float_as_int(x) >> 23, 1), 253) << 23); }
inline double reciprocal_power_of_two(double x) { return __hiloint2double(2046 - min(max(__double2hiint(x) >> 20, 1), 2045) << 20, 0); }

// This lane's row of D⁻¹, given its column of D. Each lane solves Dᵀ x = e for a unit vector of its own,
// by elimination with scaled partial pivoting. A zero pivot gives entries that are not finite.
inline Line invert(const Line& d) {
    if constexpr (B == 1) return {quotient(T(1), d[0])};
    Real largest = 0;
    UNROLL for (u32 k = 0; k < B; ++k) largest = fmax(largest, modulus(d[k]));
    const Real scale = reciprocal_power_of_two(largest);
    T m[B][B + 1];
    UNROLL for (u32 i = 0; i < B; ++i) {
        UNROLL for (u32 k = 0; k < B; ++k) m[i][k] = in_group(d[k] * scale, i);
        m[i][B] = i == component() ? scale : 0;
    }

    UNROLL for (u32 p = 0; p < B; ++p) {
        // Registers cannot be indexed, so the largest row bubbles up through conditional swaps.
        UNROLL for (u32 i = p + 1; i < B; ++i) {
            const bool larger = modulus(m[i][p]) > modulus(m[p][p]);
            UNROLL for (u32 k = p; k <= B; ++k) {
                const T upper = m[p][k], lower = m[i][k];
                m[p][k] = larger ? lower : upper, m[i][k] = larger ? upper : lower;
            }
        }
        const T reciprocal = quotient(T(1), m[p][p]);
        UNROLL for (u32 k = p + 1; k <= B; ++k) {
            m[p][k] *= reciprocal;
            UNROLL for (u32 i = p + 1; i < B; ++i) m[i][k] -= m[i][p] * m[p][k];
        }
    }
    Line x;
    UNROLL for (int i = B - 1; i >= 0; --i) {
        x[i] = m[i][B];
        UNROLL for (int k = B - 1; k > i; --k) x[i] -= m[i][k] * x[k];
    }
    return x;
}

// As `is_singular` in cpu/block.rs, for this lane's columns of the pivot block and its row of the inverse.
inline bool is_singular(const Line& original, const Line& d, const Line& x) {
    Real sensitivity = 0;
    UNROLL for (u32 k = 0; k < B; ++k) sensitivity += modulus(x[k]) * (modulus(original[k]) + modulus(d[k]));
    return !(sensitivity < 1 / (SINGULAR_ROUNDINGS * EPSILON<Real>));
}
