"""`neverCutCommands`: which shell calls it exempts, and from which cuts."""

import pytest

from cachesafe.wire import InnerCall, Source
from cachesafed.config import parse_config
from cachesafed.rules.exemptions import is_never_cut
from tests.support.outputs import make_blocks, make_numbered_lines

CONFIG = {"neverCutCommands": ["kubectl *", "git log *", "./report.sh", "sudo dmesg"]}


def make_source(tool, arguments, **fields):
    return Source(session="s", call_id="c", tool=tool, arguments=arguments, **fields)


def is_command_exempt(command):
    return is_never_cut(make_source("bash", {"command": command}), parse_config(CONFIG))


@pytest.mark.parametrize(
    "command",
    [
        "kubectl get pods",
        "kubectl",
        "git  'log'",
        "cd x && kubectl get pods | grep y",
        "make || kubectl logs web 2>&1",
        "sudo -u root env -i A=1 timeout 5s kubectl get pods",
        "KUBECONFIG=~/a kubectl get pods",
        "/opt/k8s/kubectl get pods",
        '"$HOME/my tools/kubectl" get pods',
        "k=kubectl; $k get pods",
        "for pod in $(ls); do\n  kubectl logs $pod\ndone",
        'echo "$(kubectl get pods)"',
        "bash -lc 'kubectl get pods'",
        "kubectl apply -f - <<EOF\nkind: Pod\nEOF",
        "cd x; ./report.sh 2>/dev/null",
        "sudo dmesg\n",
        pytest.param("kubectl get" + " a" * 5000, id="above the analyser's limit"),
    ],
)
def test_matching_command_is_exempt(command):
    assert is_command_exempt(command)


@pytest.mark.parametrize(
    "command",
    [
        "make",
        "echo kubectl get pods",
        "grep 'kubectl get' notes # kubectl get",
        "cat <<EOF\nkubectl get pods\nEOF",
        "kubectl-foo get",
        "git logs",
        "./report.sh --full",
        "",
        None,
        ["kubectl get"],
    ],
)
def test_other_command_is_not_exempt(command):
    assert not is_command_exempt(command)


def test_only_shell_calls_are_matched_including_those_of_a_program():
    config, arguments = parse_config(CONFIG), {"command": "kubectl get pods"}
    assert not is_never_cut(make_source("mcp__run", arguments), config)
    assert is_never_cut(make_source("run_code", {}, inner_calls=[InnerCall("bash", arguments)]), config)


def test_exempt_command_is_cut_only_as_last_resort(daemon):
    text, arguments = make_numbered_lines(600), {"command": "kubectl get pods"}
    assert daemon.first_pass(text, arguments=arguments, config=CONFIG)["reason"] == "never cut"
    assert daemon.first_pass(text, arguments={"command": "make"}, config=CONFIG)["reason"] == "cut"
    source = {"session": "s", "call_id": "c", "tool": "bash", "arguments": arguments}
    params = {"content": make_blocks(text), "source": source, "config": CONFIG}
    assert daemon.call("prune_content", **params)["content"] is None
    assert daemon.call("prune_content", **params, last_resort=True)["content"]
