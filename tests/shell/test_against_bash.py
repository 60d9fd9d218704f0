"""Differential tests: bash runs generated commands, and the analysis must predict their effects."""

import re
import subprocess
from fnmatch import fnmatchcase
from random import Random

import pytest

from cachesafed.shell import analyze_command

COMMAND_COUNT = 150
FILE_NAMES = ["a.py", "b c.txt", "sub/a.py", "sub/b c.txt"]
ORIGINAL_TEXT = "original\n"

WORDS = [
    "x",
    "42",
    "=~",
    "===",
    "a=b",
    "==",
    "[x]",
    "a#b",
    "'a>b'",
    '"it\'s"',
    '"$V"',
    "$V",
    "${V}z",
    "$V/$V.c",
    "'$V'",
    "\\$V",
    "a\\;b",
    "{a,b}c",
    "{1..3}",
    '""',
    "汉字",
    "$'a\\tb'",
    '"a\\"b\\\\d\\n"',
    "'a\\nb'",
    '\\"',
    '"#"',
    "%",
    "a:b,c",
    '"$PWD"',
    "~",
    "-x",
    "{}",
    "!",
    "@",
    '"a$"',
    "then",
    "'two  spaces'",
    '"two\nlines"',
    "a\\ b",
    "\\\n y",
]
BODY_LINES = [
    "x = 1",
    "",
    "\tindented",
    "  it's \"",
    "$V ${V}",
    r"\$V \\ \n",
    "a \\\nb",
    "EOF2",
    " EOF",
    "> a.py",
]
TARGETS = ["a.py", "./a.py", "'b c.txt'", "b\\ c.txt", "$F", '"${F}"', "$PWD/a.py", '"$(pwd)/a.py"', "~/a.py"]
PRODUCERS = [
    "echo {words}",
    "echo -n {words}",
    "echo -e {words}",
    "printf '%s\\n' {words}",
    "printf '%-3s|%%|%b\\t\\101' {words}",
    "printf '%03d\\n' 7 12",
    ":",
    "true",
    "cat {here_document}",
    "cat {here_document}",
    "cat - {here_document}",
    "cat <<< {word}",
    "cat /dev/null",
    "uname",
]
WRITERS = [
    "{prefix}{producer} {operator} {target}",
    "{prefix}{producer} {operator}{target} 2>&1",
    "{operator} {target} {producer}",
    "{producer} | {prefix}tee {target}",
    "{producer} | cat | tee -a {target} > /dev/null",
    "{producer} | cat {operator} {target}",
    "{prefix}cat {operator} {target} {here_document}",
    "cat {operator} {target} <<< {word}",
    "echo {word} {operator} {target} {words}",
    "{{ {producer}; echo {words}; }} {operator} {target}",
    "( {producer} && echo {words} ) {operator} {target}",
    "for item in 1 'b c'; do echo $item; {producer}; done {operator} {target}",
    "{operator} {target}",
    "truncate -s 0 {target}",
    "cp /dev/null {target}",
]
CONTEXTS = [
    *["{}"] * 6,
    "true && {}",
    "false || {}",
    "true || {}",
    "{} && echo done",
    "ls > /dev/null | cat && {}",
    "if {}; then :; fi",
    "if [ ! -e a.py ]; then {}; fi",
    "if false; then :; elif [[ -f a.py ]]; then {}; else : > a.py; fi",
    "[ -f a.py ] || {}",
    "(cd ~/sub && ls); {}",
    "( cd ~/sub; {} )",
    "cd ~/sub && {}",
    "cd ~/sub; cd -; {}",
    "pushd ~/sub; {}; popd",
    "for F in a.py ~/sub/a.py; do {}; done",
    "unused() {{ {}; }}",
]


def generate_statement(random):
    """Return a statement, and the here-document bodies that must follow its line."""
    bodies = []

    class Fields(dict):
        def __missing__(self, name):
            if name == "here_document":
                operator = random.choice(["<<EOF", "<< 'EOF'", '<<"EOF"', "<<-EOF", "<<\\EOF"])
                bodies.append("\n".join([*random.choices(BODY_LINES, k=random.randrange(4)), "EOF\n"]))
                return operator
            if name == "producer":
                return random.choice(PRODUCERS).format_map(self)
            choices = {
                "word": [word for word in WORDS if word not in ("{a,b}c", "{1..3}", "\\\n y")],
                "words": [" ".join(random.choices(WORDS, k=random.randint(1, 3)))],
                "target": TARGETS,
                "operator": [">", ">", ">|", "1>", "&>", ">>"],
                "prefix": ["", "", "", "LC_ALL=C ", "command ", "\\"],
            }
            return random.choice(choices[name])

    return random.choice(CONTEXTS).format(random.choice(WRITERS).format_map(Fields())), "".join(bodies)


def generate_script(random):
    script = "V=value; F=a.py\n"
    for _ in range(random.randint(1, 3)):
        statement, bodies = generate_statement(random)
        script += statement + random.choice(["\n", " # it's a comment\n"]) + bodies
    quoted = "'" + script.replace("'", "'\\''") + "'"
    return random.choice([*[script] * 5, f"bash -c {quoted}", f"eval {quoted}", f"bash <<'END'\n{script}END"])


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "sub").mkdir()
    return tmp_path


def run_bash(command, directory):
    result = subprocess.run(
        ["bash", "-c", command], cwd=directory, input=b"", capture_output=True, timeout=30
    )
    assert not result.stderr, command
    return result.stdout.decode()


def test_writes_match_bash(directory):
    random = Random(1)
    for _ in range(COMMAND_COUNT):
        script = generate_script(random)
        for name in FILE_NAMES:
            (directory / name).write_text(ORIGINAL_TEXT)
        run_bash(script, directory)
        contents = {str(path): path.read_bytes().decode() for path in directory.rglob("*") if path.is_file()}
        expected = {
            path: None if "Linux" in text or "Darwin" in text else text
            for path, text in contents.items()
            if not text.startswith(ORIGINAL_TEXT)
        }
        assert dict(analyze_command(script, str(directory)).writes) == expected, script


def test_line_ranges_match_bash(directory):
    random = Random(2)
    (directory / "a.py").write_text("".join(f"{number}\n" for number in range(1, 1001)))
    templates = [
        "sed -n '{first},{last}p' a.py",
        "sed -n -e {first},+{count}p < a.py",
        "sed -n '{first},$p' a.py",
        'START={first}; cat a.py | sed -n "${{START}},{last}p"',
        "awk 'NR>={first} && NR<={last}' a.py",
        "awk 'NR > {first} && NR < {last}' a.py",
        "awk 'NR=={first},NR=={last}' a.py",
        "tail -n +{first} a.py | head -{count}",
        "head -n {last} a.py | tail -n {count}",
        "head -{last} a.py | tail -n +{first}",
        "cd sub && sed -n {first},{last}p ../a.py | head -n 2",
        "tail -n +{first} a.py | sed -n 2,{count}p",
    ]
    for _ in range(COMMAND_COUNT):
        first, count = random.randint(3, 400), random.randint(2, 300)
        command = random.choice(templates).format(first=first, last=first + count, count=count)
        lines = list(map(int, run_bash(command, directory).split()))
        line_range = analyze_command(command).line_range
        assert list(range(line_range.first_line, (line_range.last_line or 1000) + 1)) == lines, command


def test_printed_files_match_bash(directory):
    random = Random(3)
    for name in FILE_NAMES:
        (directory / name).write_text(f"<{directory / name}>\n")
    (directory / "test").mkdir()
    (directory / "test/run.sh").write_text("#!/bin/sh\necho program output\n")
    (directory / "test/run.sh").chmod(0o700)
    operands = [*TARGETS, "*.py", "sub/*", "{a.py,sub/a.py}", "sub/[ab]*"]
    templates = [
        "cat {}",
        "cat {} 2>/dev/null | head -n 5",
        "(cd sub; cat ../a.py); nl {}",
        'for name in {}; do echo ==; cat "$name"; done',
        "test/run.sh {}",
        "true | test/run.sh; cat {}",
    ]
    for _ in range(COMMAND_COUNT):
        statements = [
            random.choice(templates).format(random.choice(operands)) for _ in range(random.randint(1, 2))
        ]
        command = "F=a.py; " + random.choice(["; ", " && ", "\n"]).join(statements)
        output = run_bash(command, directory)
        analysis = analyze_command(command, str(directory))
        assert (analysis.printed_names is None) == ("program output" in output), command
        for path in re.findall(r"<(.*)>", output):
            assert any(fnmatchcase(path, pattern) for pattern in analysis.named_paths), command
        if analysis.printed_file:
            assert output == (directory / analysis.printed_file).read_text(), command
