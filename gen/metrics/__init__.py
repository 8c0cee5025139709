"""Computes scores from 0 to 100, their uncertainty and their calibration, as pure functions of predictions."""
