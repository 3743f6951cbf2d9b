"""Metrics, calibration, acceptance, and the rules of the gate and the alarms."""
