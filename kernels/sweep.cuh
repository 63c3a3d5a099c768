// The loops of a flat kernel: maps, reductions along axes and totals, all in one pass.
//
// A team of threads shares each outer index. The grid's x runs over tiles of outer indices, and its
// y splits the inner ones. Where blocks share a result, the last to finish combines their parts.
//
// Both run from the end. cuBLAS and cuFFT run from the start, so each side then begins with what the
// other left in the second-level cache.

// Combines outputs along the reduced axes, or over the whole domain. Lanes have their own results
// where they lie along a kept axis.
template <typename Op, typename T, int FIELDS, Scope OVER,
          int COPIES = OVER == ALONG && !is_reduced(LAST) ? LANES : 1>
struct Reduce : Accumulator<Op, T, FIELDS, COPIES> {
    static constexpr Scope SCOPE = OVER;
    static constexpr int N = COPIES * FIELDS;
    const Results<FIELDS>& results;

    DEVICE Reduce(const Results<FIELDS>& results) : results(results) {}
    DEVICE T* partial(u32 index) const { return static_cast<T*>(results.partials) + u64(index) * N; }

    DEVICE void deposit(u32 index) {
        UNROLL for (int i = 0; i < N; ++i) partial(index)[i] = this->values[i];
    }

    DEVICE void collect(u32 index) {
        UNROLL for (int i = 0; i < N; ++i) Op::add(this->values[i], partial(index)[i]);
    }

    DEVICE void write(const Pack& pack) {
        UNROLL for (int i = 0; i < N; ++i) {
            const View<>& view = results.views[i % FIELDS];
            const int lane = i / FIELDS;
            const Offset offset = OVER == WHOLE ? 0 : view.layout.offset(pack, lane);
            if (lane == 0 || pack.live[lane]) static_cast<T*>(view.data)[offset] = this->values[i];
        }
    }
};

// Has the stages of a reduction, and does nothing in them.
struct Bystander {
    DEVICE void reset() {}
    DEVICE void merge(Team) {}
    DEVICE void deposit(u32) {}
    DEVICE void collect(u32) {}
    DEVICE void write(const Pack&) {}
};

// The operand, if it is reduced over SCOPE. A generic lambda would not do: NVRTC 13.0 and
// older take one for host code.
template <Scope SCOPE, typename O>
DEVICE decltype(auto) over(O& operand) {
    if constexpr (O::SCOPE == SCOPE) {
        return operand;
    } else {
        return Bystander{};
    }
}

// One of several results, each of which several blocks contribute to.
struct Share {
    u32 result, results;
    u32 block, blocks;
    u32* ticket;
};

// Combines the reductions over SCOPE within the team, then across blocks, and writes them. The
// whole block must call this, teams without a result (not `active`) included.
template <Scope SCOPE, typename... Operands>
DEVICE void finish(Team team, bool active, Share share, const Pack& pack, Operands&... operands) {
    const bool leads = active && team.member() == 0;
    (over<SCOPE>(operands).merge(team), ...);
    if (share.blocks > 1) {
        const u32 own = share.block * share.results + share.result;
        if (leads) (over<SCOPE>(operands).deposit(own), ...);
        if (!arrives_last(share.ticket, share.blocks)) return;
        (over<SCOPE>(operands).reset(), ...);
#pragma unroll 4
        for (u32 block = team.member(); active && block < share.blocks; block += team.size()) {
            (over<SCOPE>(operands).collect(block * share.results + share.result), ...);
        }
        (over<SCOPE>(operands).merge(team), ...);
    }
    if (leads) (over<SCOPE>(operands).write(pack), ...);
}

// Calls `visit` on each pack, and finishes the reductions that are its `operands`.
template <typename Visit, typename... Operands>
DEVICE void sweep(const Domain& domain, Visit visit, Operands&... operands) {
    // Neighbouring threads go along the last axis, whether it is reduced or kept.
    const int bits = REDUCED ? domain.team_bits : 0;
    const Team team = is_reduced(LAST) ? Team{0, bits} : Team{THREAD_BITS - bits, THREAD_BITS};
    const Count outer = domain.outer, inner = domain.inner;
    const Count teams = THREADS >> (team.high - team.low);
    Pack pack = {};
    pack.aligned = domain.aligned;

    (over<WHOLE>(operands).reset(), ...);
    // Where the inner indices are split, each block has one tile, and so takes scratch once.
#pragma unroll 1
    for (Count first = blockIdx.x * teams; first < outer; first += gridDim.x * teams) {
        const Count index = ((outer - 1) & -teams) - first + team.number();
        const bool active = index < outer;
        pack.move<false>(domain, index);
        if constexpr (REDUCED == 0) {
            if (active) visit(pack);
        } else {
            (over<ALONG>(operands).reset(), ...);
            const Count start = blockIdx.y * team.size() + team.member();
#pragma unroll 1
            for (Count i = active ? start : inner; i < inner; i += gridDim.y * team.size()) {
                pack.move<true>(domain, inner - 1 - i);
                visit(pack);
            }
            u32* const ticket = domain.tickets + 1 + blockIdx.x;
            const Share share = {u32(index), u32(outer), blockIdx.y, gridDim.y, ticket};
            finish<ALONG>(team, active, share, pack, operands...);
        }
    }
    if constexpr (((Operands::SCOPE == WHOLE) || ...)) {
        const u32 block = blockIdx.y * gridDim.x + blockIdx.x;
        const Share share = {0, 1, block, gridDim.x * gridDim.y, domain.tickets};
        finish<WHOLE>(Team{0, THREAD_BITS}, true, share, pack, operands...);
    }
}
