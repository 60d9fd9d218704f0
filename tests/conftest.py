import pytest
from hypothesis import HealthCheck, settings

from cachesafectl.demo.sandbox import Sandbox
from tests.support.break_monitor import BreakMonitor
from tests.support.driver import DrivenDshSandbox
from tests.support.harnesses import CURRENT_DSH_VERSION, PREVIOUS_DSH_VERSION, install_dsh
from tests.support.in_process import InProcessDaemon

common_settings = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=60, **common_settings)
settings.register_profile("thorough", max_examples=5000, **common_settings)
settings.load_profile("seeded")

PREVIOUS_DSH_MODULES = ("test_first_pass", "test_guard", "test_install", "test_overflow")
"""By default, one test from each of these runs on the previous DSH."""


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=6, help="number of daemon kills in the soak test")
    parser.addoption("--steps", type=int, default=60, help="number of steps in a small-window session")
    parser.addoption("--every-case", action="store_true", help="also run the cases that CI has no time for")


def pytest_collection_modifyitems(config, items):
    """Deselect `extended` tests, and all but a few tests on the previous DSH, to save time."""
    if config.getoption("--every-case"):
        return
    previous_dsh_items = [
        item
        for item in items
        if PREVIOUS_DSH_VERSION in item.name and not item.get_closest_marker("extended")
    ]
    kept_items = {item.path: item for item in previous_dsh_items if item.path.stem in PREVIOUS_DSH_MODULES}
    deselected = [item for item in previous_dsh_items if item not in kept_items.values()]
    deselected += [item for item in items if item.get_closest_marker("extended") and item not in deselected]
    config.hook.pytest_deselected(items=deselected)
    items[:] = [item for item in items if item not in deselected]


@pytest.fixture(scope="session", autouse=True)
def break_monitor():
    """Watch every sandbox of a real harness, whichever fixture or test creates it."""
    monitor, initialize = BreakMonitor(), Sandbox.__init__

    def initialize_and_watch(sandbox, *arguments, **options):
        initialize(sandbox, *arguments, **options)
        monitor.watch_sandbox(sandbox)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sandbox, "__init__", initialize_and_watch)
        yield monitor


@pytest.fixture(autouse=True)
def check_prefix_breaks(request, break_monitor):
    """Fail if the prefix audit recorded a break in a part that no `breaks_prefix` marker names."""
    yield
    expected_parts = {part for marker in request.node.iter_markers("breaks_prefix") for part in marker.args}
    unexpected_breaks = [text for part, text in break_monitor.take_breaks() if part not in expected_parts]
    assert not unexpected_breaks, f"the prefix audit recorded breaks: {unexpected_breaks}"


@pytest.fixture
def daemon(tmp_path):
    daemon = InProcessDaemon(tmp_path / "state")
    yield daemon
    daemon.ledger.close()


@pytest.fixture
def sandbox():
    """A sandbox for the current DSH, with a compaction threshold of about 54,000 tokens."""
    with DrivenDshSandbox(install_dsh(), window=128_000) as sandbox:
        yield sandbox


@pytest.fixture(params=[CURRENT_DSH_VERSION, PREVIOUS_DSH_VERSION])
def any_sandbox(request):
    """A sandbox for each DSH version. On 0.1.5 the compaction threshold is about 102,000 tokens."""
    with DrivenDshSandbox(install_dsh(request.param), window=128_000) as sandbox:
        yield sandbox
