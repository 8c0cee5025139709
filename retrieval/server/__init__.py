"""Searches on Elasticsearch or OpenSearch. Only the module `clients` depends on which of the two it is."""
