import pytest

from tests.support.claude import ClaudeTestSandbox
from tests.support.drop_ins import OpenCode2TestSandbox, OpenCodeTestSandbox, PiTestSandbox


def create_drop_in_fixture(*extended_ids):
    """Return a fixture with a sandbox for each harness that loads the plugin from a drop-in directory."""
    classes = {"pi": PiTestSandbox, "opencode": OpenCodeTestSandbox, "opencode2": OpenCode2TestSandbox}
    parameters = [
        pytest.param(sandbox_class, id=name, marks=[pytest.mark.extended] * (name in extended_ids))
        for name, sandbox_class in classes.items()
    ]

    @pytest.fixture(params=parameters)
    def create_sandbox(request):
        with request.param() as sandbox:
            yield sandbox

    return create_sandbox


every_drop_in = create_drop_in_fixture()
drop_in = create_drop_in_fixture("opencode2")
extended_drop_in = create_drop_in_fixture("opencode", "opencode2")


@pytest.fixture
def pi():
    with PiTestSandbox() as sandbox:
        yield sandbox


@pytest.fixture
def opencode():
    with OpenCodeTestSandbox() as sandbox:
        yield sandbox


@pytest.fixture
def opencode2():
    with OpenCode2TestSandbox() as sandbox:
        yield sandbox


@pytest.fixture
def claude():
    with ClaudeTestSandbox() as sandbox:
        yield sandbox
