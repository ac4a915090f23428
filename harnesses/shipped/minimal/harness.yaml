name: minimal
kind: model
description: One prompt and no tools.
prompts:
  system: system.md
limits:                   # for one turn
  output_tokens: 8192
