"""Examples of each field of `ShellAnalysis`, and inputs that reach its limits."""

import subprocess
import sys

import pytest

from cachesafed.shell import analyze_command


def get_writes(command):
    return dict(analyze_command(command, "/p").writes)


@pytest.mark.parametrize(
    "command",
    [
        "LC_ALL=C cat > f <<EOF\nx\nEOF",
        "ls\n\\cat > f <<EOF\nx\nEOF",
        "if /bin/cat > f <<EOF\nx\nEOF\nthen ls; fi",
        "cat >/dev/null <<-A; cat <<B >| f\n\ty\n\tA\nx\nB",
        "cat <<A <<B > f\ny\nA\nx\nB",
        "cat > f <<< x",
        "# don't\necho x | sudo tee f > /dev/null",
        "git commit -m \"$(cat <<'E'\nit's \"\nE\n)\" && echo x > f",
        "time { echo x; } > f",
        "(cd sub && ls); echo x > f",
        "cd sub; cd -; echo x > $PWD/f",
        "pushd sub; popd; echo x > $(pwd)/f",
        'cd "$UNKNOWN"; echo x > /p/f',
        "echo x | sudo -u root tee f",
        "[[ $A == b && $A =~ ^(a|b)$ ]] && [ $A == b ] && echo x > f",
        "make || exit 1; echo x &> f",
        "[ -f f ] && echo x > f",
        "grep -q x f || echo x > f",
        "set -C; echo x >| f",
        "exec > f; echo x",
        "save() { echo x > f; }; save",
        "case $1 in a) echo x > f;; esac",
        "bash <<'A'\ncat > f <<B\nx\nB\nA",
        "F=f bash -lc 'echo x > $F'",
    ],
)
def test_literal_write_is_reported(command):
    assert get_writes(command) == {"/p/f": "x\n"}


@pytest.mark.parametrize(
    "command",
    [
        "make > f 2>&1",
        "make 2> f",
        "make | tee f",
        "echo $(date) > f",
        "cat > f <<E\n`date`\nE",
        "cat > f <<< $(date)",
        "{ echo x; cat g; } > f",
        "echo x > f; make >> f",
        "echo x | python3 gen.py > f",
        "cat - g > f <<E\nx\nE",
        "while read line; do echo x; done < g > f",
        "for name in *.py; do echo x; done > f",
    ],
)
def test_program_output_has_no_text(command):
    assert get_writes(command) == {"/p/f": None}


@pytest.mark.parametrize(
    "command",
    [
        "echo x >> f",
        "echo x | tee -a f",
        "echo 'x > f' >&2 # > f",
        "cat <<E\necho x > f\nE",
        "echo x > $UNKNOWN",
        "echo x > *.py",
        "cd $(mktemp -d) && echo x > f",
        "cd -; echo x > f",
        "if make; then cd sub; fi; echo x > f",
        "F=f; read F; echo x > $F",
        "F=f; bash -c 'echo x > $F'",
        "save() { echo x > f; }",
        "[ -f f ] || echo x > f",
        "mkdir -p d && test -e f || { echo x > f; }",
        "[[ ! -s f ]] && echo x > f",
        "if [ ! -e f ]; then echo x > f; fi",
        "if ! [ -e f ]; then echo x > f; fi",
        "if [ -e f ]; then ls; else echo x > f; fi",
        "[ -f f ] && exit; echo x > f",
        "for n in f; do [ -f f ] && continue; echo x > f; done",
        "set -C; echo x > f",
        "set -o noclobber; echo x > f",
        "bash -n <<E\necho x > f\nE",
        "[[ a > f ]]; (( 1 > f )); echo $(( 1 > f ))",
        "echo 'x > f",
    ],
)
def test_no_write_is_reported(command):
    assert get_writes(command) == {}


def test_tilde_is_the_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    assert get_writes('echo "$NAME" > ~/f') == {"/home/user/f": "$NAME\n"}


@pytest.mark.parametrize(
    ("command", "printed_names", "printed_file"),
    [
        ("cd src && cat -n 'a b.py'", ("a b.py",), "a b.py"),
        ("cat a.py b.py", ("a.py", "b.py"), None),
        ("cat *.py", ("*.py",), None),
        ("cat a.py | head", ("a.py",), None),
        ("git diff", (), None),
        ("test/run.sh", None, None),
        ("echo y | ./run.sh", None, None),
        ("set-up.sh; cat a.py", None, None),
        ("env", None, None),
    ],
)
def test_printed_files(command, printed_names, printed_file):
    assert analyze_command(command)[:2] == (printed_names, printed_file)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sed -n '100,$p' a.py", (100, None)),
        ("make | sed -n 100,400p", (100, 400)),
        ("sed -n '1,5p;30,40p' a.py", (30, 40)),
        ("docker exec app sh -c \"sed -n '100,400p' a.py\"", (100, 400)),
        ("sed -n '2,$p' orders.csv", None),
        ("make | sed -n '3,$p'", None),
        ("sed -n 100,400p a.py > b.py", None),
        ("echo sed -n 100,400p a.py", None),
        ("tail -n +100 a.py", None),
    ],
)
def test_line_range(command, expected):
    line_range = analyze_command(command).line_range
    assert (line_range and line_range[:2]) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd src; cat -n {a,b}.py ../*.md '[id].ts'", ["src/a.py", "src/b.py", "*.md", "src/[[]id].ts"]),
        ("D=src; cat $D/$NAME.py > out", ["src/*.py"]),
        ('for f in logs/*; do echo "== $f"; cat "$f"; done', ["logs/*"]),
        ("while read; do :; done < a.py", ["a.py"]),
        ('echo "$(cat a.py)"', ["a.py"]),
        ("find src -name '*.py' -exec cat {} +", ["src/**/*.py"]),
        ("git show HEAD~1:src/a.py", ["show", "src/a.py"]),
        ("cat {1..100}", [str(number) for number in range(1, 65)]),
    ],
)
def test_named_paths(command, expected):
    assert analyze_command(command, "/p").named_paths == tuple(f"/p/{path}" for path in expected)


@pytest.mark.parametrize("template", ["cat > f <<E\n{}E", "printf %s '{}' > f", 'echo -n "{}" > f'])
def test_one_megabyte_of_text_is_reported(template):
    text = "a line of the file\n" * 55_000
    assert get_writes(template.format(text)) == {"/p/f": text}


@pytest.mark.parametrize("count", [300, 1900, 100_000])
@pytest.mark.parametrize(
    "fragment",
    [
        "(",
        ")",
        "a|",
        "$(",
        '"${',
        "a=(",
        "{ ",
        "{a,b}",
        "eval ",
        "A=$A$A$A.;",
        "<<E ",
        "'",
        "\ud800",
        "\0",
        "for a in {1..99}; do ",
        "f() { f; f; }; f;",
        "((",
        "$'\\",
        "<\ue0009 ",
    ],
)
def test_pathological_input_terminates(fragment, count):
    assert get_writes(fragment * count) == {}


def test_import_does_not_load_the_parser():
    script = "import sys, cachesafed.api; print('tree_sitter' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
