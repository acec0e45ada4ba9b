"""The settings that Stable-Baselines3 accepts and then ignores, or that only spell a default."""

from rltrials.integrations.sb3 import names
from rltrials.integrations.sb3.algorithms import algorithm_class, parameters
from rltrials.integrations.sb3.settings import SB3Settings

_ONLY_LOGGED = ("verbose", "stats_window_size")


def idle_settings(settings: SB3Settings) -> dict[str, str]:
    """By dotted key, the reason. One that only spells a default, or is only logged, has none."""
    idle = {} if settings.noise_type else {"noise_std": "it needs a `noise_type`"}
    idle |= {"frame_stack": ""} if settings.frame_stack == 1 else {}
    if names.is_path(settings.algorithm):  # A class of your own may read any of its options.
        return idle
    taken = parameters(algorithm_class(settings.algorithm))
    given = {key: parameter.default for key, parameter in taken.items()} | settings.options
    entropy = given.get("ent_coef", "auto")
    for ignored, keys, reason in (
        (not given.get("use_sde"), ("sde_sample_freq", "use_sde_at_warmup"), "it needs `use_sde`"),
        (not given.get("use_rms_prop"), ("rms_prop_eps",), "it needs `use_rms_prop`"),
        (not str(entropy).startswith("auto"), ("target_entropy",), "it needs `ent_coef: auto`"),
        (
            given.get("replay_buffer_class"),
            ("n_steps",),
            "the library takes n-step returns only with no `replay_buffer_class`",
        ),
        (
            given.get("exploration_initial_eps") == given.get("exploration_final_eps"),
            ("exploration_fraction",),
            "it needs a final rate of exploration that differs from the initial one",
        ),
    ):
        idle |= {f"options.{key}": reason for key in keys if ignored}
    idle |= {
        f"options.{key}": ""
        for key, parameter in taken.items()
        if key in _ONLY_LOGGED or given[key] == parameter.default
    }
    normalize = settings.normalize if isinstance(settings.normalize, dict) else {}
    for switch, keys in (("norm_obs", ("clip_obs",)), ("norm_reward", ("clip_reward", "gamma"))):
        if not normalize.get(switch, True):
            idle |= {f"normalize.{key}": f"it needs `{switch}`" for key in keys}
    return idle
