from switchboard.nodes.cli.display.output import put_table


def test_a_table_is_aligned_by_the_cells_that_a_terminal_draws(capfd):
    put_table([["STEP", "N"], ["读文件", 1], ["👩‍💻", 2], ["e\u0301", 3], ["\x1b", 4]])
    assert capfd.readouterr().out.splitlines() == [
        "STEP    N",
        "读文件  1",
        "👩‍💻      2",
        "e\u0301       3",
        "\\x1b    4",
    ]
