"""Files of prompts, scored by reward functions in TRL's signature."""
