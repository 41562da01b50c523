"""Voice satellites in a home, whatever their protocol: who gave a command, and enrolling from commands."""
