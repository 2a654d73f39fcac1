"""Draw a frame and the optimal values of each benchmark env: python env_gallery.py FILE.png."""

import sys

import gymnasium as gym
from matplotlib import pyplot

import mdp_agents
import mdp_gym  # noqa: F401  (registers the envs)

COLUMN_COUNT = 3


def draw_gallery(output_path):
    """Write one panel per env to `output_path`."""
    specs = [spec for spec in gym.registry.values() if spec.namespace == "mdp_gym"]
    row_count = -(-len(specs) // COLUMN_COUNT)
    figure = pyplot.figure(figsize=(5.5 * COLUMN_COUNT, 5.5 * row_count), layout="constrained")
    for spec, panel in zip(specs, figure.subfigures(row_count, COLUMN_COUNT).flat, strict=False):
        frame_panel, value_panel = panel.subfigures(2, height_ratios=(1, 2))
        env = gym.make(spec, render_mode="rgb_array")
        env.reset(seed=0)
        frame_axes = frame_panel.add_subplot()
        frame_axes.set_title(spec.name, size=16)
        frame_axes.imshow(env.render())
        frame_axes.set_axis_off()
        mdp_agents.plot.values(env, ax=value_panel.add_subplot())
    figure.savefig(output_path, dpi=70)


if __name__ == "__main__":
    draw_gallery(sys.argv[1])
