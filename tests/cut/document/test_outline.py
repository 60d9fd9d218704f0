"""In each sample, `«` marks an outline entry and is followed by its level and name."""

import ast
import importlib
import inspect
import json
import re

import pytest

from cachesafed.cut.document import definitions, diffs, headings
from cachesafed.cut.document.outline import build_outline

SOURCES = {
    "rules.py": '''\
import os
LIMIT = 5 «0 LIMIT

class Desk(Base): «0 Desk
    """Lends books.

    class names are not checked here
    """
    @property
    def open(self): «1 open
        if self.error:
            async def retry( «2 retry
                count,
            ):
                log(count)
        impl = function(self)
        with lock(self):
            pass
''',
    "board.go": """\
import (
\t"fmt"
)
type Store interface { «0 Store
\tLoad(id string) error «1 Load
}
func (s *Roster) Admit(name string) error { «0 Admit
\tcheck := func(bed int) bool { «1 check
\t\treturn bed > 0
\t}
\tif err := check(1); err != nil {
\t\tdefer func() {
\t\t}()
\t}
\tt.Run("full ward", func(t *testing.T) { «1 full ward
\t})
}
""",
    "cart.ts": """\
export interface Priced { «0 Priced
  price(): number; «1 price
}
export default class Cart<T> extends Base { «0 Cart
  private items: T[] = make();
  constructor(private id: string) { «1 constructor
    super(id);
  }
  async total<R = number>( «1 total
    rate: number,
  ): Promise<number> {
    const add = (a: number, b: number) => a + b; «2 add
    for (const item of this.items) {
      items.forEach(function (each) {
      });
    }
  }
}
export const useCart = async ( «0 useCart
  id: string,
) => {
  function inner() {} «1 inner
};
""",
    "lib.rs": """\
#[derive(Debug)]
pub(crate) struct Depot<T> { «0 Depot
    items: Vec<T>,
}
impl<T: Clone> Display for Depot<T> «0 Display for Depot<T>
where
    T: Debug,
{
    pub const fn len(&self) -> usize { «1 len
        match self.kind() {
            _ => 0,
        }
    }
}
mod tests { «0 tests
    fn counts() {} «1 counts
}
""",
    "Desk.java": """\
public final class Desk «0 Desk
    implements Lender
{
    /** class of one */
    private final Map<String, Loan> loans = new HashMap<>();
    @Override
    Map<String, List<Loan>> byReader(String name, «1 byReader
            int limit) throws IOException {
        synchronized (loans) {
            return new Runnable() {
                public void run() { «2 run
                }
            };
        }
    }
    record Loan(int days) {} «1 Loan
}
""",
    "a fragment.py": """\
            total += 1
        return total

    def close(self): «0 close
        pass
""",
    "unknown.lang": """\
procedure Lend is «0 procedure Lend is
   if Ready then
      Stamp;
""",
    "stack.yaml": """\
services: «0 services
- image: farm/orchard
  name: orchard «1 orchard
- image: farm/press «1 farm/press
  replicas: 2
""",
    "pyproject.toml": "[tool.ruff] «0 [tool.ruff]\nline-length = 110\n",
    "guide.md": """\
---
title: Guide
---
# Guide «1 Guide
```sh
# not a heading
```
## Wiring «2 Wiring
````markdown
```
## nor this
```
````

Setext «1 Setext
======

- an item

---
#标题 «1 标题
""",
    "a fragment.md": "make all\n```\n\n## After «2 After\n\n```\n# code\n```\n",
    "guide.rst": """\
=====
Guide «1 Guide
=====

Wiring «2 Wiring
~~~~~~

Mast «3 Mast
----
Text.

Power «2 Power
~~~~~
""",
    "章程.txt": """\
第一章 总则 «2 第一章 总则
第一章所说的读者，指持证的人。
一、借阅 «4 一、借阅
（一）续借 «5 （一）续借
""",
    "changes.patch": """\
commit 039fa567b52be13d3102b28d5ce2c6ae2a484f0c «1 039fa567b5
Author: dev <dev@example.com>

    Round down «0 Round down

diff --git a/my app.py b/my app.py «0 my app.py
--- a/my app.py
+++ b/my app.py
@@ -1,3 +1,3 @@ def total(): «2 +1,3
 def context():
--- a removed comment
+++ an added one
--- old/plain.c\t2027-01-02
+++ new/plain.c\t2027-01-02 «0 new/plain.c
@@ -9 +9 @@ «2 +9
-a
Only in new: heater.c «0 Only in new: heater.c
""",
    None: """\
==> README.md <== «0 ==> README.md <==
## Use «2 Use

==> app.py <== «0 ==> app.py <==
# A comment.
def main(): «0 main
    a = 1
    b = 2
""",
}


@pytest.mark.parametrize("file", SOURCES)
def test_the_outline_has_each_marked_line_and_no_other(file):
    lines = [line.partition(" «") for line in SOURCES[file].split("\n")]
    entries = build_outline([text for text, _, _ in lines], file).entries
    assert {entry.line_index: f"{entry.level} {entry.name}" for entry in entries} == {
        index: mark for index, (_, _, mark) in enumerate(lines) if mark
    }


@pytest.mark.parametrize("module", ["argparse", "asyncio.base_events", "dataclasses", "unittest.mock"])
def test_the_outline_has_every_definition_that_pythons_own_parser_finds(module):
    text = inspect.getsource(importlib.import_module(module))
    node_types = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    parsed = {node.lineno - 1 for node in ast.walk(ast.parse(text)) if isinstance(node, node_types)}
    assert parsed <= {entry.line_index for entry in build_outline(text.split("\n"), "module.py").entries}


def test_json_list_item_is_outlined_by_its_name_only():
    stations = [{"height": 3, "name": f"st-{number}", "limits": {"low": 1}} for number in range(5)]
    entries = build_outline(json.dumps({"stations": stations}, indent=2).split("\n"), "net.json").entries
    assert [entry.name for entry in entries] == ['"stations"', *(f'"st-{number}"' for number in range(5))]


def test_each_pattern_matches_its_example():
    examples = {example: pattern for example, (_, pattern) in headings.HEADINGS.items()}
    examples |= (
        definitions.TYPES | definitions.FUNCTIONS | definitions.TOP_LEVEL_VARIABLES | definitions.SECTIONS
    )
    examples |= diffs.COMMITS | diffs.FILES | diffs.HUNKS
    assert [example for example, pattern in examples.items() if not re.match(pattern, example)] == []
