name: example
kind: command
description: A small Python bot to start from.
command: [python3, bot.py]
