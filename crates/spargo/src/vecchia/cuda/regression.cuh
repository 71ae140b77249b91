// What the elimination of a block is given, and what it finds; see `regression.rs`.

struct Rule {
    double lambda, lost_share, least_pivot, copy_share, samples, root_of_samples;
    double determined_spread, constant_spread, zero_spread;
    const double *squares, *lower, *upper;
    u32 lower_step, upper_step;

    double ridge(u32 site) const { return squares ? lambda * squares[site] : lambda; }
    // A pivot counts as zero up to this.
    double lost(double diagonal) const { return lost_share * diagonal + least_pivot; }
    double effective_samples(double observed, u32 size) const { return fmax(observed - (2 * size + 1) * (1 - observed / samples), observed / 8); }
    double least_spread(double variance, double mean) const {
        return variance > 0 ? determined_spread * sqrt(variance) : mean != 0 ? constant_spread * fabs(mean) : zero_spread;
    }
};

// A lane has every 32nd coefficient.
constexpr int ROUNDS = (SLOTS + WARP - 1) / WARP;

struct Regression {
    u32 pivots;
    // The last pivot, or 0 if that is lost.
    double residual;
    double coefficients[ROUNDS];
};
