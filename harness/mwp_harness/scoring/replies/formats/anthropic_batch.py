"""The results of Anthropic's message batches."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"custom_id", "result"},
    shape="result.type || result.message",
    paths={"id": "custom_id", "reply": "result.message"},
)
