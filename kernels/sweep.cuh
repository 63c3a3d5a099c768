// The loops of every fused kernel: maps, reductions along axes and totals, all in one pass.
//
// A team of threads shares each outer index. The grid's x runs over tiles of outer indices, and its
// y splits the inner ones. Where blocks share a result, the last to finish combines their parts.
//
// Both run from the end. cuBLAS and cuFFT run from the start, so each side then begins with what the
// other left in the second-level cache.

// Has the stages of a reduction, and does nothing in them.
struct Bystander {
    DEVICE void reset() {}
    DEVICE void merge(Team) {}
    DEVICE void deposit(char*&, u32, u32, bool) {}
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

// Evaluates one pack. All loads come before any store, which may lie over one of them.
template <typename Function, typename... Operands>
DEVICE void visit(const Domain& domain, const Pack& pack, Function function,
                  Operands&... operands) {
    if (LANES == 1 || domain.aligned) {
        (operands.template load<true>(pack), ...);
    } else {
        (operands.template load<false>(pack), ...);
    }
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
        // One test serves packs of one position. Other dead lanes work on zeros, without a branch.
        if (lane == 1 && !pack.live[1]) break;
        function(operands[lane]...);
        if (pack.live[lane]) (operands.absorb(lane), ...);
    }
    if (LANES == 1 || domain.aligned) {
        (operands.template store<true>(pack), ...);
    } else {
        (operands.template store<false>(pack), ...);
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
DEVICE void finish(Team team, bool active, Share share, char*& scratch, const Pack& pack,
                   Operands&... operands) {
    const bool leads = active && team.member() == 0;
    (over<SCOPE>(operands).merge(team), ...);
    if (share.blocks > 1) {
        const u32 count = share.blocks * share.results;
        const u32 own = share.block * share.results + share.result;
        (over<SCOPE>(operands).deposit(scratch, count, own, leads), ...);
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

template <typename Function, typename... Operands>
DEVICE void sweep(const Domain& domain, Function function, Operands... operands) {
    const Team team = domain.team();
    const Count outer = domain.outer, inner = domain.inner;
    const Count teams = THREADS >> (team.high - team.low);
    char* scratch = domain.scratch;
    Pack pack = {};

    (over<WHOLE>(operands).reset(), ...);
    // Where the inner indices are split, each block has one tile, and so takes scratch once.
#pragma unroll 1
    for (Count first = blockIdx.x * teams; first < outer; first += gridDim.x * teams) {
        const Count index = ((outer - 1) & -teams) - first + team.number();
        const bool active = index < outer;
        pack.move<false>(domain, index);
        if constexpr (REDUCED == 0) {
            if (active) visit(domain, pack, function, operands...);
        } else {
            (over<AXES>(operands).reset(), ...);
            const Count start = blockIdx.y * team.size() + team.member();
#pragma unroll 1
            for (Count i = active ? start : inner; i < inner; i += gridDim.y * team.size()) {
                pack.move<true>(domain, inner - 1 - i);
                visit(domain, pack, function, operands...);
            }
            u32* const ticket = domain.tickets + 1 + blockIdx.x;
            const Share share = {u32(index), u32(outer), blockIdx.y, gridDim.y, ticket};
            finish<AXES>(team, active, share, scratch, pack, operands...);
        }
    }
    if constexpr (((Operands::SCOPE == WHOLE) || ...)) {
        const u32 block = blockIdx.y * gridDim.x + blockIdx.x;
        const Share share = {0, 1, block, gridDim.x * gridDim.y, domain.tickets};
        finish<WHOLE>(Team{0, THREAD_BITS}, true, share, scratch, pack, operands...);
    }
}
