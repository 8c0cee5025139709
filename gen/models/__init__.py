"""Models and tokenizers: loading them, and the devices and processes that they run on."""
