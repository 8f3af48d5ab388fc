"""An agent that holds a conversation with its model."""

from switchboard import Agent, Context

agent = Agent("talker", "Talks to a model.", concurrency=2)


@agent.action
async def talk(context: Context, text: str = "Hello", turns: int = 1, own_tokens: int = 0) -> str:
    """Says the same each turn."""
    messages = [{"role": "system", "content": "Be brief."}]
    for _ in range(turns):
        messages.append({"role": "user", "content": text})
        reply = await context.llm.chat(messages)
        messages.append({"role": "assistant", "content": reply.text})
    context.usage.prompt_tokens += own_tokens
    return reply.text


if __name__ == "__main__":
    agent.serve()
