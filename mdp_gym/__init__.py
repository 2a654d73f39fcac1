"""Gymnasium environments that expose their transition model."""

from .builders.arrays import from_arrays
from .builders.matrices import from_matrices, to_matrices
from .builders.mdp_objects import from_mdp
from .envs.env import MDPEnv
from .envs.vector import MDPVectorEnv
from .model import Model, Outcome
from .problems.baird import BairdEnv
from .problems.car_rental import CarRentalEnv
from .problems.deep_sea import DeepSeaEnv
from .problems.dice import DiceGameEnv, DiceGameMDP
from .problems.forest import ForestEnv
from .problems.gambler import GamblerEnv
from .problems.garnet import GarnetEnv
from .problems.grid_world import GridWorldEnv
from .problems.inventory import InventoryEnv
from .problems.random_walk import RandomWalkEnv
from .problems.river_swim import RiverSwimEnv
from .problems.tram import FlakyTramEnv, FlakyTramMDP
from .problems.volcano import VolcanoCrossingEnv
from .protocol import MDP, Step
from .utils.argument_checks import ModelError
lazy from .builders.step_functions import from_function
lazy from .discretization.discretize import discretize
lazy from .env_models import check_model, from_env
lazy from .exploration.explore import explore
lazy from .formats.experience import from_experience
lazy from .formats.npz import load, save
lazy from .formats.transition_tables import from_transitions, read_csv, read_excel, read_parquet

__version__ = "0.4.0"

__all__ = [
    "MDP",
    "BairdEnv",
    "CarRentalEnv",
    "DeepSeaEnv",
    "DiceGameEnv",
    "DiceGameMDP",
    "FlakyTramEnv",
    "FlakyTramMDP",
    "ForestEnv",
    "GamblerEnv",
    "GarnetEnv",
    "GridWorldEnv",
    "InventoryEnv",
    "MDPEnv",
    "MDPVectorEnv",
    "Model",
    "ModelError",
    "Outcome",
    "RandomWalkEnv",
    "RiverSwimEnv",
    "Step",
    "VolcanoCrossingEnv",
    "check_model",
    "discretize",
    "explore",
    "from_arrays",
    "from_env",
    "from_experience",
    "from_function",
    "from_matrices",
    "from_mdp",
    "from_transitions",
    "load",
    "read_csv",
    "read_excel",
    "read_parquet",
    "save",
    "to_matrices",
]
