"""The settings of a job: their types in `schema`, and how they are read in `loading`."""
