"""`gen init`: a first config from a look at the data."""
