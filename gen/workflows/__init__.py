"""What each command does. It checks what it can before it imports torch, so a mistake is reported at once."""
