// A stable sort of each line of [lines, len] data, which also yields the positions. The generated code
// defines Element.
//
// Lines that fit a tile go through a bitonic network in shared memory. Longer ones take a pass for each
// byte of their keys, from the lowest: it counts each tile's digits, sums those counts over the tiles,
// and moves the elements.

constexpr int ITEMS = 64 / sizeof(Element), TILE = ITEMS * THREADS, WARPS = THREADS / WARP;
constexpr int DIGITS = 256;
static_assert(THREADS == DIGITS, "a thread looks after each digit");

enum Stage : u64 { WITHIN, COUNT, SUM, MOVE };

struct Arguments {
    const Element* elements;
    // The first pass has none to read, and the last writes them as i64.
    const u32* positions;
    Element* next_elements;
    void* next_positions;
    // For each line, digit and tile, and then the totals for each line and digit.
    u32* counts;
    u64 lines, len, tiles, pass;
    Stage stage;
};

// An unsigned number in the wanted order. Zeros tie, and so do NaNs, above all else.
DEVICE u32 key(float x) {
    const int bits = __float_as_int(x + 0.0f);
    return x != x ? ~0u : bits ^ (bits >> 31 | 1u << 31);
}
DEVICE u64 key(double x) {
    const i64 bits = __double_as_longlong(x + 0.0);
    return x != x ? ~0ull : bits ^ (bits >> 63 | 1ull << 63);
}
DEVICE u64 key(i64 x) { return x ^ 1ull << 63; }

using Key = decltype(key(Element{}));
using u16 = unsigned short;

struct Shared {
    union {
        Key keys[TILE];
        Element elements[TILE];
        u32 positions[TILE];
    };
    union {
        u16 origins[TILE];
        // How many of each digit come before a warp's.
        u16 before[WARPS][DIGITS];
    };
    u32 digits[DIGITS];
};

// Each line is padded to a power of two, with keys that come last.
DEVICE void sort_within(const Arguments& a, Shared& shared) {
    const int bits = 32 - __clz(u32(a.len) - 1), width = 1 << bits;
    const u64 first = u64(blockIdx.x) * (TILE >> bits);
    const int count = min(a.lines - first, u64(TILE >> bits)) << bits;
    for (int at = threadIdx.x; at < count; at += THREADS) {
        const int own = at & (width - 1);
        shared.keys[at] = own < a.len ? key(a.elements[(first + (at >> bits)) * a.len + own]) : ~Key(0);
        shared.origins[at] = own;
    }
    __syncthreads();
    for (int run = 1; run < width; run *= 2) {
        for (int gap = run; gap > 0; gap /= 2) {
            for (int pair = threadIdx.x; 2 * pair < count; pair += THREADS) {
                const int low = 2 * pair - (pair & (gap - 1)), high = low ^ (gap == run ? 2 * run - 1 : gap);
                const Key x = shared.keys[low], y = shared.keys[high];
                const u16 i = shared.origins[low], j = shared.origins[high];
                if (x < y || (x == y && i < j)) continue;
                shared.keys[low] = y, shared.keys[high] = x;
                shared.origins[low] = j, shared.origins[high] = i;
            }
            __syncthreads();
        }
    }
    for (int at = threadIdx.x; at < count; at += THREADS) {
        const u64 line = (first + (at >> bits)) * a.len, own = at & (width - 1);
        if (own >= a.len) continue;
        a.next_elements[line + own] = a.elements[line + shared.origins[at]];
        static_cast<i64*>(a.next_positions)[line + own] = shared.origins[at];
    }
}

// A block's share of one line. Each warp takes a stretch of it, a thread every 32nd element.
struct Tile {
    const Arguments& a;
    u64 line, number;
    int count;
    Element own[ITEMS];

    DEVICE Tile(const Arguments& a) : a(a), line(blockIdx.x / u32(a.tiles)), number(blockIdx.x % u32(a.tiles)) {
        count = min(a.len - number * TILE, u64(TILE));
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) own[i] = at(i) < count ? a.elements[start() + at(i)] : 0;
    }

    static DEVICE int at(int i) { return (threadIdx.x / WARP * ITEMS + i) * WARP + threadIdx.x % WARP; }
    DEVICE u64 start() const { return line * a.len + number * TILE; }
    DEVICE u32 digit(Element x) const { return key(x) >> 8 * u32(a.pass) & 0xff; }
    // What lies past the end comes last.
    DEVICE u32 own_digit(int i) const { return at(i) < count ? digit(own[i]) : 0xff; }
    // That of the thread's digit.
    DEVICE u32& counter() const { return a.counts[(line * DIGITS + threadIdx.x) * a.tiles + number]; }
};

DEVICE void count_digits(const Tile& tile, Shared& shared) {
    shared.digits[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        if (tile.at(i) < tile.count) atomicAdd(shared.digits + tile.digit(tile.own[i]), 1);
    }
    __syncthreads();
    tile.counter() = shared.digits[threadIdx.x];
}

DEVICE u32* totals(const Arguments& a) { return a.counts + a.lines * DIGITS * a.tiles; }

// A team replaces each count of one line and digit by the sum of the earlier ones.
DEVICE void sum_counts(const Arguments& a) {
    const Team team = {0, a.tiles > THREADS ? THREAD_BITS : WARP_BITS};
    const u64 row = u64(blockIdx.x) * (THREADS / team.size()) + team.number();
    u32* const counts = a.counts + row * a.tiles;
    i64 total = 0;
    for (u64 first = 0; first < a.tiles; first += team.size()) {
        const u64 at = first + team.member();
        i64 all;
        const i64 before = sum_before<false>(i64(at < a.tiles ? counts[at] : 0), team, all);
        if (at < a.tiles) counts[at] = total + before;
        total += all;
    }
    if (team.member() == 0) totals(a)[row] = total;
}

// The threads of the warp that have the same digit.
DEVICE u32 alike(u32 digit) {
    u32 peers = WHOLE_WARP;
#pragma unroll
    for (int bit = 0; bit < 8; ++bit) {
        const bool is_set = digit >> bit & 1;
        const u32 votes = __ballot_sync(WHOLE_WARP, is_set);
        peers &= is_set ? votes : ~votes;
    }
    return peers;
}

// Sorts the tile by its digits in shared memory first, so that neighbouring threads write neighbours.
DEVICE void move(const Tile& tile, Shared& shared) {
    const Arguments& a = tile.a;
    u16* const before = shared.before[threadIdx.x / WARP];
    const u32 earlier = (1u << threadIdx.x % WARP) - 1;
    const u32 elsewhere = tile.counter(), in_line = totals(a)[tile.line * DIGITS + threadIdx.x];
    for (int warp = 0; warp < WARPS; ++warp) shared.before[warp][threadIdx.x] = 0;
    __syncthreads();
    u32 ranks[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const u32 digit = tile.own_digit(i), peers = alike(digit), seen = before[digit];
        __syncwarp();
        if ((peers & earlier) == 0) before[digit] = seen + __popc(peers);
        __syncwarp();
        ranks[i] = seen + __popc(peers & earlier);
    }
    __syncthreads();

    // One running sum over the digits serves the line, in its upper half, and the tile.
    u32 in_tile = 0;
    for (int warp = 0; warp < WARPS; ++warp) in_tile += shared.before[warp][threadIdx.x];
    i64 all;
    const u64 starts = sum_before<false>(i64(u64(in_line) << 32 | in_tile), Team{0, THREAD_BITS}, all);
    u32 start = starts;
    shared.digits[threadIdx.x] = u32(starts >> 32) + elsewhere - start;
    for (int warp = 0; warp < WARPS; ++warp) {
        const u32 own = shared.before[warp][threadIdx.x];
        shared.before[warp][threadIdx.x] = start;
        start += own;
    }
    __syncthreads();

    u32 positions[ITEMS];
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        ranks[i] += before[tile.own_digit(i)];
        shared.elements[ranks[i]] = tile.own[i];
        const bool is_given = a.pass > 0 && tile.at(i) < tile.count;
        positions[i] = is_given ? a.positions[tile.start() + tile.at(i)] : tile.number * TILE + tile.at(i);
    }
    __syncthreads();
    u32 places[ITEMS];
    const u64 line = tile.line * a.len;
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const int at = i * THREADS + threadIdx.x;
        const Element x = shared.elements[at];
        places[i] = shared.digits[tile.digit(x)] + at;
        if (at < tile.count) a.next_elements[line + places[i]] = x;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) shared.positions[ranks[i]] = positions[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < ITEMS; ++i) {
        const int at = i * THREADS + threadIdx.x;
        if (at >= tile.count) break;
        if (a.pass + 1 == sizeof(Element)) {
            static_cast<i64*>(a.next_positions)[line + places[i]] = shared.positions[at];
        } else {
            static_cast<u32*>(a.next_positions)[line + places[i]] = shared.positions[at];
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 3) run(const IN_PLACE Arguments a, Guard guard) {
    enter(guard);
    __shared__ Shared shared;
    if (a.stage == WITHIN) sort_within(a, shared);
    if (a.stage == COUNT) count_digits(Tile(a), shared);
    if (a.stage == SUM) sum_counts(a);
    if (a.stage == MOVE) move(Tile(a), shared);
}
