import subprocess
import sys

from tests.providers import KEY

WATCH = """
import asyncio, sys, threading
from switchboard.common.config.settings import ModelSettings
from switchboard.common.llm import LLM

assert "pydantic_ai" not in sys.modules and "httpx2" not in sys.modules
on_the_loop = []
is_main = lambda: threading.current_thread() is threading.main_thread()
sys.addaudithook(lambda event, args: event == "import" and is_main() and on_the_loop.append(args[0]))
for provider in ("", "openai", "anthropic", "gemini"):
    llm = LLM(ModelSettings(provider=provider, model="m", url=sys.argv[1], key=sys.argv[2]))
    asyncio.run(llm.chat([{"role": "user", "content": "Hello"}]))
print(*on_the_loop)
"""


def test_the_libraries_are_imported_on_first_use_and_beside_the_loop(mock):
    imported = subprocess.check_output([sys.executable, "-c", WATCH, mock.url, KEY], text=True).split()
    heavy = ("pydantic_ai", "openai", "anthropic", "google", "genai_prices")
    assert len([name for name in imported if name.startswith(heavy)]) < 5, imported
