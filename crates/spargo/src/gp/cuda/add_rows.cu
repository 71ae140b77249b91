// Warp b adds up column b of a table with gridDim.x columns.
KERNEL(WARP) add_rows(const double* table, u32 rows, double* sums) {
    double sum = 0;
    _Pragma("unroll 16") for (u32 row = lane(); row < rows; row += WARP) sum += table[u64(row) * gridDim.x + blockIdx.x];
    sum = sum_over_lanes(sum);
    if (lane() == 0) sums[blockIdx.x] = sum;
}
