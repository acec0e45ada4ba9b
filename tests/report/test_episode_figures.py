"""The figures of what agents did, from a small game up to one the size of Pokemon."""

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from rltrials.api.figures.base import FigureData
from rltrials.api.figures.palette import arm_styles
from rltrials.api.figures.style_sheets import styled
from rltrials.report.figures.render import render
from rltrials.storage.runs import EpisodeResult
from rltrials.storage.stats import ArmStats, Stats
from rltrials_studies.gameboy.figures import FlagChecklist, MilestoneRace, game_figures
from rltrials_studies.gameboy.spec import load_spec
from rltrials_studies.gameboy.visit_map import VisitMap

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ODD = r"=$\x$&<b>%"


def drawn(figure, episodes, tasks=1):
    arms = {
        name: ArmStats.model_construct(
            baseline=name == "random", excluded=False, failed=[], source="evaluated"
        )
        for name in episodes
    }
    stats = Stats.model_construct(
        arms=arms, registration="registered", pooled_tasks=["task"] * tasks
    )
    with styled({}):
        plot = render(figure, FigureData(stats, episodes=episodes))
    return plot, arm_styles(arms, stats.baselines)


def episode(length=10, time=None, **details):
    return EpisodeResult(seed=0, metrics={"length": length, "time": time}, details=details)


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


def large_game():
    """Ten arms and a baseline on 60 maps, with 15 flags and 15,000 steps."""
    random = np.random.default_rng(0)
    sizes = [[(8, 8), (20, 18), (10, 8), (20, 72), (8, 8), (40, 36)][n % 6] for n in range(60)]
    flags = tuple(f"beat_route_{n}_trainer" for n in range(15))

    def played(skill):
        reached = 1 + int(random.uniform(0.6, 1) * skill * 5.9)
        tiles = {
            f"Viridian Route {n}": " ".join(
                {f"{x},{y}" for x, y in np.cumsum(random.integers(-1, 2, (300, 2)), 0) % size}
            )
            for n, size in enumerate(sizes[:reached])
        }
        times = {
            flag: n * 900 + random.integers(900) for n, flag in enumerate(flags[: reached // 4])
        }
        details = {"tiles": tiles, "flags": times}
        return EpisodeResult(seed=0, metrics={"length": 15_000, **times}, details=details)

    names = [
        *(f"symbolic_{n}" for n in range(9)),
        "hybrid_with_a_long_horizon_and_entropy",
        "random",
    ]
    figures = {
        "map": VisitMap(),
        "checklist": FlagChecklist(flags),
        "race": MilestoneRace({flag: flag.replace("_", " ") for flag in flags[:10]}),
    }
    return figures, {name: [played((n + 1) % 11) for _ in range(4)] for n, name in enumerate(names)}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["map", "checklist", "race"])
def test_a_large_game_fits_one_column_of_one_page(kind):
    figures, episodes = large_game()
    figure, _ = drawn(figures[kind], episodes, tasks=3)
    box, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
    assert page.contains(*box.min) and page.contains(*box.max)
    assert figure.get_figheight() < 9
    assert figures[kind].notes(Stats.model_construct(pooled_tasks="abc")) == [
        "It shows 3 tasks together."
    ]
    assert ("less visited maps" in " ".join(" ".join(texts(figure)).split())) == (kind == "map")


@pytest.mark.parametrize("arms", [1, 4])
def test_the_scale_of_a_small_map_is_not_cut_off(arms):
    tiles = {f"a long name {n}": f"0,0 {x},6" for n, x in enumerate([5, 7, 7, 7, 3, 7, 5])}
    episodes = {f"arm{n}": [episode(tiles=tiles)] for n in range(arms)}
    figure, _ = drawn(VisitMap(), episodes)
    figure.draw_without_rendering()
    (scale,) = figure.axes[0].child_axes
    assert scale.xaxis.label.get_window_extent().y0 >= 0


def test_the_race_counts_episodes_that_never_arrive():
    episodes = {"_a": [episode(time=time) for time in (3, 3, 7, None)]}
    figure, _ = drawn(MilestoneRace({"time": ODD}), episodes)
    line = figure.axes[0].lines[0]
    assert line.get_xydata().tolist() == [[0, 0], [3, 0.5], [7, 0.75], [10, 0.75]]
    assert {ODD, "_a"} <= set(texts(figure))


def test_the_checklist_rounds_nothing_to_never_or_always():
    rare = [episode(flags={"rare": 1}), *[episode(flags={ODD: 1})] * 299]
    own = FlagChecklist((ODD, "rare"))
    figure, _ = drawn(own, {"a": rare, "b": [episode(flags={ODD: 1}), episode()]})
    assert [text.get_text() for text in figure.axes[0].texts] == ["99", "50", "<1", "0"]
    assert ODD in texts(figure)


def test_a_square_is_shaded_by_the_episodes_that_stood_on_it():
    walks = [episode(tiles={ODD: "5,7 6,7"}), episode(tiles={ODD: "5,7 5,8"})]
    figure, styles = drawn(VisitMap(), {"a": walks, "b": [episode()]})
    _, a, b = (image.get_array() for image in figure.axes[0].images)
    depth = (1 - a[1:3, 1:3, 0]) / (1 - to_rgb(styles["a"].colour)[0])
    assert np.allclose(depth, [[1, 0.6], [0.6, 0]])
    assert (b == 1).all()
    assert ODD in " ".join(texts(figure))


def test_a_game_has_only_the_figures_that_its_spec_can_fill():
    spec = load_spec("lantern")
    assert {"visited_tiles", "flag_checklist", "milestone_race"} < set(game_figures(spec, 9))
    bare = spec.model_copy(update={"variables": {}, "flags": {}, "milestones": {}})
    assert list(game_figures(bare, 9)) == ["reward_terms"]


def test_a_map_counted_in_pixels_is_drawn_coarser():
    figure, _ = drawn(VisitMap(), {"a": [episode(tiles={"sky": "0,0 65535,65535"})]})
    image = figure.axes[0].images[-1].get_array()
    assert max(image.shape) < 300
    assert (image[..., 0] < 1).sum() == 2
