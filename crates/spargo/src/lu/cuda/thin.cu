// The kernel of LU for thin fronts. It needs thin.cuh and slab.cuh.

KERNEL(THREADS) eliminate(Tree tree, const u32* __restrict__ listed, u32 count, Pivoting pivoting) {
    __shared__ __align__(16) Lines all_lines[THREADS / WARP];
    if (thread_in_grid() / WARP >= count) return;
    Lines& lines = all_lines[threadIdx.x / WARP];
    const Front front = tree.fronts[listed[thread_in_grid() / WARP]];
    const u32 k = front.pivots;

    // 1. The square on the diagonal has a part in each triangle. It becomes G₀ and G₁, in their panels.
    Row x;
    NO_UNROLL for (u32 t = 0; t < 2; ++t) {
        ThinFront{front, tree.triangle(t)}.assemble(x, 0);
        UNROLL for (u32 c = 0; c < BUNCH; ++c) {
            if (t == 0) lines[c][lane()] = x[c];
            else if (c < lane() && lane() < k) lines[lane()][c] = conj(x[c]);
        }
        __syncwarp();
    }
    SlabSquare<T, WARP> square = {&lines[0][0], k};
    square.eliminate_all(pivoting.limits.floor);
    square.record(pivoting, front.first_column);
    square.for_each_inverse_entry([&](u32 t, u32 c, T entry) { ThinFront{front, tree.triangle(t)}.entry(0, c) = entry; });

    // 2. The rows below it are multiplied by the adjoint of the other triangle's G.
    NO_UNROLL for (u32 t = 0; t < 2; ++t) {
        const Tree own_tree = tree.triangle(t);
        const ThinFront own = {front, own_tree};
        ThinFront{front, tree.triangle(1 - t)}.load(x, 0);
        __syncwarp();
        UNROLL for (u32 c = 0; c < BUNCH; ++c) lines[c][lane()] = conj(x[c]);
        __syncwarp();
        const Real own_bound = pivoting.limits.bound(t, modulus(square.pivot));
        Examiner examiner = pivoting.examiner(t);
        for (u32 slab = 1; slab < front.slabs(); ++slab) {
            own.assemble(x, slab);
            NO_UNROLL for (u32 j = 0; j < k; ++j) {
                T sum = {};
                UNROLL for (u32 c = 0; c < BUNCH; ++c) {
                    if (c >= k) break;
                    sum += x[c] * lines[c][j];
                }
                sum = examiner.admit(sum, from_lane(own_bound, j), front.start_of(slab) + lane(), front.first_column + j);
                if (own.has_row(slab)) own.entry(slab, j) = sum;
            }
        }
        examiner.report();
    }

    // 3. Each triangle's update takes the product of its own panel and the adjoint of the other's.
    NO_UNROLL for (u32 t = 0; t < 2; ++t) {
        const Tree own_tree = tree.triangle(t), other_tree = tree.triangle(1 - t);
        const ThinFront own = {front, own_tree}, other = {front, other_tree};
        own.update_rest(lines, [&](T, u32 slab, u32 c) { return c < k && other.has_row(slab) ? conj(other.entry(slab, c)) : T{}; });
    }
}
