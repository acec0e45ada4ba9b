"""What the rules run: training, evaluation and tuning, and the processes that do them."""
