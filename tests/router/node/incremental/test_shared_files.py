"""Steps of one run that name the same file."""

import pytest

GEN = {"id": "gen", "run": "sleep 0.1; cp a c", "sources": "a", "outputs": "c"}
USE = {"id": "use", "run": "cat c", "sources": "c"}


@pytest.mark.parametrize("folder", ["", "{}/"])
def test_a_source_that_another_step_makes_is_made_first_also_by_its_absolute_path(space, folder):
    steps = [USE | {"sources": folder.format(space.dir) + "c"}, GEN]
    assert (space.ran(steps), space.ran(steps)) == (["use", "gen"], [])
    space.write("a", "two")
    assert space.forecast(steps)["use"][0] != "cached"
    assert space.run(steps, step="use")["answer"]["stdout"] == "two"


def test_a_source_outside_the_workspace_counts_by_its_absolute_path(space, tmp_path_factory):
    (file := tmp_path_factory.mktemp("elsewhere") / "x.txt").write_text("one")
    steps = [{"run": "true", "sources": str(source)} for source in (file, file.parent, file.parent / "*.txt")]
    assert (len(space.ran(steps)), space.ran(steps)) == (3, [])
    file.write_text("two")
    assert (len(space.ran(steps)), space.why()) == (3, [f"{file} changed"] * 3)


@pytest.mark.parametrize("late", ["gen", "use"])
def test_an_order_that_only_the_run_finds_missing_is_refused(space, late):
    name = {"id": "name", "run": "printf c"}
    named = "{{step:name.output}}"
    gen, use = (GEN | {"outputs": named}, USE) if late == "gen" else (GEN, USE | {"sources": named})
    assert space.ran([name, gen, use | {"after": "gen"}])
    space.write("a", "two")
    assert "use reads c, but does not wait for gen, which makes c." in space.run([name, gen, use])["error"]


def test_an_output_that_turns_out_to_be_a_folder_of_sources_needs_an_order(space):
    space.write("x.in", "")
    gen = {"id": "gen", "run": "mkdir -p made; cp x.in made/x.c", "sources": "**/*.in", "outputs": "made"}
    use = {"id": "use", "run": "cp made/x.c app", "sources": "**/*.c", "outputs": "app"}
    assert space.ran([gen, use | {"after": "gen"}]) == ["gen", "use"]
    space.write("x.in", "edited")
    assert "use reads **/*.c, but does not wait for gen, which makes made." in space.run([gen, use])["error"]


def test_a_step_that_a_loop_repeats_may_keep_its_files(space):
    loop = {"condition": "{{step:use.output}} == onexx", "repeat": "gen"}
    steps = [{"id": "gen", "run": "printf x >> a", "outputs": "a"}, USE | {"run": "cat a", "sources": "a"}]
    steps[1]["until"] = loop
    assert space.run(steps)["answer"]["stdout"] == "onexx"


def test_calls_of_one_sub_pipeline_may_not_share_an_output(space):
    inner = "params: {to: x}\nsteps: [{run: 'cp a {{params.to}}', sources: a, outputs: '{{params.to}}'}]"
    space.write("sub.yaml", inner)
    step = {"pipeline": "sub.yaml", "for_each": ["p", "q"]}
    assert "both make x" in space.run([step])["error"]
    assert len(space.ran([step | {"params": {"to": "{{item}}"}}])) == 2


def test_items_that_would_write_one_file_are_refused_before_either_does(space):
    space.write("m/y/a.txt", "y")
    step = {"id": "s", "for_each": "m/**/*.txt", "run": "cp {{item}} .", "outputs": "{{item.name}}"}
    assert space.ran([step])
    space.write("m/x/a.txt", "x")
    words = "s.1 (m/x/a.txt) and s.2 (m/y/a.txt) both make a.txt"
    assert words in space.forecast([step])["s.1"][1]
    assert words in space.run([step])["error"]
    assert (space.dir / "a.txt").read_text() == "y"


def test_two_steps_make_one_file_only_in_order_or_one_instead_of_the_other(space):
    one, two = ({"id": id, "run": f"echo {id} > x", "outputs": "x"} for id in ("one", "two"))
    assert "both make x" in space.run([one, two])["error"]
    assert space.ran([one, two | {"after": "one"}]) == ["one", "two"]
    assert space.ran([one, two | {"when": "false"}]) == ["one"]


def test_an_item_reads_anothers_output_only_in_turn_but_may_share_a_wide_source(space):
    links = [{"from": "a", "to": "b"}, {"from": "b", "to": "c"}]
    step = {"for_each": links, "run": "cp a {{item.to}}", "outputs": "{{item.to}}"}
    assert "Set `max_parallel: 1`" in space.run([step | {"sources": "{{item.from}}"}])["error"]
    assert len(space.ran([step | {"sources": "."}])) == 2


def test_a_clean_up_is_never_cached(space):
    steps = [{"run": "touch lock"}, {"run": "rm lock", "always": True, "sources": "a"}]
    assert space.ran(steps) == space.ran(steps) == ["step1", "step2"]
    assert not (space.dir / "lock").exists()


def test_a_reason_names_a_sub_pipelines_step_in_full(space):
    space.write("sub.yaml", "steps: [{id: work, run: cp a c, sources: a, outputs: c}]")
    steps = [{"id": "sub", "pipeline": "sub.yaml"}, USE]
    space.run(steps)
    space.write("a", "two")
    assert (space.ran(steps), space.why()[-1]) == (["use", "sub.work"], "the work of sub.work changed")
