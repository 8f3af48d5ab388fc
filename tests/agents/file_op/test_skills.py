import asyncio
import random

import pytest

from switchboard import Agent, InputError, StepError
from switchboard.agents.file_op.skills import Skills, discover
from tests.scripted_model import plan, step
from tests.steps import Step

pytest_plugins = ["tests.workspace"]
SKILL = "---\nname: notes\ndescription: Writes release notes.\n---\n\nStart with the date.\n"


@pytest.fixture
def offered(space):
    agent = Agent("files", "Files.")
    skills = Skills(agent)

    def refresh():
        asyncio.run(skills.offer())
        return agent.descriptor()

    refresh.use = Step(agent, space.folder, author="model", rejection="rejected")
    return refresh


@pytest.mark.parametrize("folder", ["skills", ".agents/skills", ".claude/skills"])
def test_a_skill_is_offered_by_description_and_read_unasked_while_it_exists(space, offered, folder):
    assert offered().actions == []
    space[f"{folder}/notes/SKILL.md"] = SKILL
    space[f"{folder}/notes/references/tone.md"] = "Be brief."
    (action,) = offered().actions
    assert (action.name, action.risk) == ("skill-notes", "read")
    assert "Writes release notes." in action.description and "date" not in action.description
    text = offered.use(op="skill-notes")
    assert text.startswith("Start with the date.") and "references/tone.md" in text
    assert offered.use(op="skill-notes", file="references/tone.md") == "Be brief."
    assert space.read(f"{folder}/notes/references/tone.md") == "Be brief."
    (space.folder / folder / "notes/SKILL.md").unlink()
    assert offered().actions == []


@pytest.mark.parametrize(
    "saved",
    [
        SKILL.replace("\n", "\r\n").encode("utf-8-sig"),
        SKILL.encode("utf-16"),
        SKILL.replace(": ", ":\xa0"),
        "\n" + SKILL.replace("---\n", "--- \n"),
        SKILL.replace("description: ", "Description: >\n  "),
        SKILL.replace("name: notes\n", ""),
    ],
)
def test_a_skill_as_people_save_it_is_the_same(space, saved):
    space["skills/notes/SKILL.md"] = SKILL
    clean = discover(space.folder)
    space["skills/notes/SKILL.md"] = saved
    assert discover(space.folder) == clean


def test_a_description_may_hold_a_colon(space, offered):
    space["skills/notes/SKILL.md"] = SKILL.replace("Writes", "Use when: writing")
    assert "Use when: writing release" in offered().actions[0].description


@pytest.mark.parametrize(
    "broken", ["", "# Title", "---\nname: x\n---", "---\nname: [\n---", b"\xff\0", SKILL + "2"]
)
def test_a_broken_skill_is_named_and_the_others_work(space, offered, broken):
    space["skills/notes/SKILL.md"], space["skills/other/SKILL.md"] = SKILL, broken
    descriptor = offered()
    assert [action.name for action in descriptor.actions] == ["skill-notes"]
    assert "skills/other/SKILL.md" in descriptor.description


def test_any_damage_gives_a_skill_or_a_named_problem(space):
    dice = random.Random(1)
    for _ in range(300):
        text = list(SKILL)
        for _ in range(3):
            text[dice.randrange(len(text))] = dice.choice([*"-:\n[{\"'*&!|>#\t\0中", ""])
        space["skills/notes/SKILL.md"] = "".join(text)
        skills, problems = discover(space.folder)
        assert len(skills) + len(problems) == 1 and all("SKILL.md" in each for each in problems)


def test_a_skill_is_no_way_to_other_files(space, offered):
    space[".claude/skills/notes/SKILL.md"] = SKILL
    space[".env"] = space[".claude/settings.json"] = space[".claude/skills/notes/.env"] = "key"
    (space.folder / ".claude/skills/notes/link").symlink_to(space.folder / ".env")
    offered()
    for file in ("../../settings.json", "link", str(space.folder / ".env"), ".env"):
        with pytest.raises((InputError, StepError), match=r"outside|rejected"):
            offered.use(op="skill-notes", file=file)
        with pytest.raises(StepError, match="rejected"):
            space.read(str(space.folder / ".claude/skills/notes" / file))


@pytest.mark.parametrize(
    "path",
    [
        "AGENTS.md",
        "sub/agents.md",
        "rules.md",
        "skills/new/SKILL.md",
        "skills/notes/tone.md",
        ".claude/skills/a/b",
    ],
)
def test_a_models_change_to_what_later_prompts_obey_counts_as_execute(space, path):
    space["skills/notes/SKILL.md"], space["rules.md"] = SKILL, "Be kind."
    (space.folder / "AGENTS.md").symlink_to("rules.md")
    for change in ({"op": "write", "path": path, "content": "x"}, {"op": "delete", "path": "skills"}):
        with pytest.raises(StepError, match="rejected"):
            space.model(**change)
    assert [ask["risk"] for ask in space.model.asked] == ["execute"] * 2
    space.model(op="write", path="skills/list.txt", content="an ordinary file")


def test_the_planner_is_shown_a_skill_and_uses_it_without_approval(project, model):
    project.write(".claude/skills/notes/SKILL.md", SKILL)
    model.queue(plan(step("file_op.skill-notes")), "Done.")
    project.up(["file_op"], model=model, observers=False)
    run = project.run("Write the release notes")
    assert run["status"] == "succeeded"
    assert "Writes release notes." in model.requests[0].text
    assert "Start with the date." in model.requests[1].text
