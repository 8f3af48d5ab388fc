"""Cells for Jupyter or an editor. It also runs from top to bottom: `python notebook.py`."""

# %% The first call finds the project's dataflow, or starts a temporary one.
from pydantic import BaseModel

from switchboard import Client

client = Client()
print(client.run("count.yaml", {"text": "one two\nthree"}, returns=dict[str, int]).answer)

# %% A pipeline can be a mapping, and its events can be followed as they happen.
run = client.run({"steps": [{"id": "greet", "run": "echo hello", "approve": True}]}, wait=False)
for event in client.events(run):
    if event.step_id:
        print(event.step_id, event.status)

# %% That run waits for you.
run = client.get(run)
print([step.id for step in run.waiting])
print(client.approve(run).text)


# %% A request in words needs a model. Its answer can be a value of your own type.
class City(BaseModel):
    name: str
    country: str


city = client.ask("What is the capital of Norway?", returns=City).answer
print(repr(city))

# %% A temporary dataflow ends here, or else with the process.
client.close()
