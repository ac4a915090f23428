"""What a bot is: harnesses, their hashes, and the runners that take their turns."""
