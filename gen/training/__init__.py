"""From a config to a finished run. `pipeline` holds the order of the steps."""
