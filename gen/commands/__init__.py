"""One module per command. Each checks what it can before it imports torch, so a mistake is reported at once."""
