"""Pure functions of predictions: scores from 0 to 100, their uncertainty, and calibration."""
