// Running sums along the middle axis of [outer, length, inner] data. The generated code defines
// Element.
//
// A team of threads scans one chunk of one line. The grid's x runs over tiles of lines, and its y
// over chunks. With several chunks, a first launch only totals each of them.

// How many neighbours along the line a thread takes at once.
constexpr int RUN = 4;

struct Arguments {
    const Element* input;
    Element* output;
    // Indexed by chunk, then line.
    Element* totals;
    u64 lines, length, inner, chunk;
    u64 team_low, team_high;
    u64 reverse, totals_only;
};

extern "C" __global__ void __launch_bounds__(THREADS) run(const Arguments a, Guard guard) {
    enter(guard);
    const Team team = {int(a.team_low), int(a.team_high)};
    const u64 teams = THREADS / team.size();
    const u64 begin = blockIdx.y * a.chunk;
    const u64 end = begin + a.chunk < a.length ? begin + a.chunk : a.length;
    for (u64 first = blockIdx.x * teams; first < a.lines; first += gridDim.x * teams) {
        const u64 line = first + team.number();
        const bool active = line < a.lines;
        const u64 origin = line / a.inner * a.length * a.inner + line % a.inner;
        const auto offset = [&](u64 i) {
            return origin + (a.reverse ? a.length - 1 - i : i) * a.inner;
        };

        // The total of this chunk in the first launch, and of the earlier ones in the second.
        Element part = {}, carry;
        if (active && a.totals_only) {
            for (u64 i = begin + team.member(); i < end; i += team.size()) {
                part = op::add(part, a.input[offset(i)]);
            }
        } else if (active) {
            for (u32 chunk = team.member(); chunk < blockIdx.y; chunk += team.size()) {
                part = op::add(part, a.totals[chunk * a.lines + line]);
            }
        }
        sum_before<false>(part, team, carry);
        if (a.totals_only) {
            if (active && team.member() == 0) a.totals[blockIdx.y * a.lines + line] = carry;
            continue;
        }

        for (u64 stretch = begin; stretch < end; stretch += team.size() * RUN) {
            const u64 start = stretch + team.member() * RUN;
            Element sums[RUN], all;
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                sums[i] = active && start + i < end ? a.input[offset(start + i)] : Element{};
                if (i > 0) sums[i] = op::add(sums[i - 1], sums[i]);
            }
            const Element before = op::add(carry, sum_before<false>(sums[RUN - 1], team, all));
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                const Element sum = op::add(before, sums[i]);
                if (active && start + i < end) a.output[offset(start + i)] = sum;
            }
            carry = op::add(carry, all);
        }
    }
}
