"""Plans and applies changes to the stored questions and tags."""
