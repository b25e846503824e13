"""Task files, option parsing and signatures (strings of the task settings that can change a score)."""
