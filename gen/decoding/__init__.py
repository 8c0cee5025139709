"""Turns prompts into hypotheses and scores, with the fastest engine that can run the model."""
