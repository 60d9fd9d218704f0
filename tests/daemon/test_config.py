import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachesafed.config import Budget, ConfigError, parse_config


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"thresholdChar": 9000}, 'unknown key "thresholdChar" with value 9000'),
        ({"thresholdChars": 0}, r"thresholdChars \(0\)"),
        ({"headChars": -1}, r"headChars \(-1\)"),
        ({"tailChars": 1.5}, r"tailChars \(1.5\)"),
        ({"firstPass": "no"}, r'firstPass \("no"\)'),
        ({"cut": "smart"}, r'cut \("smart"\)'),
        ({"neverCut": "skill"}, r'neverCut \("skill"\)'),
        ({"neverCutCommands": "kubectl *"}, r'neverCutCommands \("kubectl \*"\)'),
        ({"neverCutCommands": [1]}, r"neverCutCommands \(\[1\]\)"),
        ({"thresholdChars": 4134, "headChars": 4096}, r"headChars \(4096\).*thresholdChars \(4134\)"),
        ({"wholeChars": -1}, r"wholeChars \(-1\)"),
        ({"tools": {"bash": {"headChars": 9000}}}, r"tools\.bash: headChars \(9000\)"),
        ({"tools": {"bash": {"cut": "stock"}}}, "unknown field `cut`"),
        ([1], "must be a mapping"),
    ],
)
def test_invalid_key_error_has_name_and_value(config, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(config)


def test_smallest_stock_budget_is_accepted():
    assert parse_config({"thresholdChars": 5159}).get_budget() == Budget(5159, 4096, 1024)


def test_tool_inherits_unset_budget_keys():
    config = parse_config({"headChars": 100, "tools": {"grep": {"thresholdChars": 2000}}})
    assert config.get_budget("grep") == Budget(2000, 100, 1024)
    assert config.get_budget("bash") == Budget(8192, 100, 1024)
    assert config.get_min_threshold_chars() == 2000


@given(
    threshold=st.integers(39, 9000),
    explicit_key=st.sampled_from(["headChars", "tailChars", None]),
    fraction=st.floats(0, 1),
)
def test_unset_budget_keys_scale_to_fit_threshold(threshold, explicit_key, fraction):
    keys = {"thresholdChars": threshold} | (
        {explicit_key: int((threshold - 39) * fraction)} if explicit_key else {}
    )
    for budget in (
        parse_config(keys).get_budget(),
        parse_config({"tools": {"grep": keys}}).get_budget("grep"),
    ):
        assert budget.stock_cut_chars <= budget.threshold_chars == threshold
        assert min(budget) >= 0
        assert keys.get("headChars", budget.head_chars) == budget.head_chars


def test_lower_threshold_scales_head_and_tail_proportionally():
    assert parse_config({"thresholdChars": 4000}).get_budget() == Budget(4000, 1984, 496)
