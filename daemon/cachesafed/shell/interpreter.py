"""Interprets a script without running it, to find the commands that it runs and the files that it writes.

Every file is assumed to exist, so a write that is guarded by a file's absence is unreachable.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

lazy from tree_sitter import Node

from cachesafed.shell import syntax, words
from cachesafed.shell.scope import Scope, Stream, run_scope_builtin
from cachesafed.shell.syntax import LimitError, Stage, get_source
from cachesafed.shell.words import UNKNOWN, Word, join_text, make_literal

type Status = bool | None
"""Whether a command succeeds. None if that is unknown."""

_MAX_STEPS = 10_000
_CHARS_PER_STEP = 1000
_EXPANSIONS_PER_STEP = 8
_MAX_ITERATIONS = 256

_WRAPPERS = {"builtin", "command", "env", "exec", "nice", "nohup", "sudo", "time", "timeout"}
_WRAPPER_ARGUMENT = re.compile(r"--|-[pEHinu]|[\d.]+[smh]?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=")
_FILE_TEST = re.compile(r"(!\s+)?(?<!\S)-[defrswL]\s")
_DESCRIPTOR_PATHS = {"/dev/stdin": "0", "/dev/stdout": "1", "/dev/stderr": "2"}


class Command(NamedTuple):
    name: str
    arguments: list[Word]
    """Followed by the source of its `<` redirection."""
    directory: Word
    input: Stream
    output: Stream
    is_substituted: bool


class Interpreter:
    def __init__(self) -> None:
        self.files: dict[str, Stream] = {}
        self.commands: list[Command] = []
        self.has_syntax_error = False
        self._here_documents: list[syntax.HereDocument] = []
        self._step_count = 0

    def run_script(self, script: str, scope: Scope) -> Status:
        self._count_steps(len(script) // _CHARS_PER_STEP)
        return self._run_statements(syntax.parse_script(script, self._here_documents).children, scope)

    def _count_steps(self, count: int) -> None:
        self._step_count += count
        if self._step_count > _MAX_STEPS:
            raise LimitError

    def _count_expansions(self, source: str) -> None:
        self._count_steps((source.count("$") + source.count("\\")) // _EXPANSIONS_PER_STEP)

    def _run_statements(self, nodes: list[Node], scope: Scope) -> Status:
        status: Status = True
        for node, next_node in zip(nodes, [*nodes[1:], None], strict=False):
            if node.has_error:
                self.has_syntax_error, scope.is_reachable = True, False
            if node.is_named:
                is_background = next_node is not None and next_node.type == "&"
                status = self._run_list(node, scope.fork() if is_background else scope)
        return status

    def _run_list(self, node: Node, scope: Scope) -> Status:
        pipelines: list[list[Stage | str]] = [["&&"]]
        for item in syntax.flatten_statement(node):
            if item in ("&&", "||"):
                pipelines.append([])
            pipelines[-1].append(item)
        status: Status = True
        for operator, *items in pipelines:
            # After `&&`, an unknown status counts as success.
            condition = status is not False if operator == "&&" else _negate_status(status)
            with self._enter_branch(scope, condition) as branch:
                result = self._run_pipeline(items, branch)
            status = result if condition else status
        return status

    @contextmanager
    def _enter_branch(self, scope: Scope, condition: Status) -> Iterator[Scope]:
        """Yield the scope of code that runs if `condition` holds. Uncertain assignments become unknown."""
        branch = scope if condition else scope.fork()
        branch.is_reachable &= condition is not False
        yield branch
        if condition is None:
            scope.variables |= {
                name: UNKNOWN for name, _ in branch.variables.items() ^ scope.variables.items()
            }
            scope.has_noclobber |= branch.has_noclobber

    def _run_pipeline(self, items: list[Stage | str], scope: Scope) -> Status:
        stages = [item for item in items if isinstance(item, Stage)]
        pipe = scope.streams["0"]
        for stage in stages[:-1]:
            streams: dict[str, Stream] = {"0": pipe, "1": (pipe := [])}
            self._run_stage(stage, scope.fork(streams))
        status = self._run_stage(stages[-1], scope.fork({"0": pipe}) if stages[1:] else scope)
        return _negate_status(status) if "!" in items else status

    def _run_stage(self, stage: Stage, scope: Scope) -> Status:
        self._count_steps(1)
        node = stage.node
        children = node.children if node and node.type == "command" else []
        redirections = [child for child in children if child.type == "file_redirect"] + stage.redirections
        environment: dict[str, Word] = {}
        for child in children:
            if child.type == "variable_assignment":
                environment |= self._expand_assignment(child, scope)
        operands = [child for child in children if child.type not in ("file_redirect", "variable_assignment")]
        arguments = self._expand(operands, scope)
        outer_streams, sources = scope.streams, []
        scope.streams = {**outer_streams}
        for redirection in redirections:
            # The grammar parses the arguments after a redirection as further destinations.
            destinations = redirection.children_by_field_name("destination")
            target, *extra = self._expand(destinations, scope) or [UNKNOWN]
            arguments += extra
            sources += self._redirect(redirection, target, scope)
        if node and not children:
            if sources:
                self._record_command("for", sources, scope)
            status = self._run_compound(node, scope)
        else:
            status = self._run_command(arguments, sources, environment, scope)
        if [word.text for word in arguments] != ["exec"] and redirections:
            scope.streams = outer_streams
        return status

    def _expand(self, nodes: list[Node], scope: Scope, *, is_assignment: bool = False) -> list[Word]:
        source, end = "", 0
        for node in nodes:
            for substitution in syntax.find_substitutions(node):
                if substitution.type != "arithmetic_expansion":
                    subshell = replace(scope.fork({"1": []}), is_substituted=True)
                    self._run_statements(substitution.children, subshell)
            source += " " * (node.start_byte > end) + syntax.mask_substitutions(node)
            end = node.end_byte
        self._count_expansions(source)
        expanded = words.expand_words(source, scope.variables, is_assignment=is_assignment)
        size = len(source) + sum(len(word.pattern) + _CHARS_PER_STEP // 2 for word in expanded)
        self._count_steps(size // _CHARS_PER_STEP)
        return expanded

    def _expand_assignment(self, node: Node, scope: Scope) -> dict[str, Word]:
        values = node.children_by_field_name("value")
        expanded = self._expand(values, scope, is_assignment=True)
        if not (match := _ASSIGNMENT.match(get_source(node))):
            return {}
        is_unknown = match[2] or any(value.type == "array" for value in values)
        return {match[1]: UNKNOWN if is_unknown else words.join_words(expanded)}

    def _redirect(self, node: Node, target: Word, scope: Scope) -> list[Word]:
        """Apply the redirection `node` to `scope`, and return `target` if it is a file that is read."""
        operator = next(child.type for child in node.children if not child.is_named)
        descriptors = [get_source(child) for child in node.children_by_field_name("descriptor")]
        text = target.text or ""
        if operator.startswith("<"):
            content = "" if text == "/dev/null" else None
            if text.startswith(syntax.HERE_DOCUMENT):
                document = self._here_documents[int(text[1:])]
                self._count_expansions("" if document.is_quoted else document.body)
                content = words.expand_here_document(document, scope.variables)
                self._count_steps(max(len(document.body), len(content or "")) // _CHARS_PER_STEP // 4)
            elif text.startswith(syntax.HERE_STRING):
                content = text[1:] + "\n"
            scope.streams[descriptors[0] if descriptors else "0"] = [content]
            return [target] if content is None and text[:1] not in ("", syntax.HERE_DOCUMENT) else []
        is_duplication = operator.startswith(">&") and (text.isdigit() or text in ("", "-"))
        if is_duplication:
            stream = scope.streams.get(text, [])
        elif operator != ">|" and ">>" not in operator and scope.has_noclobber:
            stream = []
        else:
            stream = self._open_file(target, scope, is_append=">>" in operator)
        for descriptor in descriptors or ("12" if "&" in operator and not is_duplication else "1"):
            scope.streams[descriptor] = stream
        return []

    def _open_file(self, word: Word, scope: Scope, *, is_append: bool = False) -> Stream:
        path = scope.resolve_path(word)
        if path in _DESCRIPTOR_PATHS:
            return scope.streams[_DESCRIPTOR_PATHS[path]]
        if not path or not scope.is_reachable or re.match(r"/dev/(?!shm/)", path):
            return []
        if not is_append:
            self.files[path] = []
        return self.files.get(path, [])

    def _run_compound(self, node: Node, scope: Scope) -> Status:
        match node.type:
            case "compound_statement" | "do_group" if not get_source(node).startswith("(("):
                return self._run_statements(node.children, scope)
            case "subshell":
                return self._run_statements(node.children, scope.fork())
            case "if_statement":
                self._run_if(node.children, scope)
            case "for_statement" | "c_style_for_statement" | "while_statement":
                self._run_loop(node, scope)
            case "function_definition":
                scope.functions[get_source(node.named_children[0])] = body = node.named_children[1]
                with self._enter_branch(scope, False) as branch:
                    self._run_list(body, branch)
            case "variable_assignment":
                scope.variables |= self._expand_assignment(node, scope)
            case "variable_assignments" | "declaration_command" | "unset_command":
                self._declare_variables(node, scope)
            case "test_command":
                self._record_command("test", [], scope)
                return _evaluate_test(get_source(node))
            case _:
                for child in node.named_children:
                    with self._enter_branch(scope, None) as branch:
                        self._run_list(child, branch)
        return None

    def _declare_variables(self, node: Node, scope: Scope) -> None:
        for child in node.named_children:
            name = get_source(child).partition("=")[0]
            if child.type == "variable_assignment":
                scope.variables |= self._expand_assignment(child, scope)
            if node.type == "unset_command":
                scope.variables.pop(name, None)
            elif node.children[0].type == "export":
                scope.exported |= {name}

    def _run_if(self, nodes: list[Node], scope: Scope) -> None:
        """Run `nodes`, which are the children of an `if` or `elif` followed by the remaining clauses."""
        clauses = [node for node in nodes if node.type in ("elif_clause", "else_clause")]
        nodes = [node for node in nodes if node not in clauses]
        index = next((index for index, node in enumerate(nodes) if node.type == "then"), 0)
        status = self._run_statements(nodes[:index], scope)
        with self._enter_branch(scope, status) as branch:
            self._run_statements(nodes[index:], branch)
        if clauses:
            with self._enter_branch(scope, _negate_status(status)) as branch:
                self._run_if(clauses[0].children + clauses[1:], branch)

    def _run_loop(self, node: Node, scope: Scope) -> None:
        body = node.children_by_field_name("body")
        name = "".join(map(get_source, node.children_by_field_name("variable")))
        values = self._expand(node.children_by_field_name("value"), scope)
        self._record_command("for", values, scope)
        is_exact = all(value.is_exact for value in values) and 0 < len(values) <= _MAX_ITERATIONS
        if is_exact and not re.search(r"\b(?:break|continue)\b", get_source(node)):
            for value in values:
                scope.variables[name] = value
                self._run_statements(body, scope)
            return
        status = self._run_statements(node.children_by_field_name("condition"), scope)
        is_skipped = status is (node.children[0].type == "until") and node.type == "while_statement"
        with self._enter_branch(scope, False if is_skipped else None) as branch:
            branch.is_repeated = True
            branch.variables[name] = Word(None, values[0].pattern) if len(values) == 1 else UNKNOWN
            self._run_statements(body, branch)

    def _record_command(self, name: str, arguments: list[Word], scope: Scope) -> None:
        streams = scope.streams["0"], scope.streams["1"]
        self.commands.append(Command(name, arguments, scope.directory, *streams, scope.is_substituted))

    def _run_command(
        self, arguments: list[Word], sources: list[Word], environment: dict[str, Word], scope: Scope
    ) -> Status:
        name, arguments = _unwrap_command(arguments, environment)
        texts = [word.text or "" for word in arguments]
        if name in scope.functions:
            return self._run_list(scope.functions[name], scope)
        if name == "eval" and all(word.is_exact for word in arguments):
            return self.run_script(" ".join(texts), scope)
        if name in ("bash", "sh", "dash", "zsh") and (script := _get_script(arguments, scope)):
            variables = {key: value for key, value in scope.variables.items() if key in scope.exported}
            child = replace(
                scope.fork(), variables=variables | environment, functions={}, has_noclobber=False
            )
            return self.run_script(script, child)
        self._record_command(name, arguments + sources, scope)
        if run_scope_builtin(name, arguments, scope):
            return name != "false"
        if name in ("test", "["):
            return _evaluate_test(" ".join(texts))
        if not self._write_output(name, arguments, scope):
            for stream in scope.streams.values():
                scope.write(None, stream)
            return True if name in ("cat", "ls", "stat") else None
        return True

    def _write_output(self, name: str, arguments: list[Word], scope: Scope) -> bool:
        """Simulate a command whose output follows from `arguments` and its input, or return False."""
        texts = [word.text for word in arguments]
        match name, texts:
            case "echo" | "printf", _:
                format_output = words.format_echo if name == "echo" else words.format_printf
                text = None if None in texts else format_output([text or "" for text in texts])
                self._count_steps(len(text or "") // _CHARS_PER_STEP)
                scope.write(text)
            case "pwd", []:
                scope.write(join_text([scope.directory.text, "\n"]))
            case "cat", ["/dev/null"]:
                pass
            case ("cat", [] | ["-"]) | ("tee", _):
                text = scope.read_input()
                self._count_steps(len(text or "") * len(texts) // _CHARS_PER_STEP // 4)
                options = [text for text in texts if text and text.startswith("-")]
                is_append = any(re.match(r"-\w*a|--a", option) for option in options)
                for word in arguments:
                    if word.text not in options:
                        scope.write(text, self._open_file(word, scope, is_append=is_append))
                scope.write(text)
            case ("truncate", ["-s" | "--size", "0", *paths] | ["-s0" | "--size=0", *paths]) | (
                "cp",
                ["/dev/null", *paths] | ["-f", "/dev/null", *paths],
            ):
                for word in arguments[len(arguments) - len(paths) :]:
                    if not word.pattern.startswith("-"):
                        self._open_file(word, scope)
            case _:
                return False
        return True


def _negate_status(status: Status) -> Status:
    return None if status is None else not status


def _evaluate_test(expression: str) -> Status:
    negations = _FILE_TEST.findall(expression)
    return not any(negations) if negations else None


def _unwrap_command(arguments: list[Word], environment: dict[str, Word]) -> tuple[str, list[Word]]:
    """Return the name and arguments after prefixes such as `sudo`. `env` adds to `environment`."""
    is_wrapped = False
    for index, word in enumerate(arguments):
        name = re.sub(r"^(?:/usr(?:/local)?)?/bin/", "", word.text or "?")
        if is_wrapped and (match := _ASSIGNMENT.match(name)):
            environment[match[1]] = make_literal(name[match.end() :]) if word.is_exact else UNKNOWN
        elif name in _WRAPPERS:
            is_wrapped = True
        elif not (is_wrapped and (_WRAPPER_ARGUMENT.fullmatch(name) or arguments[index - 1].text == "-u")):
            return name, arguments[index + 1 :]
    return "env" if any(word.text == "env" for word in arguments) else ":", []


def _get_script(arguments: list[Word], scope: Scope) -> str | None:
    """Return the script that a shell with `arguments` runs: the operand of `-c`, or its standard input."""
    has_script_operand = False
    for word in arguments:
        if not re.fullmatch(r"-[celosuvx]*|--login|pipefail", word.text or ""):
            return word.text if has_script_operand else None
        has_script_operand |= "c" in word.pattern
    return scope.read_input()
