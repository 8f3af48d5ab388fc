temperature: 0.4
max_tokens: 500
