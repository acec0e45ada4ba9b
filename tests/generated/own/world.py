"""What a run scores, as a formula of its options, task, seed and step.

The learner, the script and the imported logs all follow it, and so the checks know every score.
"""

import zlib

# By task, where its scores begin and how fast they grow.
SCALES = {"main": (0, 1), "alpha": (5, 1), "beta": (20, 3), "gamma": (-30, 0.5)}
WRAP = 1000
"""Seeds that differ by this are one run, as in a script that cuts its seed short."""


def task_of(environment_id):
    return environment_id.rpartition(":")[2].lower()


def has_failed(options, task, seed, step):
    """`fails: 3/alpha+5/beta` names the runs that fail once they are past `fails_after`."""
    listed = f"{seed}/{task}" in options.get("fails", "").split("+")
    return listed and step > float(options.get("fails_after", 0))


def identity(options, task, seed):
    """It is equal for runs that are the same run. `copies: 3/1+5/1` makes 3 and 5 repeat seed 1."""
    seed %= WRAP
    if options.get("copies_on", task) == task:
        copies = dict(pair.split("/") for pair in options.get("copies", "/").split("+"))
        seed = int(copies.get(str(seed), seed))
    return (
        options["tag"],
        tuple(
            sorted((name, float(it)) for name, it in options.items() if name.startswith("skill"))
        ),
        float(options.get("slowness", 10)),
        "main" if "ignores_task" in options else task,
        0 if "ignores_seed" in options else seed,
    )


def noise(*key):
    """Bell-shaped, and within 3 of 0."""
    shares = ((zlib.crc32(repr((n, key)).encode()) ** 2 % 1_000_003) / 1_000_003 for n in range(3))
    return 2 * sum(shares) - 3


def scores(options, task, seed, step):
    """As if the run never failed."""
    _, skills, slowness, task, _ = run = identity(options, task, seed)
    skills = dict(skills)
    both = skills.get("skill", 0) * skills.get("skill_size", 0)
    learnt = 7 + sum(skills.values()) + float(options.get("synergy", 0)) * both

    def quality(metric):
        luck = float(options.get("spread", 1)) * noise(run, metric) + 0.1 * noise(run, metric, step)
        value = learnt * step / (step + slowness) + luck
        if "ceiling" in options:
            value = min(value, float(options["ceiling"]))
        # Runs that agreed from their first step on could pass for copies.
        return round(value) if "rounds" in options and step >= 20 else value

    start, gain = SCALES[task]
    return {
        "return": start + gain * quality("return"),
        "cost": 100 - start - gain * quality("cost"),
    }
