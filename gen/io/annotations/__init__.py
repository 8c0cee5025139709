"""Reads and writes labelled texts as annotation tools and corpora store them."""
