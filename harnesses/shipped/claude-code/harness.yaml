name: claude-code
kind: command
description: Drives your own Claude Code CLI, on your subscription, with the referee's tools alone.
command: [python3, drive.py]
needs_model: true
takes_settings: false
needs_programs: [claude]
# What the CLI needs to find your login. ANTHROPIC_API_KEY would override the subscription, and is never passed.
env: [HOME, USER, CLAUDE_CONFIG_DIR, CLAUDE_CODE_OAUTH_TOKEN]
prompts:
  system: system.md
tools: [list_tokens, token_detail, candles, recent_trades, quote, book, history]
limits:                   # for one turn
  tool_calls: 20
