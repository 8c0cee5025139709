"""The settings of a job: their types, and the YAML files and overrides that they come from."""
