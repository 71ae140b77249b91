// Moving items from and to listed places.

// A thread owns several items, so that enough loads are under way.
KERNEL(THREADS) gather(const Item* values, const u32* places, u32 len, Item* out) {
    const auto k = [](u32 turn) { return (u64(blockIdx.x) * GATHERED + turn) * THREADS + threadIdx.x; };
    Item found[GATHERED];
    UNROLL for (u32 turn = 0; turn < GATHERED; turn++) found[turn] = values[load_once(&places[min(k(turn), u64(len - 1))])];
    UNROLL for (u32 turn = 0; turn < GATHERED; turn++) if (k(turn) < len) __stcs(&out[k(turn)], found[turn]);
}

KERNEL(THREADS) scatter(const Item* values, const u32* places, u32 len, Item* out) {
    const u64 k = thread_in_grid();
    if (k < len) out[load_once(&places[k])] = values[k];
}
