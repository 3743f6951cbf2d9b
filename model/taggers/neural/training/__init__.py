"""The data loader and the distributed training loop that all networks share."""
