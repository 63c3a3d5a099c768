// The loops of a row kernel, and its reductions and running sums.
//
// A team of threads shares a row, and holds a segment of it at once: PACKS aligned packs for each
// member, in turn. The teams of a block take neighbouring rows, a tile. The grid's x runs over
// tiles, from the end as in sweep.cuh.
//
// - If the kernel has phases, the row is one segment, or else each phase goes over all of them.
// - If not, it is SPLIT: the grid's y runs over segments, and a block takes one down all its tiles
//   before the next.
//
// Where blocks share a result, each leaves a part in scratch memory. The parts are combined in a
// fixed order, by the last block to finish or by a second launch.
//
// The generated code defines TEAM_BITS, the loop EACH_PACK, SPLIT, STRIDED if neighbouring threads
// take neighbouring rows, and FILLED if every segment is whole.

enum Stage : u32 { WORK = 1, COLLECT = 2 };

struct Schedule {
    // The grid of the launch that works.
    u32 blocks_across, blocks_along;
    // What this launch does.
    u64 stages;
};

// The numbers from `at` up to, but not including, `limit`.
struct Range {
    Count at, limit, step;

    DEVICE Range begin() const { return *this; }
    DEVICE Range end() const { return *this; }
    DEVICE Count operator*() const { return at; }
    DEVICE void operator++() { at += step; }
    DEVICE bool operator!=(const Range&) const { return at < limit; }
};

struct Row {
    Count index;
    bool live;
};

struct Rows {
    const Domain& domain;
    const Schedule& schedule;

    static DEVICE Team team() {
        return STRIDED ? Team{THREAD_BITS - TEAM_BITS, THREAD_BITS} : Team{0, TEAM_BITS};
    }

    // The threads of a block that have the same place in their rows.
    static DEVICE Team column() {
        return STRIDED ? Team{0, THREAD_BITS - TEAM_BITS} : Team{TEAM_BITS, THREAD_BITS};
    }

    DEVICE Count segment_length() const { return PACKS * team().size(); }

    // The inner indices at which the segments of a row start.
    DEVICE Range all_segments() const { return {0, Count(domain.inner), segment_length()}; }

    // Those that this block takes down its tiles. A row that is not split counts as one.
    DEVICE Range own_segments() const {
        const bool works = schedule.stages & WORK;
        if (!SPLIT) return {0, works, 1};
        const Count length = segment_length();
        return {blockIdx.y * length, works ? Count(domain.inner) : 0, gridDim.y * length};
    }

    // How many rows come after each of this block's tiles, if the last tile is counted as whole.
    DEVICE Range tiles() const {
        const Count teams = column().size();
        return {blockIdx.x * teams, Count(domain.outer), gridDim.x * teams};
    }

    DEVICE Row row(Count tile) const {
        const Count outer = domain.outer, teams = column().size();
        const Count index = ((outer - 1) & -teams) - tile + column().member();
        return {index < outer ? index : 0, index < outer};
    }

    // The team's row in the block's next tile.
    DEVICE Row row_after(Count tile) const { return row(tile + tiles().step); }

    DEVICE Pack at(Count outer, Count inner, bool live) const {
        Pack pack = {};
        pack.aligned = true;
        pack.move<false>(domain, outer);
        pack.move<true>(domain, inner);
        UNROLL for (int lane = 0; lane < LANES; ++lane) pack.live[lane] = live;
        return pack;
    }

    // The first position of a row, for what is done once for the row. It is live in one thread.
    DEVICE Pack head(Row row, Count segment) const {
        Pack pack = at(row.index, 0, false);
        pack.live[0] = row.live && team().member() == 0 && segment == 0;
        return pack;
    }

    DEVICE Count inner_index(Count segment, int number) const {
        return segment + number * team().size() + team().member();
    }

    // A pack that lies past the end of the domain is moved into it, and is not live.
    DEVICE Pack pack(Row row, Count segment, int number) const {
        const Count inner = inner_index(segment, number);
        const bool exists = FILLED || inner < Count(domain.inner);
        Pack pack = at(row.index, exists ? inner : 0, row.live && exists);
        pack.number = number;
        return pack;
    }
};

// Stands for every row, in what does not vary across them.
constexpr Row FIRST_ROW = {0, true};

template <typename... Operands>
DEVICE void prefetch(const Pack& pack, const Operands&... operands) {
    (operands.prefetch(pack), ...);
}

// Values that are combined along their row, for a later phase.
template <typename Op, typename T, int FIELDS>
struct RowReduce : Accumulator<Op, T, FIELDS, 1> {
    DEVICE T get(const Pack&, int, int field) const { return this->values[field]; }
};

// Inclusive running sums along a row that is one segment.
template <typename T, bool REVERSE>
struct Running {
    T values[PACKS][LANES];

    DEVICE void reset() {}
    DEVICE T get(const Pack& pack, int lane, int) const { return values[pack.number][lane]; }

    DEVICE void put(const Pack& pack, int lane, int, T x) {
        values[pack.number][lane] = pack.live[lane] ? x : 0;
    }

    DEVICE void merge(Team team) {
        constexpr int FIRST = REVERSE ? LANES - 1 : 0, NEXT = REVERSE ? -1 : 1;
        T carry = 0;
        EACH_PACK {
            T* const sums = values[REVERSE ? PACKS - 1 - number : number];
            UNROLL for (int i = 1; i < LANES; ++i) {
                const int lane = FIRST + i * NEXT;
                sums[lane] = op::add(sums[lane - NEXT], sums[lane]);
            }
            T all;
            const T before = op::add(carry, sum_before<REVERSE>(sums[LANES - 1 - FIRST], team, all));
            UNROLL for (int lane = 0; lane < LANES; ++lane) sums[lane] = op::add(before, sums[lane]);
            carry = op::add(carry, all);
        }
    }
};

// Outputs that are combined along rows, across them, or over the whole domain.
template <typename Op, typename T, int FIELDS, Scope SCOPE>
struct Reduce : Accumulator<Op, T, FIELDS, SCOPE == ACROSS ? PACKS * LANES : 1> {
    const Results<FIELDS>& results;
    const Rows& rows;

    DEVICE Reduce(const Results<FIELDS>& results, const Rows& rows) : results(results), rows(rows) {}

    // How many results each field has, and how many blocks share each.
    DEVICE Count count() const {
        return SCOPE == ALONG ? rows.domain.outer : SCOPE == ACROSS ? rows.domain.inner * LANES : 1;
    }
    DEVICE u32 parts() const {
        const u32 along = SCOPE == ACROSS || !SPLIT ? 1 : rows.schedule.blocks_along;
        return SCOPE == ALONG ? along : along * rows.schedule.blocks_across;
    }

    DEVICE T* partial(u32 part, int field, Count index) const {
        return static_cast<T*>(results.partials) + (u64(part) * FIELDS + field) * count() + index;
    }

    DEVICE T* result(int field, Count index) const {
        const View<>& view = results.views[field];
        if (SCOPE == WHOLE) return static_cast<T*>(view.data);
        const Pack pack = SCOPE == ALONG ? rows.at(index, 0, true) : rows.at(0, index / LANES, true);
        return static_cast<T*>(view.data) + view.layout.offset(pack, SCOPE == ALONG ? 0 : index % LANES);
    }

    // Writes a copy as this block's part of a result, or adds it to that of its earlier segments.
    DEVICE void write(int copy, u32 part, Count index, Count segment) {
        T* const own = this->values + copy * FIELDS;
        T* addresses[FIELDS];
        if (parts() == 1) {
            UNROLL for (int field = 0; field < FIELDS; ++field) addresses[field] = result(field, index);
        } else {
            UNROLL for (int field = 0; field < FIELDS; ++field) addresses[field] = partial(part, field, index);
        }
        if (SPLIT && SCOPE != ACROSS && segment != *rows.own_segments()) {
            UNROLL for (int field = 0; field < FIELDS; ++field) Op::add(own[field], *addresses[field]);
        }
        UNROLL for (int field = 0; field < FIELDS; ++field) *addresses[field] = own[field];
    }

    // Ends a segment of one row. The whole block must call this.
    DEVICE void deposit(Row row, Count segment) {
        this->merge(rows.team());
        if (row.live && rows.team().member() == 0) write(0, blockIdx.y, row.index, segment);
    }

    // Ends a segment of all the block's rows. The whole block must call this.
    DEVICE void deposit(Count segment) {
        if constexpr (SCOPE == WHOLE) {
            this->merge(Team{0, THREAD_BITS});
            if (threadIdx.x == 0) write(0, blockIdx.y * gridDim.x + blockIdx.x, 0, segment);
        } else {
            this->merge(rows.column());
            EACH_PACK {
                const Count inner = rows.inner_index(segment, number);
                if (rows.column().member() != 0 || inner >= Count(rows.domain.inner)) continue;
                UNROLL for (int lane = 0; lane < LANES; ++lane) {
                    write(number * LANES + lane, blockIdx.x, inner * LANES + lane, segment);
                }
            }
        }
    }

    // Combines the parts, as number `block` of `blocks`. Then renumbers the blocks, so that those
    // with the least to do here start on the next operand.
    DEVICE void collect(u32& block, u32 blocks) const {
        if (parts() == 1) return;
        const u64 length = u64(FIELDS) * count();
        int bits = 0;
        while (bits < THREAD_BITS && 8u << bits <= parts() && 2 * length << bits <= blocks * THREADS) {
            ++bits;
        }
        const Team team = {THREAD_BITS - bits, THREAD_BITS};
        const u64 width = THREADS >> bits;
#pragma unroll 1
        for (u64 first = block * width; first < length; first += blocks * width) {
            const u64 own = first + team.number();
            T value[1];
            Op::reset(value[0]);
#pragma unroll 1
            for (u32 part = own < length ? team.member() : parts(); part < parts();) {
                // Several loads are in flight before the first sum waits for one.
                T batch[4];
                UNROLL for (T& x : batch) {
                    Op::reset(x);
                    if (part < parts()) x = static_cast<T*>(results.partials)[part * length + own];
                    part += team.size();
                }
                UNROLL for (T x : batch) Op::add(value[0], x);
            }
            combine<Op>(value, team);
            if (own >= length || team.member() != 0) continue;
            const int field = FIELDS == 1 ? 0 : own / count();
            *result(field, own - u64(field) * count()) = value[0];
        }
        const u32 busy = min(u64(blocks), (length + width - 1) >> team.low);
        block += block < busy ? blocks - busy : -busy;
    }
};

template <typename... Operands>
DEVICE void collect(const Rows& rows, const Operands&... operands) {
    const u32 stages = rows.schedule.stages;
    if (!(stages & COLLECT)) return;
    const bool works = stages & WORK;
    if (works && !arrives_last(rows.domain.tickets, gridDim.x * gridDim.y)) return;
    u32 block = works ? 0 : blockIdx.x;
    (operands.collect(block, works ? 1 : gridDim.x), ...);
}
