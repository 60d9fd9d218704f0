import pytest

from tests.support.claude import ClaudeTestSandbox


@pytest.fixture
def claude():
    with ClaudeTestSandbox() as sandbox:
        yield sandbox
