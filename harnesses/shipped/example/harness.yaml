name: example
kind: command
command: [python3, bot.py]
