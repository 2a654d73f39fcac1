"""The performance thresholds of the engine, each with its unit and its reason.

They select algorithms and limit work. Every result is certified afterwards, so a poor value costs
time or convergence but cannot make an error bound unsound; see `rounding` for the constants that
can. Measure a change with `scripts/benchmark/planning.py`.

The thresholds that decide when a kernel is compiled are in `jit.kernel`, which is a lower layer.
"""

from .rounding import EPS, TIE_TOLERANCE

# ---- Interrupt checks ----
# Python handles Ctrl-C only between kernel calls. Each limit keeps a call well under a second.

# Outcomes read by backups, as in backward induction.
BACKUP_OUTCOMES_PER_INTERRUPT_CHECK = 20_000_000
# Outcomes read while propagating probability, which skips the states that have none.
PROPAGATION_OUTCOMES_PER_INTERRUPT_CHECK = 50_000_000
# Arithmetic operations of GTH elimination.
ELIMINATION_WORK_PER_INTERRUPT_CHECK = 10**8
# Steps in one kernel call. It limits the per-step result arrays that `run_sweeps` allocates.
MAX_STEPS_PER_CALL = 100_000

# ---- Threads ----

# Outcomes. A smaller MDP is solved too quickly to need a background thread.
MIN_BACKGROUND_OUTCOMES = 100_000
# Outcomes. With fewer, waking a thread costs as much as it saves.
MIN_OUTCOMES_PER_THREAD = 60_000
# Threads. Sweeps are limited by memory bandwidth beyond this count.
MAX_THREADS = 8
# Chunks of one sweep. Several per thread let the others take over from a delayed thread.
CHUNKS_PER_THREAD = 4
# Seconds between progress reports, and therefore the latency of Ctrl-C in a background kernel.
PROGRESS_INTERVAL_SECONDS = 0.1

# ---- Memory access ----

# Loop iterations between a prefetch and the use of its data, to hide the latency of main memory.
PREFETCH_DISTANCE = 8
# Outcomes whose float64 probabilities fill a 64-byte cache line.
OUTCOMES_PER_CACHE_LINE = 8
# Outcomes of one choice to prefetch. The hardware prefetcher follows longer rows by itself.
MAX_PREFETCHED_OUTCOMES = 32
# Outcomes per choice. Above this mean, reading the outcomes dominates the cost of a backup.
DENSE_ROW_OUTCOMES = 8
# Choices per state. Above this mean, one full backup costs as much as many sweeps of one policy.
MANY_CHOICES_PER_STATE = 8

# ---- Graph searches ----

# Backward searches of one probability-1 analysis in a component. Each removes one layer of nested
# end components; without a limit, a long chain of them would take quadratic time.
MAX_ALMOST_SURE_SEARCHES = 32
# States of a component per state of its plateau. A smaller plateau does not repay decomposing the
# other states again, and the limit bounds the depth of that recursion.
MAX_STATES_PER_PLATEAU_STATE = 16
# Passes that show most policies to be proper, before a backward search is needed.
PROPER_POLICY_PASSES = 3
# Fraction of edges that lead to later states. The depth-first order of a lattice has 0.5.
NEARLY_ACYCLIC_EDGE_FRACTION = 0.2
# Edges that the first search for a closed set may visit: a constant, plus the edges of a few
# average states. The budget doubles in each pass, so these only need to be small.
CLOSED_SET_BASE_EDGES = 16
CLOSED_SET_INITIAL_STATES = 4
# Edge visits per outcome that failed searches may use in one pass, which keeps the pass linear.
CLOSED_SET_FAILURE_WORK = 8
# Edges that a search may visit after that: enough for a state with little more than self-loops.
CLOSED_SET_FALLBACK_EDGES = 4

# ---- GTH elimination ----

# Operations and stored entries of one factorization: about a minute, and 3.6 GB.
MAX_ELIMINATION_WORK = 5 * 10**10
MAX_ELIMINATION_FILL = 300_000_000
# States. A component this small is always eliminated: it is cheap, and leaves only rounding errors.
ALWAYS_ELIMINATE_MAX_STATES = 32
# Operations charged for the heap update of one row combination, in addition to its entries.
ELIMINATION_ROW_OVERHEAD = 8
# Operations that policy evaluation may spend on elimination in state order: a constant, plus an
# amount per outcome that is about the cost of an iterative solve.
EVALUATION_BASE_WORK = 1000
EVALUATION_WORK_PER_OUTCOME = 16
# The same for a whole chain. Beyond this, computing a minimum degree order is cheaper.
FACTORIZATION_BASE_WORK = 10**6
FACTORIZATION_WORK_PER_OUTCOME = 100
# Factor entries to allocate per outcome, in state order and in minimum degree order. The second is
# large because a kernel cannot grow its arrays; pages that it never touches cost nothing.
FILL_PER_OUTCOME = 4
REORDERED_FILL_PER_OUTCOME = 200
# Further entries, per state and in total. A row needs spare capacity for every state, and a
# component of ALWAYS_ELIMINATE_MAX_STATES states must fit even if its factors are dense.
FILL_PER_STATE = 8
BASE_FILL = 2048
# Operations per outcome. Elimination is cheap if the cube of the bandwidth is below this.
SMALL_BANDWIDTH_WORK_PER_OUTCOME = 1000
# Multiple of sqrt(state count). States of higher degree slow the minimum degree ordering down, and
# are eliminated last.
HUB_DEGREE_FACTOR = 10

# ---- BiCGSTAB ----

# Fraction of the dropped fill that is added to the diagonal. It halves the iterations on lattices,
# but is harmful near 1 and on matrices that are not banded.
ILU_RELAXATION = 0.85
# Only entries closer to the diagonal than state count / this divisor count as part of the band.
ILU_BAND_DIVISOR = 4
# The lower limit of the cosine that determines omega, from Sleijpen and van der Vorst (1995).
BICGSTAB_MIN_COSINE = 0.7
# Iterations of one solve, in addition to sqrt(state count) / 2, which is how lattices scale.
KRYLOV_BASE_ITERATIONS = 100
# The range of the residual ratio that one solve aims for. Below it the recurrence for the residual
# loses accuracy; above it the solve does not repay the preconditioner.
KRYLOV_MIN_TARGET_RATIO = 1e-9
KRYLOV_MAX_TARGET_RATIO = 0.3
# Fraction of the requested precision that a solve aims for, so that the next check passes.
KRYLOV_PRECISION_FRACTION = 0.1
# Residual ratio. A solve that misses its target but gains one digit is still accepted.
KRYLOV_MAX_RESIDUAL_RATIO = 0.1
# Where the exit probability is below the first value, the residual must be below the second
# value's fraction of the step cost. A larger residual could make a costly cycle look free.
LOW_EXIT_PROBABILITY = 1e-4
MAX_RESIDUAL_TO_COST_RATIO = 0.3
# Restarts, and the relative precision, of the iterative solve for state occupancy. A restart
# returns at once when the precision, just above the rounding of a residual, has been reached.
OCCUPANCY_RESTARTS = 12
OCCUPANCY_PRECISION = 64 * EPS

# ---- Methods within a component ----

# The smallest useful precision. Below this relative change, sweeps only perturb rounding errors.
FULL_PRECISION = 32 * EPS
# Iterations per component, in addition to the square root of its state count. Convergence takes
# fewer, unless rounding makes the policy cycle.
BASE_ITERATIONS = 200
# Fraction of its residual that the evaluation of a changing policy may leave. More accuracy is
# wasted on a policy that is about to be replaced.
DEFAULT_FORCING_TERM = 0.1
# States. A component this small is solved quickly in any state order.
SMALL_COMPONENT_STATES = 64
# Gauss-Seidel sweeps before the stall test applies, since the first sweeps converge unevenly.
WARMUP_SWEEPS = 8
# Ratio of successive changes at which sweeps have stalled, and policy iteration is faster.
SWEEP_STALL_RATIO = 0.7
# Passes in which the initial policy must reach every state, before a graph search is used.
INITIAL_POLICY_PASSES = 8
# Policy iterations after which the boundary between two choices may be moving one state at a time.
LOOKAHEAD_START_ITERATION = 8
# Lookahead is a heuristic that can cycle, so it stops at this iteration.
LOOKAHEAD_STOP_ITERATION = 10 * LOOKAHEAD_START_ITERATION
# The factor per iteration once convergence is slow, in case inexact evaluation is the cause.
FORCING_TERM_DECAY = 0.7
# The forcing term is at most this multiple of the fraction of states whose choice just changed.
FORCING_TERM_PER_SWITCH_FRACTION = 10

# ---- Monotone iteration and inductive bounds ----

# Fraction of the tolerance that all components together may use up by stopping early.
COMPONENT_TOLERANCE_FRACTION = 0.5
# Fraction of a component's share by which the first guess at the upper bound exceeds the values.
INDUCTIVE_GAP_FRACTION = 0.5
# Fraction of that gap below which the change in one round suggests that the values are within it.
MONOTONE_CHANGE_FRACTION = 0.02
# Sweeps of the policy after each sweep of all choices. Together they cost about twice as much.
POLICY_SWEEPS_PER_ROUND = 8
# Rounds per additional policy sweep, up to that count. An easy component ends before they repay.
ROUNDS_PER_POLICY_SWEEP = 3
# Rounds of the first attempt, in addition to sqrt(state count): about the cost of a factorization.
MONOTONE_BASE_ROUNDS = 120
# Rounds between two linear solves in a retry, which propagate each improvement more cheaply.
MONOTONE_ROUNDS_PER_EVALUATION = 48
# Linear solves in a retry. Later ones only exchange choices that are equal up to rounding.
MAX_MONOTONE_EVALUATIONS = 30
# Rounds of raising a bound: a constant, plus a multiple of sqrt(state count).
INDUCTIVE_BASE_ROUNDS = 200
INDUCTIVE_ROUNDS_PER_ROOT_STATE = 5
# Fraction of a component's share that one raise may overshoot: the inverse of the sweep limit.
INDUCTIVE_SLACK_FRACTION = 1e-4
# Rounds after which the slack doubles. A slack above the margin by which other states already
# satisfy the inequality makes them rise too, so it must start small and grow slowly.
ROUNDS_PER_SLACK_DOUBLING = 8
# The relative error that raising can add at the smallest slack, and is therefore always accepted.
MIN_INDUCTIVE_ERROR = FULL_PRECISION / INDUCTIVE_SLACK_FRACTION

# ---- Proofs and refinement ----

# Fraction of a component's largest |value|. A choice that is worse by this much needs no pass over
# its weights, and contributes neither the errors nor the scale of its exits.
SKIPPED_CHOICE_MARGIN = 1e-6
# The relative error up to which refinement is cheaper than a more robust linear solver.
MAX_REFINABLE_ERROR = 1e-3
# Adjacent states are aggregated if their values differ by at most this fraction of the tolerated
# error. Any merge is sound, but differences accumulate across a class and loosen the upper bound.
MERGE_TOLERANCE_FRACTION = 1e-3
# Corrections of one refinement. Each gains at least three digits.
MAX_CORRECTIONS = 3
# A correction starts from a near-optimal policy. If it needs more iterations than this, it is
# cycling among states of equal value.
MAX_CORRECTION_ITERATIONS = 30
# A memory limit: as Python integers, each outcome takes several hundred bytes.
MAX_ARBITRARY_PRECISION_OUTCOMES = 20_000_000

# ---- Tie-breaking ----

# The relative change at which step counts have converged. They only rank policies.
STEP_COUNT_PRECISION = 1e-8
# Steps by which a backup may still increase a step count in a large component.
MAX_STEP_RESIDUAL = 0.5
# The factor on the first estimate of the steps. It ignores setbacks, which cost about as much again
# on a slippery grid.
STEP_ESTIMATE_INFLATION = 2
# Sweeps in which the inflated estimate must become a bound, before policy iteration takes over.
MAX_STEP_SWEEPS = 12
# The floor of a negated step count, which keeps sums of them finite.
MIN_STEP_VALUE = -1e290
# Each increase of the discount multiplies the effective horizon, 1 / (1 - discount), by this.
HORIZON_MULTIPLIER = 100
MAX_BLACKWELL_DISCOUNT = 1 - 1e-8
# The relative difference below which a value counts as that of a constant reward.
CONSTANT_VALUE_TOLERANCE = 1e-9
# The fraction of the tolerated error that the new policy may add to the error bound.
MAX_BOUND_INCREASE = 0.01

# ---- Span iteration ----

# Improvement sweeps, and the evaluation sweeps after each, before decomposition takes over.
MAX_SPAN_ITERATIONS = 40
MAX_SWEEPS_PER_EVALUATION = 2000
# Policy iterations that count as early: the policy still changes in most states.
EARLY_SPAN_ITERATIONS = 2
# The ratio of successive spans above which sweeps are abandoned. The limit is higher after the
# early iterations, when more completed work would be lost.
MAX_EARLY_CONTRACTION_RATE = 0.901
MAX_LATE_CONTRACTION_RATE = 0.97
# The span that an evaluation aims for, as a fraction of the last policy improvement. It is smaller
# for dense rows, where each further improvement sweep is expensive.
SPAN_FORCING_TERM = 0.04
DENSE_SPAN_FORCING_TERM = 0.001
# An evaluation needs to reach only this fraction of the final target span.
TARGET_SPAN_FRACTION = 0.7
# With many choices, this many evaluation sweeps cost less than one improvement sweep. They suffice
# in the early iterations, where exact values of a poor policy would mislead the improvement.
FIXED_EVALUATION_SWEEPS = 20
# Later, a linear solve follows unless those sweeps reduce the span by this factor.
MIN_SPAN_REDUCTION = 1e-3
# If the values have both signs, the smallest scale of a state is estimated as this fraction of the
# largest absolute value.
MIXED_SIGN_SCALE_FRACTION = 1e-3
# The smallest span that sweeps can reach, relative to the largest absolute value.
MIN_RELATIVE_SPAN = TIE_TOLERANCE / 8
# The next states per state that contribute to its scale. Any subset is sound, and a few suffice to
# cover a value that happens to be near 0.
SCALE_OUTCOMES = 4

# ---- Error weights ----

# Summed over more steps than this, rounding errors would approach the default tolerance.
MAX_CLOSED_FORM_STEPS = 1e5
# The reward added to every step, relative to the magnitude of the state's value. It exceeds any
# residual that a converged method leaves.
RELATIVE_WEIGHT_BONUS = 256 * EPS
# The floor of that magnitude, which keeps the bonus far from underflow.
MIN_BONUS_MAGNITUDE = 1e-250
# Relative changes: the loosest precision of a solve for the weights, and the fraction of a step's
# reward by which its weight may be in error.
LOOSEST_WEIGHT_PRECISION = 1e-3
WEIGHT_ERROR_FRACTION = 0.25
# Solves for the error weights. Each one estimates the precision that the next one needs.
MAX_WEIGHT_SOLVES = 3

# ---- The start value of one policy ----

# Reachable states and elimination operations up to which one kernel call solves a chain. Beyond
# them, the fixed cost of `solve_mdp` no longer matters.
SMALL_CHAIN_STATES = 512
SMALL_CHAIN_ELIMINATION_WORK = 200_000
# The range of the factor by which the region around the start grows. The lower limit keeps the
# total work linear, and the upper one limits the cost of a poor extrapolation.
MIN_REGION_GROWTH = 1.5
MAX_REGION_GROWTH = 8
# Fraction of the states. A larger region saves too little to risk solving the entire chain too.
MAX_REGION_FRACTION = 0.5

# ---- Strategy selection ----

# States in one component. From this size, a short trial decides between iteration and elimination.
LARGE_COMPONENT_STATES = 10_000
# BiCGSTAB iterations of that trial on a chain. They suffice if the chain mixes quickly.
TRIAL_KRYLOV_ITERATIONS = 12
# The same below discount 1, where they usually suffice and cost a fraction of a factorization.
DISCOUNTED_TRIAL_KRYLOV_ITERATIONS = 64
# Outcomes. A smaller MDP does not repay the setup of span iteration.
MIN_SPAN_ITERATION_OUTCOMES = 20_000
# Discount up to which synchronous sweeps converge quickly even without extrapolation.
FAST_CONVERGENCE_DISCOUNT = 0.9
# States in one component. Up to this size, occupancy is computed by elimination, which is cheap
# even if the factors are dense.
OCCUPANCY_ELIMINATION_MAX_STATES = 500
# Steps of backward induction from which merging duplicate outcomes first repays its cost.
MIN_HORIZON_TO_MERGE_OUTCOMES = 50
# Slower mixing needs a discount nearer 1. Each solve starts from the values of the previous ones,
# so a repeated discount acts as a refinement step.
GAIN_SIGN_DISCOUNTS = [1 - 2.0**-bits for bits in (10, 20, 30, 40, 40, 44)]
