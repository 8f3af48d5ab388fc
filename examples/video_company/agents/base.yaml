# Defaults for every agent in this folder.
driver: llm
temperature: 0.7
max_tokens: 800
