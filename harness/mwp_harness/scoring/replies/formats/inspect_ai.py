"""inspect_ai's logs, as `.eval` or JSON. Each epoch is one more reply."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"id", "epoch", "input", "output"},
    shape="type(output) == 'object'",
    paths={"id": "id", "prompt": "input", "reply": "output.choices"},
)
