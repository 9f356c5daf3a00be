"""The way in: tables as users hold them, and how much evidence each row is."""
