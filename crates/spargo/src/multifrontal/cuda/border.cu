// Assembling the front of the border, which is not eliminated. It needs fronts.cuh.

// A warp takes BUNCH columns of one slab of rows, in one triangle. The panel holds the matrix's entries.
KERNEL(THREADS) assemble(Tree tree, u32 border, u32 triangles) {
    const Front front = tree.fronts[border];
    const u32 slabs = front.slabs(), bunches = (front.pivots + BUNCH - 1) / BUNCH;
    const u64 warp = thread_in_grid() / WARP;
    const u32 down = warp % slabs, first = warp / slabs % bunches * BUNCH, triangle = warp / slabs / bunches;
    if (triangle >= triangles || first / WARP > down) return;

    const Tree own = tree.triangle(triangle);
    const u32 row = down * WARP + lane();
    T sums[BUNCH] = {};
    own.extend_add(sums, front.first_slab + down, front.first_slab + first / WARP, first % WARP);
    UNROLL for (u32 c = 0; c < BUNCH; ++c)
        if (first + c <= row && row < front.pivots) own.panels[front.panel + u64(first + c) * front.pivots + row] += sums[c];
}
