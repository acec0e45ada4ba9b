# For editors and type checkers, which cannot follow the lazy imports of __init__.py.
from rltrials.api.baselines import RulePolicy as RulePolicy
from rltrials.api.component import Baseline as Baseline
from rltrials.api.component import Policy as Policy
from rltrials.api.component import Recipe as Recipe
from rltrials.api.component import Site as Site
from rltrials.api.environment import Environment as Environment
from rltrials.api.environment import Metric as Metric
from rltrials.api.environment import TextEnvironment as TextEnvironment
from rltrials.api.environment import training_seed as training_seed
from rltrials.api.figures.curve import CurveFigure as CurveFigure
from rltrials.api.figures.metrics import MetricsFigure as MetricsFigure
from rltrials.api.learner import Learner as Learner
from rltrials.api.learner import Trainer as Trainer
from rltrials.api.learner import TrainingContext as TrainingContext
from rltrials.api.plugins import Plugin as Plugin
from rltrials.api.pretrained_model import PretrainedModel as PretrainedModel
from rltrials.api.settings.base import Settings as Settings
from rltrials.api.settings.types import Count as Count
from rltrials.api.settings.types import LocalPath as LocalPath
from rltrials.api.settings.types import Natural as Natural
from rltrials.api.settings.types import NonNegative as NonNegative
from rltrials.api.settings.types import Share as Share
from rltrials.api.settings.yaml_reader import read_settings as read_settings
from rltrials.api.text import Answer as Answer
from rltrials.api.text import Prompt as Prompt
from rltrials.api.text import TextEnv as TextEnv
from rltrials.errors import Diverged as Diverged
from rltrials.errors import UserError as UserError
from rltrials.errors import suggest as suggest
from rltrials.export.load_policy import load_policy as load_policy
from rltrials.export.results import load as load
from rltrials.jobs.saved_run import load_run as load_run
from rltrials.storage.records import Record as Record
from rltrials.storage.runs import LiveState as LiveState
from rltrials.workflow.bundle import snakefile as snakefile

__version__: str
