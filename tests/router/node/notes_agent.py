"""An agent whose preview is only a diff, and which knows nothing of approvals."""

from switchboard import Agent, Context, unified_diff

agent = Agent("notes", "Keeps notes.")


@agent.action(risk="write")
def keep(path: str, content: str, ctx: Context) -> None:
    (ctx.workspace / path).write_text(content)


@agent.preview(keep)
def preview_keep(path: str, content: str, ctx: Context) -> str:
    return unified_diff(path, (ctx.workspace / path).read_text(), content)


if __name__ == "__main__":
    agent.serve()
