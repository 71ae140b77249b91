// Cholesky's kernel for thin fronts. It needs thin.cuh.

KERNEL(THREADS) eliminate(Tree tree, const u32* __restrict__ listed, u32 count, Lifting lifting) {
    __shared__ __align__(16) Lines all_lines[THREADS / WARP];
    if (thread_in_grid() / WARP >= count) return;
    Lines& lines = all_lines[threadIdx.x / WARP];
    const ThinFront front = {tree.fronts[listed[thread_in_grid() / WARP]], tree};

    // The first slab leaves its factor in `lines`, with reciprocals on the diagonal. The others are solved against that.
    for (u32 slab = 0; slab < front.slabs(); ++slab) {
        Row x;
        front.assemble(x, slab);
        UNROLL for (u32 c = 0; c < BUNCH; ++c) {
            if (c >= front.pivots) break;
            if (slab == 0) {
                // The panel still has the matrix's own diagonal entry.
                if (LIFTS && lane() == c) x[c] = T(lifting(real(x[c]), real(front.entry(0, c)), true));
                const Root root(from_lane(real(x[c]), c));
                x[c] = lane() == c ? T{root.value} : x[c] * root.reciprocal;
                lines[c][lane()] = lane() == c ? T{root.reciprocal} : x[c];
                __syncwarp();
            } else {
                x[c] = x[c] * real(lines[c][c]);
            }
            if (front.has_row(slab)) front.entry(slab, c) = x[c];
            UNROLL for (u32 j = c + 1; j < BUNCH; ++j) x[j] -= x[c] * conj(lines[c][j]);
        }
    }
    front.update_rest(lines, [](T x, u32, u32) { return conj(x); });
}
