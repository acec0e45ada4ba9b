"""The weight of each reward term."""

from rltrials import NonNegative, Settings


class Rewards(Settings):
    """Gains are rewarded once an episode, and costs only subtract, so no loop earns anything."""

    flag: NonNegative = 1.0
    """Times the spec's reward for a flag, when it is first set."""
    milestone: NonNegative = 1.0
    """Times the spec's reward for a milestone, when it is first reached."""
    tile: NonNegative = 0.2
    """For the first visit to a square."""
    map: NonNegative = 1.0
    """For the first visit to a map."""
    level: NonNegative = 0.2
    """For each level above the highest so far."""
    badge: NonNegative = 10.0
    """For each new badge."""
    time: NonNegative = 0.002
    """The cost of a step."""
    faint: NonNegative = 1.0
    """The cost of fainting, charged once each time."""
