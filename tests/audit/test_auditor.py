"""The plugins' shared auditor, with a stub that records what it would send."""

import json
import subprocess

from tests.support.harnesses import CHECKOUT

PROGRAM = """
import { Auditor } from './client/dsh/shared/auditor.mjs'
import { NODE_RUNTIME } from './client/dsh/shared/node.mjs'

const updates = []
const audit = async ({ messages }) => ({ audit_id: updates.push(messages) })
const recorder = { identity: {}, log: { countEvents: () => 1 } }
const auditor = new Auditor(recorder, { audit, getServerInfo: async () => ({}) }, NODE_RUNTIME)
for (const [fill, byte] of [['A', 1], ['A', 1], ['A', 2], ['B', 2]]) {
  const content = [
    { text: 'a'.repeat(5000) },
    { image_url: { url: `data:image/png;base64,${fill.repeat(10_000_000)}` } },
    { image: { source: { bytes: new Uint8Array(10_000_000).fill(byte) } } },
  ]
  const messages = content.map((block) => ({ role: 'user', content: [block] }))
  auditor.auditRequest(() => ({ body: { messages }, history: [] }))
}
await auditor.idle
console.log(JSON.stringify(updates))
"""


def test_images_are_compared_without_being_sent():
    output = subprocess.check_output(["node", "--input-type=module", "-e", PROGRAM], cwd=CHECKOUT, text=True)
    assert [update["kept"] for update in json.loads(output)] == [0, 3, 2, 1]
    assert "a" * 5000 in output
    assert len(output) < 20_000
