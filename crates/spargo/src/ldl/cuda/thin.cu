// The kernel of LDLᵀ for thin fronts. It needs thin.cuh and slab.cuh.

KERNEL(THREADS) eliminate(Tree tree, const u32* __restrict__ listed, u32 count, Pivoting pivoting) {
    __shared__ __align__(16) Lines all_lines[THREADS / WARP];
    if (thread_in_grid() / WARP >= count) return;
    Lines& lines = all_lines[threadIdx.x / WARP];
    const ThinFront front = {tree.fronts[listed[thread_in_grid() / WARP]], tree};
    const u32 k = front.pivots;

    // 1. The square on the diagonal becomes G, in `lines` and in the panel.
    Row x;
    front.assemble(x, 0);
    UNROLL for (u32 c = 0; c < BUNCH; ++c) lines[c][lane()] = x[c];
    __syncwarp();
    SlabSquare<T, WARP> g = {&lines[0][0], k};
    g.diagonalize(pivoting.limits.floor);
    const u32 negatives = g.record(pivoting, front.first_slab, front.first_column);
    const Real own_bound = pivoting.limits.bound(modulus(g.pivot));
    for (u32 c = 0; lane() < k && c < k; ++c) front.entry(0, c) = lines[c][lane()];

    // 2. C₂₁ = A₂₁ Gᴴ S.
    Examiner examiner = {pivoting.failures, pivoting.growth};
    for (u32 slab = 1; slab < front.slabs(); ++slab) {
        front.assemble(x, slab);
        NO_UNROLL for (u32 j = 0; j < k; ++j) {
            T sum = {};
            UNROLL for (u32 c = 0; c < BUNCH; ++c) {
                if (c >= k) break;
                sum += x[c] * mirror(lines[c][j]);
            }
            sum = examiner.admit(sum, from_lane(own_bound, j), front.start_of(slab) + lane(), front.first_column + j);
            if (front.has_row(slab)) front.entry(slab, j) = negated_if(negatives >> j & 1, sum);
        }
    }
    examiner.report();

    // 3. The update takes C₂₁ S C₂₁ᴴ.
    front.update_rest(lines, [&](T entry, u32, u32 c) { return negated_if(negatives >> c & 1, mirror(entry)); });
}
