"""Texts with labelled spans, as annotation tools and corpora store them. A reader gives `text` and `entities`."""
