"""An agent that hands on the file that it is given, by way of its bytes."""

import hashlib

from switchboard import Agent, File

agent = Agent("courier", "Carries files.")


@agent.action
def carry(data: bytes, flip: bool = False) -> dict:
    return {"seen": hashlib.sha256(data).hexdigest(), "files": [File(data[::-1] if flip else data, "b.bin")]}


agent.serve()
