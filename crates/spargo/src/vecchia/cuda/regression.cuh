// What the elimination of a block is given, and what it finds; see `regression.rs`.

struct Rule {
    double lambda, lost_share, least_pivot, samples, root_of_samples;
    const double *lower, *upper;
    u32 lower_step, upper_step, rank, most_pivots;

    // A pivot counts as zero up to this.
    double lost(double inner_product) const { return lost_share * (inner_product + lambda) + least_pivot; }
};

// A lane has every 32nd coefficient.
constexpr int ROUNDS = (SLOTS + WARP - 1) / WARP;

struct Regression {
    u32 pivots;
    // The last pivot, or 0 if that is lost.
    double residual;
    double coefficients[ROUNDS];
};
