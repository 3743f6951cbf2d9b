"""Dataset preparation, training trials, evaluation and the promotion gate."""
