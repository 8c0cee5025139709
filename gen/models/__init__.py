"""Loads models and tokenizers, and manages the devices and processes that they run on."""
