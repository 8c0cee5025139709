"""The rules that choose the settings which a user leaves out. A task lists those that it uses, and adds its own."""
