// Products of columns in shared memory, summed in registers: on the tensor cores, or else plainly in the same layout.

// Where a lane's first entries are within Columns, in the layouts of the tensor cores: of the warp's 16 × 4 on the left of a
// product, of the 8 × 4 on its right, and of the 16 × 8 sums. The plain path has all that its own sums need.
struct Places {
    int left, right, sums;

    Places() {
        const int row = threadIdx.x / WARP * 16 + lane() / 4, k = lane() % 4;
        left = TENSOR_CORES ? k * PITCH + row : row, right = TENSOR_CORES ? k * PITCH + lane() / 4 : 2 * k, sums = 2 * k * PITCH + row;
        // Left to itself, the compiler would work these out anew before each use.
        asm volatile("" : "+r"(left), "+r"(right), "+r"(sums));
    }
};

// 16 × 8 sums. A lane has two consecutive columns of its row, and of the row 8 below.
struct Fragment {
    Wide sums[4];

    static void mma(double (&c)[4], double upper, double lower, double b) { ::mma(c[0], c[1], c[2], c[3], upper, lower, b); }

    static void mma(Complex<double> (&c)[4], Complex<double> upper, Complex<double> lower, Complex<double> b) {
        ::mma(c[0].re, c[1].re, c[2].re, c[3].re, upper.re, lower.re, b.re);
        ::mma(c[0].im, c[1].im, c[2].im, c[3].im, upper.re, lower.re, b.im);
        ::mma(c[0].re, c[1].re, c[2].re, c[3].re, upper.im, lower.im, -b.im);
        ::mma(c[0].im, c[1].im, c[2].im, c[3].im, upper.im, lower.im, b.re);
    }

    // Adds a bᴴ over four columns, given the lane's places in both. As a template, it compiles only its own path.
    template <class W> void add(const W* a, const W* b) {
        if constexpr (TENSOR_CORES) {
            mma(sums, a[0], a[8], conj(b[0]));
        } else {
            UNROLL for (int k = 0; k < 4; ++k)
                UNROLL for (int e = 0; e < 4; ++e) sums[e] += a[k * PITCH + e / 2 * 8] * conj(b[k * PITCH + e % 2]);
        }
    }

    // to = from − sums, given the lane's places in both.
    void subtract(Wide* to, const Wide* from) const {
        Wide rests[4];
        UNROLL for (int e = 0; e < 4; ++e) rests[e] = from[e % 2 * PITCH + e / 2 * 8] - sums[e];
        UNROLL for (int e = 0; e < 4; ++e) to[e % 2 * PITCH + e / 2 * 8] = rests[e];
    }
};
