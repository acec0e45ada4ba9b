"""TRL's trainers, launched by accelerate on one or more processes."""
