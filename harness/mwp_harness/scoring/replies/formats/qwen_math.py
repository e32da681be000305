"""The output of Qwen2.5-Math's and ToRA's evaluation. `pred` is their own extraction."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"idx", "code", "pred"},
    shape="type(code) == 'array' && type(pred) == 'array'",
    paths={"id": "idx", "reply": "code"},
)
