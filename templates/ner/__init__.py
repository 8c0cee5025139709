"""Named entities by scoring templates."""
