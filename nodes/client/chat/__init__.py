"""`/v1`: the team and each pipeline as a model of OpenAI's Chat Completions API."""
