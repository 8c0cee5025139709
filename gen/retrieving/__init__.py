"""From the `retrieval` section of a config to each row's neighbours."""
