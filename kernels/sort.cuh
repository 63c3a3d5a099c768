// One pass of a stable merge sort of each line of [lines, len] data, which yields positions.
// The generated code defines Element.
//
// A thread makes RUN neighbouring items of the result. In the first pass it sorts as many elements.
// In a later one it finds, by bisection, where they start in the two runs that are merged.

constexpr int RUN = 8;

struct Arguments {
    const Element* keys;
    const i64* positions;
    Element* merged_keys;
    i64* merged_positions;
    u64 lines, len;
    // The length of the sorted runs, or 0 in the first pass, which has no positions to read.
    u64 width;
};

// Whether `early` stays before `late`. NaN is above every number.
DEVICE bool stays(Element early, Element late) { return early <= late || late != late; }

DEVICE void sort_run(const Arguments& a, u64 line, u64 first, u64 end) {
    const Element* keys = a.keys + line;
    for (u64 own = first; own < end; ++own) {
        u64 place = line + first;
        for (u64 other = first; other < end; ++other) {
            place += other < own ? stays(keys[other], keys[own]) : !stays(keys[own], keys[other]);
        }
        a.merged_keys[place] = keys[own];
        a.merged_positions[place] = own;
    }
}

DEVICE void merge_run(const Arguments& a, u64 line, u64 first, u64 end) {
    const Element* keys = a.keys + line;
    const u64 start = first & ~(2 * a.width - 1);
    const u64 middle = op::minimum(start + a.width, a.len), stop = op::minimum(middle + a.width, a.len);
    // The earlier items come from before `left` and before `right`, whose sum is known.
    const u64 sum = first + middle;
    u64 left = sum > start + stop ? sum - stop : start;
    for (u64 high = op::minimum(first, middle); left < high;) {
        const u64 probe = (left + high) / 2;
        if (stays(keys[probe], keys[sum - probe - 1])) {
            left = probe + 1;
        } else {
            high = probe;
        }
    }
    u64 right = sum - left;
    for (u64 place = line + first; place < line + end; ++place) {
        const bool is_left = right == stop || (left < middle && stays(keys[left], keys[right]));
        const u64 from = is_left ? left++ : right++;
        a.merged_keys[place] = keys[from];
        a.merged_positions[place] = a.positions[line + from];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a) {
    const u64 threads = u64(gridDim.x) * THREADS, runs = (a.len + RUN - 1) / RUN;
    for (u64 flat = u64(blockIdx.x) * THREADS + threadIdx.x; flat < a.lines * runs; flat += threads) {
        const u64 line = flat / runs * a.len, first = flat % runs * RUN;
        const u64 end = op::minimum(first + RUN, a.len);
        if (a.width == 0) {
            sort_run(a, line, first, end);
        } else {
            merge_run(a, line, first, end);
        }
    }
}
