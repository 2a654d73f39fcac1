"""The constants on which the error bounds depend, each with its derivation.

Reducing one of them can make a bound unsound. Constants that affect only speed are in `tuning`.

The derivations are first order and use this notation:

- `u = EPS / 2` is the unit roundoff: one float64 operation has a relative error of at most `u`.
- `n` is the outcome count of a choice. A sum of `n` products has an error of at most `n * u` times
  the sum of their magnitudes (Higham, 2002, Accuracy and Stability of Numerical Algorithms, 3.1).
- `d` is the normalization error. The bounds refer to probabilities that sum to exactly 1, but a
  model stores them unscaled if their computed sum is within 2^-48 of 1. Therefore
  `d <= 16 * EPS + (n - 1) * u`.

A constant named `*_EXTRA_TERMS` is the `k` of a relative error bound `(n + k) * EPS`.
"""

# ---- The float64 format ----

EPS = 2.0**-52
SIGNIFICAND_BITS = 53
# Every finite float64 is below 2^MAX_EXPONENT, and is a multiple of 2^MIN_SUBNORMAL_EXPONENT.
MAX_EXPONENT = 1024
MIN_SUBNORMAL_EXPONENT = -1074
MIN_SUBNORMAL = 2.0**MIN_SUBNORMAL_EXPONENT

# ---- Underflow and overflow ----

# A product that underflows has an absolute error of at most 2^-1075. A choice has fewer than 2^32
# outcomes, so a sum of products loses less than 2^-1043, or about 1e-314.
UNDERFLOW_ERROR = 1e-305
# The rounding error of a smaller number, EPS * 1e-290 = 2e-306, is about to become subnormal, so
# relative error bounds stop holding. Also the floor of any scale that is used as a divisor.
UNDERFLOW_THRESHOLD = 1e-290
# The absolute error that every certificate accepts. It leaves a factor of 1e10 above
# UNDERFLOW_THRESHOLD for the number of steps over which such errors accumulate.
UNDERFLOW_TOLERANCE = 1e-280
# Veltkamp's factor, 2^ceil(53 / 2) + 1, splits a float64 into two halves of at most 26 bits, whose
# products are exact (Dekker, 1971).
SPLIT_FACTOR = 2.0**27 + 1
# Multiplication by SPLIT_FACTOR overflows above 1.3e300. This limit is safely below that.
MAX_SPLIT_MAGNITUDE = 1e290

# ---- Backups ----

# For an advantage in difference form, relative to `terms + decay`. Here `terms` is the mean
# absolute reward plus the sum of |probability * value difference|, and `decay` is
# |(1 - discount) * baseline|. The arithmetic contributes (n + 4) * u * terms + 3 * u * decay, and
# normalization d * terms. The sum is at most (n + 17.5) * EPS; the rest covers second-order terms.
# A `probability_error` counts twice in addition: in each probability, and in their sum.
ADVANTAGE_EXTRA_TERMS = 18
# For one step of backward induction, relative to three times the largest |value|, which bounds the
# magnitude of a Q value's terms. The Q value contributes (n + 2) * u + d <= (n + 17) * EPS, and a
# tied choice loses less than 3 * EPS on that scale. The remaining 4 are a margin.
FINITE_HORIZON_EXTRA_TERMS = 24
# For a Q value in a soft backup, relative to the magnitude of its terms. The sum, the discount and
# the addition of the reward contribute (n + 2) * u, so with d the total is below (n + 17) * EPS.
# The last term covers the subtraction of the largest Q value.
SOFT_BACKUP_EXTRA_TERMS = 18
# exp(-x) is exactly 0 in float64 for x > 745.2. A choice whose Q value is this many temperatures
# below the best has probability 0, so its rounding error cannot affect the backup.
SOFTMAX_UNDERFLOW_EXPONENT = 800
# For temperature * log1p(sum of n exponentials), relative to itself. The sum contributes n * u, and
# exp, log1p and the product with the temperature at most EPS each.
LOG_SUM_EXP_EXTRA_TERMS = 3
# In units of the last fixed-point bit. An advantage is rounded down three times (the reward, the
# discounted value and the weighted sum), each time by less than 1. The fourth unit is a margin.
FIXED_POINT_ADVANTAGE_ERROR = 4

# ---- The start value of one policy ----

# For a sum over a row of the jump chain, which mixes at most n choices with n outcomes in total. An
# outcome's weight has the error d + (n + 2) * u, from normalizing the policy and two products. An
# entry is a sum of weights divided by another, which doubles d + (2 * n + 2) * u and adds u. The
# sum over the row adds (n + 3) * u. The total, (3.5 * n + 35) * EPS, is rounded up.
JUMP_CHAIN_TERMS_PER_OUTCOME = 4
JUMP_CHAIN_EXTRA_TERMS = 40

# ---- Average reward ----

# For a mean reward, relative to the mean absolute reward. The sum and normalization contribute
# n * u + d <= (n + 16) * EPS. The remaining 10 cover the addition of the bound, with a margin.
MEAN_REWARD_EXTRA_TERMS = 26
# For a mean reward minus a gain offset, relative to the sum of their magnitudes. Only the sign of a
# cycle's total matters, so normalization can be charged to the smaller of the two: d / 2, or
# 8 * EPS. The subtraction and the addition of the bound take the other 2.
SHIFTED_REWARD_EXTRA_TERMS = 10
# The relative error of a gain that is computed as cycle reward / cycle length. The division
# contributes u; the rest covers the evaluation of the bound.
GAIN_QUOTIENT_ERROR = 2 * EPS

# ---- Return distributions ----

# The relative error of adding one discounted reward to a partial return: u each for the power of
# the discount, the product and the sum, rounded up.
RETURN_STEP_ERROR = 2 * EPS
# For one backup of a characteristic function, whose terms have a total magnitude of at most 1. The
# sum and normalization contribute (n + 16) * EPS, and the phase and two complex products 4 * EPS.
CHARACTERISTIC_EXTRA_TERMS = 20

# ---- Certificates ----

# Multiplies a finished bound, to cover the rounding of the bound's own arithmetic. That is a few u
# for each operation on nonnegative numbers, or d for a division by a sum of probabilities. 1e-9
# allows for millions of them, and compounds to only 10% along a path of 10^8 components.
BOUND_SAFETY_FACTOR = 1 + 1e-9
# Where rewards cancel to a value of 0, no relative tolerance can be met. An error of this fraction
# of the largest reward is accepted there: about 2,000 * EPS^2, the accuracy of compensated sums.
CANCELLED_VALUE_TOLERANCE = 1e-28

# ---- Equality up to rounding ----

# The relative difference of Q values below which choices are tied: 256 * EPS, or about 13 digits.
# It exceeds the rounding error of a Q value with up to 200 outcomes.
TIE_TOLERANCE = 2.0**-44
# The same in backward induction. FINITE_HORIZON_EXTRA_TERMS includes this loss.
FINITE_HORIZON_TIE_TOLERANCE = 8 * EPS
# A mean reward within this fraction of the mean absolute reward counts as 0. It covers the
# representation and summation errors of a few decimal rewards, such as 0.1 + 0.2 - 0.3.
ZERO_REWARD_TOLERANCE = 8 * EPS
