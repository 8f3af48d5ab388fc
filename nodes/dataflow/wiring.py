"""`dataflow.yml`: reads it, wires agents in and out, and finds the lines that are missing."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from switchboard.common.config.yaml import parse_yaml
from switchboard.common.errors import InputError, did_you_mean, explained
from switchboard.common.files.textfile import save_text
from switchboard.common.text import read_text
from switchboard.nodes.dataflow import yamledit

FILE = "dataflow.yml"
RESTART = {
    "restart_policy": "on-failure",
    "restart_delay": 0.05,
    "max_restart_delay": 2,
    "restart_window": 20,
}
_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]*")

Node = dict[str, Any]


def bundled_file() -> Path:
    """A wheel carries the default dataflow beside this module, and a checkout at its root."""
    packaged = Path(__file__).with_name(FILE)
    return packaged if packaged.is_file() else Path(__file__).resolve().parents[2] / FILE


def agent_node(id: str, *args: str, **options: Any) -> Node:
    """The node of an agent that `switchboard-node ARGS` starts. `options` are further keys of dora's."""
    if not _ID.fullmatch(id):
        raise InputError(f"'{id}' cannot be an agent's id. Use ASCII letters, digits, _ and -.")
    return {
        "id": id,
        "path": "switchboard-node",
        "args": shlex.join(args),
        **RESTART,
        **options,
        "inputs": {"init": "router/init", id: _queued(f"router/{id}")},
        "outputs": [f"register_{id}", f"result_{id}"],
    }


def _queued(source: str) -> dict[str, Any]:
    return {"source": source, "queue_size": 10000, "queue_policy": "backpressure"}


def _source(input: Any) -> str:
    return str(input.get("source") if isinstance(input, dict) else input)


def _router_inputs(node: str, id: str) -> dict[str, Any]:
    return {f"register_{id}": f"{node}/register_{id}", f"result_{id}": _queued(f"{node}/result_{id}")}


class Dataflow:
    def __init__(self, text: str) -> None:
        self._load(re.sub("\r\n?", "\n", text).removesuffix("\n") + "\n")

    @classmethod
    def of(cls, project: Path) -> "Dataflow":
        """The project's own dataflow, or else the bundled one."""
        return cls(read_text(project / FILE if (project / FILE).exists() else bundled_file()))

    def _load(self, text: str) -> None:
        self.text = text
        self.document = parse_yaml(text, FILE)
        data = self.document.data
        with self.document.located():
            if not isinstance(data, dict) or not isinstance(data.get("nodes"), list):
                raise InputError(
                    "a dataflow needs a list of `nodes`. Without this file, the default is used."
                )
            self.nodes: dict[str, Node] = {}
            for index, node in enumerate(data["nodes"]):
                if not isinstance(node, dict) or "id" not in node or str(node["id"]) in self.nodes:
                    raise InputError("each node needs an `id` of its own.", ("nodes", index))
                for key, kind, name in (("inputs", dict, "mapping"), ("outputs", list, "list")):
                    if not isinstance(node.get(key) or kind(), kind):
                        raise InputError(f"`{key}` must be a {name}.", ("nodes", index, key))
                self.nodes[str(node["id"])] = node
            if "router" not in self.nodes:
                raise InputError("there is no node with the id `router`.", ("nodes",))

    def inputs(self, id: str) -> dict[str, str]:
        return {name: _source(input) for name, input in (self.nodes[id].get("inputs") or {}).items()}

    def outputs(self, id: str) -> list[str]:
        return [str(name) for name in self.nodes[id].get("outputs") or []]

    def agents(self) -> dict[str, str]:
        """For each agent's node, the name in its channels, which is usually the node's id."""
        return {
            id: name.partition("_")[2]
            for id in self.nodes
            for name in self.outputs(id)
            if id != "router" and name.startswith(("register_", "result_"))
        }

    def add(self, node: Node) -> None:
        """Adds a node and, for an agent, its lines in the router."""
        id = node["id"]
        if id in self.nodes:
            raise InputError(f"{FILE} already has a node '{id}'. Remove it first, or choose another id.")
        if f"result_{id}" in node.get("outputs", ()):
            if id in self.outputs("router"):
                raise InputError(f"The router already has an output '{id}'. Choose another id.")
            self._append("router", "inputs", _router_inputs(id, id))
            self._append("router", "outputs", [id])
        self._load(yamledit.append(self.text, ("nodes",), [node]))

    def remove(self, id: str) -> None:
        """Removes a node, every input that it fed, and its output in the router."""
        if id not in self.nodes:
            raise InputError(f"{FILE} has no node '{id}'. {did_you_mean(id, self.agents())}")
        if id == "router":
            raise InputError("The router cannot be removed.")
        text, order = self.text, list(self.nodes)
        for index, other in enumerate(order):
            for name, source in self.inputs(other).items():
                if other != id and source.startswith(f"{id}/"):
                    text = yamledit.delete(text, ("nodes", index, "inputs", name))
        channel, outputs = self.agents().get(id), self.outputs("router")
        if channel in outputs:
            text = yamledit.delete(text, ("nodes", order.index("router"), "outputs", outputs.index(channel)))
        # The bundled file's comment describes the node and goes with it. A user's comment stays.
        for comment in re.findall(rf"\n  #.*\n(?=  - id: {re.escape(id)}\n)", read_text(bundled_file())):
            text = text.replace(comment, "", 1)
        text = yamledit.delete(text, ("nodes", order.index(id)))
        self._load(text.rstrip("\n") + "\n")

    def machines(self) -> set[str]:
        deploys = [node.get("deploy") for node in self.nodes.values()]
        return {deploy["machine"] for deploy in deploys if isinstance(deploy, dict) and "machine" in deploy}

    def anchor(self, project: Path) -> None:
        """Once a node names a machine, dora starts the others in a scratch folder unless told theirs."""
        if not self.machines():
            return
        for index, node in enumerate(list(self.nodes.values())):
            if "deploy" not in node:
                self._load(
                    yamledit.append(self.text, ("nodes", index), {"deploy": {"working_dir": str(project)}})
                )

    def check(self) -> None:
        """Raises what the wiring of the agents and the client lacks, as YAML to paste."""
        problems = []
        for id, owner, inputs, outputs in self._needs():
            have = self.inputs(owner).values()
            lacking = {
                "inputs": {name: input for name, input in inputs.items() if _source(input) not in have},
                "outputs": [name for name in outputs if name not in self.outputs(owner)],
            }
            if lines := {key: value for key, value in lacking.items() if value}:
                problems.append(f"For '{id}', add to the node '{owner}':\n{yamledit.block(lines)}")
        if self.machines() and (adrift := [id for id, node in self.nodes.items() if "deploy" not in node]):
            line = "deploy: {working_dir: /the/project/folder}"
            problems.append(f"Since some nodes name a machine, add to {', '.join(adrift)}:\n{line}")
        if problems:
            raise InputError("\n".join([f"{FILE} is not fully wired.", *problems]))

    def save(self, project: Path) -> None:
        with explained(FILE):
            save_text(project / FILE, self.text)

    def _needs(self) -> Iterator[tuple[str, str, dict[str, Any], list[str]]]:
        """Who needs it, in which node, and the inputs and outputs."""
        for node, id in self.agents().items():
            own = {"init": "router/init", id: _queued(f"router/{id}")}
            yield id, "router", _router_inputs(node, id), ["init", id]
            yield id, node, own, [f"register_{id}", f"result_{id}"]
        if self.nodes.get("client", {}).get("args") == "client":  # not a user's own node of that name
            heard = ["reply", "workflow_status"]
            yield "client", "router", {"query": _queued("client/query")}, heard
            yield "client", "client", {name: _queued(f"router/{name}") for name in heard}, ["query"]

    def _append(self, id: str, key: str, entries: dict[str, Any] | list[Any]) -> None:
        with self.document.located():
            self._load(yamledit.append(self.text, ("nodes", list(self.nodes).index(id), key), entries))
