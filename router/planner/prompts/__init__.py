"""The prompts, one to a file."""

from pathlib import Path

from switchboard.common.llm import Prompts

prompt = Prompts(Path(__file__).parent)
