"""The benchmark workloads, in groups, each written once for both PyTorch and JAX."""

from . import basic, everyday, further, loops, matrices, networks, solvers

MAKERS = {
    "basic": basic.ALL,
    "everyday": everyday.ALL,
    "further": further.ALL,
    "loops": loops.ALL,
    "matrices": matrices.ALL,
    "solvers": solvers.ALL,
    "networks": networks.ALL,
}
GROUPS = {group: [make.__name__ for make in makers] for group, makers in MAKERS.items()}
ALL = {make.__name__: make for makers in MAKERS.values() for make in makers}


def expand(names: list[str]) -> list[str]:
    """The workloads that these names of workloads and groups stand for; all if there are none."""
    return [workload for name in names or GROUPS for workload in GROUPS.get(name, [name])]
