// How the thread blocks of a launch take tiles, and tell each other what is finished.

struct Board {
    // The next ticket; then, for each row of tiles of each matrix, how many of its columns are finished.
    u32* counters;
    u32* stalled;

    u32* finished(u32 matrix, u32 tile_rows, u32 i) const { return counters + 1 + u64(matrix) * tile_rows + i; }

    // The lesser of what the first two threads find out, for all. There is another barrier between any two calls.
    template <class Ask> static u32 tell(Shared& shared, Ask ask) {
        if (threadIdx.x < 2) shared.messages[threadIdx.x] = ask();
        __syncthreads();
        return from_lane(min(shared.messages[0], shared.messages[1]), 0);
    }

    u32 ticket(Shared& shared) const { return tell(shared, [&] { return threadIdx.x == 0 ? atomicAdd(counters, 1) : NONE; }); }

    // Calls work(begin, end) for the columns done..all, as two rows of tiles finish them.
    template <class Work> void follow(Shared& shared, const u32* first, const u32* second, u32 done, u32 all, Work work) const {
        while (done < all) {
            const u32 ready = tell(shared, [&] {
                u32 count = 0, polls = 0;
                do InGrid::acquire(count, threadIdx.x == 0 ? first : second);
                while (__any_sync(0b11, count <= done) && ++polls < PATIENCE);
                return count > done ? min(count, all) : (*stalled = 1, all);
            });
            work(done, ready);
            done = ready;
        }
    }

    static void release(u32* finished, u32 columns) { asm volatile("st.release.gpu.global.u32 [%0], %1;" : : "l"(finished), "r"(columns) : "memory"); }

    // The second warp does it, so that the first can go on to its next wait.
    static void announce(u32* finished, u32 columns) {
        __syncthreads();
        if (threadIdx.x == WARP) release(finished, columns);
    }
};

extern __shared__ Shared block_memory[];

inline u32 tiles_in(u32 length) { return (length + TILE - 1) / TILE; }
