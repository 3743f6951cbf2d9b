"""The PROFIT paper's neural baselines."""
