"""The store, its registry, retention and leases. Nothing here imports Spark."""
