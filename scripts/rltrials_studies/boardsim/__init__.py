"""BoardSim: ten rounds as the CEO of a start-up, in front of a board that votes."""
