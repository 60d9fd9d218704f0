"""The plugins' incremental parser of request bodies."""

import json
import random
import subprocess

from tests.support.harnesses import CHECKOUT

PARSER_PROGRAM = """
import { readFileSync } from 'node:fs'
import { BodyParser } from './client/dsh/shared/body-parser.mjs'

const parser = new BodyParser()
const texts = JSON.parse(readFileSync(0, 'utf8'))
const bodies = texts.map((text) => parser.parseBody(text))
const isShared = (body, index) =>
  body?.input?.some((item) => item?.role && bodies[index - 1]?.input?.includes(item))
console.log(JSON.stringify({ bodies, sharedCount: bodies.filter(isShared).length }))
"""


def test_the_incremental_parser_equals_json_parse():
    generator, messages, texts = random.Random(0), [], []
    values = [0, 1, 12, "a", 'é","input":[', {"role": "user"}, {"input": [0, 1]}, [0], None]
    for _ in range(1000):
        if messages and generator.random() < 0.3:
            messages[generator.randrange(len(messages))] = generator.choice(values)
        del messages[generator.randrange(30) :]
        messages += generator.choices(values, k=generator.randrange(3))
        fields = [(generator.choice(["messages", "input"]), messages), ("tools", generator.choice(values))]
        generator.shuffle(fields)
        separators = (", ", ": ") if generator.random() < 0.1 else (",", ":")
        texts.append(json.dumps(dict(fields), separators=separators, ensure_ascii=False))
    command = ["node", "--input-type=module", "-e", PARSER_PROGRAM]
    output = subprocess.check_output(
        command, cwd=CHECKOUT, input=json.dumps([*texts, '{"input":[']), text=True
    )
    assert json.loads(output)["bodies"] == [*map(json.loads, texts), None]
    assert json.loads(output)["sharedCount"] > 20
