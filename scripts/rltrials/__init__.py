"""rltrials: a study is a plan, and everything else is a file derived from it.

The names in `__all__` are public, and so is `rltrials.drawing`. Every other module is private.
See docs/reference/python.md.
"""

import importlib

__version__ = "0.3.0"

# Each is imported on first use, so that importing the package costs nothing.
_MODULES = {
    "Answer": "api.text",
    "Baseline": "api.component",
    "BatchMember": "api.learner",
    "BatchTrainer": "api.training",
    "Batching": "api.learner",
    "Count": "api.settings.types",
    "CurveFigure": "api.figures.curve",
    "Diverged": "errors",
    "Environment": "api.environment",
    "Learner": "api.learner",
    "LiveState": "storage.runs",
    "LocalPath": "api.settings.types",
    "Metric": "api.environment",
    "MetricsFigure": "api.figures.metrics",
    "Natural": "api.settings.types",
    "NonNegative": "api.settings.types",
    "Plugin": "api.plugins",
    "Policy": "api.component",
    "PretrainedModel": "api.pretrained_model",
    "Prompt": "api.text",
    "Recipe": "api.component",
    "Record": "storage.records",
    "Results": "notebook.results",
    "RulePolicy": "api.baselines",
    "Settings": "api.settings.base",
    "Share": "api.settings.types",
    "Site": "api.component",
    "TextEnv": "api.text",
    "TextEnvironment": "api.environment",
    "Trainer": "api.training",
    "TrainingContext": "api.training",
    "UserError": "errors",
    "analyze": "notebook.analyzing",
    "load": "notebook.results",
    "load_policy": "export.load_policy",
    "load_run": "jobs.saved_run",
    "read_settings": "api.settings.yaml_reader",
    "run": "notebook.running",
    "snakefile": "workflow.bundle",
    "suggest": "errors",
    "training_seed": "api.environment",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'rltrials' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rltrials.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
