"""OpenCompass's `predictions` directory. Its keys restart in each shard, so they are not ids."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"origin_prompt", "prediction"},
    shape="origin_prompt",
    paths={"id": "", "prompt": "origin_prompt", "reply": "prediction"},
)
