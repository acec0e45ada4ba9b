"""The figures of a study, by name. The DAG imports this, so drawing lives in `drawing`."""

FORMATS = ("pdf", "svg", "png")

CAPTIONS = {
    "aggregate_iqm": (
        "Interquartile mean (IQM) of the final scores, with its 95% stratified bootstrap "
        "interval. Each dot is one seed (with several tasks, its IQM over them)."
    ),
    "performance_profiles": (
        "The share of runs whose final score is better than each threshold, with pointwise 95% "
        "bootstrap bands. Each dot below the curves is one seed."
    ),
    "probability_of_improvement": (
        "The chance that a run of the first arm ends better than a run of the second, with its "
        "95% bootstrap interval. Each dot is one seed of the first arm. A win must pass the "
        "right-hand dashed line, and also a permutation test over seeds."
    ),
    "sample_efficiency": (
        "IQM of the evaluation score at each snapshot, with pointwise 95% bootstrap bands. Each "
        "faint line is one seed. Baselines are level lines."
    ),
}

PAIRED_CAPTIONS = {
    "before_after": (
        "The baseline and each arm on the same episodes. Each faint line is one episode, "
        "averaged over seeds; the heavy line joins the means, and each dot is one seed's mean."
    ),
    "sorted_differences": (
        "Each arm's score minus the baseline's on the same episode, sorted. Bars are averages "
        "over seeds, dots are single seeds, and the dashed line is the mean difference."
    ),
}
