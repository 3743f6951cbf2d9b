"""Argument parsing, command execution and result output."""
