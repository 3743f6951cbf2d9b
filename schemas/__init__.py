"""Table schemas, settings, the model manifest and errors."""
