"""What users wait for: one request, a model with realistic pacing, and lookups of uneven length."""

import asyncio
import json
import random
import statistics
import time
from functools import partial

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from openai import AsyncOpenAI

from benchmarks import peers
from benchmarks.stage import AGENT, DEFAULT, Client, folder, ratio, spread, table
from tests.scripted_model import CHARS_PER_TOKEN, Reply, ScriptedModel, plan, step

FIRST_TOKEN, TOKENS_PER_SECOND = 0.4, 50
ANSWER = "All of the records are in order, and none of them needs any attention this week. " * 2
REQUEST = "Look up the records and tell me whether they are in order."
# For each lookup, the one whose result it needs.
SHAPES = {
    "Eight lookups": [None] * 8,
    "Four two-level branches": [None, 0, None, 2, None, 4, None, 6],
    "Chain of four": [None, 0, 1, 2],
}
TOOL = {
    "type": "function",
    "function": {
        "name": "lookup",
        "description": "Looks a key up.",
        "parameters": {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]},
    },
}


def main(quick):
    with ScriptedModel() as model, folder() as project:
        project.up(DEFAULT, [AGENT], model=model)
        for name, needs in SHAPES.items():
            table(*asyncio.run(compare(project, model, name, needs, 2 if quick else 5)))


async def compare(project, model, shape, needs, repeats):
    client, openai = Client(project), AsyncOpenAI(base_url=model.url, api_key="unused")
    contestants = {
        "Switchboard": partial(ours, client),
        "One tool per turn": partial(tool_loop, openai, False),
        "Parallel tool calls": partial(tool_loop, openai, True),
        "LangGraph, plan then execute": partial(plan_then_execute, openai, project.dir),
    }
    times, costs, floors = {name: [] for name in contestants}, {}, []
    for seed in range(repeats + 1):
        dice = random.Random(seed)
        keys = [f"k{index}@{dice.uniform(0.2, 2):.1f}" for index in range(len(needs))]
        floors.append(critical_path(keys, needs))
        for name, work in contestants.items():
            model.reset()
            model.pace(FIRST_TOKEN, TOKENS_PER_SECOND)
            start = time.perf_counter()
            assert await work(model, keys, needs) == ANSWER
            times[name].append(time.perf_counter() - start)
            costs[name] = (len(model.requests), model.prompt_tokens, model.completion_tokens)
    client.close()
    await openai.close()
    own = times["Switchboard"][1:]
    over = statistics.median(took / floor for took, floor in zip(own, floors[1:], strict=True))
    rows = [
        [name, spread(each[1:], 1), f"{ratio(each[1:], own):.2f}x", *costs[name]]
        for name, each in times.items()
    ]
    rows.append(["Critical path", spread(floors[1:], 1), f"{1 / over:.3f}x", "", "", ""])
    return [shape, "Seconds", "Against ours", "Model calls", "Tokens in", "Tokens out"], rows


def our_plan(keys, needs):
    texts = [key if need is None else f"{key} ${need + 1}" for key, need in zip(keys, needs, strict=True)]
    return plan(*(step("idle.lookup", key=text) for text in texts))


def writing(text):
    return -(-len(text) // CHARS_PER_TOKEN) / TOKENS_PER_SECOND


def delay(key):
    return float(key.split()[0].partition("@")[2])


def critical_path(keys, needs):
    """The time if each lookup starts the moment it is written and free to, and nothing else takes any."""
    opening, *steps, closing = our_plan(keys, needs).text
    written, ends = FIRST_TOKEN + writing(opening), []
    for text, key, need in zip(steps, keys, needs, strict=True):
        written += writing(text)
        ends.append(max(written, 0 if need is None else ends[need]) + delay(key))
    return max(written + writing(closing), *ends) + FIRST_TOKEN + writing(ANSWER)


async def ours(client, model, keys, needs):
    model.on("plan", our_plan(keys, needs)).on("answer", ANSWER)
    return (await client.run(query=REQUEST))["answer"]


async def lookup(key):
    await asyncio.sleep(delay(key))
    return f"The record for {key.split()[0]} is in order."


async def chat(openai, messages, **options):
    text, calls = "", []
    async for chunk in await openai.chat.completions.create(
        model="scripted", messages=messages, stream=True, **options
    ):
        for choice in chunk.choices:
            text += choice.delta.content or ""
            for call in choice.delta.tool_calls or ():
                if call.index == len(calls):
                    calls.append(
                        {"id": call.id, "type": "function", "function": {"name": "lookup", "arguments": ""}}
                    )
                calls[call.index]["function"]["arguments"] += call.function.arguments or ""
    return text, calls


async def tool_loop(openai, parallel, model, keys, needs):
    turns = []
    for index, need in enumerate(needs):
        turns.append(index if not parallel else 0 if need is None else turns[need] + 1)
    for turn in sorted(set(turns)):
        model.queue(
            Reply(
                tool_calls=[
                    ("lookup", {"key": key}) for key, own in zip(keys, turns, strict=True) if own == turn
                ]
            )
        )
    model.queue(ANSWER)
    messages = [{"role": "user", "content": REQUEST}]
    while True:
        text, calls = await chat(openai, messages, tools=[TOOL])
        if not calls:
            return text
        results = await asyncio.gather(
            *(lookup(**json.loads(call["function"]["arguments"])) for call in calls)
        )
        messages.append({"role": "assistant", "tool_calls": calls})
        for call, result in zip(calls, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


async def plan_then_execute(openai, place, model, keys, needs):
    """The planner writes our own compact format, so that only the way of running it differs."""
    model.queue(our_plan(keys, needs), ANSWER)
    system = {"role": "system", "content": f"Plan the request as JSON steps. Tools: {json.dumps(TOOL)}"}
    written, _ = await chat(openai, [system, {"role": "user", "content": REQUEST}])
    keys = {str(number): each["key"] for number, each in enumerate(json.loads(written)["steps"], 1)}
    results = []

    async def node(_state, config):
        results.append(await lookup(keys[config["metadata"]["langgraph_node"]]))
        return {"done": 1}

    steps = [{"id": id, "after": key.split("$")[1:]} for id, key in keys.items()]
    async with AsyncSqliteSaver.from_conn_string(str(place / "plans.db")) as saver:
        await peers.graph_of(steps, node, saver).ainvoke({"done": 0}, peers.new_thread())
    return (await chat(openai, [{"role": "user", "content": "\n".join([*results, REQUEST])}]))[0]
