"""Elasticsearch and OpenSearch. Only `clients` knows which of the two it is."""
