"""The algorithms that can contribute to a result, as listed in `SolverResult.methods`."""

from enum import StrEnum

from . import options


class Algorithm(StrEnum):
    """An algorithm of the engine. Its value is the name that `Solution.method` displays."""

    TOPOLOGICAL_DECOMPOSITION = "topological decomposition"
    BACKWARD_INDUCTION = "backward induction"
    GRAPH_ANALYSIS = "graph analysis"
    MONOTONE_ITERATION = "monotone iteration"
    VALUE_ITERATION = "Gauss-Seidel value iteration"
    POLICY_ITERATION = "policy iteration"
    MODIFIED_POLICY_ITERATION = "modified policy iteration"
    MACQUEEN_EXTRAPOLATION = "MacQueen's extrapolation"
    SPARSE_LU = "sparse LU factorisation"
    GTH_ELIMINATION = "GTH elimination"
    END_COMPONENT_ANALYSIS = "end component analysis"
    ITERATIVE_REFINEMENT = "iterative refinement"
    AGGREGATION_BOUNDS = "bounds by state aggregation"
    ARBITRARY_PRECISION = "policy iteration in arbitrary precision"


ALGORITHM_BY_METHOD = {
    options.VALUE_ITERATION: Algorithm.VALUE_ITERATION,
    options.POLICY_ITERATION: Algorithm.POLICY_ITERATION,
    options.MODIFIED_POLICY_ITERATION: Algorithm.MODIFIED_POLICY_ITERATION,
}
