import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachesafectl.harnesses.dsh.patch_text import insert_row, remove_row
from cachesafectl.harnesses.dsh.rows import BOM, PatchFileError, convert_node, parse_rows

PLUGIN_PATH = '/home/a "b" #c: 汉/index.mjs'
EXPECTED_ROW = {"insert": [{"id": "cachesafe", "name": PLUGIN_PATH}]}

LAYOUTS = [
    "",
    "[]",
    "# DSH's own template\n[]\n",
    "  [ ]  # none yet\n# the end",
    "--- [\n  # none yet\n]\n",
    "%YAML 1.3\n---\n\t# after a tab\n- id: a\n\t\n \t# and another\n",
    "# only a comment",
    "---\n",
    "- id: a\t# after a tab\n  config: {x: ._, y: -_}\t\n",
    "%YAML 1.2\n--- # start\n- id: a\n...\n",
    "# about a\n- id: a  # why\n  disabled: !!js process.platform === 'win32'\n\n# the end\n",
    "  - id: a\n    config: {x: 1}",
    "- id: a\n  config:\n    text: |+\n      kept 😀\n\n",
    "- &shared {id: a}\n- *shared\n- insert: []\n",
    "[{id: a, config: {x: !!js '1 + 1'}},  # why\n {id: b},\n]\n",
    '[\n  {"insert": [{"id": "other", "name": "cachesafe-like"}]}\n]',
]


def parse_patches(text):
    return convert_node(parse_rows(text.removeprefix(BOM))) or []


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("bom", ["", BOM], ids=["", "BOM"])
def test_inserting_and_removing_the_row_preserves_every_other_byte(layout, newline, bom):
    text = bom + layout.replace("\n", newline)
    installed = insert_row(text, PLUGIN_PATH)
    assert parse_patches(installed) == [EXPECTED_ROW, *parse_patches(text)]
    assert installed.startswith(bom)
    assert "\r" not in text or "\n" not in installed.replace("\r\n", "")
    assert insert_row(installed, PLUGIN_PATH) == installed
    assert remove_row(installed) == text


CONFIGURED_PATCH = """\
- insert:
    - id: mine
      name: ./mine.mjs
    - id: cachesafe  # ours
      name: /old/index.mjs
      config:
        neverCut: [a, b]
        verbose: !!js >-
          true
    # about the next row
    - id: last
      name: ./last.mjs
"""


def test_an_existing_row_keeps_its_config_and_gets_the_new_path():
    assert insert_row(CONFIGURED_PATCH, "/new/index.mjs") == CONFIGURED_PATCH.replace(
        "/old/index.mjs", '"/new/index.mjs"'
    )


def test_removing_the_row_keeps_a_comment_inside_its_insert():
    comment = "    # - id: switched-off\n"
    assert (
        remove_row(insert_row("- id: a\n", PLUGIN_PATH).replace(":\n", f":\n{comment}", 1))
        == f"{comment}- id: a\n"
    )


def test_removing_the_row_from_a_shared_insert_keeps_other_rows_and_comments():
    lines = CONFIGURED_PATCH.splitlines(keepends=True)
    assert remove_row(CONFIGURED_PATCH) == "".join(lines[:3] + lines[9:])


@pytest.mark.parametrize(
    "text",
    [
        "- id: [a\n",
        "id: a\n",
        "- a\n",
        "- id: a\n---\n- id: b\n",
        "\t- id: a\n",
        "null\n",
        '- a: "\\UFFFFFFFF"',
    ],
)
def test_text_that_dsh_cannot_parse_is_rejected(text):
    with pytest.raises(PatchFileError):
        insert_row(text, PLUGIN_PATH)


@given(
    st.lists(
        st.sampled_from([*LAYOUTS, "\n", " ", "#", "-", ":", "[", "]", ",", "&a ", "!!js ", "\r"]), max_size=4
    ).map("".join)
)
def test_any_text_is_rejected_or_keeps_its_other_patches(text):
    try:
        installed = insert_row(text, PLUGIN_PATH)
    except PatchFileError:
        return
    assert parse_patches(installed) == [EXPECTED_ROW, *parse_patches(text)]
    assert parse_patches(remove_row(installed)) == parse_patches(text)


@pytest.mark.parametrize(
    "text", ["[]", "# mine\n[]\n", "--- []\n", '[{insert: [{id: cachesafe, name: "/x"}]}]\n']
)
def test_a_block_row_can_be_appended_where_the_list_was_empty(text):
    appended = insert_row(text, PLUGIN_PATH) + "- id: theirs\n"
    assert parse_patches(appended) == [EXPECTED_ROW, {"id": "theirs"}]
    assert parse_patches(remove_row(appended)) == [{"id": "theirs"}]
    assert "cachesafe" not in remove_row(appended)
