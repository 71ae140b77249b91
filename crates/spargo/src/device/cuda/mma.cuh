// A warp's product of 8 × 4 and 4 × 8 in f64, added to 8 × 8 sums. It needs compute capability 8.0.
//
// With r = lane / 4 and q = lane % 4, a lane gives the left factor's entry (r, q), and the right one's (q, r). It has the sums (r, 2q) and (r, 2q + 1).
inline void mma(double& c0, double& c1, double a, double b) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(c0), "+d"(c1) : "d"(a), "d"(b));
}

// The same for a left factor of 16 × 4, on any chip. A lane also gives its entry (r + 8, q), and has the sums (r + 8, 2q) and (r + 8, 2q + 1).
inline void mma(double& c0, double& c1, double& c2, double& c3, double upper, double lower, double b) {
    if constexpr (CHIP >= 90) {
        asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(upper), "d"(lower), "d"(b));
    } else if constexpr (CHIP >= 80) {
        mma(c0, c1, upper, b);
        mma(c2, c3, lower, b);
    } else {
        NO_UNROLL for (u32 k = 0; k < 4; ++k) {
            const double above = from_lane(upper, lane() / 4 * 4 + k), below = from_lane(lower, lane() / 4 * 4 + k);
            const double even = from_lane(b, lane() % 4 * 8 + k), odd = from_lane(b, lane() % 4 * 8 + 4 + k);
            c0 += above * even, c1 += above * odd, c2 += below * even, c3 += below * odd;
        }
    }
}

// Adds to two tiles of 8 × 8 the products of their rows with the rows of `b`. A lane holds a pair of each, as of the sums above.
inline void add_products(double2& upper_sums, double2& lower_sums, double2 upper, double2 lower, double2 b) {
    mma(upper_sums.x, upper_sums.y, lower_sums.x, lower_sums.y, upper.x, lower.x, b.x);
    mma(upper_sums.x, upper_sums.y, lower_sums.x, lower_sums.y, upper.y, lower.y, b.y);
}
