// The analysis of a pattern: its coupled rows, each triangle's levels, and their slices. analysis.rs has the order of the steps.

// The columns that a row has in a triangle. They run towards the diagonal, since the nearest rows tend to be ready last.
struct Side {
    const u32* farthest;
    long long direction;
    u32 length;

    u32 operator[](u32 e) const { return farthest[direction * e]; }
    Side of_lane(u32 other) const { return {(const u32*)from_lane(u64(farthest), other), direction, from_lane(length, other)}; }
};

struct Rows {
    const u32 *offsets, *columns;
    u32* splits;
    u32 len, has_triangles;

    u32 position(u32 row, u32 column) const { return find(columns, offsets[row], offsets[row + 1], column); }

    // Where a row's entries above the diagonal start.
    u32 past_diagonal(u32 row) const { return splits[row] + (splits[row] < offsets[row + 1] && columns[splits[row]] == row); }

    Side side(bool is_upper, u32 row) const {
        if (is_upper) return {columns + offsets[row + 1] - 1, -1, has_triangles * (offsets[row + 1] - past_diagonal(row))};
        return {columns + offsets[row], 1, has_triangles * (splits[row] - offsets[row])};
    }

    // Calls work(i, k) if this thread's entry is below the diagonal.
    template <class Work> void for_own_entry(Work work) const {
        if (thread_in_grid() >= offsets[len]) return;
        const u32 i = lower_bound(offsets, 1, len, thread_in_grid() + 1) - 1, k = columns[thread_in_grid()];
        if (k < i) work(i, k);
    }
};

// What the host needs before it can go on. It starts as zeros, and a pair is for L and U.
struct Survey { u32 tickets[2], levels[2], longest[2], has_coupled_rows; };

KERNEL(THREADS) split_rows(Rows a) {
    const u32 row = thread_in_grid();
    if (row < a.len) a.splits[row] = lower_bound(a.columns, a.offsets[row], a.offsets[row + 1], row);
}

// Row i is changed off its diagonal if it shares a column j > k, other than i, with a row k that it needs.
// A thread owns one such (i, k). It merges the two rows, and leaps through one that is far behind.
KERNEL(THREADS) mark_changed(Rows a, u32* changed) {
    constexpr u32 LEAP = 16;
    const auto advance = [&](u32 from, u32 end, u32 key) {
        return end - from > LEAP && a.columns[from + LEAP] < key ? lower_bound(a.columns, from, end, key) : from + 1;
    };
    a.for_own_entry([&](u32 i, u32 k) {
        const u32 my_end = a.offsets[i + 1], their_end = a.offsets[k + 1];
        for (u32 mine = thread_in_grid() + 1, theirs = a.past_diagonal(k); mine < my_end && theirs < their_end;) {
            const u32 j = a.columns[mine], other = a.columns[theirs];
            if (j == other && j != i) return void(changed[i] = 1);
            if (j <= other) mine = advance(mine, my_end, other);
            else theirs = advance(theirs, their_end, j);
        }
    });
}

// Row i is coupled if it is changed, or if it reads an entry (k, i) that is.
KERNEL(THREADS) mark_coupled(Rows a, const u32* changed, u32* marks, Survey* survey) {
    a.for_own_entry([&](u32 i, u32 k) {
        bool is_coupled = changed[i];
        if (!is_coupled && changed[k] && a.position(k, i) != NONE) {
            const Side earlier = a.side(false, k);
            is_coupled = earlier.length > SEARCHED;
            for (u32 e = 0; e < earlier.length && !is_coupled; ++e) is_coupled = a.position(earlier[e], i) != NONE;
        }
        if (is_coupled) marks[i] = COUPLED;
        if (is_coupled && !survey->has_coupled_rows) survey->has_coupled_rows = 1;
    });
}

// The entries whose levels a lane asks for at once.
constexpr u32 AT_ONCE = 4;

constexpr u32 NAP_NANOSECONDS = 500;

// The level after those of the entries from `first` on, up to AT_ONCE and short of `end`. It is NONE while one of theirs is.
u32 level_after(const Side& side, u32 first, u32 end, const u32* levels) {
    u32 found[AT_ONCE] = {}, deepest = 0;
    UNROLL for (u32 e = 0; e < AT_ONCE; ++e) if (first + e < end) InGrid::peek(found[e], levels + side[first + e]);
    UNROLL for (u32 e = 0; e < AT_ONCE; ++e) deepest = max(deepest, found[e]);
    return deepest == NONE ? NONE : deepest + 1;
}

// level(i) = 1 + max level(j), for L in the even blocks and for U in the odd ones. The levels start as NONE.
//
// A warp takes the next 32 rows of the sweep by ticket. A lane polls for the rows of earlier warps, and hears of its own
// warp's by a shuffle, so a chain of consecutive rows does not go through memory.
KERNEL(THREADS, 2 * LEVEL_BLOCKS) find_levels(Rows a, u32* both_levels, Survey* survey, u32* stalled) {
    const bool is_upper = blockIdx.x % 2;
    const auto row_at = [&](u32 step) { return is_upper ? a.len - 1 - step : step; };
    u32 *levels = both_levels + u64(is_upper) * a.len, deepest = 0, longest = 0;
    Waiter waiter = {stalled};
    for (u32 first; (first = from_lane(lane() == 0 ? atomicAdd(&survey->tickets[is_upper], WARP) : 0, 0)) < a.len;) {
        const u32 row = row_at(min(first + lane(), a.len - 1));
        const Side side = a.side(is_upper, row);
        u32 far = side.length, near_lanes = 0;
        while (far > 0 && row_at(side[far - 1]) >= first) near_lanes |= 1u << (row_at(side[--far]) - first);
        const u32 needed_lanes = over_lanes(near_lanes, [](u32 a, u32 b) { return a | b; });

        u32 level = 0, done = 0, known_lanes = 0, polling_lanes = ALL_LANES;
        for (u32 polls = 0; known_lanes != ALL_LANES && !waiter.gives_up(polls); ++polls) {
            const u32 done_before = done;
            const auto advance = [&](u32 after, u32 entries) { if (after != NONE) level = max(level, after), done += entries; };
            if (done < far && polling_lanes >> lane() & 1) advance(level_after(side, done, far, levels), min(AT_ONCE, far - done));
            // The whole warp helps with a long row that is getting on.
            for (u32 owners = __ballot_sync(ALL_LANES, done > done_before && far - done >= WARP * AT_ONCE); owners; owners &= owners - 1) {
                const u32 owner = __ffs(owners) - 1;
                const u32 after = max_over_lanes(level_after(side.of_lane(owner), from_lane(done, owner) + lane() * AT_ONCE, NONE, levels));
                if (lane() == owner) advance(after, WARP * AT_ONCE);
            }
            for (u32 ready; (ready = __ballot_sync(ALL_LANES, done == far && !(near_lanes & ~known_lanes)) & ~known_lanes);) {
                if (ready >> lane() & 1) InGrid::post(levels + row, level);
                known_lanes |= ready;
                for (ready &= needed_lanes; ready; ready &= ready - 1) {
                    const u32 heard = from_lane(level, __ffs(ready) - 1);
                    if (near_lanes & ready & -ready) level = max(level, heard + 1);
                }
            }
            // Most warps are far ahead of their turn, and all their lanes polling would choke the few at work.
            // So an idle warp naps, and polls only for the first and the last lane that wait for no other lane.
            const u32 heads = __ballot_sync(ALL_LANES, !(near_lanes & ~known_lanes)) & ~known_lanes;
            const bool is_idle = !__any_sync(ALL_LANES, done > done_before);
            polling_lanes = is_idle && heads ? (heads & -heads) | 1u << (31 - __clz(heads)) : ALL_LANES;
            if (is_idle) __nanosleep(NAP_NANOSECONDS);
        }
        deepest = max(deepest, level + 1), longest = max(longest, side.length);
    }
    deepest = max_over_lanes(deepest), longest = max_over_lanes(longest);
    if (lane() == 0 && deepest > 0) atomicMax(&survey->levels[is_upper], deepest), atomicMax(&survey->longest[is_upper], longest);
}

// Within a level of L the coupled rows come first. After that, the longer ones do.
KERNEL(THREADS) rank_rows(Rows a, u32 is_upper, const u32* marks, u32 longest, u32* ranks) {
    const u32 row = thread_in_grid();
    if (row < a.len) ranks[row] = (is_upper || marks[row] ? longest : 2 * longest + 1) - a.side(is_upper, row).length;
}

// A triangle's rows in their final order.
struct Slots {
    u32* rows;
    const u32* levels;
    // A row's length, with COUPLED in L.
    u32* classes;
    u32 len, groups, depth, is_upper;
};

KERNEL(THREADS) place_rows(Rows a, Slots slots, const u32* marks, u32* slot_of_row) {
    const u32 slot = thread_in_grid();
    if (slot >= a.len) return;
    const u32 row = slots.rows[slot];
    slot_of_row[row] = slot;
    slots.rows[slot] = row | marks[row];
    slots.classes[slot] = a.side(slots.is_upper, row).length | (slots.is_upper ? 0 : marks[row]);
}

struct Counts {
    u64 slices, tasks, blocks;
};

// Cuts this warp's stretch of slots into slices, and calls work(slot, tasks, is_coupled, counts before it) for each.
//
// A slice takes as many rows of one level as it can, with at most one block in PADDING_SHARE as padding. A long row gets several
// groups of lanes, up to the whole warp, so that its blocks are loaded at once.
template <class Work> Counts cut(const Slots& slots, Counts counts, Work work) {
    const u32 end = min(slots.len, (blockIdx.x + 1) * STRETCH);
    for (u32 slot = blockIdx.x * STRETCH; slot < end;) {
        const u32 own = min(slot + lane(), end - 1), level = slots.levels[own], own_class = slots.classes[own];
        const u32 first_class = from_lane(own_class, 0), width = first_class & ~COUPLED;
        const u32 most = min(end - slot, slots.groups / max(1, (width + slots.depth - 1) / slots.depth));
        const u32 padding = sum_through_lane(first_class - own_class);
        const bool is_alike = level == from_lane(level, 0) && (own_class ^ first_class) < COUPLED;
        const bool fits = is_alike && lane() < most && padding * PADDING_SHARE <= (lane() + 1) * width;
        const u32 rows = max(1, __clz(__brev(~__ballot_sync(ALL_LANES, fits)))), tasks = first_class & COUPLED ? rows : 1;
        work(slot, tasks, first_class & COUPLED, counts);
        counts = {counts.slices + 1, counts.tasks + tasks, counts.blocks + rows * width};
        slot += rows;
    }
    return counts;
}

// Counts for each stretch, and adds the slices and the tasks to their level's.
KERNEL(WARP) count_slices(Slots slots, Counts* of_stretch, uint2* of_level) {
    of_stretch[blockIdx.x] = cut(slots, {}, [&](u32 slot, u32 tasks, bool, Counts) {
        if (lane() == 0) atomicAdd(&of_level[slots.levels[slot]].x, 1), atomicAdd(&of_level[slots.levels[slot]].y, tasks);
    });
}

// Writes each slice and then the end, and for L each task.
KERNEL(WARP) write_slices(Slots slots, const Counts* before_stretch, Slice* starts, Task* all_tasks) {
    const Counts all = cut(slots, before_stretch[blockIdx.x], [&](u32 slot, u32 tasks, bool is_coupled, Counts before) {
        starts[before.slices] = {slot, u32(before.blocks)};
        if (!slots.is_upper && lane() < tasks) all_tasks[before.tasks + lane()] = {u32(before.slices), is_coupled ? lane() : NONE};
    });
    if (blockIdx.x + 1 == gridDim.x) starts[all.slices] = {slots.len, u32(all.blocks)};
}

// A thread owns a block (i, k) of the layout. It finds the slot of k, and for L the position of (k, i).
KERNEL(THREADS) link_blocks(Rows a, Slots slots, const Slice* starts, u32 slices, const u32* slot_of_row, u32* sources, u32* mirrors) {
    if (thread_in_grid() >= starts[slices].block) return;
    u32 block = thread_in_grid(), slice = 0;
    for (u32 leap = 1u << (31 - __clz(slices)); leap > 0; leap /= 2)
        if (slice + leap < slices && starts[slice + leap].block <= block) slice += leap;
    const u32 rows = starts[slice + 1].slot - starts[slice].slot, within = block - starts[slice].block, e = within / rows;
    const u32 i = slots.rows[starts[slice].slot + within % rows] & ~COUPLED;
    const Side side = a.side(slots.is_upper, i);
    sources[block] = e < side.length ? slot_of_row[side[e]] : NONE;
    if (!slots.is_upper) mirrors[block] = e < side.length ? a.position(side[e], i) : NONE;
}
