// The regression of new sites, which gives the rows of a triangle U. It relies on block.cuh.

KERNEL(WARP) regress(Blocks blocks, const __grid_constant__ Correlation correlation, double* scratch, u64 scratch_len,
                     u32 first_new, const u32* offsets, double* entries, double* shifts) {
    Block block{workspace(scratch, scratch_len)};
    for (u32 index = blockIdx.x; index < blocks.len; index += gridDim.x) {
        double weights[1][TILES], shift = 0;
        block.regress<false>(blocks, correlation, index, weights);
        // The block's new sites are its last, and so line up with the end of its row.
        const u32 row = blocks.sites[blocks.offsets[index + 1] - 1] - first_new, end = offsets[row + 1];
        EACH_TILE for (u32 tile = 0; tile < TILES; ++tile) {
            const u32 slot = block.slot(tile), site = block.sites[tile];
            if (site < first_new) shift -= weights[0][tile] * blocks.data[site];
            else if (slot < block.size) entries[end - (block.size - slot)] = weights[0][tile];
        }
        shift = sum_over_lanes(shift);
        if (lane() == 0) shifts[row] = shift;
    }
}
