"""Random scripts that change a folder. Some of their lines fail, which is part of the test."""

import shlex

_LINES = [
    *("echo {n} > {p}", "echo {n} >> {p}", ": > {p}", "sed -i s/e/{n}/ {p}", "mkfifo {p}.pipe"),
    *("mkdir -p {p}", "rm -rf {p}", "rm -rf {p}; mkdir {p}", "rm -rf {p}; echo {n} > {p}", "rmdir {p}"),
    *("mv {p} {q}", "mv -T {p} {q}", "cp -PRT {p} copy{mode}", "ln -sfT {q} {p}", "chmod {mode} {p}"),
]


def random_script(dice):
    def path():
        return shlex.quote("/".join(dice.choices(["a", "b", "c d", "é"], k=dice.choice([1, 1, 1, 2, 2, 3]))))

    def line():
        return dice.choice(_LINES).format(
            p=path(), q=path(), n=dice.random(), mode=dice.choice([700, 755, 775])
        )

    return "\n".join(["exec 2> /dev/null; set +e", *(line() for _ in range(dice.randint(3, 12))), "true"])
