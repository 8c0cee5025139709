"""Defines the settings of a job, and reads them from YAML files and overrides."""
