"""Words, tokens and windows, with their offsets in the user's text."""
