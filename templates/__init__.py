"""The home of template scoring. It has no public names yet."""

__all__: list[str] = []
