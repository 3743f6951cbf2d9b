"""Tables and explanations derived from trained models."""
