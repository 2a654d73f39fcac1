"""Reproduce the numerical results of the MDP lecture of Stanford's CS221."""

import gymnasium as gym

import mdp_agents
import mdp_gym  # noqa: F401  (registers the envs)


def print_trace(title: str, trace: mdp_agents.Trace) -> None:
    """Print the sweep count of `trace` and its first distances."""
    first_distances = ", ".join(f"{distance:.6g}" for distance in trace.distances[:5])
    print(f"{title}: {len(trace.distances)} sweeps, with distances {first_distances}, ...")


def print_tram_results() -> None:
    """Print the results for the flaky tram."""
    print("The flaky tram: 10 locations, and a tram that fails 40% of the time\n")
    env = gym.make("FlakyTram-v0")
    for discount in (1, 0.5, 0):
        episode = mdp_agents.rollout(env, mdp_agents.always_walk, discount=discount)
        print(f"always walk, discount {discount}: utility {episode.utility:.10g}")

    tram_policy = mdp_agents.tram_if_possible(env)
    estimate = mdp_agents.monte_carlo_evaluation(env, tram_policy, 10_000, seed=0)
    exact_value = mdp_agents.policy_evaluation(env, tram_policy).start_value
    print(f"\ntram if possible: {exact_value:.10g} exactly")
    print("10,000 rollouts: between {:.3f} and {:.3f}".format(*estimate.interval))

    trace = mdp_agents.trace(env, tram_policy)
    print_trace("policy evaluation", trace)
    values = dict(zip(range(1, 11), trace.values[1], strict=True))
    print(f"after one sweep, location 9 is {values[9]:g} and location 5 is {values[5]:g}")
    print_trace("value iteration", mdp_agents.trace(env))
    print(f"\noptimal solution:\n{mdp_agents.value_iteration(env)}")


def print_dice_results() -> None:
    """Print the results for the dice game."""
    print("\nThe dice game: quit for 10, or stay for 4 and continue with probability 2/3\n")
    env = gym.make("DiceGame-v0")
    for name, policy in (("quit", mdp_agents.always_quit), ("stay", mdp_agents.always_stay)):
        print(f"always {name}: {mdp_agents.policy_evaluation(env, policy).start_value:.10g}")
    print_trace("policy evaluation of always stay", mdp_agents.trace(env, mdp_agents.always_stay))
    print_trace("value iteration", mdp_agents.trace(env))
    print(f"\noptimal solution:\n{mdp_agents.value_iteration(env)}")


if __name__ == "__main__":
    print_tram_results()
    print_dice_results()
