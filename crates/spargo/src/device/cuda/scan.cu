// Prefix sums of lengths. It needs only the prelude.
//
// A block owns `span` consecutive lengths. The first launch totals each span, and the second adds the earlier spans' totals
// to the sums within each.

struct Totals { u64 sum, largest; };
static_assert(sizeof(Totals) == 16);

inline Totals merged(Totals a, Totals b) { return {a.sum + b.sum, max(a.largest, b.largest)}; }

// Every thread gets the totals of the block.
Totals over_block(Totals own) {
    __shared__ Totals of_warp[THREADS / WARP];
    own.sum = sum_over_lanes(own.sum);
    own.largest = max_over_lanes(own.largest);
    if (lane() == 0) of_warp[threadIdx.x / WARP] = own;
    __syncthreads();
    Totals all = {};
    for (u32 warp = 0; warp < THREADS / WARP; ++warp) all = merged(all, of_warp[warp]);
    return all;
}

KERNEL(THREADS) total_spans(const u32* lengths, u64 len, u64 span, Totals* of_span) {
    const u64 begin = blockIdx.x * span, end = min(len, begin + span);
    Totals own = {};
    _Pragma("unroll 8") for (u64 i = begin + threadIdx.x; i < end; i += THREADS) own = merged(own, {lengths[i], lengths[i]});
    own = over_block(own);
    if (threadIdx.x == 0) of_span[blockIdx.x] = own;
}

// Replaces each length by the sum of the earlier ones. The total goes after the last, and with the largest length into `all`.
KERNEL(THREADS) accumulate_spans(u32* lengths, u64 len, u64 span, const Totals* of_span, Totals* all) {
    Totals earlier = {};
    for (u32 block = threadIdx.x; block < blockIdx.x; block += THREADS) earlier = merged(earlier, of_span[block]);
    earlier = over_block(earlier);
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
        *all = merged(earlier, of_span[blockIdx.x]);
        lengths[len] = all->sum;
    }

    const u64 begin = blockIdx.x * span, end = min(len, begin + span);
    u32 carried = earlier.sum;
    for (u64 first = begin; first < end; first += THREADS) {
        const u64 i = first + threadIdx.x;
        u32 total;
        const u32 before = sum_before_thread<THREADS>(i < end ? lengths[i] : 0, total);
        if (i < end) lengths[i] = carried + before;
        carried += total;
    }
}
