// The loops of every fused kernel: maps, reductions along axes and totals, all in one pass.
//
// A team of threads shares each outer index. The grid's x runs over tiles of outer indices, and its
// y splits the inner ones. Where blocks share a result, the last to finish combines their parts.

// Applies `action` to an operand if it is reduced over SCOPE.
template <Scope SCOPE, typename Action, typename O>
DEVICE void apply_if(Action action, O& operand) {
    if constexpr (O::SCOPE == SCOPE) action(operand);
}

template <Scope SCOPE, typename Action, typename... Operands>
DEVICE void for_each(Action action, Operands&... operands) {
    (apply_if<SCOPE>(action, operands), ...);
}

// Evaluates one pack. All loads come before any store, which may lie over one of them.
template <typename Function, typename... Operands>
DEVICE void visit(const Domain& domain, const Pack& pack, Function function, Operands&... operands) {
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
    const auto merge = [&](auto& operand) { operand.merge(team); };
    for_each<SCOPE>(merge, operands...);
    if (share.blocks > 1) {
        const auto deposit = [&](auto& operand) {
            const u32 index = share.block * share.results + share.result;
            operand.deposit(scratch, share.blocks * share.results, index, leads);
            operand.reset();
        };
        for_each<SCOPE>(deposit, operands...);
        if (!arrives_last(share.ticket, share.blocks)) return;
#pragma unroll 4
        for (u32 block = team.member(); active && block < share.blocks; block += team.size()) {
            const u32 index = block * share.results + share.result;
            for_each<SCOPE>([&](auto& operand) { operand.collect(index); }, operands...);
        }
        for_each<SCOPE>(merge, operands...);
    }
    if (leads) for_each<SCOPE>([&](auto& operand) { operand.write(pack); }, operands...);
}

template <typename Function, typename... Operands>
DEVICE void sweep(const Domain& domain, Function function, Operands... operands) {
    const auto reset = [](auto& operand) { operand.reset(); };
    const Team team = domain.team();
    const Count outer = domain.outer, inner = domain.inner;
    const Count teams = THREADS >> (team.high - team.low);
    char* scratch = domain.scratch;
    Pack pack = {};

    for_each<WHOLE>(reset, operands...);
    // Where the inner indices are split, each block has one tile, and so takes scratch once.
#pragma unroll 1
    for (Count first = blockIdx.x * teams; first < outer; first += gridDim.x * teams) {
        const Count index = first + team.number();
        const bool active = index < outer;
        pack.move<false>(domain, index);
        if constexpr (REDUCED == 0) {
            if (active) visit(domain, pack, function, operands...);
        } else {
            for_each<AXES>(reset, operands...);
            const Count start = blockIdx.y * team.size() + team.member();
#pragma unroll 1
            for (Count i = active ? start : inner; i < inner; i += gridDim.y * team.size()) {
                pack.move<true>(domain, i);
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
